"""The outputs that every stack has."""

from __future__ import annotations

from aws_cdk import CfnOutput, Stack
from aws_cdk import aws_sns as sns
from constructs import Construct

from stallwatch.config.version import VERSION, VERSION_OUTPUT


def add_outputs(scope: Construct, topic: sns.ITopic, recipients: sns.ITopic | None) -> None:
    CfnOutput(scope, "Version", description=VERSION_OUTPUT, value=VERSION)
    CfnOutput(scope, "TopicArn", description="Stallwatch alert topic", value=topic.topic_arn)
    if recipients:
        CfnOutput(scope, "RecipientsTopicArn", description="Stallwatch recipients topic", value=recipients.topic_arn)


def add_plain_outputs(construct: Construct) -> None:
    """Repeats its outputs without the CDK's prefix and hash. Only for a stack that holds nothing else."""
    for output in construct.node.children:
        if isinstance(output, CfnOutput):
            # With its description, the command line would take the copy for a second watchdog.
            CfnOutput(Stack.of(construct), output.node.id, value=output.value)
