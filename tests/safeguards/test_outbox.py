"""Each call of each message is struck off once made, and a countdown starts only when its warning is all out."""

import json
from dataclasses import replace
from random import Random

import pytest
from botocore.exceptions import ReadTimeoutError

from stallwatch.alerts.central import Central, SendOutcome
from stallwatch.alerts.delivery import EMAIL_GAP
from stallwatch.config.policy import Policy
from stallwatch.model.codec import decode
from stallwatch.model.episode import Episode
from stallwatch.model.run import Channel, Message, Publication, Run
from stallwatch.model.state import RunState
from stallwatch.model.units import HOUR
from stallwatch.store.runs import RunRow, load_run
from stallwatch.watch.outbox import (
    HOLDS_UP_FOR,
    HOLDS_UP_IN_AN_OUTAGE,
    MOST_UNSENT,
    MOST_UNSENT_BYTES,
    SENDING_TIME,
    send_outbox,
    subscribe_recipients,
)
from stallwatch.watch.tally import Tally
from stallwatch_sandbox import EMAIL, AwsError
from tests.alerts.central_stack import CENTRAL
from tests.faults.fleet import PHONE

RUN_ID, BEGAN_AT, OWNER = "run#job#1", 1000, "owner@example.com"
EVERYONE = Publication(channel=Channel.EVERY_FORMAT, audience=("default",), warns=True)
TEXT = Publication(channel=Channel.SMS, audience=("phone",), warns=True)
FOR_PROGRAMS = Publication(channel=Channel.JSON, audience=("json",))


def message(id="a", kind="stalled", **fields):
    bodies = {"email": "e", "sms": "t", "data": "{}", "chat": "{}"}
    return Message(id=id, kind=kind, has_event=True, **{"subject": id, **bodies, **fields})


def warning(*calls, **fields):
    return message(warns_of=BEGAN_AT, unsent=calls, **fields)


def send(resources, *messages):
    """The run and the tally afterwards. The run is of a stall whose warning has been written."""
    episode = decode(Episode, {"began_at": BEGAN_AT, "warning_written": True, "promised_stop_at": BEGAN_AT + HOUR})
    run, tally = Run(id=RUN_ID, state=RunState().with_episode(episode), outbox=messages), Tally()
    row = load_run(resources.table, RUN_ID) or RunRow(resources.table, run)
    return send_outbox(resources, row, run, tally), tally


def on_publish(world, before=lambda call: None):
    """The Publish calls that SNS takes from now on. `before` may raise, or take time."""
    taken = []

    def interceptor(call, proceed):
        if call.name == "sns:Publish":
            before(call)
            taken.append(call)
        return proceed()

    world.intercept(interceptor, outside=True)
    return taken


def refusing(code="InternalError", **params):
    def refuse(call):
        if params.items() <= call.params.items():
            raise AwsError(code, "injected", 500 if code == "InternalError" else 400)

    return refuse


def subjects(calls):
    return [call.params["Subject"] for call in calls]


def stored(resources):
    return load_run(resources.table, RUN_ID).run


def warned_at(run):
    return run.state.phase.episode.warned_at


def test_an_empty_outbox_costs_no_call(account):
    world, resources = account()
    calls, run = world.record_calls(outside=True), Run(id=RUN_ID)
    assert (send_outbox(resources, RunRow(resources.table, run), run, Tally()), calls) == (run, [])


def test_messages_go_in_order_and_are_counted_once_however_many_calls_they_take(account):
    world, resources = account(sms=PHONE)
    taken = on_publish(world)
    run, tally = send(resources, message("a"), message("b", "stopped"), message("c", "stopped"))
    assert subjects(taken) == list("aabbcc")
    assert [each.job for each in world.inbox(EMAIL)] == ["job"] * 3
    assert (run.outbox, stored(resources).outbox, tally) == ((), (), Tally(alerts=3, stops=2))
    assert warned_at(run) is None


def test_what_is_owed_is_stored_under_a_lease_before_each_call(account):
    world, resources = account()
    seen = []
    on_publish(world, lambda call: seen.append(stored(resources)))
    send(resources, message("a", unsent=(EVERYONE, TEXT)), message("b"))
    owed = [[(each.id, len(each.unsent)) for each in run.outbox] for run in seen]
    assert owed == [[("a", 2), ("b", 0)], [("a", 1), ("b", 0)], [("b", 0)]]
    assert all(run.leased_until > world.now for run in seen)


def test_a_failed_call_is_left_to_make_and_holds_up_neither_the_other_calls_nor_the_next_message(account):
    world, resources = account()
    taken = on_publish(world, refusing(Message="t"))
    run, tally = send(resources, message("a", unsent=(TEXT, EVERYONE)), message("b"))
    assert subjects(taken) == ["a", "b"]
    assert run.outbox == (message("a", unsent=(TEXT,), tries=1),)
    assert tally == Tally(alerts=1, failures=1)


