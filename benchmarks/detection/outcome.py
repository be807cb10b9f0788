"""What one rule did about one job, and how that is scored."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import NamedTuple

from benchmarks.detection.trace import BETWEEN_REPORTS, HOUR, MINUTE, STARTING, Pause, Trace

NEEDLESS = ("stalled", "slowed", "diverged")
# A pause that is longer than an earlier one by more than this is news, whatever its reason.
LIKE_LENGTH = 1.25
# An alert in a gap this short is about something else, such as buffered output. All such gaps are alike.
SHORT_GAP = 10 * MINUTE


class Alert(NamedTuple):
    t: float
    kind: str


@dataclass(frozen=True)
class Outcome:
    trace: Trace
    alerts: tuple[Alert, ...]
    stopped_at: float | None

    @classmethod
    def of(cls, trace: Trace, alerts: Iterable[Alert], stopped_at: float | None) -> Outcome:
        """Keeps only the truth about the job: a whole run's lines and metrics would fill the memory."""
        truth = replace(trace, lines=[], writes=[], scraped=[], points=[], stretches=[])
        return cls(truth, tuple(sorted(set(alerts))), stopped_at)

    @property
    def hung(self) -> bool:
        return self.trace.hung_at is not None

    @property
    def _hung_at(self) -> float:
        return math.inf if self.trace.hung_at is None else self.trace.hung_at

    @property
    def _healthy_until(self) -> float:
        return min(self._hung_at, math.inf if self.stopped_at is None else self.stopped_at)

    @property
    def healthy_hours(self) -> float:
        return sum(max(0, min(end, self._healthy_until) - begin) for begin, end in self.trace.training_phases) / HOUR

    def while_healthy(self, *kinds: str) -> list[Alert]:
        return [alert for alert in self.alerts if alert.kind in kinds and alert.t <= self._healthy_until]

    @property
    def needless(self) -> list[Alert]:
        return self.while_healthy(*NEEDLESS)

    @property
    def false_stop(self) -> bool:
        """A slowed job is still training, so it must never be stopped."""
        return self.stopped_at is not None and (self.stopped_at < self._hung_at or self.trace.owed == "slowed")

    @property
    def minutes_to_alert(self) -> float | None:
        if self.stopped_at is not None and self.stopped_at < self._hung_at:
            return None
        owed = (t for t, kind in self.alerts if kind == self.trace.owed and t > self._hung_at)
        return next(((t - self._hung_at) / MINUTE for t in owed), None)

    @property
    def minutes_to_stop(self) -> float | None:
        return None if self.stopped_at is None or self.false_stop else (self.stopped_at - self._hung_at) / MINUTE

    @property
    def hours_lost(self) -> float:
        """From the hang until the stop. A job that was not stopped counts for as long as it was watched."""
        minutes = self.minutes_to_stop
        return max(0, self.trace.end - self._hung_at) / HOUR if minutes is None else minutes * MINUTE / HOUR

    @property
    def missed(self) -> bool:
        return self.hung and self.minutes_to_alert is None

    @property
    def alerted_twice(self) -> bool:
        """It came back from a pause that brought an alert, and a later one like it brought another."""
        times = [alert.t for alert in self.while_healthy("stalled")]
        pauses = self.trace.pauses
        # Metrics come late, so the alert about a wait may come after it, until the next report ends the silence.
        waits = {
            pause: before
            for before, pause in pairwise(pauses)
            if pause.reason == BETWEEN_REPORTS and before.reason not in (STARTING, BETWEEN_REPORTS)
        }
        alerted = {waits.get(pause, pause) for pause in pauses if any(pause.begin <= t < pause.end for t in times)}
        return any(_alike(first, later) for first, later in combinations(sorted(alerted), 2))

    @property
    def told_of_outage(self) -> bool:
        return any(alert.kind == "outage" for alert in self.alerts)


def _alike(first: Pause, later: Pause) -> bool:
    longest = max(SHORT_GAP, LIKE_LENGTH * (first.end - first.begin))
    return first.reason == later.reason and later.end - later.begin <= longest
