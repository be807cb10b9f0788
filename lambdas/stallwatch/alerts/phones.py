"""Asks SNS whether it would deliver a text. Publish succeeds either way."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import TypeVar

from botocore.exceptions import ClientError

from stallwatch.alerts.topic import audience_of
from stallwatch.aws.clients import AWS_ERRORS, Aws, error_code
from stallwatch.model.units import DAY, HOUR
from stallwatch.store.table import Conflict, Row, Table

T = TypeVar("T")

DEFAULT_SPEND_LIMIT = 1.0
# SNS drops the text that would pass the limit, so the amount spent stops just short of it.
_NEARLY = 0.95
# SNS lists the verified numbers once a second for the whole account, so the checks share its answer for this long.
_SHARED_FOR = 10
_KEY = "control#verified-numbers"
_TRIES = 4


class Undeliverable(StrEnum):
    UNVERIFIED = "unverified"
    OPTED_OUT = "opted_out"
    SPEND_LIMIT = "spend_limit"


def undeliverable(aws: Aws, numbers: Collection[str], shared: Table | None = None) -> dict[str, Undeliverable]:
    """The numbers that get no texts, each with the cause. AWS errors pass through."""
    if not numbers:
        return {}
    found = dict.fromkeys(_unverified(aws, numbers, shared), Undeliverable.UNVERIFIED)
    rest = [number for number in numbers if number not in found]
    if rest and _spend_limit_reached(aws):
        return found | dict.fromkeys(rest, Undeliverable.SPEND_LIMIT)
    ask = aws.sns.check_if_phone_number_is_opted_out
    opted_out = (number for number in rest if _patiently(partial(ask, phoneNumber=number))["isOptedOut"])
    return found | dict.fromkeys(opted_out, Undeliverable.OPTED_OUT)


def _patiently(ask: Callable[[], T]) -> T:
    """SNS's calls about texts are throttled with a code that botocore does not retry."""
    for _ in range(_TRIES - 1):
        try:
            return ask()
        except ClientError as error:
            if error_code(error) != "Throttled":
                raise
        time.sleep(random.uniform(1, 1.5))
    return ask()


def _unverified(aws: Aws, numbers: Collection[str], shared: Table | None) -> list[str]:
    if not _patiently(aws.sns.get_sms_sandbox_account_status)["IsInSandbox"]:
        return []
    verified = _patiently(partial(_verified, aws, shared))
    return [number for number in numbers if audience_of(number) not in verified]


def _verified(aws: Aws, shared: Table | None) -> list[str]:
    """Digests, so that the table holds no phone number that Stallwatch was not given."""
    row, now = Row({}), time.time()
    with contextlib.suppress(*AWS_ERRORS):
        row = shared.get(_KEY) if shared else row
    if now < row.state.get("at", 0) + _SHARED_FOR:
        return list(row.state["verified"])
    pages = aws.sns.get_paginator("list_sms_sandbox_phone_numbers").paginate()
    listed = (item for page in pages for item in page["PhoneNumbers"])
    verified = [audience_of(item["PhoneNumber"]) for item in listed if item["Status"] == "Verified"]
    if shared:
        with contextlib.suppress(*AWS_ERRORS, Conflict):
            shared.put(_KEY, {**row.state, "at": now, "verified": verified}, row.revision, expires=now + DAY)
    return verified


def _spend_limit_reached(aws: Aws) -> bool:
    attributes = _patiently(partial(aws.sns.get_sms_attributes, attributes=["MonthlySpendLimit"]))["attributes"]
    limit = attributes.get("MonthlySpendLimit")
    now = datetime.fromtimestamp(time.time() + 1, UTC)
    answer = aws.cloudwatch.get_metric_data(
        MetricDataQueries=[
            {
                "Id": "spent",
                "MetricStat": {
                    "Metric": {"Namespace": "AWS/SNS", "MetricName": "SMSMonthToDateSpentUSD"},
                    "Period": HOUR,
                    "Stat": "Maximum",
                },
            }
        ],
        StartTime=now.replace(day=1, hour=0, minute=0, second=0, microsecond=0),
        EndTime=now,
    )
    newest_first = [value for result in answer["MetricDataResults"] for value in result["Values"]]
    return next(iter(newest_first), 0) >= _NEARLY * float(limit or DEFAULT_SPEND_LIMIT)
