"""`make check-recipes`: runs the blocks of docs/recipes.md, changing only their folders and how often they save."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from stallwatch import Settings
from stallwatch.signals.written_files import is_checkpoint
from stallwatch_sandbox import Sandbox
from tests.cli.test_manual import ROOT, blocks
from tests.probe.check_sdk import server, submit  # noqa: F401
from tests.probe.real_jobs import PATIENCE, Log, job_environment, job_python, started, wait_until

PAGE = ROOT / "docs/recipes.md"
VERSION_2, VERSION_3, RESUME, *SCRIPTS = blocks(PAGE, "python")
RECIPES = dict(zip(("trainer", "lightning", "torchrun"), SCRIPTS, strict=True))
# It is rank 1 that hangs, in this function of the job's own code.
HANGS_IN = ((1,), "note_step")


def train(folder, hang_at=0):
    """Runs the job on two ranks until it ends, or until the probe has named its hang. Then it is killed."""
    steps = folder / "steps"
    steps.write_text("")
    command = [job_python("recipes"), "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command += ["--nproc-per-node=2", "train.py"]
    variables = {"HANG_AT": str(hang_at), "STEPS_FILE": str(steps), "HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    with started(command, job_environment(folder, **variables), stderr=subprocess.STDOUT, cwd=folder) as process:
        log = Log(process.stdout)

        def weights():
            assert process.poll() in (None, 0), "\n".join(log.own)
            return {int(step): total for step, total in map(str.split, steps.read_text().splitlines())}

        if hang_at:
            wait_until(lambda: hang_at in weights(), lambda: log.own)
            log.next_report(
                lambda report: (
                    report.waiting == (0,)
                    and HANGS_IN in [(ranks, place.where and place.where.function) for place, ranks in report.places]
                )
            )
        else:
            process.wait(PATIENCE)
        files = (path for path in (folder / "checkpoints").rglob("*") if path.is_file())
        sizes = {str(path.relative_to(folder / "checkpoints")): path.stat().st_size for path in files}
        return SimpleNamespace(weights=weights(), lines=log.own, files=sizes)


@pytest.fixture(scope="module", params=RECIPES)
def runs(request, tmp_path_factory):
    """A first run that hangs, one that finds its newest save cut short and hangs again, and one that finishes."""
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "checkpoints").mkdir()
    shutil.copy(Path(__file__).with_name("code") / "tiny.py", folder)
    script = f"import tiny\nglobals().update(tiny.for_{request.param}())\n{RECIPES[request.param]}"
    for name, code in {"resume.py": RESUME + "SAVE_EVERY = 20\n", "train.py": script}.items():
        (folder / name).write_text(code.replace("/opt/ml", str(folder)))
    first = train(folder, hang_at=95)
    # The small files have reached S3, and the largest has not, or only in part.
    largest = max((name for name in first.files if name.startswith("checkpoint-80")), key=first.files.get)
    if request.param == "trainer":
        (folder / "checkpoints/checkpoint-80/optimizer.pt").unlink()
    else:
        os.truncate(folder / "checkpoints" / largest, first.files[largest] // 2)
    return first, train(folder, hang_at=95), train(folder)


def test_a_killed_job_resumes_from_its_newest_whole_save(runs):
    first, second, third = (run.weights for run in runs)
    assert [(min(each), max(each)) for each in (first, second, third)] == [(1, 95), (61, 95), (81, 110)]
    assert len({*first.values()}) == 95
    assert second == {step: first[step] for step in range(61, 96)}
    assert all(third[step] == first[step] for step in range(81, 96))


def test_three_saves_are_kept_and_stallwatch_takes_each_for_a_checkpoint(runs):
    for run in runs[:2]:
        accepted = [name for name, size in run.files.items() if is_checkpoint(name, size)]
        assert {Path(name.split("/")[0]).stem for name in accepted} == {f"checkpoint-{step}" for step in (40, 60, 80)}
        assert all(name.endswith(".json") for name in run.files.keys() - accepted)


@pytest.mark.parametrize(("again", "last"), [(1, []), (0, ["started_over"])], ids=["resumed", "from-scratch"])
def test_the_pages_settings_stop_and_restart_a_job_with_this_log_and_these_files(runs, tmp_path, again, last):
    (tmp_path / "stallwatch.toml").write_text('email = ["me@example.com"]\n' + "".join(blocks(PAGE, "toml")))
    settings, prefix = Settings.from_file(tmp_path / "stallwatch.toml"), "s3://my-bucket/bert/checkpoints"

    def play(job, run):
        for line in run.lines:
            job.log(line.replace("\r", "#015"))
            for _ in range("loss" in line):
                job.usage(cpu=200, gpu=70 + world.t % 7)
                world.run_for(60)
        for name, size in run.files.items():
            world.s3.put(f"{prefix}/{name}", bytes(size))

    with Sandbox(settings) as world:
        job = world.create_job("bert", RoleArn=settings.restart_roles[0], CheckpointConfig={"S3Uri": prefix})
        play(job, runs[0])
        for _ in range(40):
            job.usage(cpu=1, gpu=0)
            world.run_for(60)
        job.restarted_as.set_status("Training")
        play(job.restarted_as, runs[again])
        world.run_for(120)
    assert [message.kind for message in world.messages] == ["stalled", "stopped", "restarted", *last]


@pytest.mark.parametrize(("sdk", "launch"), [("sdk2", VERSION_2), ("sdk3", VERSION_3)], ids=["sdk2", "sdk3"])
def test_a_launch_has_a_prefix_of_its_own_and_its_time_limit(server, tmp_path, sdk, launch):  # noqa: F811
    job = submit(server, sdk, "IMAGE = 'example/train:1'\n" + launch.replace('"src"', "CODE"), tmp_path)
    assert f"/{job['TrainingJobName']}/" in job["CheckpointConfig"]["S3Uri"]
    assert job["CheckpointConfig"].get("LocalPath", "/opt/ml/checkpoints") == "/opt/ml/checkpoints"
    assert job["StoppingCondition"]["MaxRuntimeInSeconds"] == 5 * 86400
