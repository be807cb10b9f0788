"""Whether, and when, a stalled job is stopped. Whatever is missing, the answer is no.

A job is stopped when stopping is permitted and nothing holds it (HOLDS), one proof has held for its time (stalls/),
every source that it relies on was read and shows neither progress nor doubt (`_plan` and `may_stop`), and any warning
owed was delivered a countdown ago (`_as_promised`).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from stallwatch.model.episode import Stage
from stallwatch.model.evidence import Source
from stallwatch.model.stop_plan import PAUSED, Refusal, StopPlan, refuse, snoozed
from stallwatch.model.units import MINUTE
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls import STALLS
from stallwatch.rules.stalls.kind import Proof, StallKind

# A long listing takes several checks. What it saw at its start may be this old when the job is stopped.
OLDEST_READ = 10 * MINUTE
# A first alert promises no stop while doubt is as recent as this, for more of it is likely to come.
_FRESH_DOUBT = 5 * MINUTE
_NO_PROOF = refuse(Refusal.BUSY, "nothing proves that it has stopped working")


def plan_stop(s: Situation, found: Sequence[StallKind]) -> StopPlan:
    """The first stop that any proof allows, or else why none does. `found` are the kinds of stall that hold now."""
    is_still = any(kind.is_still for kind in found)
    asked = (kind for kind in STALLS if kind in found or (kind.is_still and is_still))
    plans = [_held(s, proof) or _plan(s, kind, proof) for kind in asked if (proof := kind.prove(s))]
    if stops := [plan for plan in plans if plan.stop_at is not None]:
        return _as_promised(s, min(stops, key=lambda plan: (not plan.is_due(s.now), plan.stop_at)))
    # A proof that only doubt or a failed read holds up says more than one that does not apply.
    return min(plans, key=lambda plan: plan.refusal not in (Refusal.IN_DOUBT, Refusal.UNREADABLE), default=_NO_PROOF)


def may_stop(s: Situation, plan: StopPlan) -> bool:
    guards, episode = s.evidence.guards, s.phase.episode
    if guards is None or not plan.is_due(s.now) or (episode and s.now < (episode.stop_retry_at or 0)):
        return False
    if plan.needs_warning and not (guards.listeners and episode and episode.stage is Stage.COUNTDOWN):
        return False
    read_after = 0 if plan.quiet_until is None else max(plan.quiet_until, s.now - OLDEST_READ)
    all_read = all(s.read_through(source) >= read_after for source in s.sources if s.needs(source))
    return all_read and s.read_through(Source.STATUS) >= s.now - MINUTE


# Each hold gives its refusal, if it applies.


def _not_permitted(s: Situation) -> StopPlan | None:
    # Only under a locked policy does stopping outlast unusable tags.
    if s.policy.problems and not s.policy.stopping:
        return refuse(Refusal.BAD_SETTINGS, "some of its Stallwatch tags or rule parameters can't be used")
    if not s.settings.allow_stop:
        return refuse(Refusal.NOT_ALLOWED, "this deployment has no permission to stop jobs")
    return None if s.policy.stopping else refuse(Refusal.STOPPING_OFF, "stopping is off for this job")


def _snoozed(s: Situation) -> StopPlan | None:
    return snoozed(s.policy.snooze_until or 0, s.settings.timezone) if s.policy.snoozed(s.now) else None


def _paused(s: Situation) -> StopPlan | None:
    return PAUSED if s.evidence.guards and s.evidence.guards.paused else None


def _debugged(s: Situation) -> StopPlan | None:
    why_not = "remote debugging is enabled, so someone may have paused it on purpose"
    return refuse(Refusal.REMOTE_DEBUGGING, why_not) if s.job.remote_debugging else None


def _outage(s: Situation) -> StopPlan | None:
    outage = s.evidence.outage
    why_not = "many unrelated jobs stalled together, so automatic stops are held while they wait out an outage"
    return refuse(Refusal.OUTAGE, why_not, outage.held_until) if outage else None


HOLDS = (_not_permitted, _snoozed, _paused, _debugged, _outage)
_OF_AUTOMATIC_STOPS_ONLY = (_snoozed, _debugged, _outage)


def _held(s: Situation, found: Proof | StopPlan) -> StopPlan | None:
    waived = _OF_AUTOMATIC_STOPS_ONLY if isinstance(found, Proof) and not found.is_automatic else ()
    return next(filter(None, (hold(s) for hold in HOLDS if hold not in waived)), None)


# What every proof needs of the sources, and what people were told.


def _plan(s: Situation, kind: StallKind, proof: Proof | StopPlan) -> StopPlan:
    """The stop that a proof allows. Its time starts again with any doubt, and after whatever was left unread."""
    if isinstance(proof, StopPlan):
        return proof
    plan = StopPlan(
        stop_at=max(proof.since + proof.lasts, proof.not_before),
        proof_code=proof.stall.code,
        proof_reason=proof.stall.reason,
        outlasts_progress=not kind.is_still,
        is_seen=proof.is_seen,
        needs_warning=proof.needs_warning,
        heeds_pauses=proof.heeds_pauses,
        limit=proof.lasts if proof.is_limit else None,
    )
    if not kind.rests_on_silence:
        return plan
    start = max(proof.since, proof.doubt_at or 0, s.skipped_until)
    doubt_at = start if start > proof.since else None
    if doubt_at and s.now < (ceased_at := _doubt_ceases_at(s, doubt_at, proof.lasts)):
        why_not = "there are signs of life that might be progress, and a stop waits until they have ceased"
        return refuse(Refusal.IN_DOUBT, why_not, ceased_at)
    if any(s.now - since >= s.settings.blind_after for source, since in s.unread.items() if s.needs(source)):
        return refuse(Refusal.UNREADABLE, "not all of its sources can be read, and one of them may show progress")
    # When a source comes back the countdown starts again: the job may have been waiting for the very same service.
    countdown = min(s.settings.countdown, math.inf if proof.needs_warning else s.threshold or math.inf)
    stop_at = max(start + proof.lasts, proof.not_before, s.phase.readable_again_at + countdown)
    return replace(plan, stop_at=stop_at, quiet_until=start + proof.lasts, doubt_at=doubt_at)


def _doubt_ceases_at(s: Situation, doubt_at: float, quiet_for: float) -> float:
    """When doubt has ceased for long enough to warn of a stop. One that keeps being put back is not promised."""
    episode = s.phase.episode
    # A promise of a much later stop rests on another proof, and must not be brought forward only to be put back.
    if episode and s.now < (episode.promised_stop_at or 0) <= doubt_at + quiet_for + s.settings.countdown:
        return 0
    wait = quiet_for - min(s.settings.countdown, quiet_for / 2)
    return doubt_at + (wait if episode and episode.stage is not Stage.FOUND else min(wait, _FRESH_DOUBT))


def _as_promised(s: Situation, plan: StopPlan) -> StopPlan:
    """The plan, made no sooner than the last alert said. After one that said "never", it needs a new warning."""
    episode, countdown, stop_at = s.phase.episode, s.settings.countdown, plan.stop_at or 0
    promised_at = (episode and episode.promised_stop_at) or 0
    brought_forward = max(stop_at, s.now + countdown) + countdown < promised_at
    stop_at = stop_at if brought_forward else max(stop_at, promised_at)
    was_told = episode is not None and (episode.was_told_no_stop or episode.warning_written)
    if not (plan.needs_warning or brought_forward or was_told):
        return replace(plan, stop_at=stop_at)
    if s.evidence.guards and s.evidence.guards.listeners == frozenset():
        return refuse(Refusal.NOBODY_TO_WARN, "no confirmed subscriber would get the warning")
    warned_at = episode.warned_at if episode and not brought_forward else None
    stop_at = max(stop_at, (warned_at or s.now) + countdown)
    return replace(plan, stop_at=stop_at, needs_warning=True, brought_forward=brought_forward)
