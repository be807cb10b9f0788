"""A sandbox whose watchdog is a member of a central alert stack. The sandbox's own topics become the central ones."""

import io
import json
import time
from contextlib import contextmanager
from dataclasses import replace

import boto3

from stallwatch.aws.clients import Aws
from stallwatch.handlers.relay import handle
from stallwatch.store.resources import StackResources
from stallwatch_sandbox import Sandbox
from stallwatch_sandbox.services.dynamodb import DynamoDB
from stallwatch_sandbox.services.sns import Sns

CENTRAL = "111122223333/eu-west-1"


class CentralStack:
    def __init__(self, world):
        self.world, self.deployment = world, replace(world.deployment, table="central")
        self.table = DynamoDB(lambda: world.now, "central")
        self.own_topics = Sns(lambda: world.t, world.region, "member")
        self.member_calls, self.relay_calls, self.relaying = [], [], False
        world.deployment = replace(
            world.deployment,
            topic_arn=self.own_topics.topic_arn,
            recipients_topic_arn=self.own_topics.recipients_topic_arn,
            fallback_topic_arn="",
            settings=replace(world.settings, central_alerts=CENTRAL),
        )
        world.cloudformation.stacks.clear()
        world.cloudformation.add(world.deployment)

    def serve(self, call, proceed):
        (self.relay_calls if self.relaying else self.member_calls).append(call)
        if call.name == "lambda:Invoke":
            try:
                return {"Payload": io.BytesIO(json.dumps(self.invoke(json.loads(call.params["Payload"]))).encode())}
            except Exception as error:
                said = json.dumps({"errorMessage": str(error), "errorType": type(error).__name__}).encode()
                return {"FunctionError": "Unhandled", "Payload": io.BytesIO(said)}
        if self.relaying and call.service == "dynamodb":
            return self.table.serve(call.operation, call.params)
        if not self.relaying and call.service == "sns":
            return self.own_topics.serve(call.operation, call.params)
        return proceed()

    def invoke(self, event):
        self.relaying = True
        try:
            return handle(self.resources, event, time.time() + 100)
        finally:
            self.relaying = False


@contextmanager
def with_central(settings, *interceptors, **options):
    """The interceptors see the calls of both stacks first."""
    world = Sandbox(settings, **options)
    central = CentralStack(world)
    for outside in (False, True):
        for interceptor in (*interceptors, central.serve):
            world.intercept(interceptor, outside=outside)
    with world:
        central.resources = StackResources(Aws(boto3.Session()), central.deployment)
        yield world, central
