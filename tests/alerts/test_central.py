"""A member stack and the central alert stack: who is told, when a stop may follow, and how fast email goes."""

import io
import json
from collections import Counter
from dataclasses import replace

import pytest
from botocore.exceptions import ClientError

from stallwatch.alerts.central import PROTOCOL, Central, SendOutcome
from stallwatch.alerts.routing import is_routed
from stallwatch.aws.clients import is_transient
from stallwatch.config.policy import Policy
from stallwatch.model.run import Channel, Message, Publication
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.store.resources import StackResources
from stallwatch_cli.main import main
from stallwatch_sandbox import EMAIL, AwsError
from tests.alerts.central_stack import CENTRAL, with_central
from tests.faults.fleet import PHONE, hangs, settings

OWNER = "owner@example.com"
LONG_ENOUGH = 45 * MINUTE


def received(world):
    return Counter((each.recipient, message.kind) for message in world.messages for each in message.deliveries)


def message(number):
    return Message(id=str(number), kind="stalled", subject="s", email="e", sms="t", data="{}", chat="{}")


def test_people_are_subscribed_and_told_centrally_and_the_stacks_own_topic_still_serves_programs():
    with with_central(settings(sms=(PHONE,), job_email_domains="example.com")) as (world, central):
        central.own_topics.subscribe("sqs", "a-queue")
        job = hangs(world, tags={"stallwatch:email": OWNER})
        world.at(1, lambda: world.sns.confirm(OWNER))
        world.run_for(LONG_ENOUGH)
    assert (len(job.stops), world.errors) == (1, [])
    assert received(world) == Counter((to, kind) for to in (EMAIL, PHONE, OWNER) for kind in ("stalled", "stopped"))
    assert [each.recipients for each in central.own_topics.messages] == [["a-queue"]] * 2
    assert len(central.own_topics.subscriptions) == 1


@pytest.mark.parametrize("trouble", ["unconfirmed", "unreachable", "publish fails", "busy", "no text left"])
def test_no_stop_follows_a_warning_that_the_central_stack_did_not_deliver(trouble):
    def interfere(call, proceed):
        unreachable = trouble == "unreachable" and call.name == "lambda:Invoke"
        if unreachable or (trouble == "publish fails" and call.name == "sns:Publish" and central.relaying):
            raise AwsError("AccessDenied", "injected", 403)
        return proceed()

    chosen = settings(email=(), sms=(PHONE,), max_texts_per_hour=1) if trouble == "no text left" else settings()
    with with_central(chosen, interfere, confirmed=trouble != "unconfirmed") as (world, central):
        # A subscriber of the member's own topic is nobody warned.
        central.own_topics.subscribe("email", "local@example.com")
        member = Central.of(StackResources(central.resources.aws, world.deployment))
        if trouble == "busy":
            central.relaying = True
            central.resources.table.put("pace#email", {"next": world.now + 2 * HOUR}, None)
            central.relaying = False
        if trouble == "no text left":
            world.at(12 * MINUTE, lambda: member.send(message(0), "another"))
        job = hangs(world)
        world.run_for(LONG_ENOUGH)
    assert (job.stops, central.own_topics.messages != [] or trouble == "busy") == ([], True)


def test_the_countdown_starts_when_the_warning_goes_out_and_a_lost_answer_sends_no_second_copy():
    lost = []

    def interfere(call, proceed):
        sending = call.name == "lambda:Invoke" and json.loads(call.params["Payload"])["ask"] == "send"
        if sending and world.t < 30 * MINUTE:
            raise AwsError("TooManyRequestsException", "injected", 429)
        answer = proceed()
        if sending and not lost:
            lost.append(world.t)
            raise AwsError("ServiceException", "injected", 500)
        return answer

    with with_central(settings(), interfere) as (world, _):
        job = hangs(world)
        world.run_for(60 * MINUTE)
    [warning] = [each for each in world.messages if each.kind == "stalled" and "will be stopped" in each.email]
    [stop] = job.stops
    assert 30 * MINUTE <= warning.t <= stop - world.settings.countdown


def member_of(central, **changes):
    deployment = central.world.deployment
    deployment = replace(deployment, settings=deployment.settings.updated(changes))
    return Central.of(StackResources(central.resources.aws, deployment))


@pytest.mark.parametrize(
    ("centrally", "in_member", "listeners"),
    [("email,sms", "sms", set()), ("sms", "email", {"email"})],
)
def test_the_members_own_setting_says_which_protocols_count_as_a_warning(centrally, in_member, listeners):
    with with_central(settings(warning_protocols=centrally), deployed=False) as (_, central):
        member = member_of(central, warning_protocols=in_member)
        assert member.listeners(Policy(settings=settings(), watched=True, stopping=True)) == listeners


@pytest.mark.parametrize(("texts_left", "outcome"), [(1, SendOutcome.SENT), (0, SendOutcome.UNHEARD)])
def test_a_member_that_asks_again_is_told_the_same_of_who_heard(texts_left, outcome):
    chosen = settings(email=(), sms=(PHONE,), max_texts_per_hour=1 + texts_left)
    warning = replace(message(1), warns_of=0, needs_text=True)
    with with_central(chosen, deployed=False) as (world, central):
        member = member_of(central)
        member.send(message(0), "another")
        assert [member.send(warning, "job") for _ in range(2)] == [outcome] * 2
    assert received(world) == {(PHONE, "stalled"): 1 + texts_left}


