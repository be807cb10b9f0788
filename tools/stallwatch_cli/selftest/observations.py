"""What was seen of the test job. Times are on AWS's clock."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from stallwatch.model.evidence import Sample, Source
from stallwatch.model.job import Job
from stallwatch.model.probe_report import HostReport
from stallwatch.model.run import Run
from stallwatch.model.units import MINUTE
from stallwatch_cli.selftest.plan import Plan


class Probe(Enum):
    STATUS = auto()
    ROW = auto()
    LOGS = auto()
    TENSORBOARD = auto()
    FILES = auto()
    METRICS = auto()
    SNOOZE = auto()
    ALERTS = auto()


@dataclass
class Delay:
    """The longest wait for something to show. Polling can only bracket it."""

    at_least: float = 0
    at_most: float | None = None

    def note(self, happened_at: float, missing_at: float, found_at: float) -> None:
        self.at_least = max(self.at_least, missing_at - happened_at)
        self.at_most = max(self.at_most or 0, found_at - happened_at)


class Upload(NamedTuple):
    at: float
    size: int
    etag: str


@dataclass
class Observations:
    plan: Plan
    # The job ran for as long as planned and all that was due was waited for, so what is missing never came.
    complete: bool = False
    # Why a probe's last try failed.
    failures: dict[Probe, str] = field(default_factory=dict)

    job: Job | None = None
    failure_reason: str | None = None
    training_since: float | None = None
    # When the job was first seen to be no longer in progress.
    left_at: float | None = None
    snoozed_until: float | None = None
    # SageMaker took the spot instance back.
    interrupted: bool = False

    run: Run | None = None
    row_delay: Delay = field(default_factory=Delay)
    listings: set[float] = field(default_factory=set)
    # The last progress that the watchdog saw in each source.
    watchdog_saw: dict[Source, float] = field(default_factory=dict)
    watchdog_errors: dict[Source, str] = field(default_factory=dict)

    # Each step's time, by its line in the log.
    lines: dict[str, float] = field(default_factory=dict)
    log_steps_read: bool = False
    log_delay: Delay = field(default_factory=Delay)
    most_empty_pages: int = 0
    newest_first: bool = True

    # The probe's reports, by their time, and what the job found that the probe can read.
    reports: dict[float, HostReport] = field(default_factory=dict)
    readable: list[str] | None = None

    # Each upload of each of the job's files.
    files: dict[str, list[Upload]] = field(default_factory=dict)
    # When new steps reached S3 while the job ran, and the last of those steps.
    uploads: list[float] = field(default_factory=list)
    uploaded_step: str | None = None

    series: dict[str, dict[float, float]] = field(default_factory=dict)
    metric_delay: Delay = field(default_factory=Delay)

    alerts: dict[str, tuple[float, dict[str, Any]]] = field(default_factory=dict)

    @property
    def first_step_at(self) -> float | None:
        return min([*self.lines.values(), *self.uploads], default=None)

    @property
    def last_step_at(self) -> float | None:
        """As the script is to behave, whether or not its last step was seen."""
        return None if self.first_step_at is None else self.first_step_at + self.plan.pace.working_time

    @property
    def stall_due(self) -> float | None:
        """A step in S3 is dated by its file's last upload before the watchdog's next check, at most a threshold on."""
        if self.last_step_at is None:
            return None
        last, threshold = max([self.last_step_at, *self.uploads]), self.plan.pace.threshold
        return min(max([last, *self.watchdog_saw.values()]), last + threshold) + threshold

    @property
    def stop_due(self) -> float | None:
        """Where stops are held, this is when the stop would have been due."""
        if self.stall_due is None or self.last_step_at is None:
            return None
        held_until = self.snoozed_until if self.plan.expects_stop else self.last_step_at + self.plan.pace.stop_after
        return max(self.stall_due, held_until or 0)

    @property
    def stop_requested_at(self) -> float | None:
        return self.run.state.stop_requested_at if self.run else None

    @property
    def idle_samples(self) -> list[Sample]:
        """The whole minutes between the last step and the stop."""
        if self.last_step_at is None or self.stop_due is None:
            return []
        cpu, memory, disk, gpu = (
            self.series.get(f"{name}Utilization", {}) for name in ("CPU", "Memory", "Disk", "GPU")
        )
        end = min(self.stop_due, self.left_at or self.stop_due) - MINUTE
        minutes = sorted(at for at in cpu.keys() & memory.keys() if self.last_step_at < at <= end)
        return [Sample(at, cpu[at], memory[at], disk.get(at, 0), gpu.get(at)) for at in minutes]
