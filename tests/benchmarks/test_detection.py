from dataclasses import replace

import pytest

from benchmarks.detection import main
from benchmarks.detection.baselines import BASELINES, judge
from benchmarks.detection.hosts import ONE_GPU, Point
from benchmarks.detection.kinds import generate
from benchmarks.detection.outcome import Alert, Outcome
from benchmarks.detection.report import (
    IDLE_ONLY,
    OURS,
    WITH_BOTH,
    WITH_PROBE,
    WITH_SPINNING,
    report,
    shortfalls,
    wrong_jobs,
)
from benchmarks.detection.trace import BETWEEN_REPORTS, HOUR, LogLine, Pause, Trace, Write
from benchmarks.detection.watch import watch
from stallwatch.config.settings import Settings
from stallwatch_sandbox.player import play
from stallwatch_sandbox.timeline import read_timeline


def bare_trace(kind="steady", **shown):
    statuses = [(0, "Training"), (HOUR, "Interrupted"), (2 * HOUR, "Training"), (4 * HOUR, "Completed")]
    return Trace(f"{kind}-1", kind, ONE_GPU[0], 1, None, set(), False, False, statuses=statuses, **shown)


def outcome(*alerts, stopped_at=None, **truth):
    return Outcome.of(bare_trace(**truth), [Alert(*alert) for alert in alerts], stopped_at)


def by_every_rule(*outcomes):
    return dict.fromkeys((*OURS, *BASELINES), outcomes)


def fired(baseline, **shown):
    return [alert.t for alert in judge(baseline, bare_trace(**shown)).alerts]


