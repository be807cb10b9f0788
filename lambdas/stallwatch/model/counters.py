"""How a training counter moves: further than it has ever been, or back to its start."""

from __future__ import annotations

from collections.abc import Mapping

from stallwatch.model.evidence import CounterReport

Position = tuple[float, ...]
_COUNTERS_KEPT = 32


def wrapped(count: float, highest: float) -> bool:
    """It has begun again, as with a new epoch. A slower rank, or a resume, steps back by less than half."""
    return count < highest and count <= highest / 2


class BestPositions:
    """The furthest that each counter has come."""

    def __init__(self, best: Mapping[str, Position]) -> None:
        self.best = dict(best)

    def advances(self, report: CounterReport) -> bool:
        """A new counter, or a new total, is a new stage. A new fold or trial counts even in a doubtful line."""
        if not (report.is_progress or report.is_outer):
            return False
        best = self.best.pop(report.counter, None)
        self.best[report.counter] = max(best or report.position, report.position)
        if len(self.best) > _COUNTERS_KEPT:
            del self.best[next(iter(self.best))]
        return best is None or report.position > best
