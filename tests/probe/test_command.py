import os
import subprocess
import sys
import uuid

import pytest

from stallwatch.parsers.probe import LineSplitter, report_of
from stallwatch_cli.main import main

LINGERS = """\
import threading, time
def linger():
    time.sleep(3)
threading.Thread(target=linger).start()
"""


@pytest.fixture
def run(tmp_path):
    """Gives the places that the probe names."""
    assert main(["probe", "--output", str(tmp_path / "code")]) == 0

    def run(script, **variables):
        (tmp_path / "code/train.py").write_text(script)
        # A name of its own keeps the probe from taking the test runner for a part of the job.
        env = {"TRAINING_JOB_NAME": uuid.uuid4().hex, "TMPDIR": str(tmp_path), "STALLWATCH_PROBE_SECONDS": "1"}
        command = [sys.executable, tmp_path / "code/train.py"]
        done = subprocess.run(command, env=env | variables, capture_output=True, text=True, check=True, timeout=60)
        split = [LineSplitter().split(line, "algo-1") for line in done.stderr.splitlines()]
        assert (done.stdout, [own for own, _ in split if own]) == ("", [])
        assert os.listdir(tmp_path) == ["code"]
        reports = [report_of(body, "algo-1", 0, 0) for _, bodies in split for body in bodies]
        return {(place.ended, place.where.function) for report in reports for place, _ in report.places}

    return run


def test_the_folder_on_pythonpath_turns_it_on(run, tmp_path):
    assert run(LINGERS, PYTHONPATH=str(tmp_path / "code")) == {(True, "linger")}


def test_one_line_turns_it_on(run):
    assert run(f"import stallwatch_probe.auto\n{LINGERS}") == {(True, "linger")}


def test_a_variable_turns_it_off(run):
    assert run(f"import stallwatch_probe.auto\n{LINGERS}", STALLWATCH_PROBE="off") == set()


def test_the_command_overwrites_only_its_own_sitecustomize(tmp_path, capsys):
    assert [main(["probe", "--output", str(tmp_path)]) for _ in range(2)] == [0, 0]
    (tmp_path / "sitecustomize.py").write_text("import mine")
    assert main(["probe", "--output", str(tmp_path)]) == 1
    assert "is not the probe's" in capsys.readouterr().err
    assert (tmp_path / "sitecustomize.py").read_text() == "import mine"