def test_a_run_prints_every_rule_and_saves_a_timeline_that_replays_alike(capsys, tmp_path):
    assert main(["--seed", "0", "--only", "lingers-1", "--wrong", "--save", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    for rule in (*OURS, "30 min of S3 silence", "30 min of log silence", "30 idle minutes"):
        assert f"| {rule} | " in printed
    replayed = play(read_timeline(tmp_path / "lingers-1.probed.jsonl"), Settings(stop=True))
    (stop,) = (action.t for action in replayed.actions if action.action == "stop")
    minutes = (stop - generate(0, "lingers", 1).traces[0].hung_at) / 60
    assert f"| {minutes:.0f} / {minutes:.0f} | 1 / 1 / 1 / 1 |" in printed


@pytest.mark.parametrize("arguments", [["--jobs", "0"], ["--kinds", "none"], ["--only", "steady"], ["--only", "7"]])
def test_bad_options_are_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert f"{arguments[0]}" in capsys.readouterr().err.splitlines()[-1]


def test_the_handlers_stop_a_lingering_job_and_spare_one_whose_uploader_died():
    traces = [generate(0, kind, 1).traces[0] for kind in ("lingers", "dead-uploader")]
    hung, healthy = watch(traces, stop_spinning=True)
    assert hung.minutes_to_alert + 15 <= hung.minutes_to_stop
    assert healthy.stopped_at is None
    assert judge("30 min of S3 silence", traces[1]).false_stop


def test_s3_silence_waits_for_a_record_in_each_phase_and_counts_checkpoints():
    writes = [Write(100, "checkpoints", 1, 1), Write(2000, "tensorboard", 2, 1)]
    writes += [Write(9500, "tensorboard", 3, 1), Write(11000, "checkpoints", 4, 1)]
    assert fired("30 min of S3 silence", writes=writes) == [12800]


def test_any_line_resets_log_silence_when_it_arrives():
    lines = [LogLine(t, 0, "still waiting", late=50) for t in (10, 1700, 3400, 7300, 13000)]
    assert fired("30 min of log silence", lines=lines) == [9150]


def test_idle_minutes_are_counted_across_a_dropped_point_and_not_across_work():
    points = [
        Point(60 * minute, 60 * minute + 180, 0, {"CPUUtilization": 2, "GPUUtilization": 90 * (minute == 20)})
        for minute in range(60)
        if minute != 30
    ]
    assert fired("30 idle minutes", points=points) == [50 * 60 + 180]


def test_acting_before_the_hang_is_a_mistake_and_not_a_catch():
    early = outcome((500, "stalled"), stopped_at=550, kind="idle-hang", hung_at=600)
    late = outcome((1200, "stalled"), stopped_at=2400, kind="idle-hang", hung_at=600)
    assert (len(early.needless), early.false_stop, early.minutes_to_alert, early.minutes_to_stop) == (1, 1, None, None)
    assert (len(late.needless), late.false_stop, late.minutes_to_alert, late.minutes_to_stop) == (0, 0, 10, 30)
    assert shortfalls(by_every_rule(late) | {WITH_SPINNING: [late, early]}) == [
        f"{WITH_SPINNING}: false stops of jobs that can be told from hangs: 1",
        f"{WITH_SPINNING}: only 1 of 2 hangs were alerted",
    ]


def test_only_the_alert_that_is_owed_counts_and_a_slowed_job_must_not_be_stopped():
    truth = {"kind": "slowdown", "hung_at": 600, "owed": "slowed"}
    assert outcome((900, "stalled"), (1000, "blind"), **truth).missed
    assert outcome((900, "stalled"), (1200, "slowed"), **truth).minutes_to_alert == 10
    assert outcome(stopped_at=3000, **truth).false_stop


@pytest.mark.parametrize(
    ("later", "twice"),
    [(Pause(2000, 3100, "waiting"), True), (Pause(2000, 3500, "waiting"), False), (Pause(2000, 3000, "other"), False)],
)
def test_a_second_alert_is_a_repeat_if_its_pause_is_like_the_first(later, twice):
    pauses = [Pause(0, 1000, "waiting"), later]
    assert outcome((700, "stalled"), (2700, "stalled"), pauses=pauses).alerted_twice is twice
    assert not outcome((2700, "stalled"), pauses=pauses).alerted_twice


@pytest.mark.parametrize(("length", "second_alert", "twice"), [(1600, 100, False), (1000, -100, True)])
def test_an_alert_before_the_next_report_belongs_to_the_wait_that_has_just_ended(length, second_alert, twice):
    end = 5000 + length
    pauses = [Pause(0, 1000, "waiting"), Pause(1000, 1900, BETWEEN_REPORTS)]
    pauses += [Pause(5000, end, "waiting"), Pause(end, end + 900, BETWEEN_REPORTS)]
    assert outcome((1100, "stalled"), (end + second_alert, "stalled"), pauses=pauses).alerted_twice is twice


def test_the_headline_counts_jobs_that_cannot_be_told_from_hangs():
    results = by_every_rule(outcome(stopped_at=1800, kind="long-idle-wait"), outcome())
    assert f"| {IDLE_ONLY} | 1 | 0 | 1 |" in report(results)
    assert shortfalls(results) == []


def test_stopping_silent_work_misses_a_target_only_with_the_probe():
    results = by_every_rule(outcome(stopped_at=1800, kind="long-flat-work"))
    missed = "false stops of jobs that can be told from hangs: 1"
    assert shortfalls(results) == [f"{WITH_PROBE}: {missed}", f"{WITH_BOTH}: {missed}"]


def test_stops_are_a_share_of_all_hangs_of_the_still_and_of_those_that_show_no_work():
    still = {"kind": "idle-hang", "hung_at": 600, "is_still": True}
    hangs = [
        outcome(stopped_at=2400, is_workless=True, **still),
        outcome(**still),
        *[outcome(kind="crash-loop", hung_at=600)] * 2,
    ]
    assert f"| {WITH_PROBE} | 0 | 0 | 0 | 0 (0.0%) | 1 (25.0%) | 1 (50.0%) | 1 (100.0%) |" in report(
        by_every_rule(*hangs)
    )


def test_a_hang_that_is_never_stopped_costs_all_the_time_that_it_was_watched():
    hang = {"kind": "idle-hang", "hung_at": HOUR, "end": 7 * HOUR}
    slowed = outcome(kind="slowdown", hung_at=HOUR, end=7 * HOUR, owed="slowed")
    results = by_every_rule(outcome(stopped_at=2 * HOUR, **hang), outcome(**hang), slowed, outcome())
    assert f"| {IDLE_ONLY} | 1 (50.0%) | 3.5 | $886 | $253 |" in report(results)


def test_rates_count_only_healthy_hours_in_training():
    healthy = outcome((10, "slowed"), (20, "diverged"), (30, "blind"), (40, "recovered"))
    hung = outcome((2.5 * HOUR, "stalled"), kind="idle-hang", hung_at=HOUR)
    assert f"| {IDLE_ONLY} | 50.0 | 25.0 | 0 |" in report(by_every_rule(healthy, hung))


def test_the_list_of_wrong_jobs_says_what_happened():
    spared = outcome(kind="long-flat-work")
    others = [outcome(), outcome((60, "outage"), kind="sweep", hung_at=0)]
    listed = wrong_jobs(by_every_rule(spared, *others) | {WITH_SPINNING: [replace(spared, stopped_at=600), *others]})
    assert listed.splitlines()[4:] == [
        "| long-flat-work-1 | long-flat-work | none | false stop with `stop_spinning` | 10 STOP |  |",
        "| sweep-1 | sweep | none | no `stalled`, false `outage`, no `stalled` with the probe, false `outage` with the "
        "probe | 0 WENT WRONG, 1 outage | 0 WENT WRONG, 1 outage |",
    ]
