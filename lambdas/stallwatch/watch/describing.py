"""Says when a job needs to be described again, and how badly."""

from __future__ import annotations

from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Source
from stallwatch.model.run import Run
from stallwatch.rules.decision import Decision, Verdict
from stallwatch.store.quotas import Urgency

# In times refresh_every. Between these, only its tags are read.
_DESCRIBE_HEALTHY_EVERY = 4


def need_to_describe(run: Run, settings: Settings, now: float) -> Urgency | None:
    """None: the stored description will do. One that is known to be out of date has a `refreshed_at` of 0."""
    job, age = run.job, now - run.refreshed_at
    stopping = run.state.stop_requested_at is not None
    owes = run.outbox or run.tag_owed or run.restart or run.unfiled
    if run.stop_attempt or run.state.phase.of(Source.STATUS).error:
        return Urgency.URGENT
    if job is None or not run.refreshed_at or stopping:
        return Urgency.URGENT if owes else Urgency.NEWS
    if not job.training or job.serverless or job.reported_step is not None:
        # However unlucky a job is at the quota, a lost event hides its training for no longer than this.
        overdue = age >= settings.refresh_every * _DESCRIBE_HEALTHY_EVERY
        return Urgency.URGENT if owes else Urgency.NEWS if overdue else Urgency.ROUTINE
    # A job that shows progress is still training, and it is described again before anything is said or done.
    healthy = run.summary is not None and run.summary.verdict == Verdict.HEALTHY
    return Urgency.ROUTINE if age >= settings.refresh_every * (_DESCRIBE_HEALTHY_EVERY if healthy else 1) else None


def need_to_confirm(decision: Decision) -> Urgency:
    """A job that is only still stalled may stay so for days."""
    acts = decision.alerts or decision.stop_plan.is_due(decision.situation.now)
    return Urgency.URGENT if acts else Urgency.ROUTINE
