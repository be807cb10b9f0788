"""One handler as a Lambda function, with a role and a log group of its own."""

from __future__ import annotations

import json
import re

from aws_cdk import Acknowledgment, Duration, RemovalPolicy, Stack, Token, Validations
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from stallwatch.config.settings import SettingsError
from stallwatch_cdk.bundle import RUNTIME
from stallwatch_cdk.permissions import Allow

ENVIRONMENT_LIMIT = 4096
POLICY_LIMIT = 10240
# Room for a name, URL or ARN that CloudFormation fills in during the deployment.
_UNRESOLVED_VALUE = "x" * 200


class Handler(Construct):
    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        description: str,
        code: lambda_.Code,
        environment: dict[str, str],
        allowed: list[Allow],
        timeout: int,
        memory: int,
        function_name: str | None = None,
    ) -> None:
        super().__init__(scope, id)
        _check_environment_size(environment)
        self.logs = logs.LogGroup(
            self, "Logs", retention=logs.RetentionDays.ONE_MONTH, removal_policy=RemovalPolicy.DESTROY
        )
        own_logs = Allow(["logs:CreateLogStream", "logs:PutLogEvents"], [self.logs.log_group_arn])
        self.function = lambda_.Function(
            self,
            "Function",
            description=f"Stallwatch: {description}",
            function_name=function_name,
            runtime=RUNTIME,
            architecture=lambda_.Architecture.ARM_64,
            code=code,
            handler=f"stallwatch.handlers.{id.lower()}.handler",
            environment=environment,
            role=self._role([*allowed, own_logs]),
            log_group=self.logs,
            timeout=Duration.seconds(timeout),
            memory_size=memory,
        )
        reason = "The bundle's bytecode and tests are tied to this runtime, which AWS supports until June 2029."
        Validations.of(self.function).acknowledge(Acknowledgment(id="AwsSolutions-L1", reason=reason))

    def _role(self, allowed: list[Allow]) -> iam.Role:
        _check_policy_size(allowed)
        statements = [
            iam.PolicyStatement(actions=allow.actions, resources=allow.resources, conditions=allow.conditions or None)
            for allow in allowed
        ]
        role = iam.Role(
            self,
            "Role",
            assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"),
            inline_policies={"Stallwatch": iam.PolicyDocument(statements=statements)},
        )
        for allow in allowed:
            for finding in self._wildcards(allow) if allow.why_wildcard else ():
                waiver = Acknowledgment(id=f"AwsSolutions-IAM5[{finding}]", reason=allow.why_wildcard)
                Validations.of(role).acknowledge(waiver)
        return role

    def _wildcards(self, allow: Allow) -> list[str]:
        """Spelt as cdk-nag reports them, so that each waiver covers one wildcard and no later one."""
        actions = [f"Action::{action}" for action in allow.actions if "*" in action]
        return actions + [f"Resource::{self._spell(resource)}" for resource in allow.resources if "*" in resource]

    def _spell(self, arn: str) -> str:
        resolved = Stack.of(self).resolve(arn)
        parts = [resolved] if isinstance(resolved, str) else resolved["Fn::Join"][1]
        return "".join(part if isinstance(part, str) else f"<{part['Ref']}>" for part in parts)


def _check_environment_size(environment: dict[str, str]) -> None:
    filled = {name: _UNRESOLVED_VALUE if Token.is_unresolved(value) else value for name, value in environment.items()}
    if (size := len(json.dumps(filled))) > ENVIRONMENT_LIMIT:
        settings = json.loads(environment["STALLWATCH_SETTINGS"])
        longest = max(settings, key=lambda name: len(json.dumps(settings[name])))
        raise SettingsError(
            f"setting {longest}: the settings are about {size - ENVIRONMENT_LIMIT} bytes too long for the 4 KB that "
            "Lambda allows a function's environment. Shorten this one, which is the longest"
        )


def _check_policy_size(allowed: list[Allow]) -> None:
    statements = [
        {"Effect": "Allow", "Action": allow.actions, "Resource": allow.resources, "Condition": allow.conditions}
        for allow in allowed
    ]
    text = json.dumps(statements, separators=(",", ":"))
    # An unresolved partition, region or account is no longer than its placeholder. A whole ARN is.
    if len(re.sub(r'"\$\{Token\[[^]]*]}', f'"{_UNRESOLVED_VALUE}', text)) > POLICY_LIMIT:
        if "sns:Subscribe" in max(statements, key=lambda each: len(json.dumps(each)))["Action"]:
            raise SettingsError(
                "setting policies: with job_email_domains, they name too many mail domains for an IAM role's policy"
            )
        raise SettingsError(
            "setting buckets: the list is too long for an IAM role's policy. Use a wildcard, as in ml-team-*"
        )
