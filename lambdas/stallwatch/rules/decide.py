"""The one decision, shared by the Lambda, `explain` and `replay`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from stallwatch.config.policy import Policy
from stallwatch.model.evidence import Evidence, ReadFailure, Source
from stallwatch.model.phrases import span
from stallwatch.model.state import RunState
from stallwatch.model.units import MINUTE
from stallwatch.rules.decision import SOONEST_RETRY, Decision, Verdict, backed_off, shortest_stall, soonest
from stallwatch.rules.detectors import DETECTORS, crash_loop
from stallwatch.rules.detectors.unreadable import unreadable_words
from stallwatch.rules.diagnosis import diagnose
from stallwatch.rules.escalation import escalate, stand_down, withdraw_for_new_phase
from stallwatch.rules.findings import RECOVERED, STALLED, Finding
from stallwatch.rules.hosts import Activity, Load, assess, with_delay, with_stretch
from stallwatch.rules.learning import learn
from stallwatch.rules.probe.view import view_of, with_probe
from stallwatch.rules.situation import Situation
from stallwatch.rules.stop_gate import plan_stop

BLIP = 30.0


@dataclass
class _Found:
    # It has the detectors' slots stored, and the stalls of a job that is still.
    s: Situation
    # The other findings, by the key under which each is told.
    others: dict[str, Finding] = field(default_factory=dict)
    quiet_deadlines: list[float | None] = field(default_factory=list)
    other_deadlines: list[float] = field(default_factory=list)
    needs_hosts: bool = False


def decide(evidence: Evidence, state: RunState, policy: Policy, now: float) -> Decision:
    s = _situation(evidence, state, policy, now)
    if s.job.ended:
        return Decision(Verdict.ENDED, f"the job is {s.job.status}", s, s.state, None)
    if not policy.watched:
        next_check_at = now + s.settings.refresh_every
        return stand_down(Decision(Verdict.UNWATCHED, "the job is not watched", s, s.state, next_check_at))
    found = _detect(s)
    decision = replace(_judge(found.s, found.quiet_deadlines), needs_hosts=found.needs_hosts)
    # A job that can't be found may have been deleted. It is worth a word only if its hosts show it to be stalled.
    if s.phase.of(Source.STATUS).failure != ReadFailure.NOT_FOUND or decision.verdict is Verdict.STALLED:
        decision = _with_others(decision, found)
    decision = _with_recovery(decision)
    return decision if s.before is state.phase else withdraw_for_new_phase(decision, state.phase.episode)


def with_notices(decision: Decision) -> Decision:
    """For a decision that was stored without them."""
    return _with_others(decision, _detect(decision.situation))


def _detect(s: Situation) -> _Found:
    found, is_timed = _Found(s), s.job.training and not _is_stopping(s)
    for detector in (each for each in DETECTORS if is_timed or not each.times_quiet):
        detection = detector.detect(s)
        if not detector.times_quiet:
            found.other_deadlines += detection.deadlines
        elif not s.stalls:
            found.quiet_deadlines += detection.deadlines
        found.others |= {detector.key(each): each for each in detection.findings if not each.is_still}
        found.needs_hosts |= detection.needs_hosts
        state = s.state if detection.slot is None else detector.store(s.state, detection.slot)
        found.s = s = replace(s, state=state, stalls=[*s.stalls, *(one for one in detection.findings if one.is_still)])
    return found


def _with_others(decision: Decision, found: _Found) -> Decision:
    """Each of the findings that progress does not clear is alerted once, when it begins to hold."""
    state, notices = decision.state, dict[str, Finding]()
    for key, finding in found.others.items():
        is_stalled = decision.verdict is Verdict.STALLED
        if not (finding.muted or (is_stalled and finding.yields_to_stall)):
            notices[key] = finding
        if finding.kind is STALLED and not is_stalled:
            s, state = replace(found.s, stalls=(finding,)), replace(state, owes_recovery=True)
            decision = replace(decision, verdict=Verdict.STALLED, reason=finding.reason, stop_plan=plan_stop(s))
            decision = replace(decision, diagnosis=diagnose(s, looping=finding.code == crash_loop.CODE))
    names = {detector.name for detector in DETECTORS}
    by_later_releases = (key for key in state.told if key.partition(":")[0] not in names)
    return replace(
        decision,
        notices=tuple(notices.values()),
        alerts=(*decision.alerts, *(each for key, each in notices.items() if key not in state.told or each.overdue)),
        state=replace(state, told=(*found.others, *by_later_releases)),
        next_check_at=soonest(found.s, decision.next_check_at, *found.other_deadlines),
    )


def _situation(evidence: Evidence, state: RunState, policy: Policy, now: float) -> Situation:
    job, before = evidence.job, state.phase
    if not job.ended:
        if (before := state.phase_of(job)) is not state.phase:
            state = replace(state, phase=before)
            for detector in DETECTORS:
                state = detector.store(state, None)
        state = learn(state, evidence, policy, now)
    known = with_delay(state.phase.hosts, evidence.hosts or {}, now)
    if (reading := evidence.readings.get(Source.HOSTS)) and reading.read_through is None:
        hosts = Activity(Load.UNKNOWN, f"unreadable ({reading.error or 'not read to its end'})")
    else:
        hosts = assess(job, evidence.hosts, known, policy.settings, now)
    probe = view_of(state.phase.probe, job, state.phase.quiet_since, now)
    hosts = with_probe(hosts, probe, state.phase.probe, evidence, policy.settings)
    state = replace(state, phase=replace(state.phase, hosts=with_stretch(known, hosts)))
    return Situation(evidence=evidence, policy=policy, state=state, before=before, hosts=hosts, now=now, probe=probe)


def _is_stopping(s: Situation) -> bool:
    """A job that is still in progress long after an accepted stop is judged again."""
    requested_at = s.state.stop_requested_at
    return s.job.status == "Stopping" or (requested_at is not None and s.now < requested_at + s.settings.stop_timeout)


def _judge(s: Situation, deadlines: list[float | None]) -> Decision:
    if _is_stopping(s):
        return Decision(Verdict.STOPPING, "the job is stopping", s, s.state, s.now + 5 * MINUTE)
    if not s.job.training:
        # The event for the start of Training may never come, so it is looked for as often as a stall could follow it.
        wait = max(MINUTE, min(s.settings.check_every, shortest_stall(s.policy)))
        return Decision(Verdict.WAITING, f"the job is in {s.job.phase}", s, s.state, s.now + wait)
    stall = next(iter(s.stalls), None)
    deadlines.append(_catch_up_at(s))
    if stall and not _cannot_tell(s):
        diagnosis = diagnose(s, looping=crash_loop.is_looping(s))
        return escalate(s, replace(stall, advice=stall.advice or diagnosis.cure), diagnosis, deadlines)
    if _lately_throttled(s):
        deadlines.append(s.now + MINUTE)
    if stall or _unfinished(s):
        deadlines.append(_read_again_at(s))
    if stall:
        return stand_down(Decision(Verdict.BLIND, unreadable_words(s), s, s.state, soonest(s, *deadlines)))
    if s.policy.threshold is not None:
        deadlines.append(s.now + max(SOONEST_RETRY, s.policy.threshold))
    verdict = Verdict.HEALTHY if s.has_progressed and s.quiet_for < s.settings.check_every else Verdict.QUIET
    return stand_down(Decision(verdict, _why_not_stalled(s), s, s.state, soonest(s, *deadlines)))


def _why_not_stalled(s: Situation) -> str:
    if s.threshold is not None:
        return f"last progress {span(s.quiet_for)} ago, within the threshold of {span(s.threshold)}"
    if s.has_progressed:
        return f"last progress {span(s.quiet_for)} ago, and it may pause for {span(s.patience)}"
    return s.quiet_words


def _unfinished(s: Situation) -> bool:
    lately = s.now - s.settings.blind_after
    return any(s.phase.of(source).error is None and since > lately for source, since in s.unread.items())


def _lately_throttled(s: Situation) -> bool:
    """Two unlucky reads in a row must not add up to a `blind` alert."""
    lately = s.now - s.settings.blind_after
    return any(s.phase.of(source).failure == ReadFailure.THROTTLED and at > lately for source, at in s.unread.items())


def _cannot_tell(s: Situation) -> bool:
    """An unfinished read is not silence. Nor is a failure that may be a blip, or one of a source that mattered."""
    # With no word from SageMaker, only the hosts can show that the job has not simply ended.
    if Source.STATUS in s.unread and s.hosts.load not in (Load.IDLE, Load.SPINNING):
        return True
    return _unfinished(s) or any(s.relied_on(source) or s.now - since < BLIP for source, since in s.unread.items())


def _read_again_at(s: Situation) -> float | None:
    # A listing of S3 has a known end. A search of the logs may never end, so it is hurried only for so long.
    if s.logs.searching or (_unfinished(s) and s.unread.keys() != {Source.LOGS}):
        return s.now + SOONEST_RETRY
    return backed_off(s, max(s.unread.values())) if s.unread else None


def _catch_up_at(s: Situation) -> float | None:
    """A log too long to read in one check, with no progress in what was read, is read in smaller helpings."""
    # No helping is small enough, so it is searched for a step only until one is found or the alert has gone out.
    if s.logs.too_fast and (s.logs.progress or s.phase.episode):
        return None
    logs = s.evidence.readings.get(Source.LOGS)
    # A stop needs the whole quiet time read, so the pace is kept up after one helping has proved small enough.
    known = s.phase.of(Source.LOGS) if s.policy.stopping else logs
    behind = known is not None and (known.skipped_until or 0) > s.phase.quiet_since
    return s.now + MINUTE if behind else None


def _with_recovery(decision: Decision) -> Decision:
    s, state = decision.situation, decision.state
    since = state.stalled_since if s.state.owes_recovery else None
    if decision.verdict is Verdict.STALLED:
        lost = next((each.time_lost for each in decision.notices if each.kind is STALLED), None) or s.quiet_for
        return replace(decision, state=replace(state, stalled_since=since or s.now - lost))
    # Progress that came to light late is no recovery if the job has stalled again since.
    if not s.state.owes_recovery or not s.new_progress or s.stalls:
        return decision
    resumed_at = s.new_progress[0]
    lasted = max(0, resumed_at - (since or s.before.quiet_since))
    reason = f"progress is back, after a stall of {span(lasted)}"
    recovery = Finding(RECOVERED, "recovered", reason, time_lost=lasted, resumed_at=resumed_at)
    state = replace(state, owes_recovery=False, stalled_since=None)
    return replace(decision, alerts=(recovery, *decision.alerts), state=state)
