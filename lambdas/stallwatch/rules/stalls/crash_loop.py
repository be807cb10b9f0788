"""The run keeps failing and starting again, and never gets past its best step.

It is alerted at the third crash, or the third lap among failures on idle hosts. It is stopped at the user's limit,
counted from its best step, if its rounds are seen to repeat each other. A new best step clears it, as does a loss that
falls from round to round, a lap that reaches its total, or the next of several models.
"""

from __future__ import annotations

from dataclasses import replace

from stallwatch.model.codec import decode
from stallwatch.model.evidence import Source
from stallwatch.model.phrases import span
from stallwatch.model.state import RunState
from stallwatch.model.stop_plan import Refusal, StopPlan, refuse
from stallwatch.rules.detector import Detection
from stallwatch.rules.diagnosis.crash_loop import CURE
from stallwatch.rules.diagnosis.stall import Stall
from stallwatch.rules.facts.hosts import Load
from stallwatch.rules.facts.limit import STRETCH
from stallwatch.rules.facts.restarts import ONE_CRASH, Restarts, follow_restarts
from stallwatch.rules.facts.rounds import Rounds
from stallwatch.rules.facts.waits import patience
from stallwatch.rules.findings import ClearedBy, Finding, stalled
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls.kind import STILL_MOVING, Proof, StallKind, at_the_limit

CODE = "crash_loop"
_LAP_ADVICE = "Its tasks or requests keep failing and being tried again. Look at the service or environment they need."
_SAVED_TO = (Source.CHECKPOINTS, Source.MODEL_DIR, Source.PREFIX)
# These show that a step was made, but not which one.
_UNNUMBERED = (Source.PROBE, Source.METRICS)


def detect(s: Situation) -> Detection:
    slot = follow_restarts(s)
    if not s.job.training:
        return Detection(slot=slot)
    is_unsure = bool(slot.crashes or slot.failed_laps) or (slot.went_back_unseen and not slot.laps_freely)
    loop = _crash_loop(s, slot)
    needs_hosts = loop is None and _may_lap_in_vain(s, slot)
    slot = _with_idleness(s, slot)
    finding = loop or _idle_laps(s, slot)
    slot.was_looping = (slot.was_looping or loop is not None) and bool(slot.best_positions) and not slot.finished_at
    found = Detection([finding] if finding else [], slot=slot, needs_hosts=needs_hosts, needs_whole_log=is_unsure)
    return replace(found, holds_recovery=slot.was_looping)


def prove(s: Situation) -> Proof | StopPlan:
    slot = _with_idleness(s, follow_restarts(s))
    if s.limit is None:
        return STILL_MOVING
    if (loop := _crash_loop(s, slot)) and slot.rounds:
        if why_not := _doubt(s, slot, slot.rounds):
            return refuse(Refusal.IN_DOUBT, why_not)
        return at_the_limit(s, loop, max(_since(s, slot), slot.rounds.doubt_at), at_least=STRETCH * slot.longest_gap)
    if (laps := _idle_laps(s, slot)) is None or 2 * slot.lap_failures < slot.lap_moves or not slot.laps_since:
        return refuse(Refusal.IN_DOUBT, "not enough of its tasks are seen to fail to prove that none succeeds")
    # The hosts are read only once the laps are noticed, so they need to be seen idle for just half of the limit.
    since = max(slot.advanced_at, slot.idle_laps_since - s.limit.seconds / 2, s.phase.phase_since)
    proof = at_the_limit(s, laps, since, at_least=STRETCH * slot.longest_gap)
    if not isinstance(proof, Proof):
        return proof
    return replace(proof, doubt_at=max(_saved_at(s), s.phase.grew_at or 0), is_seen=s.hosts.load is Load.IDLE)


def is_looping(stall: Stall, state: RunState) -> bool:
    """Whether a crash loop is the cause of a stall. Another kind often finds that before `detect` would."""
    slot, tries = decode(Restarts, state.other_fields), stall.s.settings.circles_restarts
    if slot.failures >= tries:
        return True
    # With no step between them, tracebacks may be one crash's victims or a live retry. Only a launcher can tell.
    relaunched_for = stall.exits_repeated_for
    # Rounds that follow closely on each other are counted as one long crash.
    often = slot.crashes >= tries or (slot.crashes == 1 and relaunched_for >= (tries - 1) * ONE_CRASH)
    return often and relaunched_for >= ONE_CRASH


def _since(s: Situation, slot: Restarts) -> float:
    return max(slot.advanced_at, slot.finished_at) or s.phase.phase_since


