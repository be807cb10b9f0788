"""What the rule remembers of a run between checks. It is stored, so a field keeps its name, meaning and default."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from stallwatch.model.clues import NO_CLUES, LogClues, LogPlace
from stallwatch.model.codec import INLINE, STORED_AS, Stored
from stallwatch.model.episode import Episode
from stallwatch.model.evidence import Source
from stallwatch.model.job import Job
from stallwatch.model.job_times import MOST_KEPT, TrainingPhase
from stallwatch.model.probe_state import NO_RANK_WAITS, ProbeState, RankWaits
from stallwatch.model.restart import CounterRange

# The reason code of a stall under a threshold that the run has already outlasted.
TOO_SHORT = "threshold_too_short"


@dataclass(frozen=True, kw_only=True)
class SourceState(Stored):
    first_progress_at: float | None = None
    last_progress_at: float | None = None
    longest_gap: float = 0
    step: str | None = None
    read_at: float | None = None
    read_through: float | None = None
    skipped_until: float | None = None
    # Since when every read has failed or been left unfinished.
    unread_since: float | None = None
    error: str | None = None
    # A ReadFailure.
    failure: str | None = None
    doubt_at: float | None = None
    shared_write_at: float | None = None
    shared_output_at: float | None = None
    # Of the log: the last training loss, where its last line is, and its last lines if `log_lines` is set.
    loss: str | None = None
    end: LogPlace | None = None
    lines: tuple[str, ...] = ()
    # The LogRule that graded each of those lines.
    line_rules: tuple[str, ...] = ()
    signed_off: bool = False

    @property
    def graded_lines(self) -> list[tuple[str, str]]:
        return list(zip_longest(self.lines, self.line_rules[: len(self.lines)], fillvalue=""))


@dataclass(frozen=True, kw_only=True)
class HostsState(Stored):
    """What earlier reads of the host metrics showed."""

    read_at: float | None = None
    through: float = 0
    # How far the newest sample lags, as measured for this job.
    delay: float = 0
    # The latest stretch of idleness or spinning.
    load: str | None = None
    steady_since: float = 0
    steady_until: float = 0


@dataclass(frozen=True, kw_only=True)
class PhaseState(Stored):
    """Starts afresh with each of the job's phases, as after a spot interruption."""

    phase_since: float = 0
    sources: Mapping[Source, SourceState] = field(default_factory=dict)
    first_progress_at: float | None = None
    last_progress_at: float | None = None
    first_wait: float = 0
    progress_minutes: int = 0
    first_step_at: float | None = None
    last_counter: str | None = None
    clock_started: bool = False
    threshold_set_aside: bool = False
    doubt_at: float | None = None
    shared_write_at: float | None = None
    # When its output last visibly grew, or the use of its GPUs last varied, without progress.
    grew_at: float | None = None
    # When a source that had been out of service could last be read again.
    readable_again_at: float = 0
    # Its `blind` alert was left out, as its family has had one. It is looked at again then.
    blind_withheld_until: float | None = None
    hosts: HostsState = HostsState()
    episode: Episode | None = None
    log_clues: LogClues = NO_CLUES
    # The log has been followed for errors, and for what excuses them, from its first read. Not so in older rows.
    knows_errors: bool = False
    # The last of the log's lines that say the same again, with no sign of waiting, failing or monitoring.
    repeated_line_at: float | None = None
    # Since when a detector has needed every line of the log, whatever progress it shows.
    whole_log_since: float | None = None
    # None: no line of the probe has been seen.
    probe: ProbeState | None = None

    @property
    def quiet_since(self) -> float:
        return self.last_progress_at or self.phase_since

    @property
    def progressed_for(self) -> float:
        # A source that was read late may show progress from before the phase's first.
        firsts = (self.first_progress_at, *(known.first_progress_at for known in self.sources.values()))
        return self.quiet_since - min([self.quiet_since, *filter(None, firsts)])

    def of(self, source: Source) -> SourceState:
        return self.sources.get(source) or SourceState()


