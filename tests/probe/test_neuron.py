"""Trainium. The driver's files are made up from its manual, and the processes that read them are real."""

import subprocess

import pytest

from stallwatch_probe import neuron
from stallwatch_sandbox import probe_lines
from tests.probe.probed_job import STEP, ProbedJob
from tests.probe.real_jobs import Log, job_environment, job_python, linux_only, started

pytestmark = linux_only

AT_WORK, AT_REST = [[100, 0, 0, 0]], [[0, 0, 0, 0]]
SUCCESS = "stats/application/status/success"


def count(devices, executions, counter=SUCCESS):
    (folder := devices / "neuron1/neuron_core1" / counter).mkdir(parents=True, exist_ok=True)
    (folder / "draft").write_text(f"{executions}\n")
    (folder / "draft").replace(folder / "total")


def readings(devices, monkeypatch, counts, counter=SUCCESS):
    monkeypatch.setattr(neuron, "_DEVICES", str(devices))
    count(devices, counts[0], counter)
    cores = neuron.NeuronCores()
    return [count(devices, each, counter) or cores.readings() for each in counts[1:]]


@pytest.mark.parametrize("counter", [SUCCESS, "stats/status/success", "stats/status/execute_completed_with_num_error"])
def test_cores_are_at_rest_once_their_count_has_kept_up_and_then_stands(tmp_path, monkeypatch, counter):
    found = readings(tmp_path, monkeypatch, [5, 6, 7, 8, 8, 9], counter)
    assert found == [AT_WORK, AT_WORK, AT_WORK, AT_REST, AT_WORK]


@pytest.mark.parametrize(
    "counts", [[0] * 5, [900] * 5, [1, 2, 3, 3, 4, 4], [1, 2, 3, 4, "", ""], [1, 2, 3, 4, "?", "?"]]
)
def test_a_count_that_never_kept_up_or_cannot_be_read_shows_nothing(tmp_path, monkeypatch, counts):
    assert readings(tmp_path, monkeypatch, counts)[-1] == []


def test_a_sleeping_process_is_reported_with_what_its_cores_do(tmp_path):
    environment, devices = job_environment(tmp_path), tmp_path / "devices"
    source = tmp_path / "probe/stallwatch_probe/neuron.py"
    source.write_text(source.read_text().replace(neuron._DEVICES, str(devices)))
    with started([job_python("own"), "-c", "input()"], environment, stderr=subprocess.STDOUT) as process:
        log = Log(process.stdout)
        assert log.next_report().gpus == ()
        for executions in range(1, 500):
            count(devices, executions)
            if log.next_report() and [report.gpus for report in log.reports[-4:]] == [((100, 0, 0, False),)] * 4:
                break
        assert log.next_report(lambda report: report.gpus == ((0, 0, 0, False),)).places


@pytest.mark.parametrize(("cores", "stops"), [(AT_REST, 1), (AT_WORK, 0), ([], 0)])
def test_a_job_is_idle_only_if_its_cores_are_known_to_rest(aws, cores, stops):
    job = ProbedJob(aws, instance_type="ml.trn1.32xlarge")
    job.usage = {"cpu": 1}
    job.run(5, job.training)
    job.run(45, lambda ranks: probe_lines.line(ranks, 16, gpus=cores, stacks=[probe_lines.stack(STEP, ranks)]))
    assert len(job.stops) == stops
