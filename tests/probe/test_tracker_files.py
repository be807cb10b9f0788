import pytest

from tests.probe.probed_job import ProbedJob

CHECKPOINTS = "s3://training/job/checkpoints"
WANDB = "wandb/run-1/run-1.wandb"


def growing(aws, *names):
    job = ProbedJob(aws, CheckpointConfig={"S3Uri": CHECKPOINTS})

    def write():
        for name in names:
            aws.s3.put(f"{CHECKPOINTS}/{name}", bytes(int(aws.t)))

    job.job.every(90, write)
    return job.run(10, job.training)


@pytest.mark.parametrize("name", [WANDB, "mlruns/0/1f/metrics/system/gpu_0", "monitor/usage.jsonl"])
@pytest.mark.parametrize(("hang", "after"), [("deadlocked", 18), ("stuck_loader", 32)])
def test_a_trackers_file_holds_back_no_stop_of_a_job_that_the_probe_shows_to_be_still(aws, name, hang, after):
    job = growing(aws, name)
    assert job.run(40, getattr(job, hang)).stops == [pytest.approx(10 + after, abs=3)]
    assert job.kinds == ["stalled", "stopped"]


@pytest.mark.parametrize("other", ["results.jsonl", "train.log", "wandb/run-1/files/model.pt"])
def test_any_other_file_that_grows_beside_it_still_does(aws, other):
    job = growing(aws, WANDB, other)
    assert job.run(70, job.deadlocked).stops == []


def test_a_trackers_file_is_doubt_while_a_host_does_not_report(aws):
    job = growing(aws, WANDB)
    job.usage = {"cpu": 1, "gpu": 0}
    assert job.run(70, job.first_host(lambda _: None)).stops == []
