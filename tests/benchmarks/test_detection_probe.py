import json

import pytest

from benchmarks.detection.kinds import KINDS, generate
from benchmarks.detection.probed import with_probe_lines
from benchmarks.detection.trace import MINUTE
from benchmarks.detection.watch import watch


def job(kind, log_format):
    traces = (generate(0, kind, number).traces[0] for number in range(1, 200))
    return next(trace for trace in traces if trace.log_format == log_format)


def reports(trace, after=0):
    lines = (line for line in with_probe_lines(trace).lines if line.text.startswith("[stallwatch-probe"))
    return [json.loads(line.text.split(" ")[2]) for line in lines if line.t > after]


def after_the_hang(trace):
    return reports(trace, trace.hung_at + MINUTE)


@pytest.mark.parametrize("kind", KINDS)
def test_each_host_reports_every_55_seconds_of_training(kind):
    trace = generate(0, kind, 1).traces[0]
    phases = trace.training_phases
    expected = sum(end - begin for begin, end in phases) / 55
    assert len(reports(trace)) / trace.hosts == pytest.approx(expected, abs=2 * len(phases))


def test_the_ranks_of_a_pytorch_job_train_and_then_all_wait():
    trace = job("deadlock", "Megatron")
    assert any("trained" in each for each in reports(trace))
    assert all(each["waiting"] == each["ranks"] and each["cpu"] < 1 for each in after_the_hang(trace))
    (outcome,) = watch([with_probe_lines(trace)], stop_spinning=False)
    assert 15 <= outcome.minutes_to_stop <= 25


def test_a_job_without_pytorch_shows_no_step_and_only_spins_as_it_waits():
    trace = job("deadlock", "Keras 3")
    assert not any("trained" in each or "waiting" in each for each in reports(trace))
    assert all(each["cpu"] >= 100 > each["besides_spin"][0] for each in after_the_hang(trace))
    assert trace.is_workless


def test_silent_work_on_flat_gpus_is_no_spin():
    assert not any("besides_spin" in each for each in reports(job("long-flat-work", "Keras 3")))


def test_a_busy_loop_computes_and_a_count_of_failures_follows_remote_calls():
    busy, failing = (generate(0, kind, 1).traces[0] for kind in ("busy-loop", "failure-counter"))
    assert all(each["cpu"] > 90 for each in after_the_hang(busy))
    assert any("calls" in each for each in after_the_hang(failing))
    assert (busy.is_workless, failing.is_workless) == (False, False)


def test_the_lines_are_as_late_as_the_rest_of_the_log():
    trace = generate(0, "late-logs", 1).traces[0]
    assert all(line.late > 30 * MINUTE for line in with_probe_lines(trace).lines[-5:])
