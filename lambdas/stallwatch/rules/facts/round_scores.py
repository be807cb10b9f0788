"""Tells whether a training score, such as a reward, is better in each round of a run that keeps crashing.

Such a score comes at every step and is noisy, so a record says little. The rounds' means are compared instead.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from stallwatch.rules.facts.course import CLEAR

# Less than this share of a score is rounding.
_ROUNDING = 1e-4


@dataclass
class RoundScore:
    """One score, signed so that more is better."""

    # Of this round: how many values, the last of them, their mean, and the sum of the squares of their changes.
    count: int = 0
    last: float = 0
    mean: float = 0
    squared_changes: float = 0
    best_mean: float | None = None

    def add(self, value: float) -> None:
        self.squared_changes += (value - self.last) ** 2 if self.count else 0
        self.count, self.last = self.count + 1, value
        self.mean += (value - self.mean) / self.count

    def end_round(self) -> bool:
        """Whether the round was better than every earlier one, by more than its noise explains."""
        if not self.count:
            return False
        # Going by the changes keeps a steady rise within the round from passing for noise.
        error = math.sqrt(self.squared_changes / max(1, self.count - 1) / self.count)
        best, margin = self.best_mean, max(CLEAR * error, _ROUNDING * abs(self.mean))
        is_better = best is not None and self.mean > best + margin
        self.best_mean = self.mean if best is None or is_better else best
        self.count, self.mean, self.squared_changes = 0, 0, 0
        return is_better
