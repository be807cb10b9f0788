"""Runs when the check function invokes it, with a run's id."""

from __future__ import annotations

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from stallwatch.actions.restart_function import restart_run
from stallwatch.handlers.runtime import current, logger


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    logger.append_keys(run=event["run"])
    answer = restart_run(current(), event["run"])
    if "job" not in answer:
        logger.warning("No job was made (%s): %s", answer.get("error") or answer["refusal"], answer["message"])
    return answer