def _crash_loop(s: Situation, slot: Restarts) -> Finding | None:
    settings, lost, failures = s.settings, s.now - _since(s, slot), slot.failures
    if _shows_no_position(s) and lost >= settings.patience and s.now - slot.crashed_at < settings.patience:
        failures = slot.crashes
    repeats = slot.rounds is not None and (slot.rounds.loss_repeats or slot.rounds.resumes)
    # Laps within one long step look like a loop too, unless a launcher or the loss shows otherwise.
    gap = 0 if repeats or Stall(s).exits_repeated_for >= ONE_CRASH else slot.longest_gap
    if failures < settings.circles_restarts or lost < _wait(s, gap):
        return None
    if slot.counts_anew and not repeats and slot.rounds and slot.rounds.losses:
        return None
    reason = f"it has crashed {failures} times in {span(lost)}, without getting any further than before"
    return stalled(CODE, reason, CURE, time_lost=lost)


def _doubt(s: Situation, slot: Restarts, rounds: Rounds) -> str | None:
    """Why the rounds may not be repeating each other."""
    if rounds.has_ceased(s.now):
        return "it has now run for longer without a crash than it did before, and may pass its best step"
    if slot.failures < s.settings.circles_restarts:
        has_stepped = any(s.phase.of(source).last_progress_at for source in _UNNUMBERED)
        is_relaunched = Stall(s).exits_repeated_for >= ONE_CRASH and not has_stepped
        is_brief = rounds.longest < s.settings.patience
        return None if is_relaunched and is_brief else "it shows no step, so it may get further between its crashes"
    if rounds.loss_may_fall:
        return "its loss may be falling from one round to the next"
    if rounds.resumes:
        return None
    if rounds.has_metric and not rounds.loss_repeats:
        return "its loss does not repeat with its steps, so it may be learning although it counts from the start again"
    if rounds.rounds_with_news > 1 or rounds.ended_at_total:
        return "its rounds may be different pieces of work"
    if not rounds.has_metric and _saved_at(s) > s.now - 2 * rounds.longest:
        return "it saves in every round, and shows no loss by which to tell whether it gets further"
    return None


def _saved_at(s: Situation) -> float:
    return max(s.shared_write_at, *(s.phase.of(source).last_progress_at or 0 for source in _SAVED_TO))


def _shows_no_position(s: Situation) -> bool:
    """Whether its only progress lately is of a kind that can't show that the run gets any further."""
    others = (known.last_progress_at or 0 for source, known in s.phase.sources.items() if source not in _UNNUMBERED)
    return s.phase.quiet_since - max(others, default=0) > s.settings.patience


def _laps_among_failures(s: Situation, slot: Restarts) -> bool:
    """Whether it has gone round often enough. Slow laps could outlast a limit, so near that twice will do."""
    is_near_the_limit = s.limit is not None and s.now - slot.advanced_at >= s.settings.warning_before(s.limit.seconds)
    return slot.failed_laps >= s.settings.circles_restarts or (slot.failed_laps > 1 and is_near_the_limit)


def _may_lap_in_vain(s: Situation, slot: Restarts) -> bool:
    """Whether the hosts are worth following. With slow laps, a limit can't wait until there have been enough."""
    is_half_spent = s.limit is not None and s.now - slot.advanced_at >= s.limit.seconds / 2
    return _laps_among_failures(s, slot) or (slot.failed_laps > 0 and is_half_spent)


def _wait(s: Situation, gap: float) -> float:
    """How long a run whose best steps have been this far apart may gain no ground before it is reported."""
    wait = patience(gap, s.settings, least=s.settings.idle_alert_after)
    return min(wait, s.settings.warning_before(max(s.limit.seconds, STRETCH * gap))) if s.limit else wait


def _with_idleness(s: Situation, slot: Restarts) -> Restarts:
    """The slot with the time for which the run has lapped on idle hosts. A flicker of work does not end that."""
    if s.hosts.load is not Load.IDLE or not _may_lap_in_vain(s, slot):
        return slot
    if s.hosts.since - slot.idle_laps_until < s.settings.idle_alert_after:
        return replace(slot, idle_laps_until=s.hosts.through)
    if s.hosts.through - s.hosts.since < s.settings.idle_alert_after:
        return slot
    return replace(slot, idle_laps_since=s.hosts.since, idle_laps_until=s.hosts.through)


def _idle_laps(s: Situation, slot: Restarts) -> Finding | None:
    lost = s.now - (slot.advanced_at or s.phase.phase_since)
    is_idle = s.now - slot.idle_laps_until <= s.settings.patience
    if not (is_idle and _laps_among_failures(s, slot)) or lost < _wait(s, slot.longest_gap):
        return None
    reason = f"for {span(lost)} its counters have only gone round among failures, and {s.idle_words}"
    return stalled("going_in_circles", reason, _LAP_ADVICE, time_lost=lost)


KIND = StallKind(
    "crash-loop",
    detect,
    Restarts,
    lasting=("best_positions", "was_looping", "counts_anew"),
    cleared_by=ClearedBy.PASSING,
    prove=prove,
)
