"""One stall, and what people have been told of it. It is stored, so a field keeps its name, meaning and default."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from stallwatch.model.codec import STORED_AS, Stored


class Stage(Enum):
    # Nobody has been told yet.
    FOUND = auto()
    # The last word was that the job will not be stopped.
    NO_STOP = auto()
    # The last alert gave a time for the stop, but it does not count as a warning, or no longer does.
    STOP_ANNOUNCED = auto()
    # A warning is written, and has yet to go out.
    WARNING_UNSENT = auto()
    # It has reached someone. Only from here can a stop that needs a warning follow.
    COUNTDOWN = auto()


# An episode may end at any stage, and any stage may last.
TRANSITIONS: Mapping[Stage, frozenset[Stage]] = {
    Stage.FOUND: frozenset({Stage.NO_STOP, Stage.STOP_ANNOUNCED, Stage.WARNING_UNSENT}),
    Stage.NO_STOP: frozenset({Stage.STOP_ANNOUNCED, Stage.WARNING_UNSENT}),
    Stage.STOP_ANNOUNCED: frozenset({Stage.NO_STOP, Stage.WARNING_UNSENT}),
    Stage.WARNING_UNSENT: frozenset({Stage.NO_STOP, Stage.STOP_ANNOUNCED, Stage.COUNTDOWN}),
    Stage.COUNTDOWN: frozenset({Stage.NO_STOP, Stage.STOP_ANNOUNCED, Stage.WARNING_UNSENT}),
}


@dataclass(frozen=True, kw_only=True)
class Episode(Stored):
    # The stall: when it was found, when the job went still, and its reason code.
    began_at: float
    onset: float | None = None
    code: str | None = None
    # It is over as soon as it is no longer found, even with no progress to show for that.
    may_pass: bool = False
    # The run moves but gains no ground, so progress does not end it. The same of the stop that it was warned of.
    outlasts_progress: bool = False
    stop_outlasts_progress: bool = False
    # It is not about silence, so it goes on into the job's next phase.
    outlasts_phase: bool = False
    # The hosts of a run that has never shown progress have gone back to work, which ends it too.
    hosts_resumed: bool = field(default=False, metadata={STORED_AS: "passed"})

    # Since when doubt has held back the stop of a run that still moves.
    in_doubt_since: float | None = None

    # These make up its stage, and change only through the methods below.
    alerted_at: float | None = None
    promised_stop_at: float | None = None
    warning_written: bool = False
    warned_at: float | None = None
    # The last alert said that a restart would follow the stop.
    promised_restart: bool = False
    # An alert has said that there would be no stop, and the time of the last stop that was called off.
    was_told_no_stop: bool = field(default=False, metadata={STORED_AS: "spared"})
    withdrawn_stop_at: float | None = None

    # Of a stop that was tried and did not go through: the cause that people were given, and the next try.
    stop_failure: str | None = None
    stop_retry_at: float | None = None

    @property
    def stage(self) -> Stage:
        if self.warning_written:
            return Stage.WARNING_UNSENT if self.warned_at is None else Stage.COUNTDOWN
        if self.promised_stop_at:
            return Stage.STOP_ANNOUNCED
        return Stage.FOUND if self.alerted_at is None else Stage.NO_STOP

    def alerted(self, now: float, stop_at: float | None, *, warns: bool) -> Episode:
        told = replace(self, alerted_at=now, hosts_resumed=False)
        if stop_at is None:
            return told.withdrawn()
        return replace(told, promised_stop_at=max(stop_at, now), warning_written=self.warning_written or warns)

    def after_progress(self, at: float) -> Episode | None:
        """What is left of it once the run has shown progress. Old progress that is only read now changes no promise."""
        if not self.outlasts_progress:
            return replace(self, onset=None) if at < self.began_at else None
        return replace(self if self.stop_outlasts_progress else self.warning_voided(), onset=None)

    def warning_sent(self, now: float, *, heard: bool) -> Episode:
        """The countdown runs from now. A warning that reached nobody is written again, and a voided one stays so."""
        return replace(self, warned_at=now) if heard and self.warning_written else self.warning_voided()

    def warning_voided(self) -> Episode:
        """The warning no longer counts, so a stop needs a new one."""
        return replace(self, warning_written=False, warned_at=None)

    def withdrawn(self) -> Episode:
        """People have been told that the job will not be stopped."""
        last = self.promised_stop_at or self.withdrawn_stop_at
        voided = replace(self.warning_voided(), promised_restart=False)
        return replace(voided, promised_stop_at=None, was_told_no_stop=True, withdrawn_stop_at=last)
