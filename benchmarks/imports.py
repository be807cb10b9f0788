"""The cold import of each handler from the bundle, beside importing boto3 and making one client."""

from __future__ import annotations

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import Report
from stallwatch_cdk.bundle import PYTHON, Bundle
from stallwatch_sandbox.isolation import fake_environment

ROUNDS, TARGET = 12, 1.5
BASELINE, WITH_CLIENT = "`import boto3` and one client", "`check` handler and one client"
_CLIENT = "import boto3; boto3.client('dynamodb')"
_READERS = "import stallwatch.signals.logs, stallwatch.signals.s3_output"
HANDLERS = {f"`{name}` handler": f"import stallwatch.handlers.{name}" for name in ("track", "tick", "check")}
PROGRAMS = {
    BASELINE: _CLIENT,
    **HANDLERS,
    WITH_CLIENT: f"import stallwatch.handlers.check; {_CLIENT}",
    "Those, and the readers of logs and S3": f"{_READERS}; import stallwatch.handlers.check; {_CLIENT}",
}


def measure() -> Report:
    report, bundle = Report("Cold import"), Bundle.from_installed()
    python = bundle.compiler or sys.executable
    if bundle.compiler is None:
        report.blocks.append(f"There is no python{PYTHON} on the path, so this interpreter stands in for Lambda's.")
    compiled, source = (_medians(replace(bundle, compiler=compiler), python) for compiler in (python, None))
    rows = [
        [name, *(f"{times[name] * 1000:.0f} ms ({times[name] / times[BASELINE]:.2f})" for times in (compiled, source))]
        for name in PROGRAMS
    ]
    report.table(["CPU time (ratio)", "Precompiled bundle", "Bundle without bytecode"], rows)
    worst = max(times[name] / times[BASELINE] for times in (compiled, source) for name in HANDLERS)
    report.target(f"each handler's import at most {TARGET} times the first row", worst <= TARGET)
    ratio = compiled[WITH_CLIENT] / compiled[BASELINE]
    report.target(f"the same for the precompiled {WITH_CLIENT}", ratio <= TARGET)
    return report


def _medians(bundle: Bundle, python: str) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        bundle.write(Path(folder))
        # Interleaved, so that a busy moment on the machine slows every program alike.
        rounds = [{name: _cpu(python, folder, program) for name, program in PROGRAMS.items()} for _ in range(ROUNDS)]
    # Other work on the machine only ever adds time, and by more than the differences to be measured.
    return {name: min(times[name] for times in rounds) for name in PROGRAMS}


def _cpu(python: str, folder: str, program: str) -> float:
    timed = f"import sys, time; sys.path.insert(0, {folder!r}); t = time.process_time(); {program}"
    # No site-packages, and no bytecode written, as on Lambda's read-only file system.
    command = [python, "-I", "-S", "-B", "-c", f"{timed}; print(time.process_time() - t)"]
    return float(subprocess.run(command, env=fake_environment("us-east-1"), stdout=subprocess.PIPE, check=True).stdout)
