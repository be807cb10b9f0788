"""The user's own limit on a stall."""

import pytest

from stallwatch import Settings, SettingsError
from tests.story import Story, watchdog

LIMITED = {"stop": True, "max_stall": "2h"}


@pytest.mark.parametrize("load", ["one core", "training", "spinning", None])
def test_it_ends_a_stall_whatever_the_hosts_do_and_the_first_alert_gives_the_time_and_the_cost(load):
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20).run(130, load)
    assert (story.kinds, story.stops) == (["stalled", "stopped"], [140])
    first = story.data[0]
    assert first["stop_at"] == "2026-03-02T11:20:00Z"
    assert f"${2 * first['usd_per_hour']:,.2f}" in story.email("stalled")


def test_it_outranks_a_learned_pause_and_still_warns_a_countdown_ahead():
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20).run(55, "one core").train(20).run(130, "one core")
    assert (story.alerts[-2:], story.stops) == ([("stalled", 200), ("stopped", 215)], [215])


def test_a_policy_sets_it_for_its_own_jobs():
    policy = {"name": "short", "match": {"job_names": ["short-*"]}, "max_stall": "45m"}
    with watchdog(stop=True, policies=[policy]) as aws:
        assert Story(aws, "short-1").train(20).run(60, "one core").stops == [65]
        assert Story(aws, "other").train(20).run(60, "one core").stops == []


@pytest.mark.parametrize(
    ("settings", "tags", "minutes_of_progress"),
    [({"max_stall": "2h"}, {}, 20), (LIMITED, {"snooze-until": "2100-01-01T00:00:00Z"}, 20), (LIMITED, {}, 0)],
    ids=["stopping is off", "snoozed", "never progressed"],
)
def test_it_stops_no_job_when(settings, tags, minutes_of_progress):
    with watchdog(**settings) as aws:
        assert Story(aws, tags=tags).train(minutes_of_progress).run(180, "one core").stops == []


def test_output_that_may_be_work_holds_it_back():
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20)
        story.run(180, "one core", lambda: story.job.log(f"sent {story.now * 7:.0f} MB"))
    assert story.stops == []


def test_a_limit_of_seconds_is_refused():
    with pytest.raises(SettingsError, match="max_stall: 2 is below the minimum of 300 seconds"):
        Settings(max_stall=2)