def test_a_text_does_not_overtake_an_earlier_one_that_failed_though_the_emails_go(account):
    world, resources = account()
    taken = on_publish(world, refusing(Subject="a", Message="t"))
    run, _ = send(resources, *(message(id, unsent=(TEXT, EVERYONE)) for id in "ab"))
    assert subjects(taken) == ["a", "b"]
    assert [(each.id, each.unsent) for each in run.outbox] == [("a", (TEXT,)), ("b", (TEXT,))]


def test_a_message_with_an_invalid_text_is_not_dropped_before_its_email_has_had_its_turn(account):
    def refuse(call):
        refusing(Subject="a")(call)
        refusing("InvalidParameter", Message="t")(call)

    world, resources = account()
    on_publish(world, refuse)
    run, _ = send(
        resources, message("a", unsent=(EVERYONE,)), message("b", unsent=(EVERYONE, TEXT), tries=HOLDS_UP_FOR)
    )
    assert [each.id for each in run.outbox if EVERYONE in each.unsent] == ["a", "b"]


def test_a_message_whose_answer_keeps_timing_out_is_not_passed(account):
    def time_out(call):
        if call.params["Subject"] == "a":
            raise ReadTimeoutError(endpoint_url="injected")

    world, resources = account()
    taken = on_publish(world, time_out)
    run, _ = send(resources, message("a", tries=HOLDS_UP_IN_AN_OUTAGE - 2), message("b"))
    assert (taken, [each.id for each in run.outbox]) == ([], ["a", "b"])


@pytest.mark.parametrize(
    ("code", "tries", "sent", "left"),
    [
        ("InternalError", 0, [], ["a", "b"]),
        ("InternalError", HOLDS_UP_IN_AN_OUTAGE - 2, [], ["a", "b"]),
        ("InternalError", HOLDS_UP_IN_AN_OUTAGE - 1, ["b"], ["a"]),
        ("Throttled", HOLDS_UP_IN_AN_OUTAGE - 2, [], ["a", "b"]),
        ("AuthorizationError", HOLDS_UP_FOR - 2, [], ["a", "b"]),
        ("AuthorizationError", HOLDS_UP_FOR - 1, ["b"], ["a"]),
        ("InvalidParameter", 0, ["b"], ["a"]),
        ("InvalidParameter", HOLDS_UP_FOR - 2, ["b"], ["a"]),
        ("InvalidParameter", HOLDS_UP_FOR - 1, ["b"], []),
    ],
)
def test_a_failing_message_is_passed_only_if_it_may_be_at_fault_and_dropped_only_if_invalid(
    account, caplog, code, tries, sent, left
):
    world, resources = account()
    taken = on_publish(world, refusing(code, Subject="a"))
    run, _ = send(resources, warning(tries=tries), message("b"))
    assert (subjects(taken), [each.id for each in run.outbox], warned_at(run)) == (sent, left, None)
    assert [each.tries for each in run.outbox if each.id == "a"] == [tries + 1] * ("a" in left)
    assert caplog.messages[0].startswith(f"Could not send an alert: An error occurred ({code})")


def test_a_message_whose_texts_cannot_be_counted_waits(account, caplog):
    world, resources = account(sms=PHONE)

    def refuse_the_count(call, proceed):
        if "allowance#" in str(call.params):
            raise AwsError("InternalServerError", "injected", 500)
        return proceed()

    world.intercept(refuse_the_count, outside=True)
    run, tally = send(resources, message("a"), message("b", no_text=True))
    assert (run.outbox, tally.failures) == ((message("a", tries=1), message("b", no_text=True)), 1)
    assert "InternalServerError" in caplog.text


@pytest.mark.parametrize(
    ("calls", "refused", "counts"),
    [
        ((EVERYONE, TEXT), "t", False),
        ((TEXT, EVERYONE), "t", False),
        ((EVERYONE, FOR_PROGRAMS), "{}", True),
        # The calls that warn were made by an earlier check, which began the countdown then.
        ((FOR_PROGRAMS,), None, False),
    ],
)
def test_the_countdown_starts_with_the_last_of_the_calls_that_warn(account, calls, refused, counts):
    world, resources = account()
    on_publish(world, refusing(Message=refused))
    run, _ = send(resources, warning(*calls))
    assert warned_at(run) == warned_at(stored(resources)) == (world.now if counts else None)


def test_a_warning_that_nobody_will_hear_starts_no_countdown(account):
    _, resources = account()
    run, _ = send(resources, warning(EVERYONE, TEXT, unheard=True))
    assert (run.outbox, warned_at(run), run.state.phase.episode.warning_written) == ((), None, False)


