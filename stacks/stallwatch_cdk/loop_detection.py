"""Lambda cuts a chain of invocations that looks like a runaway loop, in the regions where it can detect one."""

from __future__ import annotations

from aws_cdk import Aws, CfnCondition, Fn
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

# As of September 2025. Where Lambda lacks the detection it lacks the API too, so the property could fail the stack.
_REGIONS_WITHOUT = ("us-gov-east-1", "us-gov-west-1", "mx-central-1", "ap-southeast-6")


def allow_loops(scope: Construct, *functions: lambda_.Function) -> None:
    is_without = Fn.condition_or(*(Fn.condition_equals(Aws.REGION, region) for region in _REGIONS_WITHOUT))
    condition = CfnCondition(scope, "NoLoopDetection", expression=is_without)
    for function in functions:
        resource = function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        resource.recursive_loop = Fn.condition_if(condition.logical_id, Aws.NO_VALUE, "Allow").to_string()
