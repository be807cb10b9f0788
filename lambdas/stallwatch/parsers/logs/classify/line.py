"""What one line says, before it is compared with earlier lines."""

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from stallwatch.model.health import Vital
from stallwatch.parsers.logs.classify import outcomes, tokens
from stallwatch.parsers.logs.classify.clauses import Activity
from stallwatch.parsers.logs.classify.counters import CounterSlot
from stallwatch.parsers.logs.classify.layout import Layout, layout_of
from stallwatch.parsers.logs.classify.random_ids import without_random_ids
from stallwatch.parsers.logs.classify.tokens import value_of
from stallwatch.parsers.logs.classify.vocabulary import OUTER_COUNTERS
from stallwatch.parsers.logs.classify.watched import Watched
from stallwatch.parsers.logs.digests import digest
from stallwatch.parsers.logs.grade import Count, Failure, TrainingHealth

_LARGEST_COUNT = 1e15
_NESTING = {"trial": 0, "fold": 1, "epoch": 2}


class Sample(NamedTuple):
    """The value of a watched number."""

    value: float
    precision: float  # the worth of its last digit


@dataclass(slots=True)
class ParsedLine:
    layout: Layout
    rank: str
    counts: list[Count]
    losses: list[str]
    training_loss: float | None
    scores: list[str]
    wording: int
    values: list[str]  # the other numbers, paths and ids whose changing might be work
    fingerprint: int | None  # of the wording and the values, if it has any
    samples: list[Sample]
    rate: float
    has_no_throughput: bool
    is_probe: bool
    is_success: bool
    health: TrainingHealth | None  # going by this line's numbers alone
    vitals: tuple[Vital, ...]
    failure: Failure | None
    retries_a_failure: bool
    skip: outcomes.Skip | None
    skipped_steps: float | None

    @property
    def step(self) -> str | None:
        return ", ".join(map(str, self.counts[:3])) if self.counts else None

    @property
    def innermost(self) -> Count:
        """The counter that moves fastest."""
        for count in reversed(self.counts):
            if count.name not in OUTER_COUNTERS:
                return count
        return self.counts[-1]

    @property
    def has_step(self) -> bool:
        return bool(self.counts) and self.innermost.name not in OUTER_COUNTERS

    @property
    def nested_counts(self) -> tuple[Count, ...]:
        """At most three of its counters, outermost first."""
        if len(self.counts) < 2:
            return tuple(self.counts)
        counts = sorted(self.counts, key=lambda count: _NESTING.get(count.name, len(_NESTING)))
        return (*counts[:-1][:2], counts[-1])

    @property
    def series(self) -> int:
        """A digest of its kind of counter. Bars with no name look alike, so their totals tell them apart."""
        total = self.innermost.total if self.counts and not self.innermost.name else 0
        return zlib.crc32(total.to_bytes(8), self.layout.shape)


