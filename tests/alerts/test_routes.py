"""Every alert reaches each of its recipients once, whatever SNS does with a structured message's attributes."""

import json
from collections import Counter
from dataclasses import replace

import boto3
import pytest

from stallwatch.alerts.topic import audience_of
from stallwatch.aws.clients import Aws
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.store.runs import load_run
from stallwatch.store.table import Table
from stallwatch_sandbox import EMAIL, AwsError, Sandbox
from tests.faults.fleet import PHONE, hangs, hangs_under_fixed_rule, key_of, kinds, metric, settings

OWNER, OWN_PHONE = "owner@example.com", "+15555550111"
OWN = {"stallwatch:email": OWNER, "stallwatch:sms": OWN_PHONE}
ALLOWED = {"job_email_domains": "example.com", "job_sms_prefixes": "+1555"}
either_answer = pytest.mark.parametrize("filters_see", [False, True])


def received(world):
    return Counter(delivery.recipient for message in world.messages for delivery in message.deliveries)


def refuse(world, when, code, status=400):
    def interceptor(call, proceed):
        if call.name == "sns:Publish" and when(call.params):
            raise AwsError(code, "injected", status)
        return proceed()

    return world.intercept(interceptor)


@either_answer
def test_everyone_gets_the_alert_once_in_their_own_format(filters_see):
    with Sandbox(settings(sms=(PHONE,), **ALLOWED)) as world:
        world.sns.filters_see_structured_attributes = filters_see
        for protocol in ("sqs", "lambda", "https"):
            world.sns.subscribe(protocol, protocol)
        for kind in ("stopped", "blind"):
            wanted = {"audience": ["json"], "kind": [kind]}
            world.sns.subscribe("sqs", f"only {kind}", wanted, topic=world.sns.recipients_topic_arn)
        hangs_under_fixed_rule(world, tags=OWN)
        world.at(1, lambda: world.sns.confirm(OWNER))
        world.run_for(10 * MINUTE)
    [message] = world.messages
    assert received(world) == Counter([EMAIL, PHONE, OWNER, OWN_PHONE, "sqs", "lambda", "https", "only stopped"])
    got = {delivery.recipient: delivery.text for delivery in message.deliveries}
    assert got[OWNER] == got[EMAIL] == message.email
    assert got[PHONE] == got[OWN_PHONE] == f"Stallwatch> {message.sms}"
    assert got["sqs"] == got["lambda"] == got["only stopped"]
    assert (json.loads(got["sqs"])["kind"], json.loads(got["https"])["source"]) == ("stopped", "custom")


@either_answer
def test_a_recipient_with_a_filter_on_the_alert_topic_is_asked_to_confirm_and_is_not_warned_until_then(filters_see):
    with Sandbox(settings(email=(), **ALLOWED)) as world:
        world.sns.filters_see_structured_attributes = filters_see
        world.sns.subscribe("email", OWNER, {"audience": [audience_of(OWNER)]})
        job = hangs(world, tags={"stallwatch:email": OWNER})
        world.run_for(HOUR)
        assert (received(world), job.stops) == ({}, [])
        world.sns.confirm(OWNER)
        world.run_for(30 * MINUTE)
    warning, stopped = world.inbox(OWNER)
    assert (warning.kind, stopped.kind, received(world)) == ("stalled", "stopped", {OWNER: 2})
    assert job.stops[0] >= warning.t + world.settings.countdown


def test_forty_alerts_at_once_stay_under_five_a_second_and_hold_no_stop_up():
    with Sandbox(settings(max_stops_per_hour=40)) as world:
        jobs = [hangs_under_fixed_rule(world, f"trial-{number}") for number in range(40)]
        world.run_for(10 * MINUTE)
    times = [delivery.t for message in world.messages for delivery in message.deliveries]
    assert len(times) == 40
    assert min(late - early for early, late in zip(times, times[5:], strict=False)) > 1
    stops = [job.stops[0] for job in jobs]
    assert max(stops) - min(stops) <= 10


def test_a_subscription_that_lapses_is_counted_for_the_alarm():
    with Sandbox(settings()) as world:
        world.run_for(15 * MINUTE)
        assert set(metric(world, "LapsedSubscriptions")) == {0}
        world.sns.subscriptions[0].confirmed = False
        world.run_for(15 * MINUTE)
        assert metric(world, "LapsedSubscriptions")[-1] == 1


