"""Checks of one job with huge output, each beside the same job with little."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from statistics import fmean
from typing import Any

from benchmarks import prices
from benchmarks.recording import Recording
from benchmarks.report import Report
from benchmarks.world import Training, account, faults, fixed_rule, job_reads, step_line
from stallwatch.model.units import DAY, HOUR, MINUTE
from stallwatch_sandbox import Job, LazyBody, Sandbox, tfevents
from stallwatch_sandbox.services.logs import TRAINING_GROUP, Event

THRESHOLD = 10 * MINUTE
SETTLED, HANGS_AT, LENGTH = 15 * MINUTE, 35 * MINUTE, 50 * MINUTE
MOST_MEGABYTES, MOST_RATIO = 128, 2
CHECK_MEGABYTES = 512

Scene = Callable[[Sandbox, int], Job]


@dataclass(frozen=True)
class Outcome:
    most_reads: int
    most_cpu: float
    megabytes: float
    reads: float
    cpu: float
    dollars: float
    stopped_late_by: float


def _running(aws: Sandbox, **request: Any) -> Job:
    job = aws.add_past_job("job", created=-20 * DAY, **request)
    job.tag(fixed_rule(THRESHOLD))
    return job


def debugger_files(aws: Sandbox, files: int) -> Job:
    job, steps = _running(aws, DebugHookConfig={"S3OutputPath": "s3://training/debug"}), count(files // 2)
    below = "s3://training/debug/job/debug-output"

    def save(step: int, at: float | None = None) -> None:
        aws.s3.put(f"{below}/events/{step:012}/{step:012}_worker_0.tfevents", LazyBody(5000), at=at)
        aws.s3.put(f"{below}/index/{step // 1000:09}/{step:012}_worker_0.json", LazyBody(300), at=at)

    for step in range(files // 2):
        save(step, aws.start - (files // 2 - step) * 30)
    job.every(30, lambda: save(next(steps)), until=HANGS_AT)
    return job


def event_file(aws: Sandbox, size: int) -> Job:
    job, steps = _running(aws, tensorboard=True), count(2001)
    block = b"".join(tfevents.scalars(aws.now, step, {"loss": 1 / step}) for step in range(1000, 1100))
    old, tail = size // len(block) * len(block), bytearray()

    def read(start: int, end: int) -> bytes:
        length, offset = max(0, min(end, old) - start), start % len(block)
        repeated = block * (length // len(block) + 2)
        return repeated[offset : offset + length] + tail[max(0, start - old) : max(0, end - old)]

    def write() -> None:
        tail.extend(tfevents.scalars(aws.now, next(steps), {"loss": 0.5}))
        aws.s3.put(job.event_file, LazyBody(old + len(tail), read))

    job.every(30, write, start=0, until=HANGS_AT)
    return job


class Stream:
    """A log stream whose events are made when asked for, `lines` of them every ten minutes."""

    def __init__(
        self, aws: Sandbox, lines: int, text: Callable[[int], str], first: float = -20 * MINUTE, last: float = HANGS_AT
    ) -> None:
        self._aws, self._text, self._gap, self._first, self._last = aws, text, 10 * MINUTE / lines, first, last
        aws.logs.put("job/algo-2-0", "")
        streams: dict[str, Any] = aws.logs.groups[TRAINING_GROUP].streams
        streams["job/algo-2-0"] = self

    def __len__(self) -> int:
        return int((min(self._aws.t, self._last) - self._first) / self._gap) + 1

    def __getitem__(self, index: int) -> Event:
        at = int((self._aws.start + self._first + index * self._gap) * 1000)
        return Event(at, index, at, "job/algo-2-0", self._text(index))


def log_of_steps(aws: Sandbox, lines: int) -> Job:
    Stream(aws, lines, step_line)
    return _running(aws)


def log_of_noise(aws: Sandbox, lines: int) -> Job:
    Stream(aws, lines, lambda index: f"[rank{index % 8}] WARNING: connection to the cache was reset, trying again")
    job = _running(aws)
    # A pace that divided the time between checks would always put a step among the newest lines.
    Training(aws, job, 21, HANGS_AT)
    return job


CASES: dict[str, tuple[Scene, int, int]] = {
    "Debugger files": (debugger_files, 20, 100_000),
    "bytes of event file": (event_file, 10_000, 10**9),
    "log lines in 10 minutes, all steps": (log_of_steps, 100, 10**6),
    "log lines in 10 minutes, noise round a rare step": (log_of_noise, 100, 10**6),
}


def measure() -> Report:
    report, worst, steady = Report("Huge inputs"), [], []
    outcomes = {}
    for name, (scene, little, much) in CASES.items():
        small, large = outcomes[name] = _play(scene, little, report), _play(scene, much, report)
        for size, o in ((little, small), (much, large)):
            label, late = f"{size:,} {name}", f"{o.stopped_late_by:.0f} s"
            worst.append([label, o.most_reads, f"{o.most_cpu * 1000:,.0f} ms", f"{o.megabytes:.0f} MB", late])
            ratio = f"{o.dollars / small.dollars:.1f}" if o is large else ""
            steady.append([label, f"{o.reads:.0f}", f"{o.cpu * 1000:,.0f} ms", f"${o.dollars:.3f}", ratio])
    report.table(["Job", "Most reads in a check", "Most CPU in a check", "Peak memory", "Hang stopped late by"], worst)
    report.table(["Job, in steady state", "Reads an hour", "CPU an hour", "Lambda and S3 a month", "Ratio"], steady)
    peak = max(large.megabytes for _, large in outcomes.values())
    report.target(f"under {MOST_MEGABYTES} MB", peak < MOST_MEGABYTES)
    for name, (small, large) in outcomes.items():
        words = f"steady-state cost at most {MOST_RATIO} times a small job's, for {name}"
        report.target(words, large.dollars <= MOST_RATIO * small.dollars)
    return report


def _play(scene: Scene, size: int, report: Report) -> Outcome:
    with account() as aws:
        job, recording = scene(aws, size), Recording(aws)
        aws.run_until(LENGTH)
        report.wrong += faults(aws, [job.name])
    late_by = min(job.stops, default=math.nan) - HANGS_AT - THRESHOLD
    if late_by < -1:
        report.wrong.append(f"{scene.__name__} was stopped while it made progress")
    checks = recording.play_back()
    settled = [check for check in checks if SETTLED <= check.invocation.t < HANGS_AT]
    hourly = len(settled) * HOUR / (HANGS_AT - SETTLED)
    dollars = fmean(prices.lambda_dollars(check, CHECK_MEGABYTES) + prices.s3_dollars(check) for check in settled)
    return Outcome(
        most_reads=max(job_reads(check.calls).total() for check in checks),
        most_cpu=max(check.cpu for check in checks),
        megabytes=recording.megabytes,
        reads=hourly * fmean(job_reads(check.calls).total() for check in settled),
        cpu=hourly * fmean(check.cpu for check in settled),
        dollars=hourly * dollars * prices.HOURS_A_MONTH,
        stopped_late_by=late_by,
    )
