"""Runs on each SageMaker Training Job State Change event."""

from __future__ import annotations

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from stallwatch.handlers.runtime import current, logger
from stallwatch.watch.track import track


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> None:
    track(current(), event["detail"])
