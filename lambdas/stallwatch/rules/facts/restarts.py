"""Follows a run's counters and failures, to know how often it has started again since it last got further."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stallwatch.model.codec import STORED_AS
from stallwatch.model.counters import BestPositions, Position
from stallwatch.model.evidence import CounterReport, FailureReport
from stallwatch.model.health import HealthReport, Measure, Models
from stallwatch.model.units import MINUTE
from stallwatch.rules.facts.rounds import Rounds, strides_between
from stallwatch.rules.situation import Situation

# The tracebacks of one crash come from many ranks, over some time.
ONE_CRASH = 2 * MINUTE
# Other hosts may print the last step this long after one has printed the crash.
_ONE_STEP = 5
_LOSS_COUNTERS_KEPT = 4
_SCORES = (Measure.ACCURACY, Measure.REWARD, Measure.ERROR, Measure.OTHER)


@dataclass
class Lap:
    """How the counter that matters stands: the one with the loss, or else the one that has moved last."""

    counter: str = ""
    since: float = 0
    has_loss: bool = False
    is_at_total: bool = False
    is_finished: bool = False
    # A count of epochs or the like, on a line of its own, is short of its total.
    has_more: bool = False


@dataclass
class Restarts:
    best_positions: Mapping[str, Position] = field(default_factory=dict)
    last_positions: dict[str, Position] = field(default_factory=dict)
    advanced_at: float = field(default=0, metadata={STORED_AS: "ground_at"})
    longest_gap: float = field(default=0, metadata={STORED_AS: "longest_ground_gap"})
    loss_counters: tuple[str, ...] = ()
    # Where each last reported a loss, and the most that it has moved from one loss to the next, or to its first.
    loss_positions: dict[str, Position] = field(default_factory=dict)
    loss_strides: dict[str, Position] = field(default_factory=dict)
    lap: Lap = field(default_factory=Lap)
    # Its counters have been seen to start again with no failure, or with a loss that went on falling.
    laps_freely: bool = False
    counts_anew: bool = False

    # The rest is since the run last got further. How often a counter went back after a crash, and after any failure:
    restarts: int = 0
    failed_laps: int = 0
    crashes: int = 0
    crashed_at: float = 0
    # What has gone wrong since a counter last went back.
    has_crashed: bool = False
    has_failed: bool = False
    rounds: Rounds | None = None
    # The last lap that reached its total and then failed.
    finished_at: float = 0
    # A counter with no loss has got further since the last step. It may be of a new stage, or only of the relaunch.
    aside_at: float = 0
    # It has been found to be in a loop, perhaps before an interruption.
    was_looping: bool = False
    # Its counter went back in a part of the log that was passed over.
    went_back_unseen: bool = False
    # Since the first failed lap: when that was, how often a counter moved, and how many failures there were.
    laps_since: float = 0
    lap_moves: int = 0
    lap_failures: int = 0
    # From when until when the hosts have been seen idle during those laps.
    idle_laps_since: float = 0
    idle_laps_until: float = 0

    @property
    def failures(self) -> int:
        return self.restarts + self.has_crashed


class _Said(NamedTuple):
    at: float
    names_next_model: bool


_Report = CounterReport | HealthReport | _Said | FailureReport


def follow_restarts(s: Situation) -> Restarts:
    slot = s.slot(Restarts)
    if slot.crashes and slot.rounds is None and not slot.finished_at:
        slot.rounds = Rounds(slot.crashed_at, doubt_at=s.now)  # An earlier release did not compare them.
    # After an interruption any run goes over old steps, and only one that was in a loop has yet to pass them.
    furthest = BestPositions(slot.best_positions if slot.advanced_at or slot.was_looping else {})
    for report in _in_order(s):
        if isinstance(report, FailureReport):
            slot = _after_failure(slot, report, s)
        elif isinstance(report, CounterReport):
            slot = _after_count(slot, report, furthest.advances(report), s)
        elif isinstance(report, HealthReport):
            _note_results(slot, report)
        elif report.names_next_model:
            slot = _after_advance(slot, report.at, s)
        elif slot.rounds:
            slot.rounds.has_news = True
    if slot.aside_at and slot.rounds and slot.rounds.has_ceased(slot.aside_at):
        slot = _after_advance(slot, slot.aside_at, s)
    if slot.rounds and slot.rounds.counter in s.sources:
        passed_over = (reading.untimed_until or 0 for reading in s.evidence.s3.values())
        slot.rounds.doubt_at = max([slot.rounds.doubt_at, *passed_over])
    last = {counter: position for counter, position in slot.last_positions.items() if counter in furthest.best}
    return replace(slot, best_positions=furthest.best, last_positions=last)


def _in_order(s: Situation) -> list[_Report]:
    """This check's reports in time order. Counters go first at a tie, as a bar is logged with its traceback."""
    reports: list[_Report] = [*s.logs.counters]
    is_one_model = not any(reading.models is Models.SEVERAL for reading in s.evidence.s3.values())
    for source, reading in s.evidence.s3.items():
        # Each relaunch begins a new event file, which is no new counter.
        reports += (each._replace(counter=source.value) if is_one_model else each for each in reading.counters)
    reports += (each for reading in s.evidence.readings.values() for each in reading.health)
    reports += (_Said(at, True) for at in s.logs.next_models)
    reports += (_Said(at, False) for at in s.logs.new_since_crash)
    return sorted([*reports, *s.logs.failures], key=lambda report: report.at)