@pytest.mark.parametrize("outcome", SendOutcome)
def test_only_the_central_stacks_word_that_it_was_sent_starts_a_members_countdown(account, monkeypatch, outcome):
    world, resources = account()
    member = replace(resources.deployment, settings=replace(resources.settings, central_alerts=CENTRAL))
    asked, taken = [], on_publish(world)
    monkeypatch.setattr(Central, "send", lambda _, sent, job, wait: asked.append((sent.id, job, wait)) or outcome)
    run, _ = send(replace(resources, deployment=member), warning(), message("b"))
    busy = outcome is SendOutcome.BUSY
    assert asked[0] == ("a", "job", SENDING_TIME)
    assert (subjects(taken), len(run.outbox), len(asked)) == (([], 2, 1) if busy else (["a", "b"], 0, 2))
    assert (warned_at(run) is not None) == (outcome is SendOutcome.SENT)


def test_email_takes_turns_and_waits_for_the_next_check_if_none_comes_in_time(account):
    world, resources = account()
    taken = on_publish(world)
    send(resources, message("a"), message("b"))
    assert taken[1].t - taken[0].t == pytest.approx(EMAIL_GAP)
    row = resources.table.get("pace#email")
    resources.table.put("pace#email", {"next": world.now + SENDING_TIME + 1}, row.revision)
    run, tally = send(resources, message("c", unsent=(TEXT, EVERYONE)), message("d", unsent=(TEXT,)))
    assert (subjects(taken[2:]), tally.failures) == (["c"], 0)
    assert [each.unsent for each in run.outbox] == [(EVERYONE,), (TEXT,)]


def test_no_message_is_begun_after_the_time_for_sending(account):
    world, resources = account()
    taken = on_publish(world, lambda call: world.sleep(SENDING_TIME / 2))
    run, _ = send(resources, *(message(id, unsent=(TEXT,)) for id in "abcd"))
    assert (subjects(taken), [each.id for each in run.outbox]) == (["a", "b", "c"], ["d"])


@pytest.mark.parametrize(
    ("count", "size", "kept"), [(MOST_UNSENT, 1, MOST_UNSENT), (MOST_UNSENT + 1, 1, MOST_UNSENT), (11, 16_000, 8)]
)
def test_through_an_outage_the_newest_messages_that_fit_in_a_row_are_kept(account, caplog, count, size, kept):
    world, resources = account()
    on_publish(world, refusing())
    random = Random(1)
    messages = [message(str(n), data=json.dumps(random.randbytes(size).hex())) for n in range(count)]
    send(resources, *messages)
    assert [each.id for each in stored(resources).outbox] == [each.id for each in messages[-kept:]]
    assert (f"Could not keep every unsent alert: only the newest {kept} are kept" in caplog.messages) == (kept < count)


def test_the_newest_message_is_kept_however_large(account):
    world, resources = account()
    on_publish(world, refusing())
    send(resources, *(message(id, sms=Random(id).randbytes(MOST_UNSENT_BYTES).hex()) for id in "ab"))
    assert [each.id for each in stored(resources).outbox] == ["b"]


def test_a_message_that_an_earlier_check_began_to_send_is_not_counted_again(account):
    _, resources = account()
    assert send(resources, message(kind="stopped", unsent=(TEXT,)))[1] == Tally()


def test_a_message_is_made_fit_for_sns(account):
    world, resources = account()
    taken = on_publish(world)
    send(resources, message(subject="é" * 200))
    assert subjects(taken) == ["?" * 99]


def subscribe(resources, run, tally, watched=True):
    policy = Policy(settings=resources.settings, watched=watched, stopping=False, emails=(OWNER,), phones=(PHONE,))
    return subscribe_recipients(resources, run, policy, tally)


def test_a_jobs_recipients_are_subscribed_once_and_only_if_it_is_watched(account):
    world, resources = account()
    calls, run = world.record_calls(outside=True), Run(id=RUN_ID)
    assert (subscribe(resources, run, Tally(), watched=False), calls) == (run, [])
    run = subscribe(resources, run, Tally())
    asked = [(call.params["Protocol"], call.params["Endpoint"]) for call in calls if call.name == "sns:Subscribe"]
    assert (asked, run.subscribed) == ([("email", OWNER), ("sms", PHONE)], (f"email:{OWNER}", f"sms:{PHONE}"))
    calls.clear()
    assert (subscribe(resources, run, Tally()), calls) == (run, [])


def test_a_subscription_that_fails_is_counted_and_not_noted_as_made(account, caplog):
    world, resources = account()
    world.fail("sns:Subscribe", "Throttled", outside=True)
    tally = Tally()
    assert (subscribe(resources, Run(id=RUN_ID), tally).subscribed, tally.failures) == ((), 2)
    assert caplog.messages[0].startswith("Could not subscribe one of the job's recipients: An error occurred (Thr")


def test_recipients_are_subscribed_again_in_the_central_stack_when_the_watchdog_joins_one(account, monkeypatch):
    _, resources = account()
    run, asked = subscribe(resources, Run(id=RUN_ID), Tally()), []
    monkeypatch.setattr(Central, "subscribe", lambda _, *address: asked.append(address))
    member = replace(resources.deployment, settings=replace(resources.settings, central_alerts=CENTRAL))
    subscribe(replace(resources, deployment=member), run, Tally())
    assert asked == [("email", OWNER), ("sms", PHONE)]
