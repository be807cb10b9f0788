"""The user's own limit on a stall."""

import pytest

from stallwatch import Settings, SettingsError, job_tags
from tests.probe.probed_job import ProbedJob
from tests.story import Story, watchdog

LIMITED = {"stop": True, "max_stall": "2h"}


@pytest.mark.parametrize("load", ["one core", "spinning", None])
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


def test_signs_of_life_that_go_on_do_not_make_the_promised_time_swing():
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20)
        story.run(130, "idle", lambda: story.job.log(f"reward client: ok=31 failed={story.now * 16:.0f}"))
    assert (story.kinds, story.stops) == (["stalled", "stopped"], [140])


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


def word(story):
    return "".join(story.random.choices("abcdefghijklmnop", k=6))


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        (lambda story: f"peer {word(story)} has gone quiet", 1),
        (lambda story: f"ring size is {story.random.randrange(10**6)}", 1),
        (lambda story: f"lookup failed, errors={story.now:.0f}", 1),
        (lambda story: f"sent {story.now * 7:.0f} MB", 2),
        (lambda story: f"day {story.now:.0f} simulated", 2),
        (lambda story: f"Exported /opt/ml/output/{word(story)}.mp4", 2),
    ],
)
def test_doubt_does_not_put_it_back_and_output_that_grows_doubles_it(line, limits):
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20)
        story.run(270, "one core", lambda: story.job.log(line(story)))
    assert (story.kinds, story.stops) == (["stalled", "stopped"], [20 + 120 * limits])
    assert story.data[-1]["reason_code"] == "max_stall"


@pytest.mark.parametrize(
    ("name", "limits"), [("wandb/run-1/run-1.wandb", 1), ("predictions.csv", 2), ("mlruns/1/last.ckpt", 2)]
)
def test_under_a_shared_prefix_only_a_file_that_is_no_trackers_doubles_it(name, limits):
    with watchdog(**LIMITED) as aws:
        story = Story(aws, CheckpointConfig={"S3Uri": "s3://training/saved"}).train(20)
        story.run(250, "spinning", lambda: aws.s3.put(f"s3://training/saved/{name}", bytes(round(story.now))))
    assert story.stops == [20 + 120 * limits]


def test_so_do_gpus_that_keep_varying_and_a_disk_that_fills():
    with watchdog(**LIMITED) as aws:
        assert Story(aws, "varies").train(20).run(250, "training").stops == [260]
        story = Story(aws, "fills").train(20)
        story.run(250, "one core", lambda: setattr(story, "disk", story.disk + 0.01))
        assert story.stops == [270 + 260]


def test_growth_that_has_ceased_does_not():
    with watchdog(**LIMITED) as aws:
        story = Story(aws).train(20).run(35, "training").run(120, "one core")
    assert (story.kinds, story.stops) == (["stalled", "stalled", "stopped"], [140])


@pytest.mark.parametrize(("fields", "limits"), [({"cpu": 100}, 1), ({"calls": 3}, 1), ({"cpu": 100, "disk": 9e6}, 2)])
def test_whatever_the_probe_shows(fields, limits):
    with watchdog(**LIMITED) as aws:
        job = ProbedJob(aws, hosts=1)
        job.run(20, job.training).usage = {"cpu": 100, "gpu": 0}
        assert job.run(260, job.working(**fields)).stops == [pytest.approx(20 + 120 * limits, abs=2)]


def nightly(aws, night, **options):
    return Story(aws, f"nightly-2026-03-0{night}-01-00-00-123", **options)


def test_a_first_epoch_that_outlasts_it_stretches_it_for_the_run_and_its_family_who_are_told_once():
    with watchdog(**LIMITED) as aws:
        first = nightly(aws, 1).run(200, "one core").train(1).run(200, "one core").train(1)
        first.job.set_status("Completed")
        second = nightly(aws, 2).train(10).run(310, "one core")
    assert (first.stops, first.kinds.count("limit_too_short"), second.kinds.count("limit_too_short")) == ([], 1, 0)
    assert second.stops == [pytest.approx(402 + 10 + 1.5 * 201, abs=2)]


def test_an_idle_pause_does_not_stretch_it():
    with watchdog(**LIMITED) as aws:
        story = Story(aws, tags={"snooze-until": "2026-03-02T12:00:00Z"}).train(20).run(150, "idle").train(20)
        assert story.run(130, "one core").stops == [310]


@pytest.mark.parametrize(("first_wait", "stops"), [(5, [120]), (125, [])])
def test_it_counts_from_the_start_of_training_if_an_earlier_run_showed_progress_sooner(first_wait, stops):
    with watchdog(**LIMITED) as aws:
        nightly(aws, 1).run(first_wait, "one core").train(12).job.set_status("Completed")
        assert [at - first_wait - 12 for at in nightly(aws, 2).run(170, "one core").stops] == stops


@pytest.mark.parametrize(
    ("tag", "locked", "stops"),
    [
        ("1h", False, [80]),
        ("3h", False, [200]),
        ("off", False, []),
        ("1h", True, [80]),
        ("3h", True, [140]),
        ("off", True, [140]),
    ],
)
def test_a_job_sets_its_own_and_under_a_lock_may_only_shorten_it(tag, locked, stops):
    policy = {"name": "all", "match": {"job_names": ["*"]}, "locked": locked}
    with watchdog(**LIMITED, policies=[policy]) as aws:
        story = Story(aws, tags={"max-stall": tag}).train(20).run(190, "one core")
    assert (story.stops, "bad_settings" in story.kinds) == (stops, False)


def test_a_jobs_own_counts_from_the_start_of_training():
    with watchdog(stop=True) as aws:
        assert Story(aws, tags={"max-stall": "40m"}).run(50, "one core").stops == [40]


@pytest.mark.parametrize("tags", [{"max-stall": "2"}, {"max-stall": "10m", "countdown": "soon"}])
def test_a_tag_that_cannot_be_used_stops_nothing(tags):
    with watchdog(**LIMITED) as aws:
        story = Story(aws, tags=tags).train(20).run(140, "one core")
    assert (story.kinds[0], story.stops) == ("bad_settings", [])


def test_a_job_shortens_its_own_countdown():
    tags = {each["Key"].removeprefix("stallwatch:"): each["Value"] for each in job_tags(countdown="2m")}
    with watchdog(stop=True) as aws:
        job = ProbedJob(aws, tags=tags)
        assert job.run(20, job.training).run(15, job.deadlocked).stops == [pytest.approx(26, abs=1.5)]


def test_a_limit_of_seconds_is_refused():
    with pytest.raises(SettingsError, match="max_stall: 2 is below the minimum of 300 seconds"):
        Settings(max_stall=2)
