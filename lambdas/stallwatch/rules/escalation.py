"""Takes a stall through its episode: the first alert, the warning or its withdrawal, reminders, and the stop."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stallwatch.model.episode import Episode, Stage
from stallwatch.model.stop_plan import Refusal, StopPlan
from stallwatch.rules.decision import Decision, Verdict, backed_off, soonest
from stallwatch.rules.findings import AlertKind, ClearedBy, Finding
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls.kind import StallKind
from stallwatch.rules.stop_gate import may_stop, plan_stop

STOP_CANCELLED = AlertKind(
    "stop_cancelled", "will not be stopped", "The job is still running. Any later stop gets a new warning first."
)


def escalate(s: Situation, stalls: Mapping[StallKind, Finding], deadlines: Sequence[float | None]) -> Decision:
    """The decision on a job with these stalls, of which the first speaks for the rest."""
    kind, stall = next(iter(stalls.items()))
    plan, episode = plan_stop(s, list(stalls)), s.phase.episode or Episode(began_at=s.now)
    episode = replace(
        episode,
        code=stall.code,
        onset=episode.onset or (s.now - stall.time_lost if stall.time_lost else s.onset),
        may_pass=ClearedBy.PASSING in kind.cleared_by,
        outlasts_progress=not all(each.is_still for each in stalls),
        outlasts_phase=not kind.rests_on_silence,
    )
    is_in_doubt = episode.outlasts_progress and plan.refusal is Refusal.IN_DOUBT
    episode = replace(episode, in_doubt_since=(episode.in_doubt_since or s.now) if is_in_doubt else None)
    if plan.brought_forward:
        episode = episode.warning_voided()
    stop = may_stop(s, plan)
    # A warning is not sent while SNS can't say whether anyone would get it.
    unsure = s.evidence.guards is not None and s.evidence.guards.listeners is None
    warns = plan.needs_warning and not episode.warning_written and not unsure
    alerts: tuple[Finding, ...] = ()
    if warns or _is_news(s, episode, plan, stop):
        alerts, episode = (replace(stall, warns=warns),), episode.alerted(s.now, plan.stop_at, warns=warns)
        episode = replace(episode, stop_outlasts_progress=plan.outlasts_progress)
    elif plan.refusal and (due := episode.promised_stop_at) and (plan.imposed or _has_lapsed(s, episode, due)):
        # The default recipients get the one `outage` alert, which says that stops are held.
        told = plan.refusal is Refusal.OUTAGE and not (s.policy.emails or s.policy.phones)
        alerts, episode = () if told else (_withdrawal(s.when(due), plan.refusal, plan.why_not),), episode.withdrawn()
    stop_at = episode.promised_stop_at if plan.stop_at is None else max(plan.stop_at, episode.stop_retry_at or 0)
    overdue = None if stop_at is None or stop_at > s.now else backed_off(s, stop_at)
    repeat_at = None if episode.outlasts_progress else _repeat_at(s, episode)  # It is checked often enough.
    moments = (repeat_at, stop_at, overdue, plan.review_at, episode.promised_stop_at)
    state = replace(s.state.with_episode(episode), owes_recovery=s.state.owes_recovery or bool(alerts))
    next_check_at = soonest(s, *deadlines, *moments, s.policy.snooze_until)
    stall = replace(stall, code=plan.proof_code, reason=plan.proof_reason) if stop else stall
    return Decision(Verdict.STALLED, stall.reason, s, state, next_check_at, alerts, stall, stop=stop, stop_plan=plan)


def _is_news(s: Situation, episode: Episode, plan: StopPlan, stop: bool) -> bool:
    """It is the first alert, or the stop has been put back a good way, or a reminder is due."""
    # Under the fixed rule, `stopped` or `stop_failed` is the one message.
    first = episode.stage is Stage.FOUND and not (stop or episode.stop_failure or s.now < (episode.stop_retry_at or 0))
    promised_at = episode.promised_stop_at or math.inf
    # Until a warning has gone out, the stop recedes with the clock.
    settled = episode.stage is Stage.COUNTDOWN or not plan.needs_warning
    put_back = settled and s.now >= promised_at and (plan.stop_at or 0) > promised_at + s.settings.countdown
    return first or put_back or (s.now >= _repeat_at(s, episode) and not s.policy.snoozed(s.now))


def _has_lapsed(s: Situation, episode: Episode, due: float) -> bool:
    """Whether a promised stop that is refused is withdrawn now. Brief doubt often passes, and changes nothing."""
    has_lasted = episode.in_doubt_since is not None and s.now >= episode.in_doubt_since + s.settings.patience
    return has_lasted or (s.now >= due and not _blip(s))


def stand_down(decision: Decision) -> Decision:
    """The decision, with what is owed of an episode whose stall is not found now, though no progress has ended it."""
    s, episode = decision.situation, decision.state.phase.episode
    if episode is None or decision.state.stop_was_requested:
        return decision
    if episode.warned_at is not None and (s.phase.doubt_at or 0) > episode.warned_at:
        episode = episode.warning_voided()
    alerts: tuple[Finding, ...] = ()
    promised_at = episode.promised_stop_at
    late = decision.verdict is Verdict.BLIND and _blip(s)
    if promised_at and ((s.now >= promised_at and not late) or not s.policy.watched):
        alerts, episode = (_withdrawal(s.when(promised_at), decision.verdict, decision.reason),), episode.withdrawn()
    # With no progress to end it, an episode is over when what was reported has passed.
    passed = episode.hosts_resumed or (episode.may_pass and decision.verdict is not Verdict.BLIND)
    over = not s.policy.watched or (passed and episode.promised_stop_at is None)
    due_at = None if late else episode.promised_stop_at
    next_check_at = min(filter(None, (decision.next_check_at, due_at)), default=None)
    state = decision.state.with_episode(None if over else episode)
    return replace(decision, alerts=alerts, state=state, next_check_at=next_check_at)


def withdraw_for_new_phase(decision: Decision, last: Episode | None) -> Decision:
    """The decision, with a promised stop withdrawn if the job was interrupted. One that is ending needs no word."""
    job = decision.situation.job
    if last is None or last.promised_stop_at is None or job.status != "InProgress" or job.phase == "Uploading":
        return decision
    if decision.situation.phase.episode:
        return decision  # The stall has come along into the new phase.
    due = decision.situation.when(last.promised_stop_at)
    withdrawal = _withdrawal(due, "new_phase", f"the job has moved on to {job.phase}")
    return replace(decision, alerts=(withdrawal, *decision.alerts))


def _blip(s: Situation) -> bool:
    """Whether a source has only just become unread. That often passes, and the stop is then only a little late."""
    return bool(s.unread) and s.now < min(s.unread.values()) + s.settings.blind_after


def _repeat_at(s: Situation, episode: Episode) -> float:
    """When the next reminder is due. A run that gains no ground gets one for each `repeat_every` that it has lost."""
    alerted_at, every = episode.alerted_at or episode.began_at, s.settings.repeat_every
    return (
        alerted_at
        + every
        - (max(0, alerted_at - episode.onset) % every if episode.outlasts_progress and episode.onset else 0)
    )


def _withdrawal(due: str, code: str, why: str | None) -> Finding:
    return Finding(STOP_CANCELLED, str(code), f"the stop that was due at {due} is off: {why}")
