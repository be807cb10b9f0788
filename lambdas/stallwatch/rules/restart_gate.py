"""Whether a job that Stallwatch stops is then submitted again, and if not, why."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from stallwatch.config.deployment import STOPPED_BY_HAND_TAG, passes_to_restart
from stallwatch.config.policy import Policy
from stallwatch.config.tags import has_own_stamp
from stallwatch.model.diagnosis import Cause
from stallwatch.model.job import Job, Orchestrator
from stallwatch.model.lineage import lineage_tags
from stallwatch.model.phrases import span
from stallwatch.model.restart import PendingRestart
from stallwatch.model.units import MINUTE
from stallwatch.parsers.description import with_tags
from stallwatch.rules.decision import Decision

# SageMaker gives a script this long to end, and it counts as run time.
STOPPING_TIME = 2 * MINUTE
# The new job's downloads count as run time too, so with less than this it would be paid for and gain nothing.
LEAST_RUNTIME = 10 * MINUTE
# A checkpoint can reach S3 this long after the job went still. A later one is another job's.
_UPLOAD_TIME = 10 * MINUTE
# A job that shows no step needs longer than this to earn a checkpoint.
_SHORTEST_WORK = 3 * MINUTE
_FUTILE = {
    Cause.DISK_FULL: "its disk would fill up again",
    Cause.OUT_OF_MEMORY: "it would run out of memory again",
    Cause.SCRIPT_ENDED: "its script seems to have ended, so there is no more training to do",
    Cause.PIPE_MODE: "it would wait on the same pipe again",
}
_ORCHESTRATORS: dict[str, str] = {
    Orchestrator.TUNING: "a tuning job",
    Orchestrator.AUTOML: "an AutoML job",
    Orchestrator.LABELING: "a labeling job",
    Orchestrator.PIPELINES: "SageMaker Pipelines",
    Orchestrator.STEP_FUNCTIONS: "Step Functions",
    Orchestrator.BATCH: "AWS Batch",
}


class NoRestartCode(StrEnum):
    RESTARTS_OFF = "restarts_off"
    ORCHESTRATED = "orchestrated"
    ROLE_NOT_LISTED = "role_not_listed"
    TOO_MANY_RESTARTS = "too_many_restarts"
    NO_RUNTIME_LEFT = "no_runtime_left"
    VOLUME_KEY_NOT_LISTED = "volume_key_not_listed"
    LEAVES_POLICY = "leaves_policy"
    CAUSE = "cause"
    NO_CHECKPOINT = "no_checkpoint"
    SHARED_CHECKPOINTS = "shared_checkpoints"
    # These come to light only after the stop.
    NOT_STOPPED = "not_stopped"
    STOPPED_BY_PERSON = "stopped_by_person"
    STOP_UNPROVEN = "stop_unproven"
    RECORD_LOST = "record_lost"


class NoRestart(NamedTuple):
    code: NoRestartCode
    why: str


def refusal_before_stop(decision: Decision) -> NoRestart | None:
    """None: once stopped as planned, the job will be restarted."""
    s = decision.situation
    ends_at = max(s.now, decision.stop_plan.stop_at or 0) + STOPPING_TIME
    if refusal := _not_eligible(s.job, s.policy, ends_at):
        return refusal
    return futility(decision)


def futility(decision: Decision) -> NoRestart | None:
    """Why a restart would be no use, whoever made it."""
    s, saved_at, diagnosis = decision.situation, decision.state.checkpoint_at, decision.diagnosis
    if diagnosis and (why := _FUTILE.get(diagnosis.underlying or diagnosis.cause)):
        return NoRestart(NoRestartCode.CAUSE, why)
    if s.job.checkpoint_uri is None:
        return NoRestart(NoRestartCode.NO_CHECKPOINT, "it has no CheckpointConfig, so it would begin again")
    if saved_at is None:
        return NoRestart(NoRestartCode.NO_CHECKPOINT, "this run has written no checkpoint, so it would get no further")
    if other := decision.state.checkpoints_shared_with:
        return NoRestart(NoRestartCode.SHARED_CHECKPOINTS, f"the job {other} uses its checkpoint prefix too")
    if s.job.may_share_checkpoints and not _worked_at(decision, saved_at):
        return NoRestart(NoRestartCode.SHARED_CHECKPOINTS, "another job seems to write to its checkpoint prefix")
    return None


def _worked_at(decision: Decision, saved_at: float) -> bool:
    """The job was at work when that checkpoint was written, so it may have been the writer."""
    s, phase = decision.situation, decision.state.phase
    if saved_at < phase.phase_since:
        return True  # That was before a spot interruption, and nothing is kept of those times.
    still_since = (phase.episode and phase.episode.onset) or s.onset
    if saved_at > still_since + _UPLOAD_TIME:
        return False
    if phase.first_progress_at is None:
        return still_since > phase.phase_since + _SHORTEST_WORK
    return saved_at > phase.first_progress_at - _SHORTEST_WORK


def refusal_after_stop(job: Job, policy: Policy, pending: PendingRestart) -> NoRestart | None:
    """Of a job that has ended, as SageMaker describes it now."""
    if job.status != "Stopped":
        return NoRestart(NoRestartCode.NOT_STOPPED, f"the job is {job.status}, and only a stopped job is restarted")
    if has_own_stamp(job, STOPPED_BY_HAND_TAG):
        return NoRestart(NoRestartCode.STOPPED_BY_PERSON, "someone has stopped it by hand")
    if pending.record_lost:
        why = "Stallwatch's record of this run was lost, so it can't make any restart that it announced"
        return NoRestart(NoRestartCode.RECORD_LOST, why)
    if (job.stopping_since or job.phase_since) > pending.stop_began_by:
        why = "it began to stop so long after Stallwatch's request that someone else may have stopped it"
        return NoRestart(NoRestartCode.STOP_UNPROVEN, why)
    return _not_eligible(job, policy, job.phase_since)


def may_have_been_promised(job: Job, policy: Policy) -> bool:
    """Going by the job's description alone, a restart may have been announced, and is yet to be made."""
    stopped = job.phase in ("Stopping", "Stopped") and not has_own_stamp(job, STOPPED_BY_HAND_TAG)
    return stopped and job.checkpoint_uri is not None and _not_eligible(job, policy, job.phase_since) is None