@pytest.mark.parametrize("answer", ["queued", None])
def test_an_answer_that_this_release_does_not_know_is_no_delivery(answer):
    def answer_as_a_later_release(call, proceed):
        if call.name == "lambda:Invoke" and json.loads(call.params["Payload"])["ask"] == "send":
            return {"Payload": io.BytesIO(json.dumps({"answer": answer}).encode())}
        return proceed()

    with with_central(settings(), answer_as_a_later_release) as (world, central):
        assert member_of(central).send(message(0), "job") is SendOutcome.BUSY
        job = hangs(world)
        world.run_for(LONG_ENOUGH)
    assert (job.stops, world.errors) == ([], [])


def test_a_request_from_a_later_release_is_refused_and_not_guessed_at():
    with with_central(settings(), deployed=False) as (_, central), pytest.raises(ValueError, match="upgrade"):
        central.invoke({"version": PROTOCOL + 1, "ask": "listeners"})


def test_many_members_at_once_stay_within_five_emails_a_second():
    with with_central(settings(), deployed=False) as (world, central):
        for number in range(36):
            own = replace(world.deployment, topic_arn=f"arn:aws:sns:us-east-1:{number:012}:alerts")
            assert Central.of(StackResources(central.resources.aws, own)).send(message(0), "job") is SendOutcome.SENT
            central.invoke(alarm(f"{number:012}", "ALARM", "OK"))
    times = [each.t for sent in world.messages for each in sent.deliveries]
    assert len(times) == 72
    assert max(sum(start <= t < start + 1 for t in times) for start in times) <= 5


def alarm(account, state, before):
    detail = {"alarmName": "NoHeartbeat\x1b[2J", "state": {"value": state}, "previousState": {"value": before}}
    detail["configuration"] = {"description": "Stallwatch has not run. " * 20}
    place = {"account": account, "region": "eu-west-1", "time": "2026-03-02T09:00:00Z"}
    return {"source": "aws.cloudwatch", **place, "detail": detail}


def test_an_alarm_reaches_the_default_recipients_once_and_names_its_account():
    with with_central(settings(sms=(PHONE,), default_recipients="fallback"), deployed=False) as (world, central):
        for states in (("OK", "INSUFFICIENT_DATA"), ("ALARM", "OK"), ("ALARM", "OK"), ("OK", "ALARM")):
            central.invoke(alarm("444455556666", *states))
    assert received(world) == Counter([(EMAIL, "alarm"), (PHONE, "alarm"), (EMAIL, "alarm_cleared")])
    for delivery in world.messages[0].deliveries:
        assert "444455556666, eu-west-1" in delivery.text
        assert "\x1b" not in delivery.text
        assert delivery.protocol != "sms" or len(delivery.text) <= 160


@pytest.mark.parametrize(("channel", "central_alerts"), [(Channel.CENTRAL, ""), (Channel.EVERY_FORMAT, CENTRAL)])
def test_a_half_sent_warning_is_routed_anew_when_the_setting_changes(channel, central_alerts):
    stored = replace(message(0), unsent=(Publication(channel=channel, audience=(), warns=True),))
    assert not is_routed(stored, settings(central_alerts=central_alerts))
    assert is_routed(stored, settings(central_alerts="" if central_alerts else CENTRAL))


def test_doctor_asks_the_central_stack_and_tests_it(capsys):
    def problems():
        capsys.readouterr()
        main(["doctor", "--test-alert", "--json"])
        checks = json.loads(capsys.readouterr().out)["checks"]
        return [each["detail"] for each in checks if each["state"] != "ok"]

    with with_central(settings()) as (world, _):
        world.run_for(2 * MINUTE)
        assert (problems(), received(world)) == ([], {(EMAIL, "test"): 1})
        world.sns.subscriptions.clear()
        nobody, lapsed = problems()
    assert nobody.startswith("No confirmed subscriber of the central alert stack")
    assert lapsed.startswith(f"{EMAIL} gets nothing")


@pytest.mark.parametrize(
    ("name", "code", "status", "waits"),
    [
        ("sns:Publish", "InternalError", 500, True),
        ("lambda:Invoke", "TooManyRequestsException", 429, True),
        ("sns:Publish", "AuthorizationError", 403, False),
    ],
)
def test_a_member_can_tell_an_outage_from_a_refusal_so_that_alerts_keep_their_order(name, code, status, waits):
    def interfere(call, proceed):
        if call.name == name:
            raise AwsError(code, "injected", status)
        return proceed()

    with with_central(settings(), interfere, deployed=False) as (world, central):
        member = Central.of(StackResources(central.resources.aws, world.deployment))
        with pytest.raises(ClientError) as raised:
            member.send(message(0), "job")
    assert is_transient(raised.value) == waits


def test_texts_that_keep_failing_centrally_hold_up_no_later_email():
    def fail_texts(call, proceed):
        if call.name == "sns:Publish" and call.params["Message"] == "t":
            raise AwsError("InternalError", "injected", 500)
        return proceed()

    with with_central(settings(sms=(PHONE,)), fail_texts) as (world, central):
        member = Central.of(StackResources(central.resources.aws, world.deployment))
        with pytest.raises(ClientError) as raised:
            member.send(message(0), "job")
    assert (is_transient(raised.value), len(world.inbox(EMAIL))) == (False, 1)
