"""What kind of line this is, and which of its numbers matter.

That depends only on the text around the numbers, so it is worked out once for a line that repeats.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from stallwatch.parsers.logs.classify import vocabulary as words
from stallwatch.parsers.logs.classify.clauses import Activity, activity_of, clauses_of, may_name_work, words_in
from stallwatch.parsers.logs.classify.content import Content, content_of
from stallwatch.parsers.logs.classify.counters import CounterSlot, counters_in, reports_work
from stallwatch.parsers.logs.classify.labels import Role
from stallwatch.parsers.logs.classify.metrics import TrainingMetrics, is_held_out, training_metrics
from stallwatch.parsers.logs.classify.outcomes import Hints, hints_of
from stallwatch.parsers.logs.classify.roles import POSITIONS, Number, assign_roles
from stallwatch.parsers.logs.classify.tokens import BAR
from stallwatch.parsers.logs.digests import digest

_FILE_NAME = re.compile(
    r"(?<![^\s=,])[^\s=,]*?\.(?:jpe?g|png|tiff?|wav|flac|mp0|csv|tsv|jsonl?|txt|pdf|parquet|np[yz]|tar|gz|zip|pt|bin)\b"
)
_COLUMN_NAME = re.compile(r"loss|epoch|step|iter|reward|acc|round|episode|batch|score")
_NOT_IN_SHAPE = words.CLOCKS | words.CALENDAR


@dataclass(frozen=True, slots=True)
class Layout:
    """Indexes into a line's numbers, by what they are."""

    shape: int
    content: Content
    hints: Hints
    activity: Activity = Activity.NONE  # of all its clauses together
    counters: tuple[CounterSlot, ...] = ()
    losses: tuple[int, ...] = ()
    scores: tuple[int, ...] = ()
    ranks: tuple[int, ...] = ()
    metrics: TrainingMetrics = field(default_factory=TrainingMetrics)
    failures: tuple[int, ...] = ()
    skips: int | None = None
    skips_are_per_report: bool = False  # as opposed to a running total
    is_heartbeat: bool = False  # it talks of waiting or being alive, and has no loss or metric
    is_unsure: bool = False  # its counter may count failures or starts
    is_bare: bool = False  # nothing says what its counter counts
    is_held_out: bool = False
    counts_at_once: bool = False  # it reports work done, so it needs no earlier line to compare with
    may_name_work: bool = False  # going by its words, it may tell of something that was done
    may_be_header: bool = False
    may_be_row: bool = False


@lru_cache(maxsize=512)
def layout_of(pieces: tuple[str, ...]) -> Layout:
    text = "0".join(pieces).lower()
    if words.SET_UP.search(text):
        content = Content(digest(text), tuple(range(len(pieces) - 1)), has_paths=True)
        return Layout(_shape(text), content, Hints(may_crash=hints_of(text, []).may_crash))
    clauses, activity = clauses_of(pieces), Activity.NONE
    for clause in clauses:
        activity |= clause.activity
    numbers = assign_roles(pieces, has_bar=BAR in text)
    losses = [number for number in numbers if number.role is Role.LOSS]
    scores = [number for number in numbers if number.role is Role.SCORE]
    plain_scores = [score for score in scores if words.WEAK_SCORES.isdisjoint(score.label.name)]
    has_metric = bool(losses or plain_scores)
    counters = counters_in(numbers, activity, has_metric or words.PACE.search(text) is not None)
    followed = counters.followed
    is_heartbeat = bool(activity & Activity.IDLE) and not has_metric
    skips = _skip_count(numbers, followed)
    return Layout(
        shape=_shape(text) if numbers else 0,
        content=content_of(numbers, counters, clauses, text, len(pieces) - 1),
        hints=hints_of(text, clauses),
        activity=activity,
        counters=tuple(CounterSlot.of(number, pieces) for number in followed),
        losses=tuple(number.index for number in losses),
        scores=tuple(
            number.index for number in (scores if (followed or losses) and not is_heartbeat else plain_scores)
        ),
        ranks=tuple(number.index for number in numbers if number.role is Role.RANK),
        metrics=training_metrics(numbers, pieces),
        failures=_failure_counts(numbers),
        skips=skips.index if skips else None,
        skips_are_per_report=skips is not None and "number" in skips.label.clause,
        is_heartbeat=is_heartbeat,
        is_unsure=counters.is_unsure,
        is_bare=counters.is_bare,
        is_held_out=bool(followed) and is_held_out(" ".join(pieces[: followed[0].index + 1]).lower()),
        counts_at_once=BAR in text or (not is_heartbeat and reports_work(numbers, followed, text)),
        may_name_work=may_name_work(clauses, activity),
        may_be_header=not losses and not followed and _COLUMN_NAME.search(text) is not None,
        may_be_row=len(numbers) > 1 and not losses and all(number.name in ("", "%", "round") for number in followed),
    )


def _shape(text: str) -> int:
    """A digest shared by lines that differ only in numbers, padding, units of time and the file they name."""
    kept = words_in(_FILE_NAME.sub("", text))
    return digest(" ".join(word for word in kept if len(word) > 2 and word not in _NOT_IN_SHAPE))


def _failure_counts(numbers: list[Number]) -> tuple[int, ...]:
    """The numbers of `errors=2` and `2 failed`. A lone "error" may be a metric, and a lone "timeout" a setting."""
    found, has_position = [], any(number.role in POSITIONS for number in numbers)
    for number in numbers:
        if Activity.FAILING not in number.activity:
            continue
        named = number.label.name or number.following
        counted = [word for word in named if word != "timeout" and (word != "error" or not has_position)]
        if Activity.FAILING in activity_of(" ".join(counted)) and {"max", "limit"}.isdisjoint(named):
            found.append(number.index)
    return tuple(found)


def _skip_count(numbers: list[Number], counters: list[Number]) -> Number | None:
    if not any(counter.name in ("step", "iteration", "update") for counter in counters):
        return None
    for number in numbers:
        named = [word for word in number.label.clause if word not in words.FILLERS]
        if named[:1] == ["skipped"] and {"steps", "iterations", "iters", "updates"}.issuperset(named[1:]):
            return number
    return None
