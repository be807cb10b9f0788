"""Everything that one job shows to the outside, and the truth about it. Times are seconds since its creation."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from benchmarks.detection.hosts import Load, Machine, Point

MINUTE, HOUR = 60, 3600
# The `max_stall` that the jobs are also played under.
LIMIT = 2 * HOUR

Output = Literal["tensorboard", "debugger", "checkpoints", "model_dir"]
Owed = Literal["stalled", "diverged", "slowed"]


class LogLine(NamedTuple):
    t: float
    host: int
    text: str
    # The seconds it takes to reach CloudWatch.
    late: float = 5


class Write(NamedTuple):
    t: float
    output: Output
    step: int
    loss: float
    # A file under the output's prefix, and its size, where it is not the trainer's usual one.
    file: tuple[str, int] | None = None


STARTING, BETWEEN_REPORTS = "starting", "between two reports"


class Pause(NamedTuple):
    begin: float
    end: float
    # The pauses of a job that have the same reason are of one kind.
    reason: str


class Stretch(NamedTuple):
    """It lasts until the next one begins. With no load, there are no hosts."""

    begin: float
    load: Load | None
    # The seconds between its optimizer steps if it computes, and otherwise between its remote calls. 0 is never.
    acts_every: float = 0


@dataclass
class Trace:
    name: str
    kind: str
    machine: Machine
    hosts: int
    log_format: str | None
    outputs: set[Output]
    shared_checkpoints: bool
    scrapes_loss: bool
    # Jobs with different roles are never of one family.
    role: str = "trainer"
    tuning_job: str | None = None
    # Seconds from the start of its case to its creation.
    created: float = 0
    statuses: list[tuple[float, str]] = field(default_factory=list)
    lines: list[LogLine] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    scraped: list[tuple[float, float]] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)
    pauses: list[Pause] = field(default_factory=list)
    stretches: list[Stretch] = field(default_factory=list)
    # When it showed its progress: in words that name it, or in a file under a prefix of its own.
    shown_at: list[float] = field(default_factory=list)
    # The first of those moments at which it showed more than a sign of life.
    progressed_at: float = math.inf
    # How late a line reaches CloudWatch, by the time at which it was printed.
    lag: Callable[[float], float] | None = field(default=None, compare=False)
    in_outage: bool = False
    # From when until when S3 refuses the watchdog too.
    s3_down: tuple[float, float] | None = None
    # When it hung, died or slowed, and the alert that it is owed from then on.
    hung_at: float | None = None
    owed: Owed = "stalled"
    # Its work has ceased. A job that loops, or trains to no purpose, still moves.
    is_still: bool = False
    # It is still, and neither computes nor calls a service. Either of those holds back a stop, whatever it achieves.
    is_workless: bool = False
    # Its log says what has failed: a fatal error, or each call that it retries.
    logs_its_failure: bool = False
    # Its processes burn CPU, if only now and then, in a way that the probe can't tell from work.
    seems_to_compute: bool = False
    # It earns twice the limit: its output grows, or its GPU use varies and it shows no loss that could prove a loop.
    seems_to_grow: bool = False
    # When it last reached a new count, if that was after it went wrong.
    best_count_at: float = 0
    end: float = 0

    @property
    def training_phases(self) -> list[tuple[float, float]]:
        return [(begin, end) for (begin, status), (end, _) in pairwise(self.statuses) if status == "Training"]

    def silences(self, until: float) -> list[float]:
        """The seconds between the moments at which it showed progress. Each time in Training begins and ends one."""
        marks = (
            [begin, *(t for t in self.shown_at if begin < t < min(end, until)), min(end, until)]
            for begin, end in self.training_phases
            if begin < until
        )
        return [later - earlier for phase in marks for earlier, later in pairwise(phase)]


class Case(NamedTuple):
    """One job, or several that must be played together."""

    name: str
    traces: list[Trace]
