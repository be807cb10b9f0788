"""One job's status: what the watchdog last decided, brought up to date with what SageMaker says."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from stallwatch.alerts.evidence import last_step
from stallwatch.client.stored import blindness, last_decision, late_by
from stallwatch.config.deployment import STOPPED_AT_TAG
from stallwatch.config.policy import Policy, policy_for
from stallwatch.config.settings import Settings
from stallwatch.config.tags import has_own_stamp
from stallwatch.model.job import Job, name_of_run
from stallwatch.model.lineage import RESTARTED_FROM_TAG
from stallwatch.model.phrases import on_calendar, span
from stallwatch.model.run import Run
from stallwatch.model.stop_plan import PAUSED, Refusal, snoozed
from stallwatch.model.units import MINUTE
from stallwatch.rules.decision import Verdict
from stallwatch.rules.endings import awaits_post_mortem
from stallwatch.rules.restart_gate import may_be_restarted
from stallwatch.rules.stalls.harmful_restart import SECOND_WRITER, STARTED_OVER

UNSEEN = "unseen"
IN_PROGRESS, ISSUES_FOUND, NO_ISSUES_FOUND, ERROR = "InProgress", "IssuesFound", "NoIssuesFound", "Error"
# If a job's event is lost, listing finds it within five minutes.
_FOUND_WITHIN = 10 * MINUTE


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """The verdict and the quiet time are as of `checked_at`. Times are in UTC."""

    job: str
    verdict: str
    # The word that StalledTrainingRule's RuleEvaluationStatus would hold.
    rule_status: str
    reason: str
    # SageMaker's TrainingJobStatus and SecondaryStatus.
    job_status: str = "InProgress"
    phase: str | None = None
    quiet_seconds: int | None = None
    last_step: str | None = None
    last_progress_at: datetime | None = None
    checked_at: datetime | None = None
    next_check_at: datetime | None = None
    stop_at: datetime | None = None
    why_no_stop: str | None = None
    snoozed_until: datetime | None = None
    stops_paused: bool = False
    ever_stalled: bool = False
    stopped_by_stallwatch: bool = False
    # The watchdog has stopped the job, or it has failed, and the watchdog has yet to submit it again or give up.
    restart_pending: bool = False
    restarted_as: str | None = None
    restarted_from: str | None = None
    # None: too little of its log has been read to tell.
    has_probe: bool | None = None
    # Whatever keeps the watchdog from doing all its work on this job.
    problems: tuple[str, ...] = ()

    @property
    def ended(self) -> bool:
        return self.job_status not in ("InProgress", "Stopping")

    def __str__(self) -> str:
        restart = [f"restarted as {self.restarted_as}"] if self.restarted_as else []
        return f"{self.job}: {self.rule_status} ({self.verdict}: {'; '.join((self.reason, *restart, *self.problems))})"


def status_of(run: Run, job: Job | None, settings: Settings, *, paused: bool, now: float) -> JobStatus:
    """`run` is empty if the job has no row. `job` is the newest description to hand, if there is any."""
    late = late_by(run, now)
    status = JobStatus(
        job=name_of_run(run.id),
        verdict=UNSEEN,
        rule_status=ERROR if late else IN_PROGRESS,
        reason="the watchdog has not checked the job yet",
        next_check_at=_date((run.summary and run.summary.next_check_at) or run.due),
        checked_at=_date(run.summary.checked_at if run.summary else None),
        stops_paused=paused,
        ever_stalled=run.ever_stalled,
        has_probe=run.state.has_probe,
        problems=(f"its check is {span(late)} late",) if late else (),
    )
    if job is None:
        return status
    policy = policy_for(job, settings)
    status = replace(status, job_status=job.status, phase=job.phase, stopped_by_stallwatch=_stopped_it(run, job))
    status = replace(
        status,
        restart_pending=_restart_is_pending(run, job, policy),
        restarted_from=job.tags.get(RESTARTED_FROM_TAG) if job.restart_number else None,
    )
    if job.ended:
        return _ended(status, run, job, policy)
    if not policy.watched:
        reason = f"the job is not watched, because of {why_unwatched(policy, settings, job)}"
        return replace(status, verdict=Verdict.UNWATCHED.value, rule_status=ERROR, reason=reason)
    snoozed_until = _date(policy.snooze_until) if policy.snoozed(now) else None
    status = replace(status, snoozed_until=snoozed_until, problems=(*status.problems, *policy.problems))
    if run.summary is None and run.due is None and now - job.created_at > _FOUND_WITHIN:
        status = replace(status, problems=(*status.problems, f"the job is {span(now - job.created_at)} old"))
    return _held(_running(status, run, job, settings), run)


def why_unwatched(policy: Policy, settings: Settings, job: Job) -> str:
    if policy_for(job, replace(settings, job_prefixes=())).watched:
        return "the job_prefixes setting"
    return policy.origins.get("watch", "the watch setting, which asks for a stallwatch: tag")


def _restart_is_pending(run: Run, job: Job, policy: Policy) -> bool:
    if _stopped_it(run, job):
        return bool(run.restart or (run.stop_attempt and run.stop_attempt.restart))
    is_undecided = run.due is not None and awaits_post_mortem(job, run.state) and may_be_restarted(job, policy)
    return is_undecided or (run.restart is not None and run.restart.after_failure)


def _stopped_it(run: Run, job: Job) -> bool:
    # The attempt is stored before the call, so it is there even while the check that made it is still at work.
    attempted = run.stop_attempt is not None and job.status in ("Stopping", "Stopped")
    # The tag speaks only for a stopped job whose row has expired.
    tagged = run.summary is None and job.status == "Stopped" and has_own_stamp(job, STOPPED_AT_TAG)
    return run.state.stop_requested_at is not None or attempted or tagged


def _ended(status: JobStatus, run: Run, job: Job, policy: Policy) -> JobStatus:
    reason, word, problems = f"the job is {job.status}", NO_ISSUES_FOUND, policy.problems
    if status.stopped_by_stallwatch and job.status != "Completed":
        code = run.incident.code if run.incident else None
        why = next((kind.headline for kind in (STARTED_OVER, SECOND_WRITER) if kind.name == code), "had stalled")
        reason, word = f"Stallwatch stopped the job, which {why}", ISSUES_FOUND
    elif run.state.owes_recovery and job.status != "Completed":
        reason, word = f"the job stalled, showed no more progress, and is {job.status}", ISSUES_FOUND
    elif run.summary is None or not policy.watched:
        reason, word = f"{reason}, and the watchdog has no record of watching it", ERROR
    elif problems:
        word = ERROR
    elif run.ever_stalled:
        reason += "; it stalled on the way and recovered"
    verdict = Verdict.ENDED.value
    return replace(status, verdict=verdict, rule_status=word, reason=reason, problems=problems, next_check_at=None)


def _running(status: JobStatus, run: Run, job: Job, settings: Settings) -> JobStatus:
    last, summary = last_decision(run, settings), run.summary
    cannot_judge = bool(status.problems)
    # A job that has just been opted in still has its old verdict.
    if last is not None and summary is not None and summary.verdict != Verdict.UNWATCHED:
        s, blind = last.situation, blindness(last)
        # One unreadable source does not matter while another shows progress.
        cannot_judge |= blind is not None and summary.verdict != Verdict.HEALTHY
        status = replace(
            status,
            verdict=summary.verdict,
            reason=summary.reason,
            quiet_seconds=max(0, round(s.quiet_for)) if s.job.training else None,
            last_step=last_step(s),
            last_progress_at=_date(run.state.phase.last_progress_at),
            stop_at=_date(summary.stop_at),
            why_no_stop=summary.why_no_stop,
            problems=(
                *status.problems,
                *filter(
                    None, [blind.reason if blind and summary.verdict != Verdict.BLIND else None, _stop_failure(run)]
                ),
            ),
        )
    stalled = status.verdict == Verdict.STALLED
    if job.status == "Stopping" or (stalled and status.stopped_by_stallwatch):
        reason = "Stallwatch has asked SageMaker to stop it" if status.stopped_by_stallwatch else "the job is stopping"
        status = replace(status, verdict=Verdict.STOPPING.value, reason=reason, stop_at=None, why_no_stop=None)
    if status.verdict == Verdict.STOPPING:
        stalled = status.stopped_by_stallwatch or run.state.owes_recovery
    return replace(status, rule_status=ISSUES_FOUND if stalled else ERROR if cannot_judge else IN_PROGRESS)


def _stop_failure(run: Run) -> str | None:
    return run.state.phase.episode.stop_failure if run.state.phase.episode else None


def _held(status: JobStatus, run: Run) -> JobStatus:
    """A snooze or a pause begins and ends at once, though the next check has yet to record it."""
    paused = PAUSED if status.stops_paused else None
    held = snoozed(status.snoozed_until.timestamp()) if status.snoozed_until else paused
    if held and status.stop_at:
        return replace(status, stop_at=None, why_no_stop=held.why_not)
    was_held = status.why_no_stop and run.summary and run.summary.no_stop_code in (Refusal.SNOOZED, Refusal.PAUSED)
    return replace(status, why_no_stop=held.why_not if held else None) if was_held else status


def _date(moment: float | None) -> datetime | None:
    return None if moment is None else datetime.fromtimestamp(int(on_calendar(moment)), UTC)
