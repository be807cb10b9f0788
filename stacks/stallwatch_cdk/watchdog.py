"""The construct: the table, the queue, the functions and what triggers them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from aws_cdk import Annotations, CfnOutput, CfnResource, Duration, RemovalPolicy, Stack
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from stallwatch.config import deployment
from stallwatch.config.central import CentralAddress
from stallwatch.config.deployment import Deployment
from stallwatch.config.packed_policies import POLICIES_FILE, for_template, pack
from stallwatch.config.settings import Settings
from stallwatch_cdk.bundle import PYTHON, Bundle
from stallwatch_cdk.central import forward_alarms
from stallwatch_cdk.function import Handler
from stallwatch_cdk.governance import govern
from stallwatch_cdk.loop_detection import allow_loops
from stallwatch_cdk.monitoring import Monitoring
from stallwatch_cdk.outputs import add_outputs
from stallwatch_cdk.permissions import Allow, Permissions
from stallwatch_cdk.topics import Topics
from stallwatch_cdk.warnings import warnings_about


class Watchdog(Construct):
    """Watches the SageMaker training jobs of the stack's account and region.

    `email`, `sms`, `stop`, `owner_email`, `default_recipients` and `policies` replace the values of the same names in
    `settings`. Alerts and alarms go to `topic`, or to a new encrypted topic if none is given.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        settings: Settings | None = None,
        email: str | Sequence[str] | None = None,
        sms: str | Sequence[str] | None = None,
        stop: bool | None = None,
        topic: sns.ITopic | None = None,
        owner_email: str | None = None,
        default_recipients: str | None = None,
        policies: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        super().__init__(scope, id)
        given: dict[str, object] = {"email": email, "sms": sms, "stop": stop, "owner_email": owner_email}
        given |= {"default_recipients": default_recipients, "policies": policies}
        settings = (settings or Settings()).updated({key: value for key, value in given.items() if value is not None})
        for code, message in warnings_about(settings, own_topic=topic is None):
            Annotations.of(self).add_warning_v2(f"stallwatch:{code}", message)

        # Construct ids become logical ids: to rename one is to replace that resource in every deployment.
        self._topics = Topics(self, "Topics", settings=settings, existing=topic)
        self._table = self._new_table()
        self._dead_letters, self._queue = self._new_queues()
        track, tick, check = self._new_handlers(settings)
        if settings.policies and isinstance(resource := check.function.node.default_child, CfnResource):
            resource.add_metadata("Policies", for_template(pack(settings)))
        self._trigger(track.function, tick.function, check.function, settings)
        monitoring = Monitoring(
            self,
            "Monitoring",
            name=self._name(),
            track=track,
            tick=tick,
            check=check,
            queue=self._queue,
            dead_letters=self._dead_letters,
            topics=self._topics.for_alarms,
            with_dashboard=settings.dashboard,
            with_recipients=not settings.central_alerts,
        )
        if settings.central_alerts:
            forward_alarms(self, CentralAddress.parse(settings.central_alerts))
        govern(self, settings)

        CfnOutput(
            self, "CheckFunction", description=deployment.CHECK_FUNCTION_OUTPUT, value=check.function.function_name
        )
        add_outputs(self, self.topic, self.recipients_topic)
        if dashboard := monitoring.dashboard:
            CfnOutput(self, "DashboardName", description="Stallwatch dashboard", value=dashboard.dashboard_name)

    @property
    def topic(self) -> sns.ITopic:
        """Every alert and alarm is published here."""
        return self._topics.alerts

    @property
    def recipients_topic(self) -> sns.ITopic | None:
        """For subscriptions with a filter. With `topic`, it exists only if phones or jobs' own recipients need it."""
        return self._topics.recipients

    @property
    def table(self) -> dynamodb.ITable:
        """What the watchdog remembers of each run."""
        return self._table

    def _name(self) -> str:
        stack = Stack.of(self)
        return stack.stack_name + quote(self.node.path.removeprefix(stack.node.path))

    def _new_table(self) -> dynamodb.Table:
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
        table.add_global_secondary_index(
            index_name=deployment.DUE_INDEX,
            partition_key=dynamodb.Attribute(name=deployment.DUE_PARTITION, type=dynamodb.AttributeType.STRING),
            sort_key=dynamodb.Attribute(name=deployment.DUE_SORT, type=dynamodb.AttributeType.NUMBER),
            projection_type=dynamodb.ProjectionType.KEYS_ONLY,
        )
        return table

    def _new_queues(self) -> tuple[sqs.Queue, sqs.Queue]:
        encrypted = partial(sqs.Queue, self, encryption=sqs.QueueEncryption.SQS_MANAGED, enforce_ssl=True)
        dead_letters = encrypted("DeadLetters", retention_period=Duration.days(14))
        return dead_letters, encrypted(
            "Queue",
            # Both figures are AWS's advice for a queue that feeds Lambda.
            visibility_timeout=Duration.seconds(6 * deployment.CHECK_TIMEOUT),
            dead_letter_queue=sqs.DeadLetterQueue(queue=dead_letters, max_receive_count=5),
        )

    def _new_handlers(self, settings: Settings) -> tuple[Handler, Handler, Handler]:
        stack = Stack.of(self)
        deployed = Deployment(
            name=self._name(),
            stack=stack.stack_name,
            table=self._table.table_name,
            queue_url=self._queue.queue_url,
            dead_letter_url=self._dead_letters.queue_url,
            topic_arn=self.topic.topic_arn,
            recipients_topic_arn=self._topics.recipients.topic_arn if self._topics.recipients else "",
            fallback_topic_arn=self._topics.fallback.topic_arn if self._topics.fallback else "",
            settings=settings,
        )
        allowed = Permissions(stack=stack, settings=settings, table=self._table, queue=self._queue, topics=self._topics)
        bundle = Bundle.from_installed()
        if settings.policies:
            bundle = replace(bundle, generated={POLICIES_FILE: pack(settings)})
        if bundle.compiler is None:
            message = f"With python{PYTHON} on the path, the bundle would be precompiled and cold starts shorter."
            Annotations.of(self).add_info(message)
        handler = partial(Handler, self, code=bundle.code(), environment=deployed.environment())
        check_allowed, chained = allowed.check(), []
        if settings.has_restart_function:
            restart = handler(
                "Restart",
                description="submits a job that the watchdog stopped again",
                allowed=allowed.restart(),
                timeout=deployment.RESTART_TIMEOUT,
                memory=256,
            ).function
            chained.append(restart)
            deployed = replace(deployed, restart_function=restart.function_arn)
            check_allowed.append(Allow(["lambda:InvokeFunction"], [restart.function_arn]))
        track, tick, check = (
            handler(
                "Track",
                description="starts watching a training job when its state changes",
                allowed=allowed.track(),
                timeout=deployment.TRACK_TIMEOUT,
                memory=256,
            ),
            handler(
                "Tick",
                description="queues the checks that are due, and finds jobs whose events were missed",
                allowed=allowed.tick(),
                timeout=deployment.TICK_TIMEOUT,
                memory=256,
            ),
            handler(
                "Check",
                description="looks for a job's progress, then alerts or stops it",
                environment=deployed.environment(),
                allowed=check_allowed,
                timeout=deployment.CHECK_TIMEOUT,
                memory=512,
            ),
        )
        # A check queues the next one, and a restart is called from that chain.
        allow_loops(self, check.function, *chained)
        return track, tick, check

    def _trigger(
        self, track: lambda_.Function, tick: lambda_.Function, check: lambda_.Function, settings: Settings
    ) -> None:
        events.Rule(
            self,
            "JobChanges",
            event_pattern=events.EventPattern(
                source=["aws.sagemaker"], detail_type=["SageMaker Training Job State Change"]
            ),
            targets=[targets.LambdaFunction(track)],
        )
        minute = Duration.minutes(1)
        events.Rule(
            self,
            "EveryMinute",
            schedule=events.Schedule.rate(minute),
            targets=[targets.LambdaFunction(tick, max_event_age=minute)],
        )
        # The next tick does a failed one's work, so retries would only pile up.
        tick.configure_async_invoke(retry_attempts=0, max_event_age=minute)
        check.add_event_source_mapping(
            "Checks",
            event_source_arn=self._queue.queue_arn,
            batch_size=5,
            report_batch_item_failures=True,
            max_concurrency=settings.max_concurrency,
        )