def _note_results(slot: Restarts, report: HealthReport) -> None:
    for vital in report.vitals:
        # Where no loss is known, it may go by a name of the script's own.
        if slot.rounds and (vital.is_held_out or (vital.measure is Measure.OTHER and not slot.loss_counters)):
            slot.rounds.note_result(vital, report.at)
        elif slot.rounds and vital.measure in _SCORES:
            slot.rounds.note_score(vital)


def _after_failure(slot: Restarts, report: FailureReport, s: Situation) -> Restarts:
    if report.is_crash and not slot.has_crashed and slot.rounds:
        slot.rounds.note_crash(report.at)
        slot.rounds.ended_at_total = slot.lap.is_at_total and not slot.lap.has_more
        if slot.rounds.loss_falls:
            slot = replace(_after_advance(slot, report.at, s), counts_anew=True)
    elif report.is_crash and slot.rounds and not slot.restarts and report.at - slot.crashed_at >= ONE_CRASH:
        slot.rounds.note_crash(report.at)  # There is no step to tell one round from the next.
    if report.is_crash and slot.aside_at > slot.crashed_at + ONE_CRASH:
        slot = _after_advance(slot, slot.aside_at, s)
    slot.has_failed = True
    slot.lap_failures += bool(slot.laps_since)
    if report.is_crash:
        slot.crashes += report.at - slot.crashed_at >= ONE_CRASH
        slot.crashed_at, slot.has_crashed = report.at, True
        slot.rounds = slot.rounds or Rounds(report.at)
    return slot


def _after_count(slot: Restarts, report: CounterReport, advances: bool, s: Situation) -> Restarts:
    if report.carries_loss and report.counter not in slot.loss_counters:
        slot.loss_counters = (*slot.loss_counters, report.counter)[-_LOSS_COUNTERS_KEPT:]
    is_training, last = report.counter in slot.loss_counters, slot.last_positions.get(report.counter)
    if report.carries_loss and report.position:
        _note_strides(slot, report)
    if advances and slot.crashes and slot.loss_counters and not (is_training or report.is_outer):
        slot.aside_at = report.at
    elif advances and slot.has_crashed and not slot.restarts and report.at - slot.crashed_at < ONE_CRASH:
        slot.advanced_at = report.at  # A bar is drawn once more as its script ends.
    elif advances or (report.is_progress and not report.position):
        slot = _after_advance(slot, report.at, s)
    elif slot.has_failed and _started_again(report, slot):
        _note_restart(slot, report.at)
    elif (is_training or not slot.loss_counters) and last and report.position < last:
        if slot.crashes and slot.lap.is_finished and not slot.lap.has_more:
            slot = _after_advance(slot, report.at, s)  # One piece of work has ended well, and the next begins.
        is_unseen = s.logs.skipped_until is not None
        slot.went_back_unseen, slot.laps_freely = is_unseen, slot.laps_freely or not is_unseen
    slot.aside_at = 0 if is_training else slot.aside_at
    slot.lap_moves += bool(slot.laps_since) and last not in (None, report.position)
    is_in_a_round = slot.restarts and not slot.has_crashed
    # Of a busy event file only the end is read, so the log shows better where a round begins.
    is_second_best = report.counter in s.sources and any(each not in s.sources for each in slot.loss_counters)
    if slot.rounds and is_in_a_round and report.carries_loss and report.position and not is_second_best:
        slot.rounds.note(report, slot.loss_strides.get(report.counter, ()))
    _note_lap(slot, report, last, is_training)
    slot.last_positions[report.counter] = report.position
    return slot


