"""What each host did while the job progressed, and what it does now."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal

from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Sample
from stallwatch.model.units import MINUTE
from stallwatch.rules.fatal_error import STEADY_GPU
from stallwatch.rules.hosts import LATENESS_ALLOWED, disk_rose_at
from stallwatch.rules.situation import Situation

Gauge = Literal["gpu", "cpu", "memory", "disk"]
_LATEST_MINUTES, _WORKING_MINUTES, _BASELINE = 5, 8, 15 * MINUTE
# A GPU that waits in a collective reads 100, and one that works varies by more than this.
_PINNED_WITHIN, _POLLING_WITHIN = 0.001, 0.015


@dataclass(frozen=True)
class HostUse:
    # Up to the last progress, and since.
    before: Sequence[Sample]
    since: Sequence[Sample]
    # Its metrics ended well before those of the other hosts.
    ceased: bool

    @property
    def latest(self) -> Sequence[Sample]:
        return self.since[-_LATEST_MINUTES:]

    @property
    def last(self) -> Sample | None:
        return next(reversed(self.since or self.before), None)

    def was(self, gauge: Gauge) -> float | None:
        return _middle(self.before, gauge)

    def now(self, gauge: Gauge) -> float | None:
        return None if self.ceased else _middle(self.latest, gauge)

    @property
    def is_pinned(self) -> bool:
        return self._is_flat("gpu", _PINNED_WITHIN)

    @property
    def is_polling(self) -> bool:
        """With no GPU metric, a wait in a collective can show only as cores that spin."""
        return self.now("gpu") is None and self._is_flat("cpu", _POLLING_WITHIN)

    def is_working(self, settings: Settings, gpus: int) -> bool:
        """Its disk fills, or its memory or GPU use keeps moving. One change, as when a process exits, is no work."""
        lately = self.since[-_WORKING_MINUTES:]
        if self.ceased or not lately:
            return False
        fills = (disk_rose_at({"": lately}, 0) or 0) >= lately[-1].at - MINUTE
        spans: dict[Gauge, float] = {"gpu": STEADY_GPU * gpus, "memory": settings.flat_memory}
        return fills or any(_keeps_moving(readings(lately, gauge), span) for gauge, span in spans.items())

    def _is_flat(self, gauge: Gauge, within: float) -> bool:
        use = readings(self.latest[-3:], gauge)
        return not self.ceased and len(use) == 3 and min(use) >= 45 and max(use) - min(use) <= within * max(use)


def readings(samples: Sequence[Sample], gauge: Gauge) -> list[float]:
    return [value for sample in samples if (value := getattr(sample, gauge)) is not None]


def _keeps_moving(values: Sequence[float], span: float) -> bool:
    moves = sum(abs(after - before) >= span / 10 for before, after in pairwise(values))
    return moves > max(2, len(values) / 2) and max(values) - min(values) >= span


def host_use(s: Situation) -> dict[str, HostUse]:
    every = {
        host: [*s.evidence.hosts_before.get(host, ()), *series] for host, series in (s.evidence.hosts or {}).items()
    }
    newest = max((series[-1].at for series in every.values() if series), default=0)
    quiet_since = s.phase.quiet_since
    return {
        host: HostUse(
            before=[each for each in series if quiet_since - _BASELINE <= each.at <= quiet_since - MINUTE],
            since=[each for each in series if each.at > quiet_since - MINUTE],
            ceased=not series or series[-1].at < newest - LATENESS_ALLOWED,
        )
        for host, series in every.items()
    }


def _middle(samples: Sequence[Sample], gauge: Gauge) -> float | None:
    values = readings(samples, gauge)
    return median(values) if values else None
