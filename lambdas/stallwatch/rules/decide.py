"""The one decision, shared by the Lambda, `explain` and `replay`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from stallwatch.config.policy import Policy
from stallwatch.model.evidence import Evidence, ReadFailure, Source
from stallwatch.model.phrases import span
from stallwatch.model.state import RunState
from stallwatch.model.units import MINUTE
from stallwatch.rules.decision import SOONEST_RETRY, Decision, Verdict, backed_off, shortest_stall, soonest
from stallwatch.rules.detector import Detection, Detector
from stallwatch.rules.diagnosis import diagnose
from stallwatch.rules.diagnosis.stall import Stall
from stallwatch.rules.escalation import escalate, stand_down, withdraw_for_new_phase
from stallwatch.rules.facts.hosts import Activity, Load, assess, with_delay, with_stretch
from stallwatch.rules.facts.learning import learn
from stallwatch.rules.facts.probe.view import NOTHING_SHOWN, with_probe
from stallwatch.rules.findings import RECOVERED, Finding
from stallwatch.rules.notices import NOTICES
from stallwatch.rules.notices.unreadable import unreadable_words
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls import STALLS, crash_loop, diverged
from stallwatch.rules.stalls.kind import StallKind

BLIP = 30.0


@dataclass
class _Found:
    # The run's state with the detectors' slots stored.
    state: RunState
    stalls: dict[StallKind, Finding] = field(default_factory=dict)
    # By the key under which each is told.
    notices: dict[str, Finding] = field(default_factory=dict)
    stall_deadlines: list[float | None] = field(default_factory=list)
    notice_deadlines: list[float] = field(default_factory=list)
    due_at: dict[str, float] = field(default_factory=dict)
    needs_hosts: bool = False
    needs_whole_log: bool = False
    holds_recovery: bool = False

    def run(self, detector: Detector, s: Situation) -> Detection:
        detection = detector.detect(s)
        self.needs_hosts |= detection.needs_hosts
        self.due_at |= {} if detection.due_at is None else {detector.name: detection.due_at}
        self.needs_whole_log |= detection.needs_whole_log
        self.holds_recovery |= detection.holds_recovery
        self.state = self.state if detection.slot is None else detector.store(self.state, detection.slot)
        return detection


def decide(evidence: Evidence, state: RunState, policy: Policy, now: float) -> Decision:
    s = _situation(evidence, state, policy, now)
    if s.job.ended:
        return Decision(Verdict.ENDED, f"the job is {s.job.status}", s, s.state, None)
    if not policy.watched:
        next_check_at = now + s.settings.refresh_every
        return stand_down(Decision(Verdict.UNWATCHED, "the job is not watched", s, s.state, next_check_at))
    found = _detect(s)
    if _has_gained_ground(s, found):
        s = replace(s, state=s.state.with_episode(None))
    whole_log_since = (s.phase.whole_log_since or now) if found.needs_whole_log else None
    s = replace(s, state=replace(s.state, phase=replace(s.phase, whole_log_since=whole_log_since)))
    decision = _judge(s, found)
    remembered = replace(decision.state, other_fields=found.state.other_fields)
    decision = replace(decision, state=remembered, needs_hosts=found.needs_hosts, due_at=found.due_at)
    # A job that can't be found may have been deleted. It is worth a word only if its hosts show it to be stalled.
    if s.phase.of(Source.STATUS).failure != ReadFailure.NOT_FOUND or decision.verdict is Verdict.STALLED:
        decision = _with_notices(decision, found)
    decision = _with_recovery(decision, is_stalled=bool(found.stalls) or found.holds_recovery)
    return decision if s.before is state.phase else withdraw_for_new_phase(decision, state.last_episode)


def with_notices(decision: Decision) -> Decision:
    """A decision that was stored without its notices, with them."""
    return _with_notices(decision, _detect(decision.situation))


def _detect(s: Situation) -> _Found:
    # Quiet means something only in Training, and until a stop is under way.
    found, is_timed = _Found(s.state), s.job.training and not _is_stopping(s)
    for kind in (each for each in STALLS if is_timed or not each.is_still):
        detection = found.run(kind, s)
        found.stall_deadlines += () if found.stalls and kind.is_still else detection.deadlines
        found.stalls |= {kind: detection.findings[0]} if detection.findings else {}
    for detector in NOTICES:
        detection = found.run(detector, s)
        found.notice_deadlines += detection.deadlines
        found.notices |= {detector.key(each): each for each in detection.findings}
    return found


def _has_gained_ground(s: Situation, found: _Found) -> bool:
    """Whether progress ends the episode. It does not if it is older than that, and the run is stalled all the same."""
    if not (s.phase.episode and s.new_progress and all(kind.is_still for kind in found.stalls)):
        return False
    return not found.stalls or s.new_progress[-1] >= s.phase.episode.began_at


def _with_notices(decision: Decision, found: _Found) -> Decision:
    """The decision, with an alert for each notice that has begun to hold."""
    state, is_stalled = decision.state, decision.verdict is Verdict.STALLED
    notices = {key: n for key, n in found.notices.items() if not (n.muted or (is_stalled and n.yields_to_stall))}
    names = {detector.name for detector in (*STALLS, *NOTICES)}
    by_later_releases = (key for key in state.told if key.partition(":")[0] not in names)
    return replace(
        decision,
        notices=tuple(notices.values()),
        alerts=(*decision.alerts, *(each for key, each in notices.items() if key not in state.told or each.overdue)),
        state=replace(state, told=(*found.notices, *by_later_releases)),
        next_check_at=soonest(decision.situation, decision.next_check_at, *found.notice_deadlines),
    )


def _situation(evidence: Evidence, state: RunState, policy: Policy, now: float) -> Situation:
    job, before, probe = evidence.job, state.phase, NOTHING_SHOWN
    if not job.ended:
        if state.phase.phase_since != job.phase_since:
            state = state.entering(job)
            before = state.phase
            # A job that is winding up may yet fail, and how it had been doing then decides its restart.
            for detector in () if state.last_training else (*STALLS, *NOTICES):
                state = detector.store(state, None)
        state, probe = learn(state, evidence, policy, now)
    known = with_delay(state.phase.hosts, evidence.hosts or {}, now)
    if (reading := evidence.readings.get(Source.HOSTS)) and reading.read_through is None:
        hosts = Activity(Load.UNKNOWN, f"unreadable ({reading.error or 'not read to its end'})")
    else:
        hosts = assess(job, evidence.hosts, known, policy.settings, now)
    hosts = with_probe(hosts, probe, state.phase.probe, evidence, policy.settings)
    state = replace(state, phase=replace(state.phase, hosts=with_stretch(known, hosts)))
    return Situation(evidence=evidence, policy=policy, state=state, before=before, hosts=hosts, now=now, probe=probe)


def _is_stopping(s: Situation) -> bool:
    """Whether a stop is under way. A job that is still in progress long after an accepted one is judged again."""
    requested_at = s.state.stop_requested_at
    return s.job.status == "Stopping" or (requested_at is not None and s.now < requested_at + s.settings.stop_timeout)


def _judge(s: Situation, found: _Found) -> Decision:
    if _is_stopping(s):
        return Decision(Verdict.STOPPING, "the job is stopping", s, s.state, s.now + 5 * MINUTE)
    is_certain = any(not kind.rests_on_silence for kind in found.stalls)
    if not (s.job.training or is_certain):
        # The event for the start of Training may never come, so it is looked for as often as a stall could follow it.
        wait = max(MINUTE, min(s.settings.check_every, shortest_stall(s.policy)))
        return Decision(Verdict.WAITING, f"the job is in {s.job.phase}", s, s.state, s.now + wait)
    stalls, deadlines = found.stalls, [*found.stall_deadlines, _catch_up_at(s)]
    if is_certain:
        return escalate(s, {kind: each for kind, each in stalls.items() if not kind.rests_on_silence}, deadlines)
    if stalls and not _cannot_tell(s):
        clues, (kind, stall) = Stall(s), next(iter(stalls.items()))
        looping = stall.code == crash_loop.CODE or crash_loop.is_looping(clues, found.state)
        diagnosis = diverged.cause_of(stall) if kind is diverged.KIND else diagnose(clues, looping=looping)
        stalls = stalls | {kind: replace(stall, advice=stall.advice or diagnosis.cure)}
        return replace(escalate(s, stalls, deadlines), diagnosis=diagnosis)
    if _lately_throttled(s):
        deadlines.append(s.now + MINUTE)
    if stalls or _unfinished(s):
        deadlines.append(_read_again_at(s))
    if stalls:
        return stand_down(Decision(Verdict.BLIND, unreadable_words(s), s, s.state, soonest(s, *deadlines)))
    if s.policy.threshold is not None:
        deadlines.append(s.now + max(SOONEST_RETRY, s.policy.threshold))
    verdict = Verdict.HEALTHY if s.has_progressed and s.quiet_for < s.settings.check_every else Verdict.QUIET
    return stand_down(Decision(verdict, _why_not_stalled(s), s, s.state, soonest(s, *deadlines)))


def _why_not_stalled(s: Situation) -> str:
    if s.threshold is not None:
        return f"last progress {span(s.quiet_for)} ago, within the threshold of {span(s.threshold)}"
    if s.has_progressed:
        return f"last progress {span(s.quiet_for)} ago, and it may pause for {span(s.waits.patience)}"
    return s.quiet_words


def _unfinished(s: Situation) -> bool:
    lately = s.now - s.settings.blind_after
    return any(s.phase.of(source).error is None and since > lately for source, since in s.unread.items())


def _lately_throttled(s: Situation) -> bool:
    """Whether a read was throttled just now. It is tried again soon, so that two do not add up to a `blind` alert."""
    lately = s.now - s.settings.blind_after
    return any(s.phase.of(source).failure == ReadFailure.THROTTLED and at > lately for source, at in s.unread.items())


def _cannot_tell(s: Situation) -> bool:
    """Whether silence may be Stallwatch's own: a read is unfinished, has just failed, or failed where it mattered."""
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
    """When to read on in a log that is too long for one check, and showed no progress in what was read."""
    # Where progress does not settle the matter, a stop needs reads so close together that each is whole.
    fell_behind = (s.phase.of(Source.LOGS).skipped_until or 0) > (s.phase.whole_log_since or s.now)
    if fell_behind and s.limit and s.policy.stopping and not s.logs.too_fast:
        return s.now + MINUTE
    # No read is soon enough, so it is searched for a step only until one is found or the alert has gone out.
    if s.logs.too_fast and (s.logs.progress or s.phase.episode):
        return None
    logs = s.evidence.readings.get(Source.LOGS)
    # A stop needs the whole quiet time read, so the pace is kept up after one read has caught up.
    known = s.phase.of(Source.LOGS) if s.policy.stopping else logs
    behind = known is not None and (known.skipped_until or 0) > s.phase.quiet_since
    return s.now + MINUTE if behind else None


def _with_recovery(decision: Decision, *, is_stalled: bool) -> Decision:
    s, state = decision.situation, decision.state
    since = state.stalled_since if s.state.owes_recovery else None
    if decision.verdict is Verdict.STALLED:
        lost = (decision.stall and decision.stall.time_lost) or s.quiet_for
        return replace(decision, state=replace(state, stalled_since=since or s.now - lost))
    # Progress that came to light late is no recovery if the job has stalled again since.
    if not s.state.owes_recovery or not s.new_progress or is_stalled:
        return decision
    resumed_at = s.new_progress[0]
    lasted = max(0, resumed_at - (since or s.before.quiet_since))
    reason = f"progress is back, after a stall of {span(lasted)}"
    recovery = Finding(RECOVERED, "recovered", reason, time_lost=lasted, resumed_at=resumed_at)
    state = replace(state, owes_recovery=False, stalled_since=None)
    return replace(decision, alerts=(recovery, *decision.alerts), state=state)