@lru_cache(maxsize=128)  # ranks and hung jobs print the same line many times
def read_frame(text: str, mpi_rank: str) -> ParsedLine:
    pieces, numbers, paths = tokens.split(text)
    layout = layout_of(pieces)
    if layout.activity & Activity.IDLE:
        # Elsewhere a new id is doubt whether or not it is known for one, so only these lines are searched.
        pieces, numbers, paths = tokens.split(without_random_ids(text, retries=Activity.RETRYING in layout.activity))
        layout = layout_of(pieces)
    content, counts = layout.content, [count for slot in layout.counters if (count := _count(slot, numbers))]
    call = outcomes.call_in(text) if layout.hints.may_call else None
    # All of an access log's line is about its one request, but for anything that is plainly work.
    is_probe = call is not None and call.is_probe
    values = [numbers[i] for i in (content.work if is_probe else content.values) if not _is_clock_or_id(numbers[i])]
    if content.has_paths and not is_probe:
        values += map(tokens.without_clocks, paths)
    # A probe asks for the same thing each time, and a job that fetches health records does not.
    if call and call.item and call.status < 300:
        values.append(tokens.without_clocks(call.item))
    if content.has_ids and not is_probe and not counts:
        values += tokens.ids_in(text)
    if content.wording and not is_probe:
        values += tokens.data_dates(text)
    rate = sum(value_of(numbers[index]) for index in content.rates) if content.rates else 0.0
    wording = 0 if is_probe else content.wording
    health, skip = layout.metrics.health(numbers), outcomes.skip_in(text) if layout.hints.may_skip else None
    if not skip and health is TrainingHealth.NAN_LOSS and outcomes.warns_of_nan(text, bool(counts)):
        skip = outcomes.Skip.FAILURE
    return ParsedLine(
        layout=layout,
        rank=" ".join([mpi_rank, *(numbers[index] for index in layout.ranks)]).strip(),
        counts=counts,
        losses=[numbers[index] for index in layout.losses],
        training_loss=value_of(numbers[layout.metrics.losses[0]]) if layout.metrics.losses else None,
        scores=[numbers[index] for index in layout.scores if counts or _whole(numbers[index]) is None],
        wording=wording,
        values=values,
        fingerprint=_fingerprint(wording, *values) if wording or values else None,
        rate=rate if math.isfinite(rate) else 0,
        samples=[] if is_probe else [_sample(watched, numbers) for watched in content.watched],
        has_no_throughput=bool(content.all_rates) and not any(value_of(numbers[i]) for i in content.all_rates),
        is_probe=is_probe,
        is_success=layout.hints.reports_success if call is None else 200 <= call.status < 300 and not is_probe,
        health=health,
        vitals=layout.metrics.vitals(numbers, of_a_skip=skip is not None),
        failure=_failure(text, layout, numbers, call),
        retries_a_failure=outcomes.retries_a_failure(text, layout.activity, values),
        skip=skip,
        skipped_steps=None if layout.skips is None else _whole(numbers[layout.skips]),
    )


@lru_cache(maxsize=128)
def _fingerprint(wording: int, *values: str) -> int:
    return digest(f"{wording} {list(values)}")


def rounded(number: str) -> str:
    """The number to two digits, so that a loss reprinted with fewer is still the same loss."""
    return f"{value_of(number):.2g}"


def _failure(text: str, layout: Layout, numbers: list[str], call: outcomes.Call | None) -> Failure | None:
    if layout.hints.may_crash and outcomes.is_crash(text):
        return Failure.CRASH
    has_failed = layout.hints.reports_error or (call is not None and call.status >= 400)
    has_count = bool(layout.failures) and any(_whole(numbers[index]) for index in layout.failures)
    return Failure.ERROR if has_failed or has_count else None


def _whole(number: str) -> int | None:
    digits = number.replace(",", "")
    return int(digits) if digits.isdigit() and len(digits) < 16 else None


def _sample(watched: Watched, numbers: list[str]) -> Sample:
    value = sum(value_of(numbers[index]) * scale for index, scale in watched.parts)
    index, scale = watched.parts[-1]
    if not abs(value) < _LARGEST_COUNT or _is_clock_or_id(numbers[index]):
        return Sample(0, 1)
    return Sample(value, scale * 0.1 ** len(numbers[index].partition(".")[2]))


def _count(slot: CounterSlot, numbers: list[str]) -> Count | None:
    number = numbers[slot.index]
    value = round(value_of(number) * slot.scale, 6)
    # "batch 0.31" is a duration.
    if not 0 <= value < _LARGEST_COUNT or not (value.is_integer() or slot.name in ("", "epoch", "%")):
        return None
    if slot.name == "epoch" and _is_clock_or_id(number):
        return None
    total = 0 if slot.total is None else value_of(numbers[slot.total]) * slot.total_scale
    return Count(slot.name, value, round(total) if 0 < total < _LARGEST_COUNT else 0)


def _is_clock_or_id(number: str) -> bool:
    """Whether it is Unix time in seconds, or anything as long as Unix time in milliseconds."""
    whole = number.partition(".")[0]
    return whole.isdigit() and (len(whole) >= 13 or (len(whole) == 10 and "15" <= whole[:2] <= "25"))
