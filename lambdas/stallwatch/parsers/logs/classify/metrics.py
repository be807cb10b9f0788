"""Picks out the numbers that tell whether training is sound, as opposed to validation's and the best so far."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from stallwatch.model.health import Measure, TrainingHealth, Vital
from stallwatch.parsers.logs.classify import vocabulary as words
from stallwatch.parsers.logs.classify.clauses import Activity, words_in
from stallwatch.parsers.logs.classify.labels import Role
from stallwatch.parsers.logs.classify.measures import measure_of
from stallwatch.parsers.logs.classify.roles import METRICS, Number
from stallwatch.parsers.logs.classify.tokens import value_of
from stallwatch.parsers.logs.digests import digest

_STANDALONE_WORD = re.compile(r"(?<![\w/-])[a-z]++(?![\w/-])")
_WHOLE_REWARD = words.REWARDS | {"mean", "avg", "total", "train", "episode", "ep", "critic", "rollout"}
_MOST = 16
_ENDS_A_LABEL = frozenset("=:)]\N{FULLWIDTH COLON}")
_MAY_SHOW_LEARNING = (Role.LOSS, Role.SCORE, Role.UNKNOWN, Role.AMOUNT)
_MAY_SHOW_A_RESULT = (*_MAY_SHOW_LEARNING, Role.IGNORED, Role.GAUGE)
_WAITS = Activity.WAITING | Activity.RETRYING | Activity.MONITORING


@dataclass(frozen=True, slots=True)
class TrainingMetrics:
    """The numbers that tell whether training is sound, as indexes into a line's numbers."""

    losses: tuple[int, ...] = ()
    gradients: tuple[int, ...] = ()
    rewards: tuple[int, ...] = ()
    scores: tuple[int, ...] = ()
    # It has only scores that nothing calls training's, so it may be an evaluator's.
    only_scores: bool = False
    # Every number that can show learning, evaluation's too. Each `value` is the index.
    slots: tuple[Vital, ...] = ()

    def vitals(self, numbers: Sequence[str], of_a_skip: bool) -> tuple[Vital, ...]:
        """The loss and the gradient of a step that was skipped say nothing of the model."""
        found = []
        for key, measure, index, is_held_out in self.slots:
            number = numbers[int(index)]
            is_a_count = number.isdigit() and measure in (Measure.OTHER, Measure.ERROR)
            if not is_a_count and (measure is Measure.LOSS_SCALE or not of_a_skip):
                found.append(Vital(key, measure, value_of(number), is_held_out))
        return tuple(found)

    def health(self, numbers: Sequence[str]) -> TrainingHealth | None:
        if not (self.losses or self.gradients or self.scores):
            return None

        def is_finite(index: int) -> bool:
            return math.isfinite(value_of(numbers[index]))

        if not all(map(is_finite, self.losses)):
            return TrainingHealth.NAN_LOSS
        # A score such as one class's precision can be NaN for want of samples, so it speaks only if nothing else does.
        scores = [index for index in self.scores if not numbers[index].isdigit()]  # "Error 503" is none
        deciding = self.rewards or (() if self.losses else scores)
        if deciding and not any(map(is_finite, deciding)):
            return TrainingHealth.NAN_METRIC
        if self.losses and not any(value_of(numbers[index]) for index in self.losses):
            return TrainingHealth.ZERO_LOSS
        if not all(map(is_finite, self.gradients)):
            return TrainingHealth.NAN_GRADIENT
        return TrainingHealth.SOUND if self.losses or self.gradients or deciding else None


def training_metrics(numbers: list[Number], pieces: tuple[str, ...]) -> TrainingMetrics:
    def of(role: Role) -> list[Number]:
        return [n for n in [n for n in numbers if n.role is role][:_MOST] if _is_training(n, pieces)]

    losses, scores = of(Role.LOSS), [score for score in of(Role.SCORE) if score.label.name]
    # A part of the loss can be NaN for want of samples while the whole is sound.
    whole = [loss for loss in losses if words.WHOLE_LOSS.issuperset(loss.label.name)]
    rewards = [
        n for n in scores if _WHOLE_REWARD.issuperset(n.label.name) and not words.REWARDS.isdisjoint(n.label.name)
    ]
    gradients = of(Role.GRADIENT)
    is_named = any(not words.TRAINING.isdisjoint(score.label.clause) for score in scores)
    return TrainingMetrics(
        losses=_indexes(whole or losses),
        gradients=_indexes(gradients),
        rewards=_indexes(rewards),
        scores=_indexes(scores),
        only_scores=not (losses or gradients or rewards or is_named),
        slots=_slots(numbers, pieces),
    )


def _slots(numbers: list[Number], pieces: tuple[str, ...]) -> tuple[Vital, ...]:
    found: dict[int, Vital] = {}
    is_a_row = not any(number.label.name for number in numbers[1:])
    has_loss = any(number.role is Role.LOSS for number in numbers)
    for before, number in zip([None, *numbers], numbers, strict=False):
        if len(found) == 2 * _MOST:
            break
        held_out = not _is_training(number, pieces)
        # Beside a loss it may be a running count, which rises in a dead run too.
        is_a_mark = not has_loss and _counts_successes(number)
        if measure := Measure.ACCURACY if is_a_mark else _measure(number, before, is_a_row, held_out):
            name = number.label.name or words_in("".join(pieces))
            key = digest(f"{name} {held_out}")
            while key in found:
                key += 1
            found[key] = Vital(key, measure, number.index, held_out)
    return tuple(found.values())


def _counts_successes(number: Number) -> bool:
    is_a_fraction = number.total is not None or bool(number.after_total)
    return is_a_fraction and not words.SUCCESSES.isdisjoint([*number.following, number.label.last])


def _measure(number: Number, before: Number | None, is_a_row: bool, held_out: bool) -> Measure | None:
    label = number.label
    if number.role is Role.GRADIENT:
        return Measure.GRADIENT
    if number.role not in (_MAY_SHOW_A_RESULT if held_out else _MAY_SHOW_LEARNING) or number.activity & _WAITS:
        return None
    if before and number.before.strip() == "(":
        # A value and its mean, as in `loss 0.4 (0.5)`.
        return measure_of(before.label.name) if before.role in METRICS else None
    if not label.name:
        # Its label may end in a remark, as in `return (last 100) 7.5`, or be in another script.
        last = number.before.rstrip()[-1:]
        return Measure.OTHER if is_a_row or last in _ENDS_A_LABEL or last.isalpha() else None
    needs_qualifier = label.name in (["scale"], ["rate"]) and label.qualifier
    measure = measure_of([label.qualifier, *label.name] if needs_qualifier else label.name, is_held_out=held_out)
    is_an_amount = measure is Measure.OTHER and not words.COUNTED.isdisjoint(label.clause[-3:])
    return None if is_an_amount else measure


def _indexes(numbers: list[Number]) -> tuple[int, ...]:
    return tuple(number.index for number in numbers)


def is_held_out(text: str) -> bool:
    """Whether the last word in this lower-case text that names a data split names one that is not trained on."""
    splits = [word for word in _STANDALONE_WORD.findall(text) if word in words.TRAINING or word in words.HELD_OUT]
    return bool(splits) and splits[-1] in words.HELD_OUT


def _is_training(number: Number, pieces: tuple[str, ...]) -> bool:
    if not words.RECORDS.isdisjoint(number.label.clause):
        return False
    return not is_held_out(" ".join([*pieces[: number.index + 1], *number.label.clause]).lower())
