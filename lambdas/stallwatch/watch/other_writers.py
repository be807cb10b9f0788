"""Looks for another running job that writes to the checkpoints which a restart would load."""

from __future__ import annotations

import logging

from stallwatch.aws.clients import AWS_ERRORS
from stallwatch.model.job import Job
from stallwatch.rules.decision import Decision
from stallwatch.rules.restart_gate import refusal_before_stop
from stallwatch.store.live_runs import live_run_ids, load_runs
from stallwatch.store.table import Table

log = logging.getLogger(__name__)


def other_writer(table: Table, decision: Decision) -> str | None:
    """That job's name. This reads every running job's row, so it is done only as a restart is being promised."""
    job, episode = decision.situation.job, decision.state.phase.episode
    stops = decision.stop and not (episode and episode.stop_failure)
    # A prefix with the job's name is in use elsewhere only if someone has cloned the job since its warning.
    warns = decision.alerts and decision.stop_plan.stop_at is not None and job.may_share_checkpoints
    if not (stops or warns) or refusal_before_stop(decision):
        return None
    try:
        others = load_runs(table, [run for run in live_run_ids(table) if run != job.run_id])
        return next((run.job.name for run in others if run.job and _writes_among(run.job, job)), None)
    except AWS_ERRORS as error:
        # Neither the warning nor the stop may wait for this, and the times of the writes are still looked at.
        log.warning("Could not look for other jobs with the same checkpoints: %s", error)
        return None


def _writes_among(other: Job, job: Job) -> bool:
    if other.status != "InProgress" or other.restart_name == job.name:
        return False
    return bool(other.checkpoint_uri and job.checkpoint_uri and other.checkpoint_uri.startswith(job.checkpoint_uri))
