"""The figures in the tables."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from benchmarks.report import percentile


def spread(minutes: Sequence[float]) -> str:
    """The median and the 95th percentile."""
    return f"{median(minutes):.0f} / {percentile(minutes, 95):.0f}" if minutes else "-"


def share(count: int, of: int) -> str:
    return f"{count} ({count / of:.1%})" if of else "0"
