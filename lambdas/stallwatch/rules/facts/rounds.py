"""Compares the rounds of a run that keeps crashing, to tell a loop from work that only counts from 1 again."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field

from stallwatch.model.counters import Position
from stallwatch.model.evidence import CounterReport
from stallwatch.model.health import Vital
from stallwatch.model.units import MINUTE
from stallwatch.rules.facts.course import CLEAR, LIKELY, Course, sureness_of_mean
from stallwatch.rules.facts.limit import STRETCH
from stallwatch.rules.facts.round_scores import RoundScore
from stallwatch.rules.facts.signs_of_learning import DIRECTIONS

_STEPS_KEPT, _RESULTS_KEPT = 32, 12
# A loss repeats if it misses the first round's by less than this share of how much that varies from step to step.
_CLOSE = 0.5
# A loss that stays above or below the first round's by this share is another model's.
_OFFSET = 0.01
# Less than this share of the loss is rounding.
_ROUNDING = 1e-4


def strides_between(last: Position, position: Position) -> Position:
    """How far the outermost and the innermost count have moved. Empty unless the innermost went on."""
    return (position[0] - last[0], position[-1] - last[-1]) if position and position[-1] > last[-1] else ()


@dataclass
class Rounds:
    """The rounds since the first crash after the run's best step. A round lasts from one crash to the next."""

    crashed_at: float
    longest: float = 0
    # The proof counts from here, if that is after the best step.
    doubt_at: float = 0
    # The counter that is compared, and its losses at the first steps that were made again.
    counter: str | None = None
    losses: dict[str, float] = field(default_factory=dict)
    has_metric: bool = False
    # Where it last started from, and at best; its strides; and how often it has reported in this round.
    start: Position = ()
    best_start: Position = ()
    stride: float = 0
    outer_stride: float = 0
    # The strides from before the first crash. They serve if no round is long enough for a second report.
    strides_before: Position = ()
    positions_seen: int = 0
    # By how much the loss differs from those: in this round, in the last that compared any, and over all of them.
    misses: tuple[float, ...] = ()
    last_misses: tuple[float, ...] = ()
    drift: Course = field(default_factory=Course)
    compared: tuple[str, ...] = ()
    # Whether this round has printed words that no other did, and for how many rounds in a row that has been so.
    has_news: bool = False
    rounds_with_news: int = 0
    # The last round's innermost counter had reached its total.
    ended_at_total: bool = False
    # The best of each evaluation's result, signed so that more is better: before this round, and including it.
    results_before: dict[str, float] = field(default_factory=dict)
    results: dict[str, float] = field(default_factory=dict)
    scores: dict[str, RoundScore] = field(default_factory=dict)

    def note_crash(self, at: float) -> None:
        self.longest, self.crashed_at = max(self.longest, at - self.crashed_at), at
        self.last_misses, self.misses, self.compared = self.misses or self.last_misses, (), ()
        self.rounds_with_news = self.rounds_with_news + 1 if self.has_news else 0
        self.has_news, self.positions_seen, self.results_before = False, 0, dict(self.results)
        are_better = [score.end_round() for score in self.scores.values()]
        self.doubt_at = at if any(are_better) else self.doubt_at

    def note_score(self, score: Vital) -> None:
        """Takes in a training score. A round in which one is clearly better starts the proof's time again."""
        key = f"{score.key:x}"
        if abs(score.value) < 1e30 and (key in self.scores or len(self.scores) < _RESULTS_KEPT):
            self.scores.setdefault(key, RoundScore()).add(DIRECTIONS.get(score.measure, 1) * score.value)

    def note_result(self, result: Vital, at: float) -> None:
        """Takes in an evaluation's number. One that beats every earlier round's starts the proof's time again."""
        known = DIRECTIONS.get(result.measure)
        for direction in (known,) if known else (1, -1):
            key, value = f"{result.key:x}{direction:+}", direction * result.value
            if not abs(value) < 1e30 or (key not in self.results and len(self.results) >= _RESULTS_KEPT):
                continue
            if value > max(self.results.get(key, value), self.results_before.get(key, value) + _ROUNDING * abs(value)):
                self.doubt_at = at
            self.results[key] = max(self.results.get(key, value), value)

    def note(self, report: CounterReport, strides_before: Position) -> None:
        """Takes in a report that carries a loss or a score, and its counter's strides before the first crash."""
        self.has_metric = True
        if self.counter is None or (report.loss is not None and not self.losses and report.counter != self.counter):
            self.counter, self.best_start, self.positions_seen = report.counter, (), 0
            self.stride = self.outer_stride = 0
        if report.counter != self.counter or (step := repr(report.position)) in self.compared:
            return
        self.compared = (*self.compared[-_STEPS_KEPT:], step)
        self.positions_seen += 1
        if self.positions_seen == 1:
            if self.best_start and report.position > self.best_start:
                self.doubt_at = report.at  # It resumes from a later checkpoint than before.
            self.start, self.best_start = report.position, max(self.best_start, report.position)
            self.strides_before = strides_before
        elif self.positions_seen == 2 and not self.stride:
            self.outer_stride, self.stride = strides_between(self.start, report.position) or (0, 0)
        if report.loss is None or not abs(report.loss) < 1e30:
            return
        if step in self.losses:
            self.misses = (*self.misses[-_STEPS_KEPT:], float(f"{report.loss - self.losses[step]:.4g}"))
            self.drift.add(self.misses[-1])
        elif len(self.losses) < _STEPS_KEPT:
            self.losses[step] = report.loss

    def has_ceased(self, now: float) -> bool:
        """Whether this round has lasted far longer than any before it."""
        return now - self.crashed_at > STRETCH * self.longest + 5 * MINUTE

    @property
    def resumes(self) -> bool:
        """Whether it starts from a later step than the first, so that its counter is the checkpoint's."""
        outer_stride, stride = (self.outer_stride, self.stride) if self.stride else self.strides_before or (0, 0)
        if not stride:
            return False
        # The first of two counts may be an epoch, or a step like the second.
        is_a_later_lap = len(self.start) > 1 and self.start[0] > max(1, 2 * outer_stride)
        return is_a_later_lap or self.start[-1] > 2 * stride

    @property
    def loss_falls(self) -> bool:
        misses = self.last_misses
        if sureness_of_mean(misses) <= -CLEAR and not self._is_close(misses):
            return statistics.fmean(misses) < -_ROUNDING * self._level
        return self.drift.sureness(-1) >= CLEAR and self.drift.points[-1] < -_ROUNDING * self._level

    @property
    def loss_may_fall(self) -> bool:
        points = self.drift.points
        return self.drift.sureness(-1) >= LIKELY and points[-1] < -_ROUNDING * self._level

    @property
    def loss_repeats(self) -> bool:
        return bool(self.last_misses) and self._is_close(self.last_misses)

    def _is_close(self, misses: tuple[float, ...]) -> bool:
        losses = list(self.losses.values())
        miss = math.sqrt(statistics.fmean(each * each for each in misses))
        if abs(sureness_of_mean(misses)) >= CLEAR and abs(statistics.fmean(misses)) > _OFFSET * abs(
            statistics.fmean(losses)
        ):
            return False
        # A loss that never moves at all may be one that has converged.
        return miss < _CLOSE * statistics.pstdev(losses) if len(losses) > 1 else miss < _ROUNDING * self._level

    @property
    def _level(self) -> float:
        return max(map(abs, self.losses.values()), default=0)
