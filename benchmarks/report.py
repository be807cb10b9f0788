"""What a benchmark found, as Markdown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

Row = Sequence[object]


def table(heads: Sequence[str], rows: Iterable[Row]) -> str:
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in (heads, ["---"] * len(heads), *rows))


@dataclass
class Report:
    title: str
    blocks: list[str] = field(default_factory=list)
    # Faults, such as a false stop. A missed target is not one.
    wrong: list[str] = field(default_factory=list)

    def table(self, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self.blocks.append(table(heads, rows))

    def target(self, words: str, met: bool) -> None:
        self.blocks.append(f"Target {'met' if met else 'MISSED'}: {words}.")

    def __str__(self) -> str:
        return "\n\n".join([f"## {self.title}", *self.blocks, *(f"WRONG: {fault}" for fault in self.wrong)])


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank. NaN if there are no values."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else math.nan
