"""Stories in which one safeguard is all that stands between a job and an early stop. None looks inside the rules."""

import pytest

from stallwatch import Settings
from stallwatch.store.controls import set_paused
from stallwatch_sandbox import EMAIL, AwsError, Sandbox
from tests.faults.fleet import table_of
from tests.story import Story, run_together, watchdog

SHARED = "s3://training/saved"
COUNTDOWN = 15


def warnings(story):
    """The minutes of the alerts that gave a time for the stop."""
    alerts = zip(story.alerts, story.data, strict=True)
    return [at for (kind, at), data in alerts if kind == "stalled" and data["stop_at"]]


def test_hosts_that_began_to_spin_late_must_spin_for_as_long_as_any():
    """The log was unreadable, so the first alert comes late, when the quiet time alone is long enough."""
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws).train(20)
        aws.fail("logs", "ServiceUnavailableException", until=120 * 60)
        story.run(80, "training").run(90, "spinning")
    assert story.stops == [100 + 60]


@pytest.mark.parametrize(
    ("request_", "load", "stops"),
    [
        ({"HyperParameters": {"model_dir": f'"{SHARED}"'}}, "training", 70),
        # Idle hosts and a log that has ceased show that the writes are another job's.
        ({"HyperParameters": {"model_dir": f'"{SHARED}"'}}, "idle", 30),
        ({"CheckpointConfig": {"S3Uri": SHARED}}, "training", 30),
    ],
)
def test_a_jobs_own_threshold_waits_for_writes_to_a_shared_model_dir(request_, load, stops):
    with watchdog() as aws:
        story = Story(aws, tags={"threshold": "10m", "action": "stop"}, **request_).train(20)
        story.run(30, load, lambda: aws.s3.put(f"{SHARED}/step-{story.now:.0f}.pt", b"weights")).run(40, load)
    assert story.stops == [stops]


def test_a_warning_from_before_all_stops_were_paused_does_not_serve_afterwards():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(15, "idle")
        set_paused(table_of(aws), True)
        story.run(40, "idle")
        set_paused(table_of(aws), False)
        story.run(40, "idle")
    assert story.kinds == ["stalled", "stop_cancelled", "stalled", "stopped"]
    assert story.stops == [warnings(story)[1] + COUNTDOWN]


def test_a_warning_about_a_pause_that_the_hosts_came_back_from_does_not_serve_for_the_next():
    """The stop is so far off that the hosts work and go idle again before it is due."""
    with watchdog(stop=True, idle_stop_after="2h", patience="4h") as aws:
        story = Story(aws).train(20).run(14, "idle").run(20, "training").run(130, "idle")
    assert (warnings(story), story.stops) == ([32, 77], [176])


def test_a_warning_from_before_a_sign_of_life_does_not_serve_afterwards():
    """The hosts work too briefly for it to count as the end of a pause."""
    with watchdog(stop=True, idle_stop_after="2h", patience="4h") as aws:
        story = Story(aws).train(20).run(14, "idle")
        story.run(2, "one core", lambda: story.job.log(f"merged {story.random.randrange(10**6)} of the things"))
        story.run(6, "one core").run(140, "idle")
    assert (warnings(story), story.stops) == ([32, 65], [164])


def test_a_warning_that_was_withdrawn_does_not_serve_when_the_proof_is_back():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(14, "idle")
        aws.fail("logs", "ServiceUnavailableException", until=70 * 60)
        story.run(90, "idle")
    assert [kind for kind in story.kinds if kind != "blind"] == ["stalled", "stop_cancelled", "stalled", "stopped"]
    assert story.stops[0] >= warnings(story)[1] + COUNTDOWN


def test_a_warning_that_gave_a_much_later_time_does_not_serve_for_a_sooner_stop():
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws).train(20).run(15, "spinning").run(90, "idle")
    assert story.kinds == ["stalled", "stalled", "stopped"]
    assert warnings(story)[1] + COUNTDOWN <= story.stops[0] == 67


def test_a_late_warning_about_an_earlier_stall_starts_no_countdown():
    with Sandbox(Settings(email=EMAIL, stop=True)) as aws:
        allowed = []

        def publish_only_what_is_allowed(call, proceed):
            if call.name == "sns:Publish" and not (allowed and allowed[0] in call.params["Message"]):
                raise AwsError("InternalError", "Publish failed", 500)
            return proceed()

        restore = aws.intercept(publish_only_what_is_allowed)
        story = Story(aws).train(20)
        run_together(14, {story: "idle"})
        run_together(6, {story: "training"}, stepping=[story])
        run_together(30, {story: "idle"})
        allowed.append("2026-03-02T09:52:00Z")  # When the first stall's warning said that the stop would come.
        run_together(60, {story: "idle"})
        assert (story.kinds, story.stops) == (["stalled"], [])
        restore()
        run_together(30, {story: "idle"})
    assert story.kinds[:3] == ["stalled", "recovered", "stalled"]
    assert story.stops == [warnings(story)[1] + COUNTDOWN]