def leaves_its_policy(job: Job, policy: Policy, tags: Mapping[str, str]) -> NoRestart | None:
    """With these tags and its new name, the restart would be watched by other rules, or not at all."""
    if policy.team is None or policy.team.matches(with_tags(replace(job, name=job.restart_name), tags)):
        return None
    why = f"the new job can't be given the name or tags by which the policy {policy.team.name} matches it"
    return NoRestart(NoRestartCode.LEAVES_POLICY, why)


def orchestrated(job: Job) -> NoRestart | None:
    if job.orchestrator is None:
        return None
    owner = _ORCHESTRATORS.get(job.orchestrator, job.orchestrator)
    return NoRestart(NoRestartCode.ORCHESTRATED, f"it belongs to {owner}, which would not know of a new job")


def _not_eligible(job: Job, policy: Policy, ends_at: float) -> NoRestart | None:
    settings = policy.settings
    if not (policy.watched and policy.stopping and policy.restarting):
        return NoRestart(NoRestartCode.RESTARTS_OFF, "restarts are off for this job")
    if refusal := orchestrated(job):
        return refusal
    if job.role not in settings.restart_roles_in(job.account):
        return NoRestart(NoRestartCode.ROLE_NOT_LISTED, "its role is not in the restart_roles setting")
    if job.restart_number >= settings.max_restarts:
        why = f"it has had as many restarts as the max_restarts setting allows ({settings.max_restarts})"
        return NoRestart(NoRestartCode.TOO_MANY_RESTARTS, why)
    if job.runtime_left_at(ends_at) < LEAST_RUNTIME:
        why = f"the stop leaves less than {span(LEAST_RUNTIME)} of its MaxRuntimeInSeconds"
        return NoRestart(NoRestartCode.NO_RUNTIME_LEFT, why)
    if job.volume_key and not any(key.endswith(f":key/{job.volume_key}") for key in settings.kms_keys):
        why = "its VolumeKmsKeyId is not the ARN or id of a key in the kms_keys setting"
        return NoRestart(NoRestartCode.VOLUME_KEY_NOT_LISTED, why)
    kept = {key: value for key, value in {**job.other_tags, **job.tags}.items() if passes_to_restart(key)}
    lineage = lineage_tags(job.name, job.first_name, job.restart_name, room=0 if job.tags_are_full else 1)
    return leaves_its_policy(job, policy, kept | lineage)
