"""A log that grows faster than checks can read it. Its silence can't be proved, but a step in it can still be found."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from stallwatch.model.units import MINUTE
from stallwatch.signals.log_reading import LogEvent

# Of lines that differ only in their numbers and ids. A culprit speaks first, and a counter is judged by its latest.
_OLDEST_KEPT, _NEWEST_KEPT = 50, 500
_DIGITS = b"0123456789abcdef"


def is_too_fast(events: Sequence[LogEvent], now: float) -> bool:
    """`events` are as many as one check may read, oldest first. Checks come at most once a minute."""
    oldest, newest = events[0].at / 1000, events[-1].at / 1000
    return newest - oldest < MINUTE and newest > now - 2 * MINUTE


def thinned(events: Sequence[LogEvent]) -> list[LogEvent]:
    """Every rare line, and the two ends of each kind that floods."""
    kinds: dict[bytes, list[int]] = defaultdict(list)
    for index, event in enumerate(events):
        kinds[event.message.encode(errors="replace").translate(None, _DIGITS)].append(index)
    kept = {index for alike in kinds.values() for index in (*alike[:_OLDEST_KEPT], *alike[-_NEWEST_KEPT:])}
    return [events[index] for index in sorted(kept)]