def _note_strides(slot: Restarts, report: CounterReport) -> None:
    counter = report.counter
    if strides := strides_between(slot.loss_positions.get(counter, (0,)), report.position):
        slot.loss_strides[counter] = tuple(map(max, slot.loss_strides.get(counter, (0, 0)), strides))
    slot.loss_positions[counter] = report.position
    for known in (slot.loss_positions, slot.loss_strides):
        for forgotten in known.keys() - slot.loss_counters:
            del known[forgotten]


def _note_restart(slot: Restarts, at: float) -> None:
    if slot.lap.is_finished and not slot.lap.has_more:
        slot.restarts, slot.rounds, slot.finished_at = 0, None, at
    else:
        slot.restarts += slot.has_crashed
    slot.failed_laps += 1
    slot.laps_since = slot.laps_since or at
    slot.has_crashed = slot.has_failed = False
    slot.lap = Lap(has_more=slot.lap.has_more)
    # The run's other counters are about to go back too, and that is the same restart.
    slot.last_positions.clear()


def _note_lap(slot: Restarts, report: CounterReport, last: Position | None, is_training: bool) -> None:
    lap, count = slot.lap, report.position[-1] if report.position else 0
    if report.is_outer and report.total and not is_training:
        lap.has_more = count < report.total
    is_a_summary = lap.is_finished and report.counter != lap.counter and not report.total
    if report.position == last or is_a_summary:
        return
    # A script may count from 0, or report only every so many steps.
    stride = max(1, min(count - last[-1], report.total / 5)) if last else 1
    is_at_total = report.total > 1 and (count >= report.total or (count > 1 and count + stride >= report.total))
    if is_training or not lap.has_loss:
        since = lap.since if report.counter == lap.counter else report.at
        # The bar that loads a model reaches its total in every round of a loop, but soon.
        is_the_work = is_training or 2 * (report.at - since) >= report.at - (slot.crashed_at or since)
        lap.counter, lap.since, lap.has_loss = report.counter, since, is_training
        lap.is_at_total = is_at_total and is_the_work
        lap.is_finished = lap.is_at_total and report.outer_is_finished


def _after_advance(slot: Restarts, at: float, s: Situation) -> Restarts:
    """What is remembered once the run has gained ground. Time lost to a crash is not its own rhythm."""
    gap = s.gap_shown(slot.advanced_at, at) if slot.advanced_at and not slot.crashes else 0
    return Restarts(
        last_positions=slot.last_positions,
        advanced_at=at,
        longest_gap=max(slot.longest_gap, gap),
        loss_counters=slot.loss_counters,
        loss_positions=slot.loss_positions,
        loss_strides=slot.loss_strides,
        lap=slot.lap,
        laps_freely=slot.laps_freely,
        counts_anew=slot.counts_anew,
    )


def _started_again(report: CounterReport, slot: Restarts) -> bool:
    """Whether the counter went back, as a script that resumes does after a failure, or made its step again."""
    if (last := slot.last_positions.get(report.counter)) is None:
        return False
    drawn_again = not report.carries_loss and report.position[-1:] == (report.total,)
    made_again = slot.has_crashed and not report.is_outer and report.at - slot.crashed_at > _ONE_STEP
    return report.position < last or (report.position == last and report.is_progress and (drawn_again or made_again))
