"""The AWS clients, each made when first used."""

from __future__ import annotations

import re
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as BotoConnectionError
from botocore.parsers import ResponseParserError

from stallwatch.config.deployment import RESTART_TIMEOUT
from stallwatch.model.evidence import ReadFailure

if TYPE_CHECKING:
    from mypy_boto3_cloudwatch import CloudWatchClient
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_events import EventBridgeClient
    from mypy_boto3_lambda import LambdaClient
    from mypy_boto3_logs import CloudWatchLogsClient
    from mypy_boto3_pricing import PricingClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_sagemaker import SageMakerClient
    from mypy_boto3_sns import SNSClient
    from mypy_boto3_sqs import SQSClient

# The last is what botocore makes of an error page from a proxy.
AWS_ERRORS = (ClientError, BotoCoreError, ResponseParserError)
# Each service spells its error codes in its own way.
_FAILURES = {
    ReadFailure.DENIED: "Denied|Forbidden|403",
    ReadFailure.NO_BUCKET: "NoSuchBucket",
    ReadFailure.THROTTLED: "Throttl|SlowDown|Throughput|RequestLimit",
}

# Trying again at the next check is cheap, and one slow service must not use up a whole invocation.
_BRISK = Config(connect_timeout=3, read_timeout=8, retries={"mode": "standard", "total_max_attempts": 3})
_ONE_TRY = Config(connect_timeout=2, read_timeout=3, retries={"mode": "standard", "total_max_attempts": 1})
_ONE_INVOCATION = _ONE_TRY.merge(Config(read_timeout=RESTART_TIMEOUT + 5))
# The central alert stack may have to start up, and then to wait for its turn to email.
_PATIENT = Config(connect_timeout=3, read_timeout=15, retries={"mode": "standard", "total_max_attempts": 1})


def error_code(error: Exception) -> str:
    if isinstance(error, ClientError):
        return error.response.get("Error", {}).get("Code") or "ClientError"
    return type(error).__name__


def failure_of(error: Exception) -> ReadFailure:
    code = error_code(error)
    return next((failure for failure, codes in _FAILURES.items() if re.search(codes, code)), ReadFailure.OTHER)


def is_transient(error: Exception) -> bool:
    """AWS, or the way to it, was at fault, so the same call may work later."""
    if not isinstance(error, ClientError):
        return isinstance(error, BotoConnectionError | HTTPClientError | ResponseParserError)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    is_throttled = status == HTTPStatus.TOO_MANY_REQUESTS or failure_of(error) is ReadFailure.THROTTLED
    return is_throttled or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def surely_did_nothing(error: Exception) -> bool:
    """AWS refused for good. After one of botocore's own retries, though, the first try may have been carried out."""
    if not isinstance(error, ClientError) or error.response.get("ResponseMetadata", {}).get("RetryAttempts"):
        return False
    return bool(re.search("Denied|Validation|NotFound|Unauthorized|Forbidden", error_code(error)))


class Aws:
    def __init__(self, session: boto3.Session) -> None:
        self.session = session
        self._lambda: dict[str, LambdaClient] = {}

    def lambda_in(self, region: str) -> LambdaClient:
        if region not in self._lambda:
            self._lambda[region] = self.session.client("lambda", region, config=_PATIENT)
        return self._lambda[region]

    @cached_property
    def sagemaker(self) -> SageMakerClient:
        return self.session.client("sagemaker", config=_BRISK)

    @cached_property
    def s3(self) -> S3Client:
        return self.session.client("s3", config=_BRISK)

    @cached_property
    def logs(self) -> CloudWatchLogsClient:
        return self.session.client("logs", config=_BRISK)

    @cached_property
    def cloudwatch(self) -> CloudWatchClient:
        return self.session.client("cloudwatch", config=_BRISK)

    @cached_property
    def dynamodb(self) -> DynamoDBClient:
        return self.session.client("dynamodb", config=_BRISK)

    @cached_property
    def sns(self) -> SNSClient:
        return self.session.client("sns", config=_BRISK)

    @cached_property
    def sqs(self) -> SQSClient:
        return self.session.client("sqs", config=_BRISK)

    @cached_property
    def events(self) -> EventBridgeClient:
        return self.session.client("events", config=_ONE_TRY)

    @cached_property
    def lambda_(self) -> LambdaClient:
        return self.session.client("lambda", config=_ONE_INVOCATION)

    @cached_property
    def pricing(self) -> PricingClient | None:
        """The Price List API has endpoints in few regions, each for its whole partition. GovCloud has none."""
        partition = self.session.get_partition_for_region(self.session.region_name)
        if not (regions := self.session.get_available_regions("pricing", partition)):
            return None
        return self.session.client("pricing", "us-east-1" if "us-east-1" in regions else regions[0], config=_ONE_TRY)
