"""Each group of ranks with its stack, as `explain`, the page and an alert's JSON show it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stallwatch.model.diagnosis import GroupStack
from stallwatch.model.probe_report import Place
from stallwatch.rules.probe.groups import RankGroup
from stallwatch.rules.probe.wording import of_group

_WAITS_FOR = {"thread": "another thread", "loader": "a data loader's worker", "child": "a child process"}


def group_stacks(groups: Sequence[RankGroup]) -> tuple[GroupStack, ...]:
    return tuple(GroupStack(who=of_group(group), lines=tuple(_lines(group.place or Place()))) for group in groups)


def _lines(place: Place) -> Iterator[str]:
    """In a traceback's order, so the last line is where the wait ends."""
    for index, stack in enumerate(place.wait):
        if index:
            yield f"which waits for {stack.program or _WAITS_FOR.get(stack.runs, 'a child process')}"
        yield from (f"  {frame}" for frame in reversed(stack.frames))