@dataclass(frozen=True, kw_only=True)
class RunState(Stored):
    """Lasts the whole run. The detectors keep their own state among its `other_fields`."""

    phase: PhaseState = field(default_factory=PhaseState, metadata=INLINE)
    # The Training phase of a job that is winding up, which may yet fail.
    last_training: PhaseState | None = None
    # The Training phases that it has left.
    earlier_training: tuple[TrainingPhase, ...] = ()
    # For how long the best of its earlier phases showed progress.
    earlier_progress: float = 0
    # Since when the last minutes of a job that has failed can't be read.
    failure_unread_since: float | None = None
    longest_gap: float = 0
    # The longest gap that it has shown twice. None before its first progress, and in older rows.
    second_longest_gap: float | None = None
    longest_step_gap: float = 0
    # On hosts that were mostly busy, the first wait included. None before its first progress, and in older rows.
    longest_busy_gap: float | None = None
    longest_idle_pause: float = 0
    # The same of the family's other runs.
    family_gap: float = 0
    family_idle_pause: float = 0
    family_busy_gap: float = 0
    # How soon one of them showed its first progress.
    family_first_wait: float | None = None
    rank_waits: RankWaits = NO_RANK_WAITS
    # What a person has said is a normal pause for the family.
    expected_pause: float = 0
    # For how long its last Training phase had shown no progress at all, when last checked. 0 if it had shown some.
    silent_for: float = 0
    # Its hosts have been seen at work for some minutes. Those of a job that only calls services never are.
    was_busy: bool = False
    met_outage: bool = False
    # A line of the probe has been seen. None: too little of its log has been read to tell, or the row is an older one.
    has_probe: bool | None = None
    # The findings that still hold and have had their one alert.
    told: tuple[str, ...] = ()
    owes_recovery: bool = False
    # When the stall began for which that is owed.
    stalled_since: float | None = None
    stop_requested_at: float | None = None
    # When the newest checkpoint of this run's time was written.
    checkpoint_at: float | None = None
    # Its folder, if the job marks its saves and the name may be shown.
    checkpoint_name: str | None = None
    # Another job that was seen running with the same checkpoint prefix. What it wrote stays after it ends.
    checkpoints_shared_with: str | None = None
    # Kept only of a job that has somewhere to keep checkpoints.
    counter_ranges: Mapping[str, CounterRange] | None = field(default=None, metadata={STORED_AS: "courses"})
    # Of a restart: whether the run before it has been looked up, and how its lineage's training counters began.
    knows_lineage: bool = False
    earlier_range: CounterRange | None = field(default=None, metadata={STORED_AS: "earlier_course"})
    other_earlier_ranges: tuple[CounterRange, ...] = ()
    # Stallwatch made it, and how many restarts in a row before it stalled without a save.
    is_own_restart: bool = False
    unsaved_tries: int = 0

    @property
    def lineage_ranges(self) -> tuple[CounterRange, ...]:
        return (*filter(None, [self.earlier_range]), *self.other_earlier_ranges)

    @property
    def known_idle_pause(self) -> float:
        return max(self.longest_idle_pause, self.family_idle_pause, self.rank_waits.known, self.expected_pause)

    def phase_of(self, job: Job) -> PhaseState:
        """What is known of the phase that the job is in now."""
        return self.phase if self.phase.phase_since == job.phase_since else PhaseState(phase_since=job.phase_since)

    def entering(self, job: Job) -> RunState:
        """The state once the job is found in a new phase."""
        old, winds_up = self.phase, job.phase in ("Uploading", "Stopping")
        training = old if old.phase_since == job.training_since else self.last_training
        episode = old.episode if old.episode and old.episode.outlasts_phase and not winds_up else None
        return replace(
            self,
            phase=PhaseState(phase_since=job.phase_since, episode=episode),
            last_training=training if winds_up else None,
            earlier_progress=max(self.earlier_progress, old.progressed_for),
            earlier_training=self.training_phases,
        )

    @property
    def training_phases(self) -> tuple[TrainingPhase, ...]:
        """Those that have shown progress, the present one included."""
        phase, saved_at = self.phase, self.checkpoint_at
        if phase.last_progress_at is None:
            return self.earlier_training
        present = TrainingPhase(
            since=phase.phase_since,
            first_progress_at=phase.quiet_since - phase.progressed_for,
            # What came before its first step is no save of this phase's training.
            saved_at=saved_at if saved_at and saved_at >= (phase.first_step_at or phase.phase_since) else None,
            saves_read_until=phase.of(Source.CHECKPOINTS).read_through,
        )
        return (*(each for each in self.earlier_training if each.since != present.since), present)[-MOST_KEPT:]

    @property
    def progressed_for(self) -> float:
        """The longest that any one phase has shown progress."""
        return max(self.earlier_progress, self.phase.progressed_for)

    @property
    def last_episode(self) -> Episode | None:
        """The stall that the job is in, or was in as it began to wind up."""
        return (self.last_training or self.phase).episode

    def with_episode(self, episode: Episode | None) -> RunState:
        return replace(self, phase=replace(self.phase, episode=episode))

    @property
    def stop_was_requested(self) -> bool:
        """SageMaker has already accepted a stop for the present stall."""
        requested_at, episode = self.stop_requested_at, self.phase.episode
        return requested_at is not None and episode is not None and requested_at >= episode.began_at

    def after_warning(self, episode_began_at: float, heard: bool, now: float) -> RunState:
        """A warning counts only for the episode that it was written for."""
        episode = self.phase.episode
        if episode is None or episode.began_at != episode_began_at:
            return self
        return self.with_episode(episode.warning_sent(now, heard=heard))

    def after_stop(self, now: float) -> RunState:
        return replace(self, stop_requested_at=now, owes_recovery=True)

    def after_failed_stop(self, retry_at: float, reported: str | None = None) -> RunState:
        """`reported` is the cause that a `stop_failed` alert gave, if one was sent."""
        if (episode := self.phase.episode) is None:
            return self
        episode = replace(episode, stop_retry_at=retry_at, stop_failure=reported or episode.stop_failure)
        return replace(self.with_episode(episode), owes_recovery=self.owes_recovery or reported is not None)
