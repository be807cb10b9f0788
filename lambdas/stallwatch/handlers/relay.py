"""Runs in the central alert stack: for a member's request, for a member's alarm, and every 10 minutes."""

from __future__ import annotations

import time
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from stallwatch.alerts.alarms import JOB, alarm_message
from stallwatch.alerts.central import SendOutcome, TransientFailure
from stallwatch.alerts.subscribers import Subscribers
from stallwatch.aws.clients import AWS_ERRORS, is_transient
from stallwatch.handlers.runtime import count, current, logger, metrics
from stallwatch.store.resources import StackResources
from stallwatch.watch.relay import answer, relay

RESERVE = 20


@logger.inject_lambda_context(clear_state=True)
@metrics.log_metrics
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, object]:
    return handle(current(), event, time.time() + context.get_remaining_time_in_millis() / 1000 - RESERVE)


def handle(resources: StackResources, event: dict[str, Any], deadline: float) -> dict[str, object]:
    if "ask" in event:
        try:
            return {"answer": answer(resources, event)}
        except AWS_ERRORS as error:
            if is_transient(error):
                raise TransientFailure(str(error)) from error
            raise
    subscribers = Subscribers.of(resources)
    if event["source"] == "aws.events":
        count(resources, "LapsedSubscriptions", len(subscribers.lapsed()))
    elif (message := alarm_message(event)) is not None:
        outcome = relay(subscribers, resources.table, event["account"], message, JOB, deadline)
        if outcome is SendOutcome.BUSY:
            raise TimeoutError("too much email is waiting. Lambda will try this alarm again")
    return {}
