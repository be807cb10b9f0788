"""Opens, updates and closes a run's incident, in the same value as the state that it follows from."""

from __future__ import annotations

from dataclasses import replace

from stallwatch.model.incident import Incident, IncidentOutcome
from stallwatch.model.job import Job
from stallwatch.model.job_times import MOST_KEPT
from stallwatch.model.money import currency_of
from stallwatch.model.run import Run
from stallwatch.parsers.family import base_name
from stallwatch.rules.decision import Decision, Verdict
from stallwatch.rules.situation import Situation

# The job that `stallwatch selftest` starts has this in its name. It hangs on purpose, so it has no incident.
SELFTEST_NAME = "stallwatch-selftest"
_ENDINGS = {
    "Completed": IncidentOutcome.COMPLETED,
    "Failed": IncidentOutcome.FAILED,
    "Stopped": IncidentOutcome.ENDED_BY_PERSON,
}


def with_incident(run: Run, decision: Decision) -> Run:
    """`run` has the decision's state. Apply it again after an action, which it then takes in."""
    if f"{SELFTEST_NAME}-" in decision.situation.job.name:
        return run
    if run.incident and run.incident.is_open:
        run = _with_edition(run, _followed(run.incident, run, decision))
    if decision.verdict is Verdict.STALLED and not (run.incident and run.incident.is_open):
        run = _with_edition(run, _updated(_opened(run, decision), run, decision))
    if decision.failure and run.incident and run.incident.ending == IncidentOutcome.FAILED:
        # The stall's incident may have been closed before the job's last lines were read.
        run = _with_edition(run, _updated(run.incident, run, decision))
    elif decision.failure:
        opened, s = _updated(_opened(run, decision), run, decision), decision.situation
        run = _with_edition(run, _after_training(opened, s.job, s.now))
    return run


def _with_edition(run: Run, incident: Incident) -> Run:
    if (before := run.incident) == incident:
        return run
    # That a stall has lasted longer is not worth a write. Readers take it from the run's row.
    only_older = before is not None and replace(before, stalled_until=incident.stalled_until) == incident
    incident = replace(incident, edition=incident.edition + 1)
    if before and before.id != incident.id:
        run = replace(run, earlier_stalls=(*run.earlier_stalls, before.times)[-MOST_KEPT:])
    others = (each for each in run.unfiled if each.id != incident.id)
    return replace(run, incident=incident, unfiled=run.unfiled if only_older else (*others, incident))


def _opened(run: Run, decision: Decision) -> Incident:
    s, last, episode = decision.situation, run.incident, run.state.phase.episode
    # A job that goes in circles has been wasting its time for longer than it has been quiet.
    since = s.now - lost if (lost := decision.stall and decision.stall.time_lost) else _still_since(s)
    if decision.failure:
        since = (s.job.left_training_at or s.job.phase_since) - (decision.failure.time_lost or 0)
    return Incident(
        run=run.id,
        number=last.number + 1 if last else 1,
        account=s.job.account,
        region=s.job.region,
        family=s.job.family,
        family_name=s.job.tuning_job or base_name(s.job.first_name),
        training_since=s.phase.phase_since,
        stalled_since=max(since, last.stalled_until if last else 0),
        stalled_until=min(s.now, s.job.phase_since) if s.job.ended else s.now,
        found_at=episode.began_at if episode else s.now,
        instances=s.job.instances,
        currency=currency_of(s.job.region),
        spot=s.job.spot,
        training_plan=s.job.training_plan,
    )


def _still_since(s: Situation) -> float:
    """A job that never shows progress may well have worked until its hosts, or else its log, went still."""
    if s.has_progressed:
        return s.phase.quiet_since
    return s.onset if s.onset > s.phase.quiet_since else s.phase.doubt_at or s.onset


