"""Quick tests that call the gates, the executor and the outbox directly. mutants.sh checks that they can fail."""

from contextlib import ExitStack

import boto3
import pytest

from stallwatch.aws.clients import Aws
from stallwatch.store.resources import StackResources
from stallwatch_sandbox import Sandbox
from tests.faults.fleet import settings

_AWS = Aws(boto3.Session())


@pytest.fixture
def account():
    """Opens a sandbox in which no handler runs, and returns it with its stack's resources."""

    def open_sandbox(**changes):
        world = stack.enter_context(Sandbox(settings(**changes), deployed=False))
        return world, StackResources(_AWS, world.deployment)

    with ExitStack() as stack:
        yield open_sandbox
