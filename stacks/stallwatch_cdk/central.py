"""One place for an organization's alerts and alarms, and how a member stack's alarms get there."""

from __future__ import annotations

import re
from dataclasses import replace

from aws_cdk import Annotations, Duration, RemovalPolicy, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from constructs import Construct

from stallwatch.config import deployment
from stallwatch.config.central import ORGANIZATION_ID, CentralAddress
from stallwatch.config.deployment import Deployment
from stallwatch.config.settings import Settings, SettingsError
from stallwatch_cdk.bundle import Bundle
from stallwatch_cdk.function import Handler
from stallwatch_cdk.governance import govern
from stallwatch_cdk.monitoring import CentralMonitoring
from stallwatch_cdk.outputs import add_outputs
from stallwatch_cdk.permissions import AlertPermissions
from stallwatch_cdk.topics import Topics
from stallwatch_cdk.warnings import warnings_about

_ALARM_CHANGES = {"source": ["aws.cloudwatch"], "detail-type": ["CloudWatch Alarm State Change"]}


class CentralAlerts(Construct):
    """Tells people for every watchdog of `organization` whose `central_alerts` setting names this account and region.

    Give it the same `settings` as the watchdogs. It has no access to any job.
    """

    def __init__(self, scope: Construct, id: str, *, settings: Settings, organization: str) -> None:
        super().__init__(scope, id)
        if not re.fullmatch(ORGANIZATION_ID, organization):
            raise SettingsError(f"organization: {organization!r} is not an organization's id, such as o-a1b2c3d4e5")
        if not settings.central_alerts:
            raise SettingsError(
                "setting central_alerts: give the central stack's account and region, as ACCOUNT/REGION"
            )
        for code, message in warnings_about(settings, own_topic=True):
            Annotations.of(self).add_warning_v2(f"stallwatch:{code}", message)
        name, settings = CentralAddress.parse(settings.central_alerts).name, replace(settings, central_alerts="")

        # Construct ids become logical ids: to rename one is to replace that resource in every deployment.
        self._topics = Topics(self, "Topics", settings=settings, existing=None)
        relay = self._new_relay(name, settings)
        relay.function.add_permission(
            "Members", principal=iam.AnyPrincipal(), action="lambda:InvokeFunction", organization_id=organization
        )
        self._listen(name, organization, relay)
        CentralMonitoring(self, "Monitoring", name=name, relay=relay, topics=self._topics.for_alarms)
        govern(self, settings)
        add_outputs(self, self.topic, self._topics.recipients)

    @property
    def topic(self) -> sns.ITopic:
        """Every member's alerts and alarms are published here."""
        return self._topics.alerts

    def _new_relay(self, name: str, settings: Settings) -> Handler:
        stack, topics = Stack.of(self), self._topics
        table = dynamodb.Table(
            self,
            "Table",
            partition_key=dynamodb.Attribute(name=deployment.KEY, type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            time_to_live_attribute=deployment.TTL,
            point_in_time_recovery_specification=dynamodb.PointInTimeRecoverySpecification(
                point_in_time_recovery_enabled=True
            ),
            removal_policy=RemovalPolicy.DESTROY,
        )
        environment = Deployment(
            name=name,
            stack=stack.stack_name,
            table=table.table_name,
            queue_url="none",
            dead_letter_url="none",
            topic_arn=topics.alerts.topic_arn,
            recipients_topic_arn=topics.recipients.topic_arn if topics.recipients else "",
            fallback_topic_arn=topics.fallback.topic_arn if topics.fallback else "",
            # The members apply the policies, and name each job's recipients in their requests.
            settings=replace(settings, policies=(), dashboard=False),
        ).environment()
        return Handler(
            self,
            "Relay",
            description="passes on the alerts and alarms of an organization's watchdogs",
            code=Bundle.from_installed().code(),
            environment=environment,
            allowed=AlertPermissions(stack=stack, settings=settings, table=table, topics=topics).relay(),
            timeout=deployment.RELAY_TIMEOUT,
            memory=512,
            function_name=name,
        )

    def _listen(self, name: str, organization: str, relay: Handler) -> None:
        bus = events.EventBus(self, "Alarms", event_bus_name=name)
        statement = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "events:PutEvents",
            "Resource": bus.event_bus_arn,
            "Condition": {"StringEquals": {"aws:PrincipalOrgID": organization}},
        }
        events.CfnEventBusPolicy(
            self, "Members", event_bus_name=bus.event_bus_name, statement_id="Members", statement=statement
        )
        pattern = events.EventPattern(source=_ALARM_CHANGES["source"], detail_type=_ALARM_CHANGES["detail-type"])
        target = targets.LambdaFunction(relay.function)
        events.Rule(self, "AlarmChanges", event_bus=bus, event_pattern=pattern, targets=[target])
        events.Rule(self, "CountLapses", schedule=events.Schedule.rate(Duration.minutes(10)), targets=[target])


def forward_alarms(watchdog: Construct, central: CentralAddress) -> None:
    """By EventBridge, since an alarm can't publish to another region, and the functions may be what broke."""
    bus = central.bus_arn(Stack.of(watchdog).partition)
    may_send = iam.PolicyStatement(actions=["events:PutEvents"], resources=[bus])
    role = iam.Role(
        watchdog,
        "ForwardAlarmsRole",
        assumed_by=iam.ServicePrincipal("events.amazonaws.com"),
        inline_policies={"Stallwatch": iam.PolicyDocument(statements=[may_send])},
    )
    alarms = [each.alarm_arn for each in watchdog.node.find_all() if isinstance(each, cloudwatch.Alarm)]
    events.CfnRule(
        watchdog,
        "ForwardAlarms",
        event_pattern={**_ALARM_CHANGES, "resources": alarms},
        targets=[events.CfnRule.TargetProperty(id="Central", arn=bus, role_arn=role.role_arn)],
    )
