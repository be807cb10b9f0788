"""The first hour of a hang, in a job whose idle hosts go on flooding its log."""

from __future__ import annotations

import math

from benchmarks.inputs import Stream
from benchmarks.recording import Recording
from benchmarks.report import Report
from benchmarks.world import Training, account, faults
from stallwatch.model.units import HOUR, MINUTE

HANGS_AT = 20 * MINUTE
# Lines in ten minutes, and whether checks can keep up with that, and so prove the hang.
FLOODS = {100_000: True, 1_000_000: False}


def warning(index: int) -> str:
    clock = f"{index // 60_000 % 60:02}:{index // 1000 % 60:02}.{index % 1000:03}"
    return f"[rank{index % 8}] 09:{clock} WARNING: connection to the cache was reset, trying again"


def measure() -> Report:
    report = Report("A hung job that floods its log")
    rows = [_play(lines, report) for lines in FLOODS]
    report.table(["Lines in 10 minutes", "Checks", "Pages", "CPU", "Alerted after", "Stopped after"], rows)
    return report


def _play(lines: int, report: Report) -> list[object]:
    with account() as aws:
        job = aws.create_job("job")
        Training(aws, job, hangs_at=HANGS_AT).go_idle()
        aws.run_until(HANGS_AT + 1)
        Stream(aws, lines, warning, first=aws.t, last=math.inf)
        recording = Recording(aws)
        aws.run_for(HOUR)
        report.wrong += faults(aws, [job.name] * FLOODS[lines])
    checks = recording.play_back()
    pages = [check.calls["logs:FilterLogEvents"] for check in checks]
    moments = ([message.t for message in job.messages], job.stops)
    after = [f"{(times[0] - HANGS_AT) / MINUTE:.0f} min" if times else "Never" for times in moments]
    return [f"{lines:,}", sum(map(bool, pages)), sum(pages), f"{sum(check.cpu for check in checks):.1f} s", *after]
