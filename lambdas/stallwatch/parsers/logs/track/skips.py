"""Counts one host's skipped steps as a share of the steps that its counters have made."""

from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from stallwatch.model.counters import wrapped
from stallwatch.parsers.logs.classify.line import ParsedLine
from stallwatch.parsers.logs.classify.outcomes import Skip
from stallwatch.parsers.logs.digests import remember

NEARLY_ALL = 0.9
_COUNTERS = 4
# So many steps may go through in a row, after a long run of skips, before the share counts as low.
_MOST_CREDIT = 3
_STEPS = ("", "step", "batch", "iteration", "update")


class Share(NamedTuple):
    is_nearly_all: bool
    is_exact: bool = False


@dataclass(slots=True)
class _Tally:
    """The skips since one counter last moved."""

    position: float
    lines: float = 0
    # Every rank may tell of the same skip, so the seconds in which one was told are counted too.
    seconds: float = 0
    overflows: float = 0
    credit: float = 0

    def close(self, position: float) -> Share:
        steps = position - self.position
        skipped = min(steps, self.lines if NEARLY_ALL * self.lines <= steps else self.seconds)
        credit = self.credit + skipped - NEARLY_ALL * steps
        share = Share(credit >= 0, self.overflows == self.lines and (steps == 1 or self.seconds >= NEARLY_ALL * steps))
        self.credit = round(min(max(credit, 0), _MOST_CREDIT), 2)
        self.position, self.lines, self.seconds, self.overflows = position, 0, 0, 0
        return share


@dataclass(slots=True)
class Skips:
    tallies: dict[int, _Tally] = field(default_factory=dict)
    skipped_at: float = -1
    are_nearly_all: bool = False
    # The last step that came with the trainer's own count of skipped steps, and that count.
    counted: tuple[float, float] | None = None

    def follow(self, line: ParsedLine, at: float, has_trained: bool) -> Share | None:
        """The share that was skipped, if the line shows it to be nearly all, or to be so no longer."""
        # A loader that catches up after a resume skips batches too, and gives no reason.
        if line.skip and (has_trained or line.skip is not Skip.UNEXPLAINED):
            self._note(line.skip, at)
        if not line.has_step or line.layout.is_held_out or line.innermost.name not in _STEPS:
            return None
        share = self._by_lines(line) if line.skipped_steps is None else self._by_count(line, line.skipped_steps)
        if share is None or not (share.is_nearly_all or self.are_nearly_all):
            return None
        self.are_nearly_all = share.is_nearly_all
        return share

    def _note(self, skip: Skip, at: float) -> None:
        for tally in self.tallies.values():
            tally.seconds += not tally.lines or at - self.skipped_at >= 1
            tally.lines += 1
            tally.overflows += skip is Skip.OVERFLOW
        self.skipped_at = at if at - self.skipped_at >= 1 else self.skipped_at

    def _by_lines(self, line: ParsedLine) -> Share | None:
        position, tally = line.innermost.value, self.tallies.get(line.series)
        if tally is None or wrapped(position, tally.position):
            tally = _Tally(position, credit=tally.credit if tally else 0)
        remember(self.tallies, line.series, tally, _COUNTERS)
        if position <= tally.position:
            return None
        # A counter that moves among no skips, and never did, may be an evaluation's.
        is_concerned, share = tally.lines or tally.credit, tally.close(position)
        # A number in the message itself may only count the skips.
        is_own = line.skip is not None and not line.innermost.total
        return share._replace(is_exact=share.is_exact and not is_own) if is_concerned else None

    def _by_count(self, line: ParsedLine, count: float) -> Share | None:
        step, before = line.innermost.value, self.counted
        self.counted = (step, count)
        if before is None or step <= before[0]:
            return None
        skipped = count - (0 if line.layout.skips_are_per_report else before[1])
        return Share(skipped >= NEARLY_ALL * (step - before[0]), is_exact=True)

    def dump(self) -> list[Any]:
        tallies = [[series, *map(float, astuple(tally))] for series, tally in self.tallies.items()]
        return [tallies, float(self.skipped_at), self.are_nearly_all]

    @classmethod
    def load(cls, stored: list[Any] | None, counted: list[float] | None) -> "Skips":
        tallies, skipped_at, are_nearly_all = stored or ([], -1, False)
        known = {int(series): _Tally(*map(float, tally)) for series, *tally in tallies}
        return cls(known, float(skipped_at), bool(are_nearly_all), (counted[0], counted[1]) if counted else None)
