"""Finds a deployment from its stack's name, and a job from its own."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from botocore.config import Config
from botocore.exceptions import ClientError

from stallwatch.aws.clients import Aws, error_code, failure_of
from stallwatch.client.errors import NoSuchJob, NotDeployed, NotFoundByName, StallwatchError
from stallwatch.config.deployment import CHECK_FUNCTION_OUTPUT, Deployment
from stallwatch.config.packed_policies import PoliciesMissing
from stallwatch.config.settings import SettingsError
from stallwatch.config.version import VERSION_OUTPUT
from stallwatch.model.evidence import ReadFailure
from stallwatch.model.job import Job
from stallwatch.signals.status import describe, read_job
from stallwatch.store.resources import StackResources

DEFAULT_STACK = "Stallwatch"
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"

# botocore's defaults would keep someone with no network waiting for five minutes.
PROMPT = Config(connect_timeout=5, read_timeout=15, retries={"mode": "standard", "total_max_attempts": 3})


@dataclass(frozen=True)
class Installation(StackResources):
    check_log_group: str
    # Reached by assuming a role, so the session's profile leads to another account.
    by_role: bool = False
    # None for a release from before 0.2.0.
    version: str | None = None

    @property
    def version_in_words(self) -> str:
        return f"version {self.version}" if self.version else "older than 0.2.0"


def find_installation(aws: Aws, stack: str = DEFAULT_STACK) -> Installation:
    """`stack` is a stack's name or, where it holds several watchdogs, that name, a slash and one construct's path."""
    stack_name, _, construct = stack.strip().rstrip("/").partition("/")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,127}", stack_name):
        raise StallwatchError(f"{stack!r} is not a stack's name: a letter, then letters, digits and hyphens")
    described = _find_stack(aws, stack_name)
    found = [_installation(aws, described["StackName"], function) for function in _check_functions(described)]
    if not found:
        raise NotDeployed(_holds_none(described))
    chosen = [each for each in found if construct in ("", each.deployment.name.partition("/")[2])]
    if len(chosen) != 1:
        trouble = f"has no watchdog {construct!r}" if construct else f"holds {len(found)} watchdogs"
        names = ", ".join(sorted(each.deployment.name for each in found))
        raise StallwatchError(f"the stack {stack_name} {trouble}; give one of these as the stack: {names}")
    return replace(chosen[0], version=next(iter(_outputs(described, VERSION_OUTPUT)), None))


def find_job(aws: Aws, name: str) -> Job:
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9-]{0,62}(?<!-)", name.strip()):
        raise StallwatchError(f"{name!r} is not a training job's name: 1 to 63 letters, digits and hyphens")
    if (job := read_job(aws, name.strip())) is None:
        raise NoSuchJob(f"there is no training job {name.strip()} in {aws.session.region_name}")
    return job


def _find_stack(aws: Aws, name: str) -> Any:
    """The stack of that name or, if that holds no watchdog, the one that a stack set of that name has made here."""
    cloudformation = aws.session.client("cloudformation", config=PROMPT)
    try:
        named = cloudformation.describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if error_code(error) != "ValidationError" or "does not exist" not in str(error):
            raise
        missing = f"there is no stack {name} in {aws.session.region_name}"
        missing += "; deploy it, or name the right stack, region or profile"
    else:
        if _check_functions(named):
            return named
        missing = _holds_none(named)
    try:
        stacks = [
            each for page in cloudformation.get_paginator("describe_stacks").paginate() for each in page["Stacks"]
        ]
    except ClientError as error:
        if failure_of(error) is not ReadFailure.DENIED:
            raise
        raise NotFoundByName(f"{missing}. To find a stack set's, allow cloudformation:ListStacks") from None
    made = [each for each in stacks if re.fullmatch(rf"StackSet-{name}-{_UUID}", each["StackName"])]
    if not made:
        raise NotDeployed(missing)
    if len(made) > 1:
        names = ", ".join(sorted(each["StackName"] for each in made))
        raise StallwatchError(f"several stack sets are called {name}; give one of these as the stack: {names}")
    return made[0]


def restarted_as(aws: Aws, job: Job) -> str | None:
    """The job that restarted this one, whether the watchdog or a person submitted it."""
    could_be = job.status in ("Stopped", "Failed")
    return job.restart_name if could_be and describe(aws, job.restart_name) else None


def _check_functions(stack: Any) -> list[str]:
    return _outputs(stack, CHECK_FUNCTION_OUTPUT)


def _outputs(stack: Any, description: str) -> list[str]:
    return [output["OutputValue"] for output in stack.get("Outputs", []) if output.get("Description") == description]


def _holds_none(stack: Any) -> str:
    return f"the stack {stack['StackName']} ({stack['StackStatus']}) holds no deployed watchdog"


def _template(aws: Aws, stack: str) -> str:
    return str(aws.session.client("cloudformation", config=PROMPT).get_template(StackName=stack)["TemplateBody"])


def _installation(aws: Aws, stack: str, function: str) -> Installation:
    try:
        described = aws.session.client("lambda", config=PROMPT).get_function_configuration(FunctionName=function)
    except ClientError as error:
        if error_code(error) == "ResourceNotFoundException":
            cure = "destroy the stack and deploy it again"
            raise StallwatchError(f"the check function {function} was deleted, so no job is watched; {cure}") from None
        raise
    environment = described.get("Environment", {})
    if "Error" in environment:
        raise StallwatchError(f"the environment of {function} can't be read: {environment['Error'].get('Message')}")
    try:
        deployment = Deployment.from_environment(environment.get("Variables", {}), lambda: _template(aws, stack))
    except PoliciesMissing as error:
        raise StallwatchError(f"{error}; wait for the stack's update to end, or deploy again") from None
    except SettingsError as error:
        raise StallwatchError(f"the deployment seems to be of a later release; upgrade stallwatch ({error})") from None
    except (KeyError, ValueError) as error:
        raise StallwatchError(f"the environment of {function} is damaged ({error!r}); deploy again") from None
    return Installation(aws, deployment, described.get("LoggingConfig", {}).get("LogGroup", f"/aws/lambda/{function}"))
