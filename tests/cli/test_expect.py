import re
import shlex
import time

import pytest

from tests.story import Story, watchdog


def nightly(aws, night, wait=45, load="idle", **request):
    """It waits in silence, and then finishes."""
    story = Story(aws, f"nightly-2026-03-0{night}-01-00-00-123", **request).train(15).run(wait, load).train(5)
    if story.job.status == "InProgress":
        story.job.set_status("Completed")
    aws.run_for(300)
    return story


def mistakes(cli):
    return [(each["mistake"], bool(each["saved_at_most"])) for each in cli("incidents", "--json").json["incidents"]]


def test_the_command_in_a_stopped_alert_saves_the_next_run_and_can_be_undone(cli):
    with watchdog(stop=True) as aws:
        first = nightly(aws, 1)
        assert (len(first.stops), mistakes(cli)) == (1, [(False, True)])
        command = shlex.split(re.search(r"stallwatch (expect .*)", first.email("stopped"))[1])
        assert "marked as a mistake" in cli(*command).words
        assert mistakes(cli) == [(True, False)]
        assert nightly(aws, 2, wait=40).kinds == []
        assert Story(aws, "weekly").train(15).run(45, "idle").stops
        assert "no longer expected" in cli("expect", first.job.name, "--undo").words
        assert mistakes(cli)[0] == (False, True)


def test_it_calls_off_a_countdown_and_the_job_is_still_stopped_if_it_really_hangs(cli):
    with watchdog(stop=True) as aws:
        story = Story(aws).train(15).run(20, "idle")
        assert cli("expect", "job", "1", "h").code == 0
        assert "Pauses of up to 1 h are normal for its family" in cli("explain", "job").words
        story.run(170, "idle")
    assert (story.kinds, story.stops) == (["stalled", "stop_cancelled", "stalled", "stopped"], [197])


def test_undoing_it_reaches_a_running_job(cli):
    with watchdog(stop=True) as aws:
        story = Story(aws).train(15)
        cli("expect", "job", "5h")
        assert story.run(60, "idle").kinds == []
        cli("expect", "job", "--undo")
        assert story.run(30, "idle").kinds == ["stalled", "stopped"]


def test_it_outranks_max_stall_and_max_patience(cli):
    with watchdog(stop=True, max_stall="1h", max_patience="40m") as aws:
        story = Story(aws).train(15)
        cli("expect", "job", "2h")
        story.run(200, "one core")
    assert (story.alerts, story.stops) == ([("stalled", 195), ("stopped", 210)], [210])


def test_it_outlasts_what_the_family_learns_and_each_run_renews_it(cli):
    with watchdog(stop=True, family_memory="1h", family_notice_every="1h") as aws:
        cli("expect", nightly(aws, 1).job.name, "1h")

        def days_left():
            (row,) = (item for key, item in aws.dynamodb.items.items() if key.startswith("family#"))
            return (int(row["expires"]["N"]) - time.time()) // 86400

        aws.run_for(8 * 86400)
        assert days_left() == 392
        assert nightly(aws, 2).kinds == []
        assert days_left() == 399


def test_a_jobs_own_threshold_is_not_moved_and_the_user_is_told_so(cli):
    with watchdog() as aws:
        story = nightly(aws, 1, tags={"threshold": "20m", "action": "stop"})
        assert "stallwatch expect" not in story.email("stopped")
        assert "threshold of 20 min, which still holds" in cli("expect", story.job.name, "1h").words


@pytest.mark.parametrize(
    ("words", "said"),
    [([], "either a duration"), (["1h", "--undo"], "either a duration"), (["45"], "needs a unit"), (["90d"], "28 d")],
)
def test_an_unclear_duration_is_refused(cli, words, said):
    cli("expect", "job", *words).fails_with(said, code=2)