def _updated(incident: Incident, run: Run, decision: Decision) -> Incident:
    s, state = decision.situation, run.state
    incident = replace(incident, work=run.work, hourly_price=run.hourly_price, max_runtime=s.job.max_runtime)
    if (state.stop_requested_at or 0) >= incident.found_at:
        incident = replace(incident, stopped_at=incident.stopped_at or state.stop_requested_at)
    if incident.alerted_at is None and (state.owes_recovery or decision.failure in decision.alerts):
        episode = state.phase.episode
        incident = replace(incident, alerted_at=(episode and episode.alerted_at) or s.now)
    if decision.verdict is not Verdict.STALLED and not decision.failure:
        return incident
    code = decision.stall.code if decision.stall else incident.code or "failed"
    if diagnosis := decision.diagnosis:
        incident = replace(incident, cause=diagnosis.cause, suspects=diagnosis.suspects, where=diagnosis.where)
    return replace(incident, owner=s.policy.owner, policy=s.policy.name, code=code)


def _followed(incident: Incident, run: Run, decision: Decision) -> Incident:
    s, job = decision.situation, decision.situation.job
    if s.phase.episode and s.phase.episode.outlasts_phase and not job.ended:
        incident = replace(incident, training_since=job.phase_since)
    if _stalled_anew(decision) and incident.found_at < s.now:
        if s.new_progress[-1] > incident.found_at:
            return _closed(incident, IncidentOutcome.RECOVERED, s.new_progress[0])
        # Progress from before the stall was found has come to light.
        incident = replace(incident, stalled_since=s.phase.quiet_since)
    resumed_at = None if run.stop_attempt else _resumed_at(incident, decision)
    # A stall that is found now, in a new phase, is the next incident's.
    if job.phase_since == incident.training_since or decision.verdict is not Verdict.STALLED:
        incident = _updated(incident, run, decision)
    if resumed_at is not None and not (incident.stopped_at and job.ended):
        return _closed(incident, IncidentOutcome.RECOVERED, resumed_at)
    if job.phase_since != incident.training_since or job.ended:
        return _after_training(incident, job, s.now)
    incident = replace(incident, stalled_until=s.now) if job.training else incident
    return _closed(incident, IncidentOutcome.UNKNOWN, s.now) if decision.verdict is Verdict.UNWATCHED else incident


def _stalled_anew(decision: Decision) -> bool:
    """Since the last check, which found it stalled, the job has shown progress, and yet it is stalled."""
    s = decision.situation
    is_moving = s.phase.episode is not None and s.phase.episode.outlasts_progress
    return bool(decision.stall and s.before.episode and s.new_progress and not is_moving)


def _resumed_at(incident: Incident, decision: Decision) -> float | None:
    s = decision.situation
    if decision.verdict is Verdict.STOPPING:
        return None
    same_phase = s.job.phase_since == incident.training_since
    announced = next((each.resumed_at for each in decision.alerts if each.resumed_at), None)
    # Progress after an interruption is SageMaker's doing.
    if announced and (same_phase or announced <= (s.job.left_training_at or s.job.phase_since)):
        return announced
    calm = decision.verdict in (Verdict.HEALTHY, Verdict.QUIET) and decision.state.phase.episode is None
    if not (calm and same_phase):
        return None
    # A job that has no progress to show has recovered when what was reported has passed.
    return next(iter(s.new_progress), None if s.has_progressed else s.now)


def _after_training(incident: Incident, job: Job, now: float) -> Incident:
    if (left_at := job.left_training_at or job.phase_since) > incident.training_since:
        incident = replace(incident, stalled_until=max(left_at, incident.stalled_since))
    if not job.ended:
        # Only the final status tells a person's stop from a time limit, or a success from a failure.
        winding_up = job.status == "Stopping" or job.phase == "Uploading"
        return incident if winding_up else replace(incident, ending=IncidentOutcome.INTERRUPTED, ended_at=left_at)
    ending = IncidentOutcome.TIMED_OUT if job.timed_out else _ENDINGS.get(job.status)
    ended_at = job.phase_since if ending else now
    ending = IncidentOutcome.STOPPED if incident.stopped_at else ending or IncidentOutcome.UNKNOWN
    return replace(incident, ending=ending, ended_at=ended_at)


def _closed(incident: Incident, ending: IncidentOutcome, at: float) -> Incident:
    return replace(incident, ending=ending, ended_at=at, stalled_until=max(at, incident.stalled_since))
