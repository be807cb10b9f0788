"""Grades a line that is not progress: doubt if it says something new, and noise if it doesn't."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

from stallwatch.parsers.logs.classify.clauses import Activity
from stallwatch.parsers.logs.classify.line import ParsedLine
from stallwatch.parsers.logs.digests import digest, pack, remember, unpack
from stallwatch.parsers.logs.grade import LogRule
from stallwatch.parsers.logs.track.trends import Trends

# Enough for a long stack dump or status block to be known when it comes round again.
_LINES = 1_024
_LINES_WHILE_PROGRESSING = 32
_RATES = 32
_NOISE_RULES = {
    Activity.WAITING: LogRule.WAITING,
    Activity.RETRYING: LogRule.WAITING,
    Activity.FAILING: LogRule.FAILING,
    Activity.MONITORING: LogRule.MONITORING,
}


@cache
def _noise_rule(activities: Activity) -> LogRule | None:
    return next((rule for activity, rule in _NOISE_RULES.items() if activity in activities), None)


@dataclass(slots=True)
class Novelty:
    lines: dict[int, bool] = field(default_factory=dict)
    rates: dict[int, float] = field(default_factory=dict)
    trends: Trends = field(default_factory=Trends)

    @property
    def is_full(self) -> bool:
        return len(self.lines) >= _LINES

    def note_progress(self, line: ParsedLine) -> None:
        """Remembers a line of progress. Little is kept, since doubt decides nothing while there is progress."""
        self._is_new(line)
        self.trends.has_forgotten = False
        while len(self.lines) > _LINES_WHILE_PROGRESSING:
            del self.lines[next(iter(self.lines))]

    def judge(self, line: ParsedLine, host: str, at: float) -> LogRule:
        of_a_count = self._judge_counts(line, host, at) if line.samples else None
        if self._is_new(line):
            return LogRule.NEW_NUMBERS if line.values else LogRule.NEW_WORDS
        if of_a_count:
            return of_a_count
        if line.rate and self._rate_rose(line, host):
            return LogRule.LIVE_THROUGHPUT
        if line.is_success:
            return LogRule.SUCCESSFUL_CALL
        if line.is_probe:
            return LogRule.MONITORING
        if rule := _noise_rule(line.layout.activity):
            return rule
        return LogRule.REPEATED if line.wording or line.values or line.counts else LogRule.NO_WORK

    def _judge_counts(self, line: ParsedLine, host: str, at: float) -> LogRule | None:
        counting = self.trends.counting(line, host, at)
        if counting is None and not line.counts and (self.trends.has_forgotten or not line.failure):
            is_unseen = self._is_unseen(f"{line.layout.content.watched_key} {line.samples}")
            return LogRule.RISING_COUNT if is_unseen else None
        if not counting:
            return None
        return LogRule.RISING_COUNT if any(trend.is_steady for trend in counting) else LogRule.NEW_NUMBERS

    def _is_new(self, line: ParsedLine) -> bool:
        return line.fingerprint is not None and not remember(self.lines, line.fingerprint, True, _LINES)

    def _is_unseen(self, text: str) -> bool:
        return not remember(self.lines, digest(text), True, _LINES)

    def _rate_rose(self, line: ParsedLine, host: str) -> bool:
        key = digest(f"{line.layout.shape} {host} {line.rank}")
        before = remember(self.rates, key, line.rate, _RATES)
        # Ranks that print no label take turns with their own frozen rates.
        return before is not None and line.rate > before and self._is_unseen(f"{key} {line.rate}")

    def dump(self) -> list[Any]:
        return [pack(self.lines), [list(pair) for pair in self.rates.items()], self.trends.dump()]

    @classmethod
    def load(cls, stored: list[Any]) -> "Novelty":
        lines, rates, *trends = stored  # version 2 kept no trends
        seen = dict.fromkeys(unpack(lines), True)
        return cls(seen, {int(key): float(rate) for key, rate in rates}, *map(Trends.load, trends))
