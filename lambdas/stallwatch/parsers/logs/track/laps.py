"""Tells a counter that restarts from several ranks that each repeat a frozen one.

Both show old numbers again. But a real counter runs in laps: from the origin, upwards, in fairly even strides.
Frozen ranks huddle far from the origin, or come in no order.
"""

from dataclasses import dataclass

from stallwatch.model.counters import wrapped
from stallwatch.parsers.logs.grade import LogRule

# So many rises in a row don't happen by chance when ranks print in random order.
_CONVINCING_RISES = 10
_MOST_TRUST, _LEAST_TRUST = 2, -4


@dataclass(slots=True)
class Laps:
    start: int
    peak: int
    rises: int = 0
    longest_stride: int = 0
    trust: int = -1  # above 0 after real laps, 0 when they might be, below 0 otherwise
    finished: int = 0

    def move(self, position: int, total: int) -> LogRule:
        """Follow the counter, and say what the move means if this position has been seen before."""
        if position > self.peak:
            self.longest_stride = max(self.longest_stride, position - self.peak)
            self.peak = position
            self.rises += 1
            if self.rises >= _CONVINCING_RISES and self._is_even_climb():
                return LogRule.COUNTER_LAPPED
        elif wrapped(position, self.peak):
            self._finish_lap(total)
            self.start = self.peak = position
            self.rises = self.longest_stride = 0
        else:
            return LogRule.REPEATED
        if self.trust == 0:
            return LogRule.POSSIBLE_LAP
        return LogRule.COUNTER_LAPPED if self.trust > 0 else LogRule.REPEATED

    def _finish_lap(self, total: int) -> None:
        span, stride = self.peak - self.start, self.longest_stride
        regular = self.rises >= 1 and self.start <= stride + 1 and span >= (self.rises - 1) * stride + 1
        whole = total > 0 and self.rises >= 1 and self.peak >= total - 1 and self.start <= 1
        counted = regular and (stride == 1 or (total > 0 and self.rises >= 2 and self.peak + stride >= total))
        if whole or counted or (self.rises >= 4 and self._is_even_climb()):
            self.trust = min(self.trust + 1, _MOST_TRUST) if self.finished else 1
        elif regular and self.rises >= 2 and span == self.rises * stride:
            # 100, 200, 300: a short epoch, or three ranks.
            self.trust = min(self.trust + 1, 0) if self.finished else 0
        else:
            self.trust = max(self.trust - 3, _LEAST_TRUST) if self.trust < _MOST_TRUST else 0
        self.finished = 1

    def _is_even_climb(self) -> bool:
        span = self.peak - self.start
        return self.start <= 2 * span / self.rises + 1 and self.longest_stride <= span / 2
