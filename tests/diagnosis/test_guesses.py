"""What rests on the hosts' metrics alone reads as a possibility, and a host that works is not called stuck."""

import pytest

from stallwatch.alerts import formats
from tests.diagnosis.errors import WATCHDOG
from tests.diagnosis.jobs import PINNED, played

MISSING = "Ranks 1 did not join the barrier yet"


def first_alert(odd, lines=()):
    return played(lines, 35, hosts=4, use=lambda t, host: odd(t) if host == "algo-1" else PINNED).first


def test_a_cause_and_a_host_from_metrics_are_possibilities_in_every_form(monkeypatch):
    chats, chat = [], formats.chat
    monkeypatch.setattr(formats, "chat", lambda content: chats.append(chat(content)) or chats[-1])
    alert = first_alert(lambda t: {"gpu": 0, "cpu": 1})
    assert (alert.cause, alert.suspects) == ("collective_deadlock", ["algo-1"])
    assert (alert.cause_is_guess, alert.suspects_are_guess) == (True, True)
    assert "Possibly a collective deadlock on algo-1." in alert.message.sms
    assert "deadlock" not in alert.message.subject
    for text in (alert.message.email, chats[0]):
        assert "Possible cause: a collective deadlock. This is a guess" in text
        assert "Possible suspect: algo-1." in text
        assert "Likely" not in text


def test_a_logged_cause_is_stated_while_its_host_is_still_a_guess():
    alert = first_alert(lambda t: {"gpu": 0, "cpu": 1}, [(10, "algo-2", WATCHDOG)])
    assert (alert.cause_is_guess, alert.suspects_are_guess) == (False, True)
    assert "Collective deadlock, possibly on algo-1." in alert.message.sms


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (lambda t: {"gpu": 0, "cpu": 1, "disk": 100}, "disk_full"),
        (lambda t: {"gpu": 0, "cpu": 1, "memory": 99}, "out_of_memory"),
        (lambda t: None, "worker_died"),
    ],
)
def test_every_cause_that_only_metrics_show_is_a_guess(odd, cause):
    alert = first_alert(odd)
    assert (alert.cause, alert.cause_is_guess, alert.suspects_are_guess) == (cause, True, True)


WORK = {
    "saves": lambda t: {"gpu": 0, "cpu": 100, "disk": 10 + t / 600},
    "saves to a large disk": lambda t: {"gpu": 0, "cpu": 100, "disk": 10 + t / 1e5},
    "gathers weights": lambda t: {"gpu": 0, "cpu": 100, "memory": 30 + t / 200},
    "evaluates": lambda t: {"gpu": 40 + t % 7 * 9},
}


@pytest.mark.parametrize("work", WORK)
def test_a_host_that_works_while_the_others_wait_is_no_deadlock(work):
    alert = first_alert(WORK[work])
    assert (alert.cause, alert.suspects) == ("unknown", [])


def test_nor_is_it_one_if_the_others_say_that_it_is_missing():
    lines = [(-600, "algo-1", "rank 1 of 32 is ready"), (60, "algo-2", MISSING)]
    assert first_alert(lambda t: PINNED, lines).suspects == ["algo-1"]
    alert = first_alert(WORK["saves"], lines)
    assert (alert.cause, alert.suspects) == ("unknown", [])
