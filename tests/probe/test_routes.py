"""The ways into a job. check_sdk.py tries the two of the SageMaker SDK with the SDK itself."""

import subprocess
import sys
from pathlib import Path

import stallwatch
from stallwatch.client.probe import probe_files, write_probe
from stallwatch.model.units import HOUR
from stallwatch_sandbox import Sandbox
from tests.faults.fleet import ROLE, hangs, resumable
from tests.probe.real_jobs import Log, job_environment, linux_only, started


def test_an_estimators_dependencies_are_the_whole_probe():
    paths = [Path(each) for each in stallwatch.probe_dependencies()]
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    assert {file.relative_to(paths[0].parent).as_posix(): file.read_bytes() for file in files} == probe_files()


@linux_only
def test_the_line_for_a_dockerfile_reaches_every_process_and_leaves_sitecustomize_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "image"], check=True)
    python, [packages] = tmp_path / "image/bin/python", tmp_path.glob("image/lib/*/site-packages")
    (packages / "sitecustomize.py").write_text("print('theirs ran', flush=True)")
    subprocess.run([python, write_probe(tmp_path / "context") / "stallwatch_probe"], check=True)
    (tmp_path / "context").rename(tmp_path / "gone")
    command = [python, "-I", "-c", "input()"]
    with started(command, job_environment(tmp_path, probed=False), stderr=subprocess.STDOUT) as process:
        log = Log(process.stdout)
        log.next_report()
    assert log.own == ["theirs ran"]


def test_a_restart_keeps_the_probe_by_either_route_of_the_sdk():
    source = {"S3DataType": "S3Prefix", "S3Uri": "s3://training/hung/input/stallwatch"}
    routes = {
        "HyperParameters": {"sagemaker_submit_directory": '"s3://training/hung/source/sourcedir.tar.gz"'},
        "Environment": {"PYTHONPATH": "/opt/ml/input/data/stallwatch"},
        "InputDataConfig": [{"ChannelName": "stallwatch", "DataSource": {"S3DataSource": source}, "InputMode": "File"}],
    }
    with Sandbox(stallwatch.Settings(email=("team@example.com",), restart_roles=(ROLE,))) as world:
        resumable(world, kind=hangs, **routes)
        world.run_until(HOUR)
        [submission] = world.sagemaker.submissions
    assert {name: submission.request[name] for name in routes} == routes
