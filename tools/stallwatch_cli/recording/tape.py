"""The recording in progress, which every source adds to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stallwatch.aws.clients import Aws
from stallwatch.config.policy import Policy, policy_for
from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Source
from stallwatch.model.job import Job
from stallwatch.model.units import MINUTE
from stallwatch_sandbox.timeline import TimelineLine


@dataclass(kw_only=True)
class Recording:
    """Times are epoch seconds, until they are written into a line."""

    aws: Aws
    job: Job
    request: Mapping[str, Any]
    settings: Settings
    now: float
    # A whole second, so that minutes and S3's times are exact after the subtraction.
    start: int
    # Nothing that the job did after `until` is recorded. The timeline itself runs on to `end`.
    until: float
    end: float
    training_starts: Sequence[float]
    lines: list[TimelineLine] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def policy(self) -> Policy:
        return policy_for(self.job, self.settings)

    @property
    def grain(self) -> float:
        """Dense progress is thinned to the first and last of each stretch this long, which no rule can notice."""
        return min(MINUTE, max(1, (self.policy.threshold or 4 * MINUTE) / 4))

    def t(self, moment: float) -> float:
        seconds = round(float(moment - self.start), 3)
        return int(seconds) if seconds.is_integer() else seconds

    def add(self, moment: float, type: str, **fields: Any) -> None:
        if moment <= self.end:
            self.lines.append(TimelineLine(self.t(max(moment, self.start)), type, fields))

    def gap(self, source: Source, begin: float, until: float | None, reason: str, **where: str) -> None:
        """`until` must be when the source next shows progress, or the time not recorded would count as quiet."""
        last = self.end + 1 if until is None else until
        if begin < last:
            self.add(begin, "gap", source=source.value, until=self.t(last), reason=reason, **where)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
