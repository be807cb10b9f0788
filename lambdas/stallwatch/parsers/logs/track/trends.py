"""Tells a count from a clock or a gauge by how it behaves.

A clock keeps time with the events' timestamps, and a gauge goes down as well as up. A count does neither,
whether it counts up what is done or counts down what is left.
"""

from dataclasses import astuple, dataclass, field
from typing import Any

from stallwatch.parsers.logs.classify.line import ParsedLine, Sample
from stallwatch.parsers.logs.classify.watched import Kind, Watched
from stallwatch.parsers.logs.digests import digest

_TRENDS = 512
# So many hosts or ranks are followed apart for each kind of line. The others are followed together.
_SOURCES, _THE_OTHERS = 4, -1
# A rise adds 1 to the balance and a fall takes more, so a gauge sinks to the bottom, and a count can start again.
_RESTART, _FALL, _LEAST, _MOST = 3, 6, -12, 7
_MEASURE_BEGINS_AT = -1
# A hung process's memory and traffic creep up by less than this share, and these bytes, from line to line.
_CREEP, _CREEP_BYTES = 0.002, 2e7
# Numbers that go round in fewer seconds are a list, such as a monitor's of its GPUs.
_BURST = 10
_EVEN = 3
# Once a number has risen, it takes this many falls in a row to show that it counts down.
_FALLS = 8
_CLOCK_SLACK, _CLOCK_DRIFT = 3, 0.25


@dataclass(slots=True)
class Trend:
    last: float
    start: float  # the value after the last fall
    started_at: float
    high: float
    stride: float = 0  # by which the high last rose
    even_strides: float = 0
    balance: float = 0
    falls: float = 0

    @classmethod
    def begin(cls, watched: Watched, value: float, at: float) -> "Trend":
        return cls(value, value, at, value, balance=_MEASURE_BEGINS_AT if watched.kind is Kind.MEASURE else 0)

    @property
    def is_steady(self) -> bool:
        """Whether it keeps going one way. If not, it may be a gauge that sets a record now and then."""
        return self.balance > 0 or self.falls > 0 or self.even_strides >= 2 * _EVEN

    def counts_on(self, watched: Watched, sample: Sample, at: float) -> bool:
        value, rise = sample.value, sample.value - self.last
        self.last = value
        if rise < 0:
            self.falls = min(self.falls + 1, _FALLS)
            counts_down = self._counts_down(watched, sample, -rise, at)
            self.balance = max(self.balance - (_RESTART if value == self.start else _FALL), _LEAST)
            self.start, self.started_at = value, at
            return counts_down
        if rise == 0:
            return False
        self.falls = -_FALLS
        self.balance = min(self.balance + 1, _MOST)
        stride = value - self.high
        if stride > 0:
            self.even_strides = self.even_strides + 1 if stride == self.stride else 0
            self.high, self.stride = value, stride
        if self._keeps_time(watched, sample, at):
            return False
        if watched.kind is Kind.MEASURE:
            return self.balance > 0 and stride > min(_CREEP * abs(value), _CREEP_BYTES)
        if stride > 0:
            # Workers that print no label take turns, so their counts fall too, but the leader's goes up evenly.
            return self.balance > 0 or (self.even_strides >= _EVEN and not watched.clock_units)
        return self.balance > 0 and watched.kind is not Kind.ID and at - self.started_at > _BURST

    def _counts_down(self, watched: Watched, sample: Sample, fall: float, at: float) -> bool:
        """Whether it is a backlog that only shrinks, and so is worked off. The seconds until a deadline are not."""
        if self.falls <= 0 or watched.kind is Kind.BACKLOG:
            return self.falls > 0
        passed = at - self.started_at
        is_timer = bool(watched.clock_units) or abs(fall - passed) <= _CLOCK_SLACK + _CLOCK_DRIFT * passed
        return watched.kind is Kind.COUNT and sample.precision == 1 and not is_timer

    def _keeps_time(self, watched: Watched, sample: Sample, at: float) -> bool:
        passed, risen = at - self.started_at, sample.value - self.start
        slack = _CLOCK_SLACK + _CLOCK_DRIFT * passed + min(sample.precision, passed)
        return any(abs(risen * unit - passed) <= slack for unit in watched.clock_units)


@dataclass(slots=True)
class Trends:
    kinds: dict[int, dict[int, list[Trend]]] = field(default_factory=dict)  # by kind of line, then by source
    has_forgotten: bool = False  # since the last progress

    def counting(self, line: ParsedLine, host: str, at: float) -> list[Trend] | None:
        """The line's watched numbers that moved as a count does. None if there is nothing to compare with."""
        key, source = line.layout.content.watched_key, digest(f"{host} {line.rank}")
        sources = self.kinds[key] = self.kinds.pop(key, {})
        if source not in sources and len(sources) >= _SOURCES:
            source = _THE_OTHERS
        pairs = list(zip(line.layout.content.watched, line.samples, strict=True))
        if len(trends := sources.get(source, [])) != len(pairs):
            sources[source] = [Trend.begin(watched, sample.value, at) for watched, sample in pairs]
            self._make_room()
            return None
        moved = [(trend, pair[0]) for trend, pair in zip(trends, pairs, strict=True) if trend.counts_on(*pair, at)]
        return [trend for trend, watched in moved if watched.kind is not Kind.BACKLOG or not line.has_no_throughput]

    def _make_room(self) -> None:
        while sum(len(trends) for sources in self.kinds.values() for trends in sources.values()) > _TRENDS:
            del self.kinds[next(iter(self.kinds))]
            self.has_forgotten = True

    def dump(self) -> list[Any]:
        rows = [
            [key, source, *([float(value) for value in astuple(trend)] for trend in trends)]
            for key, sources in self.kinds.items()
            for source, trends in sources.items()
        ]
        return [self.has_forgotten, rows]

    @classmethod
    def load(cls, stored: list[Any]) -> "Trends":
        has_forgotten, rows = stored
        found = cls(has_forgotten=bool(has_forgotten))
        for key, source, *trends in rows:
            found.kinds.setdefault(int(key), {})[int(source)] = [Trend(*map(float, trend)) for trend in trends]
        return found
