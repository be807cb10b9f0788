"""Real processes, with and without the probe."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import uuid
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from benchmarks.report import Report
from stallwatch.client.probe import write_probe
from stallwatch.model.units import HOUR
from stallwatch_sandbox.probe_lines import PERIOD

PAIRS, SECONDS, STARTS, RANKS = 5, 15, 60, 8
SLOWDOWN_TARGET, START_TARGET, MEMORY_TARGET, LOG_TARGET = 0.005, 1.5, 10e6, 30e3
_TORCH = Path(__file__).parents[2] / ".pythons/torch/bin/python"
# What each rank does, again and again. The first stands in for torch, which would call the same hook.
_HOSTS = {
    "Optimizer steps": "stallwatch_probe.note_step(); time.sleep(0.05)",
    "Computes with no optimizer, as under JAX": "sum(range(100_000)); time.sleep(0.05 * bool(rank))",
    "Waits with little CPU, so that stacks are sent": "time.sleep(0.5)",
}
_RANK = """\
import os, time, stallwatch_probe
rank, until = int(os.environ["RANK"]), time.time() + 12
def train_step():
    {step}
def main():
    while time.time() < until:
        train_step()
main()
"""


def measure(report: Report) -> None:
    with TemporaryDirectory() as name:
        folder = write_probe(Path(name))
        # An empty environment, so that nothing installed here slows the bare start.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "bare"], check=True)
        python = folder / "bare/bin/python"
        without = {"TMPDIR": name, "TRAINING_JOB_NAME": uuid.uuid4().hex, "OMP_NUM_THREADS": "1"}
        without["GLOO_SOCKET_IFNAME"] = "lo"
        environments = (without, {**without, "PYTHONPATH": name})
        _start(report, python, environments)
        _slowdown(report, python, environments)
        _log(report, python, folder, environments[1])


def _start(report: Report, python: Path, environments: tuple[dict[str, str], ...]) -> None:
    def cpu(environment: dict[str, str]) -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([python, "-c", "pass"], env=environment, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    bare, probed = map(median, zip(*([cpu(each) for each in environments] for _ in range(STARTS)), strict=True))
    row = [f"Median of {STARTS}", f"{bare * 1000:.1f} ms", f"{probed * 1000:.1f} ms", f"{probed / bare:.2f}"]
    report.table(["CPU time of `python -c pass`", "Without", "With the probe", "Ratio"], [row])
    report.target(f"a start takes at most {START_TARGET} times as long", probed / bare <= START_TARGET)


def _slowdown(report: Report, python: Path, environments: tuple[dict[str, str], ...]) -> None:
    loops = {"Plain Python": [python, "plain"], "A tiny PyTorch model": [_TORCH, "torch"]}
    if not _TORCH.exists():
        del loops["A tiny PyTorch model"]
        report.blocks.append("The loop with PyTorch is left out. `make job-pythons` installs it.")
    rows, lost, memory = [], [], []
    for name, (interpreter, kind) in loops.items():
        command = [str(each) for each in (interpreter, Path(__file__).with_name("loop.py"), kind, SECONDS)]
        pairs = [[_run_loop(command, each) for each in environments] for _ in range(PAIRS)]
        slower = [bare["pace"] / probed["pace"] - 1 for bare, probed in pairs]
        added = {key: median(probed[key] - bare[key] for bare, probed in pairs) for key in pairs[0][0]}
        wall = f"{median(slower):+.2%} ({min(slower):+.1%} to {max(slower):+.1%})"
        rows.append([name, wall, f"{added['blocked']:.2%}", f"{added['cpu']:.2%}", f"{added['memory'] / 1e6:.1f} MB"])
        lost.append(max(added["blocked"], added["cpu"]))
        memory.append(added["memory"])
    heads = ["Slower by the wall clock", "Time that the loop is blocked", "The probe's CPU time", "Peak memory added"]
    report.table([f"Median of {PAIRS} alternating pairs of {SECONDS} s", *heads], rows)
    # Two runs of the same loop differ by more than the target, so the wall clock can't settle it.
    report.target(f"blocked time and CPU time each under {SLOWDOWN_TARGET:.1%}", max(lost) < SLOWDOWN_TARGET)
    report.target(f"under {MEMORY_TARGET / 1e6:.0f} MB a process", max(memory) < MEMORY_TARGET)


def _run_loop(command: list[str], environment: dict[str, str]) -> dict[str, float]:
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    if (b"[stallwatch-probe" in done.stderr) != ("PYTHONPATH" in environment):
        raise RuntimeError(f"the probe did not run as it should have: {done.stderr!r}")
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def _log(report: Report, python: Path, folder: Path, environment: dict[str, str]) -> None:
    """Reports come every two seconds here, and their mean length is counted at the real pace."""
    ranks = f"for rank in $(seq 0 {RANKS - 1}); do RANK=$rank $0 $1 & done; wait"
    host = {"STALLWATCH_PROBE_SECONDS": "2", "WORLD_SIZE": "32", "SM_CURRENT_HOST": "algo-1", "PATH": os.defpath}
    hourly = {}
    for name, step in _HOSTS.items():
        (folder / "train.py").write_text(_RANK.format(step=step))
        command = ["sh", "-c", ranks, str(python), str(folder / "train.py")]
        lines = subprocess.run(command, env=environment | host, capture_output=True, check=True).stderr.splitlines(True)
        hourly[name] = mean(map(len, lines[1:])) * HOUR / PERIOD
    report.table([f"A host with {RANKS} ranks", "Log an hour"], [[k, f"{v / 1000:.1f} kB"] for k, v in hourly.items()])
    report.target(f"under {LOG_TARGET / 1000:.0f} kB an hour in each case", max(hourly.values()) < LOG_TARGET)
