"""What one check saw. Times are epoch seconds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from stallwatch.model.clues import LogClues, LogPlace
from stallwatch.model.codec import Stored
from stallwatch.model.health import HealthReport, Models
from stallwatch.model.job import Job
from stallwatch.model.probe_report import HostReport


class Source(StrEnum):
    LOGS = "logs"
    TENSORBOARD = "tensorboard"
    DEBUGGER = "debugger"
    CHECKPOINTS = "checkpoints"
    MODEL_DIR = "model_dir"
    PREFIX = "prefix"
    METRICS = "metrics"
    PROGRESS_INFO = "progress_info"
    PROBE = "probe"
    # These two never show progress, but they too can be unreadable.
    HOSTS = "hosts"
    STATUS = "status"


class ReadFailure(StrEnum):
    DENIED = "denied"
    NO_BUCKET = "no_bucket"
    THROTTLED = "throttled"
    TOO_LARGE = "too_large"
    NOT_FOUND = "not_found"
    OTHER = "other"


class CounterReport(NamedTuple):
    """Where one of the job's counters stood."""

    # When the job reported it, and when that could first be read.
    at: float
    arrived_at: float
    # Names the kind of line and its total.
    counter: str
    # Outermost first, as in (epoch, step). `total` is that of the innermost, or 0.
    position: tuple[float, ...]
    total: int = 0
    carries_loss: bool = False
    is_progress: bool = True
    # It counts epochs, folds or trials, and nothing within them.
    is_outer: bool = False
    # What it carries is only a score, such as an accuracy, which may be an evaluator's.
    only_scores: bool = False
    loss: float | None = None
    # The counts around the innermost, if there are any, have all reached their totals.
    outer_is_finished: bool = True


class FailureReport(NamedTuple):
    at: float
    is_crash: bool


# How many tries the log says have failed, by host and by the second, which is text so that it can be stored.
FailedTries = Mapping[str, Mapping[str, int]]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What is new in one source since it was last read."""

    progress: Sequence[float] = ()
    step: str | None = None
    # A training step in TensorBoard or Debugger output, which starts the fixed rule's clock.
    starts_clock: bool = False
    # Signs of life that may or may not be work.
    doubt: Sequence[float] = ()
    # The last of that doubt which shows output visibly growing.
    grew_at: float | None = None
    # The newest write under a prefix that other jobs may use too, and the newest that is no tracker's or logger's.
    shared_write_at: float | None = None
    shared_output_at: float | None = None
    counters: Sequence[CounterReport] = ()
    health: Sequence[HealthReport] = ()
    models: Models = Models.ONE
    # The source holds nothing unread from before this moment. None: the read failed or is unfinished.
    read_through: float | None = None
    # The read was left unfinished on purpose, because the job is known to be progressing.
    ended_early: bool = False
    # Part of the source, up to this moment, was passed over and will never be read.
    skipped_until: float | None = None
    # Why the read failed: as it is shown, which is usually AWS's error code, and as programs need it.
    error: str | None = None
    failure: ReadFailure | None = None


@dataclass(frozen=True, kw_only=True)
class S3Reading(Reading):
    # All of the progress is files that were written again, and none is new.
    only_rewrites: bool = False
    # When files were uploaded again at the size that they had. `rules/facts/same_size.py` makes each progress or doubt.
    same_size: Sequence[float] = ()
    # The part of the doubt that is an experiment tracker's reports.
    tracker_writes: Sequence[float] = ()
    # The newest object that looks like a checkpoint, under the CheckpointConfig.
    checkpoint_at: float | None = None
    # The job marks its saves. The checkpoint is then its newest whole one, and replaces what was known before.
    saves_are_marked: bool = False
    checkpoint_name: str | None = None
    # When the other checkpoints that this read found were written, if the job does not mark them.
    saved: Sequence[float] = ()
    # An event file grew up to this moment, by steps whose times were not read.
    untimed_until: float | None = None


@dataclass(frozen=True, kw_only=True)
class LogReading(Reading):
    failures: Sequence[FailureReport] = ()
    # When a line named the next trial, fold or model, and when one had words not printed since the first crash.
    next_models: Sequence[float] = ()
    new_since_crash: Sequence[float] = ()
    # The last training loss, to four digits, and where the last line is.
    loss: str | None = None
    end: LogPlace | None = None
    # The last line that says the same again, with no sign of waiting, failing or monitoring.
    repeated_line_at: float | None = None
    # The last `log_lines` lines, masked, and whether the log ends as a script does. None: no new lines.
    lines: tuple[str, ...] = ()
    line_rules: tuple[str, ...] = ()
    signed_off: bool | None = None
    clues: LogClues | None = None
    # The log grows faster than checks can read it.
    too_fast: bool = False
    # CloudWatch is still searching, and is likely to end soon.
    searching: bool = False
    probe: Sequence[HostReport] = ()
    failed_tries: FailedTries = field(default_factory=dict)


class Sample(NamedTuple):
    """One minute of one host. CPU and GPU are summed over cores and devices, as CloudWatch gives them."""

    at: float
    cpu: float
    memory: float
    disk: float | None
    gpu: float | None = None


@dataclass(frozen=True, kw_only=True)
class Guards:
    """What is looked up just before acting, together with the job's status and tags."""

    paused: bool = False
    # The protocols of the confirmed subscribers who get this job's alerts. None: SNS could not be asked.
    listeners: frozenset[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Outage(Stored):
    """Unrelated jobs that stalled together."""

    began_at: float
    # Until then no job is stopped automatically.
    held_until: float
    # When the first of its jobs went still.
    onset: float
    # The alert waits until then for the jobs that are about to stall too. The first run to ask after that sends it.
    alert_at: float
    reporter: str | None = None
    jobs: tuple[str, ...] = ()
    families: int = 0
    training: int = 0


@dataclass(frozen=True, kw_only=True)
class Evidence:
    job: Job
    readings: Mapping[Source, Reading] = field(default_factory=dict)
    # Each host's samples, oldest first. None: not read.
    hosts: Mapping[str, Sequence[Sample]] | None = None
    # The minutes before those, which show what each host did while the job still progressed.
    hosts_before: Mapping[str, Sequence[Sample]] = field(default_factory=dict)
    # None: the job's status and tags were not read just now, so nothing may be stopped.
    guards: Guards | None = None
    # It is looked for only once the job has stalled.
    outage: Outage | None = None

    @property
    def logs(self) -> LogReading:
        reading = self.readings.get(Source.LOGS)
        return reading if isinstance(reading, LogReading) else LogReading()

    @property
    def s3(self) -> dict[Source, S3Reading]:
        return {source: each for source, each in self.readings.items() if isinstance(each, S3Reading)}
