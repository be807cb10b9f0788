"""The verdict on each log event."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from stallwatch.config.patterns import BoundedPattern, usable_pattern
from stallwatch.model.health import Models, Vital
from stallwatch.parsers.logs.classify.line import ParsedLine, read_frame
from stallwatch.parsers.logs.classify.tables import header_in, row_in
from stallwatch.parsers.logs.grade import Failure, Grade, GradedEvent, LogRule, TrainingHealth
from stallwatch.parsers.logs.terminal import frames
from stallwatch.parsers.logs.track.hosts import HostContext
from stallwatch.parsers.logs.track.state import ParserState

_WEIGHT = {Grade.NOISE: 0, Grade.DOUBT: 1, Grade.PROGRESS: 2}
# What an old line gets once it has been forgotten.
_FORGETFUL = (LogRule.MAYBE_FORGOTTEN, LogRule.NEW_NUMBERS, LogRule.NEW_WORDS)
# Of the different kinds of line in one event, the first of these speaks for it.
_HEALTH_ORDER = (
    TrainingHealth.STEPPED,
    TrainingHealth.NAN_LOSS,
    TrainingHealth.SKIPPED,
    TrainingHealth.NAN_METRIC,
    TrainingHealth.ZERO_LOSS,
    TrainingHealth.NAN_GRADIENT,
    TrainingHealth.SOUND,
)
# Some scripts print a dot for each item. A longer run of marks is a rule in a table.
_LONGEST_MARK = 3


class LogParser:
    """Reads one Training phase's events in time order, all hosts merged."""

    def __init__(
        self,
        state: Mapping[str, Any] | None = None,
        progress_patterns: Sequence[str] = (),
        noise_patterns: Sequence[str] = (),
    ) -> None:
        self._state = ParserState.load(state)
        self._progress_patterns = [usable_pattern(pattern) for pattern in progress_patterns]
        self._noise_patterns = [usable_pattern(pattern) for pattern in noise_patterns]

    def read(self, message: str, host: str = "", at: float = 0) -> GradedEvent:
        """The verdict on one event, which has the strongest grade of its lines and redraws.

        `at` is its timestamp in seconds. Without one, no number is seen to keep time.
        """
        context = self._state.context(host)
        rule, step, counter, failure, loss = LogRule.NO_WORK, None, None, None, None
        may_report_an_item = False
        healths: dict[int, TrainingHealth] = {}
        vitals: list[Vital] = []
        is_failed_try = grows = skips_are_exact = names_next_model = is_new_since_crash = False
        for rank, text in frames(message):
            if self._noise_patterns and any(_search(pattern, text) for pattern in self._noise_patterns):
                rule = LogRule.NOISE_PATTERN if rule.grade is Grade.NOISE else rule
                continue
            line = _classify(text, rank, context)
            found = self._judge(line, text, host, at)
            if _WEIGHT[found.grade] >= _WEIGHT[rule.grade]:
                rule, step = found, line.step or step
            may_report_an_item |= found.grade is Grade.NOISE and _may_report_an_item(line, text)
            grows |= found.grade is Grade.DOUBT and self._state.growth.shows(line, found, host)
            moved = found.grade is Grade.PROGRESS
            loss = loss if line.training_loss is None else line.training_loss
            reading = context.counter(line, moved)
            if reading and (reading.carries_loss or not (counter and counter.carries_loss)):
                counter = reading
            health, is_exact = context.health(line, at)
            if health:
                healths[line.layout.shape] = health
            skips_are_exact |= is_exact
            vitals += line.vitals
            names_next_model |= self._state.models.follow(line, text)
            is_new_since_crash |= self._state.said_since_crash.is_new(line, text)
            failure = failure if failure is Failure.CRASH else line.failure or failure
            is_failed_try |= line.failure is not None or line.retries_a_failure
        health = min(healths.values(), key=_HEALTH_ORDER.index) if healths else None
        return GradedEvent(
            rule=rule,
            step=step,
            counter=counter,
            failure=failure,
            health=health,
            loss=loss,
            may_report_an_item=may_report_an_item,
            is_failed_try=is_failed_try,
            grows=grows,
            vitals=tuple(vitals),
            skips_are_exact=skips_are_exact,
            names_next_model=names_next_model,
            is_new_since_crash=is_new_since_crash,
        )

    @property
    def models(self) -> Models:
        return self._state.models.models

    def state(self) -> dict[str, Any]:
        """What a later parser needs to carry on from here. JSON-safe, and free of log text."""
        return self._state.dump()

    def _judge(self, line: ParsedLine, text: str, host: str, at: float) -> LogRule:
        history, novelty, frozen = self._state.history, self._state.novelty, self._state.frozen
        rule = history.judge(line, host) if line.counts or line.losses or line.scores else LogRule.NO_WORK
        matched = []
        for pattern in self._progress_patterns:
            if match := _search(pattern, text):
                matched.append(repr(match.groups() or match[0]))
                found = history.judge_match(f"{pattern.pattern} {host} {line.rank}", matched[-1])
                rule = found if _WEIGHT[found.grade] >= _WEIGHT[rule.grade] else rule
        if rule.grade is Grade.PROGRESS:
            novelty.note_progress(line)
            frozen.clear()
            self._state.growth.amounts.clear()
            return rule
        otherwise = novelty.judge(line, host, at)
        if (novelty.is_full or history.has_forgotten) and (line.has_step or line.losses or matched):
            said = (host, line.rank, line.counts, line.losses, line.scores, line.wording, line.values, matched)
            if frozen.add(repr(said)):
                rule, otherwise = (LogRule.REPEATED if each in _FORGETFUL else each for each in (rule, otherwise))
        if otherwise is LogRule.NEW_NUMBERS and _is_a_new_nan(line):
            return LogRule.NEW_LOSS
        return rule if rule.grade is Grade.DOUBT else otherwise


def _is_a_new_nan(line: ParsedLine) -> bool:
    """One NaN reads like the last, so with no known counter only the line's other numbers show that it is new."""
    return line.health is TrainingHealth.NAN_LOSS and not (line.counts or line.skip or line.layout.activity)


def _may_report_an_item(line: ParsedLine, text: str) -> bool:
    """Whether it may report work done: it shows no failure, monitor or frozen counter, and does not only wait."""
    is_frozen = line.counts or line.losses or line.scores
    is_a_mark = not any(map(str.isalnum, text)) and len(text) <= _LONGEST_MARK
    return not (is_frozen or line.failure or line.is_probe) and (line.layout.may_name_work or is_a_mark)


def _classify(text: str, rank: str, context: HostContext) -> ParsedLine:
    line = read_frame(text, rank)
    if line.layout.may_be_header and (header := header_in(text)):
        context.note_header(header)
    elif line.layout.may_be_row:
        for header in reversed(context.headers):
            if row := row_in(text, header):
                return read_frame(row.text, f"{rank} {row.key}".strip())
    return line


def _search(pattern: BoundedPattern, text: str) -> re.Match[str] | None:
    """The match of a user's pattern, which may spell a tab as the CloudWatch console shows it."""
    return pattern.search(text) or (pattern.search(text.replace("\t", "#011")) if "\t" in text else None)
