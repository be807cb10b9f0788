"""What the probe costs a job, and how soon it lets a deadlock be named."""

from __future__ import annotations

import sys

from benchmarks.probe import in_the_job, in_the_watchdog
from benchmarks.report import Report


def measure() -> Report:
    report = Report("The probe")
    if sys.platform == "linux":
        in_the_job.measure(report)
    else:
        report.blocks.append("The probe runs only on Linux, so its cost in a job was not measured.")
    in_the_watchdog.measure(report)
    return report
