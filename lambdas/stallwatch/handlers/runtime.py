"""What the handlers share between invocations."""

from __future__ import annotations

import os
import warnings
from functools import lru_cache
from pathlib import Path

import boto3
from aws_lambda_powertools import Logger, Metrics

from stallwatch.aws.clients import Aws
from stallwatch.config.deployment import DASHBOARD_METRICS, METRIC_NAMESPACE, Deployment
from stallwatch.config.packed_policies import POLICIES_FILE
from stallwatch.store.resources import StackResources

# Named for the package, so that what its modules log comes out through this logger too.
logger = Logger(service="stallwatch")
metrics = Metrics(namespace=METRIC_NAMESPACE)
warnings.filterwarnings("ignore", "No application metrics to publish")

session: boto3.Session | None = None


def use_session(chosen: boto3.Session | None) -> None:
    """Lets a local AWS stand in for the real one. None goes back to the default session."""
    global session
    session = chosen


def current() -> StackResources:
    if session is None:
        use_session(boto3.Session())
    deployment = _deployment(tuple((name, os.environ[name]) for name in os.environ if name.startswith("STALLWATCH_")))
    metrics.set_default_dimensions(service=deployment.name)
    return StackResources(_clients(session), deployment, may_write=True)


@lru_cache(maxsize=1)
def _clients(chosen: boto3.Session) -> Aws:
    return Aws(chosen)


@lru_cache(maxsize=1)
def _deployment(variables: tuple[tuple[str, str], ...]) -> Deployment:
    policies = Path(os.environ.get("LAMBDA_TASK_ROOT", ""), POLICIES_FILE)
    return Deployment.from_environment(dict(variables), policies.read_text)


def count(resources: StackResources, name: str, value: float, unit: str = "Count") -> None:
    # A metric costs money once it is published. The alarms take a gap for a zero, so only the dashboard needs those.
    if resources.deployment.settings.dashboard or (value and name not in DASHBOARD_METRICS):
        metrics.add_metric(name=name, unit=unit, value=value)
