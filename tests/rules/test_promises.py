"""What an alert promised holds, and a pause that the run has come back from is not reported again."""

from stallwatch.model.phrases import iso
from tests.story import Story, watchdog

STOPS_AFTER_FIVE = {"threshold": "5m", "action": "stop"}


def test_a_job_told_that_it_would_not_be_stopped_is_warned_under_its_own_threshold_too():
    with watchdog() as aws:
        story = Story(aws, tags={"threshold": "5m"}).train(20).run(20, "training")
        story.tag("action", "stop")
        story.run(60, "training")
    assert story.kinds == ["stalled", "stalled", "stopped"]
    assert story.stops[0] == story.alerts[1][1] + 15


def test_an_old_step_that_is_read_late_does_not_undo_the_word_that_there_will_be_no_stop():
    with watchdog() as aws:
        story = Story(aws, tags={"threshold": "5m"}).train(20)
        aws.run_for(1)
        story.job.log("step 21 loss 0.5", hidden_for=6 * 60)
        story.run(6, "training").tag("action", "stop")
        story.run(60, "training")
    assert story.kinds == ["stalled", "stalled", "stopped"]
    assert story.stops[0] == story.alerts[1][1] + 15
    assert story.data[-1]["last_step"] == "step 21"


def test_a_snooze_under_a_jobs_own_threshold_gives_the_time_of_the_stop():
    with watchdog() as aws:
        story = Story(aws, tags=STOPS_AFTER_FIVE | {"snooze-until": iso(aws.now + 3600)}).train(20).run(60, "training")
    assert story.alerts == [("stalled", 25), ("stopped", 60)]
    assert story.data[0]["stop_at"] == iso(aws.start + 3600)


def test_a_stop_that_is_switched_off_is_withdrawn():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(15, "idle")
        story.tag("action", "alert")
        story.run(60, "idle")
    assert (story.kinds, story.stops) == (["stalled", "stop_cancelled"], [])


def test_a_blind_notice_does_not_suggest_that_the_job_is_safe():
    with watchdog(stop=True) as aws:
        assert "and then stopped" in Story(aws).run(70, "training").email("blind")


def test_the_countdown_starts_again_when_an_unreadable_source_comes_back():
    with watchdog(stop=True) as aws:
        story = Story(aws, tensorboard=True, tags={"threshold": "15m", "action": "stop"})
        story.run(20, "training", story.scalar)
        aws.fail("s3", "ServiceUnavailable", until=120 * 60)
        story.run(112, "idle").run(20, "training", story.scalar)
    assert (story.kinds, story.stops) == (["blind", "stalled", "recovered"], [])


def test_a_threshold_that_the_run_has_outlasted_between_two_steps_alerts_and_does_not_stop():
    with watchdog() as aws:
        story = Story(aws, tags=STOPS_AFTER_FIVE)
        for _ in range(6):
            story.train(1).run(7, "training")
    assert story.stops == []
    assert [alert["reason_code"] for alert in story.data] == ["threshold_too_short", "recovered"]


def test_the_same_idle_pause_alerts_only_the_first_time():
    with watchdog(stop=True) as aws:
        story = Story(aws)
        for _ in range(4):
            story.train(20).run(18, "idle")
    assert story.kinds == ["stalled", "recovered"]


def test_one_lag_of_the_logs_is_one_episode():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20).run(40, "training")
        story.run(90, "training", lambda: story.job.log(f"step {next(story.steps)} loss 0.5", at=aws.t - 40 * 60))
    assert (story.kinds, story.stops) == (["stalled", "recovered"], [])


def test_a_silent_download_onto_a_huge_disk_is_not_stopped():
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20)
        story.run(90, "idle", lambda: setattr(story, "disk", story.disk + 0.0005))
    assert (story.kinds, story.stops) == (["stalled"], [])