def spend(world, dollars):
    world.cloudwatch.put({}, {"SMSMonthToDateSpentUSD": dollars}, world.now, "AWS/SNS")


@pytest.mark.parametrize("trouble", [None, "sandbox", "opted out", "spent"])
def test_a_phone_that_sns_will_not_reach_is_not_warned(trouble):
    with Sandbox(settings(email=(), sms=(PHONE,))) as world:
        world.sns.in_sms_sandbox = trouble == "sandbox"
        world.sns.opted_out_numbers = {PHONE} if trouble == "opted out" else set()
        world.sns.monthly_spend_limit, world.sns.spend_limit_reached = 5, trouble == "spent"
        spend(world, 4.99 if trouble == "spent" else 2)
        job = hangs(world)
        world.run_for(45 * MINUTE)
    assert bool(job.stops) == bool(world.inbox(PHONE)) == (trouble is None)


@pytest.mark.parametrize(
    ("changes", "wanted", "stopped"),
    [({}, None, True), ({"warning_protocols": "email"}, None, False), ({}, {"kind": ["stalled"]}, False)],
)
def test_a_queue_is_warned_if_its_protocol_counts_and_it_has_no_filter(changes, wanted, stopped):
    with Sandbox(settings(email=(), **changes)) as world:
        world.sns.subscribe("sqs", "queue", wanted)
        job = hangs(world)
        world.run_for(45 * MINUTE)
    assert bool(job.stops) == stopped


def test_texts_that_fail_neither_repeat_the_email_nor_hold_the_stop():
    with Sandbox(settings(sms=(PHONE,))) as world:
        mend = refuse(world, lambda params: params["TopicArn"] != world.sns.topic_arn, "InternalError", 500)
        job = hangs(world)
        world.run_for(45 * MINUTE)
        assert (len(job.stops), received(world)) == (1, {EMAIL: 2})
        mend()
        world.run_for(2 * MINUTE)
    assert (kinds(job), received(world)) == (["stalled", "stopped"], {EMAIL: 2, PHONE: 2})


def test_a_warning_that_only_a_failed_text_could_carry_allows_no_stop():
    with Sandbox(settings(email=(), sms=(PHONE,))) as world:
        refuse(world, lambda params: params["TopicArn"] != world.sns.topic_arn, "InternalError", 500)
        job = hangs(world)
        world.run_for(HOUR)
    assert job.stops == []


def owed_first(world, job, **changes):
    """Puts a changed copy of the job's unsent alert ahead of it, as if an earlier release had left it there."""
    mend = world.fail("sns:Publish", "InternalError")
    world.run_for(10 * MINUTE)
    row = load_run(Table(Aws(boto3.Session()), world.deployment.table), key_of(job))
    [message] = row.run.outbox
    row.save(replace(row.run, outbox=(replace(message, id="first", tries=0, **changes), message)))
    mend()


def test_a_stored_message_that_is_too_large_is_cut_and_its_json_stays_whole():
    huge = "\U0001f7e9" * 50_000
    with Sandbox(settings(log_lines=5)) as world:
        job = hangs_under_fixed_rule(world)
        owed_first(world, job, email=f"start\n{huge}\nend", data=json.dumps({"kind": "stopped", "log_lines": [huge]}))
        world.run_for(2 * MINUTE)
    cut, _ = world.inbox(EMAIL)
    assert (cut.email[:7], cut.email[-4:]) == ("start\n\U0001f7e9", "\nend")
    assert json.loads(cut.text("sqs"))["log_lines"][0].endswith("\U0001f7e9...")


@pytest.mark.parametrize(("code", "status", "minutes"), [("InvalidParameter", 400, 5), ("InternalError", 500, 42)])
def test_a_message_that_sns_keeps_refusing_does_not_block_the_next(code, status, minutes):
    with Sandbox(settings()) as world:
        job = hangs_under_fixed_rule(world)
        owed_first(world, job, subject="Refused")
        refuse(world, lambda params: params["Subject"] == "Refused", code, status)
        world.run_for(minutes * MINUTE)
    assert [message.subject for message in world.inbox(EMAIL)] == [f"Stallwatch: {job.name} was stopped"]
