"""What must hold whatever fails. It is judged from what the jobs truly did and what reached AWS."""

from collections import Counter, defaultdict
from itertools import pairwise

from stallwatch.config.deployment import STOPPED_AT_TAG, STOPPED_REASON_TAG
from stallwatch.model.codec import decode
from stallwatch.model.incident import Incident
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.store.table import row_from
from stallwatch_sandbox import EMAIL, Killed
from tests.faults.fleet import accepted_stops, data

COUNTDOWN = 15 * MINUTE
# The longest wait between two checks, and a very late run's wait to be queued again.
CATCH_UP = 15 * MINUTE
# SageMaker can't create a job on a condition, so one submitted this shortly before the request can't be ruled out.
UNSEEN_FOR = 5


def assert_invariants(world, subjects, steps, faults_end):
    owed, filed = alerts_stored(steps), incidents_filed(world)
    met_outage = any((step.saved_run or {}).get("memory", {}).get("met_outage") for step in steps)
    faults_end = max([faults_end, *(each.resubmission.paused_until for each in subjects if each.resubmission)])
    for subject in subjects:
        only_a_hung_job_is_stopped(world, subject)
        an_automatic_stop_follows_a_warning(world, subject)
        a_hang_is_handled_once_the_faults_end(world, subject, faults_end)
        a_restart_makes_one_job_and_is_reported(world, subject, filed, steps)
        # The one `outage` alert takes back every promise.
        if not (met_outage and subject.stopped_by_person_at):
            a_promised_restart_is_made_or_taken_back(subject)
        a_stop_is_reported_and_tagged(world, subject)
        nothing_is_said_twice_in_other_words(subject, owed, met_outage)
        each_stall_is_one_incident(world, subject, filed)
    assert_invariants_of_any_fleet(world, steps)


def assert_invariants_of_any_fleet(world, steps):
    no_restart_is_a_second_writer(world, steps)
    no_incident_is_lost_or_made_up(steps, incidents_filed(world))
    no_alert_is_lost(world, alerts_stored(steps))
    each_alert_is_an_event(world, alerts_stored(steps))
    an_alert_is_repeated_only_after_a_crash(steps)
    the_cap_holds(world)
    only_injected_faults_are_logged(world, steps)


def alerts_stored(steps):
    return {message["id"]: message for step in steps for message in (step.saved_run or {}).get("outbox", ())}


def heard(subject, kind):
    return [message for message in subject.job.messages if message.kind == kind and EMAIL in message.recipients]


def told(subject, *kinds):
    """Its alerts in order, without the copies that a crash may bring."""
    alerts = {data(each)["id"]: data(each) for each in subject.job.messages if EMAIL in each.recipients}
    return [alert for alert in alerts.values() if not kinds or alert["kind"] in kinds]


def only_a_hung_job_is_stopped(world, subject):
    stops = accepted_stops(world, subject.job)
    if subject.stopped_after is None:
        assert not subject.job.stops, f"{subject.job.name} must not be stopped"
    assert all(t > subject.hangs_at for t in stops), f"{subject.job.name} was stopped before it hung"


def an_automatic_stop_follows_a_warning(world, subject):
    warnings = [message.t for message in heard(subject, "stalled") if data(message)["stop_at"]]
    for stopped in subject.job.stops if subject.automatic else ():
        assert any(subject.hangs_at < t <= stopped - COUNTDOWN for t in warnings), f"{subject.job.name} had no warning"


def a_hang_is_handled_once_the_faults_end(world, subject, faults_end):
    name = subject.job.name
    if subject.stopped_by_person_at:
        return
    if subject.hangs_at is None:
        # While its status can't be read, a job that has left Training looks stalled, and it never recovers.
        stalled = [
            message for message in heard(subject, "stalled") if not _had_left_training(world, subject, message.t)
        ]
        assert not stalled or heard(subject, "recovered"), f"{name} was left as stalled"
    elif subject.stopped_after is None:
        assert any(message.t <= faults_end + CATCH_UP for message in heard(subject, "stalled")), f"{name} was missed"
    else:
        due = max(_free_to_stop_at(world, subject, faults_end), subject.hangs_at + subject.stopped_after) + CATCH_UP
        held_back = any("the cap of" in message.email for message in heard(subject, "stop_failed"))
        held_back = held_back or (heard(subject, "stop_failed") and _cap_was_reached(world))
        allowed = due + (HOUR + 2 * MINUTE if held_back else 0)
        assert any(t <= allowed for t in accepted_stops(world, subject.job)), f"{name} was not stopped in time"


def _had_left_training(world, subject, t):
    """Whether it had finished, or was interrupted, at that time."""
    phases = [phase for phase, began, _ in subject.job.record.phases if began - world.start < t]
    return "Uploading" in phases or phases[-1:] == ["Interrupted"]


def _free_to_stop_at(world, subject, faults_end):
    if not subject.automatic:
        # Once told that it would not be stopped, even a job with its own threshold is owed a warning.
        spared = any(not data(each)["stop_at"] for each in heard(subject, "stalled") + heard(subject, "stop_cancelled"))
        return faults_end + spared * COUNTDOWN
    # By chance, enough of the hangs may begin together to be an outage.
    holds = (message.t + world.settings.outage_hold for message in world.messages if message.kind == "outage")
    return max([faults_end, *holds]) + COUNTDOWN


def _cap_was_reached(world):
    return len(accepted_stops(world)) > world.settings.max_stops_per_hour


def a_stop_is_reported_and_tagged(world, subject):
    stopped, job = bool(accepted_stops(world, subject.job)), subject.job
    assert bool(heard(subject, "stopped")) == stopped, f"{job.name}: its alerts disagree with its stops"
    assert ({STOPPED_AT_TAG, STOPPED_REASON_TAG} <= job.tags.keys()) == stopped, f"{job.name}: so do its tags"


def no_restart_is_a_second_writer(world, steps):
    def prefix(request):
        return request.get("CheckpointConfig", {}).get("S3Uri")

    for step in (each for each in steps if each.applied and each.call.name == "sagemaker:CreateTrainingJob"):
        name, sent_at = step.call.params["TrainingJobName"], round(world.start + step.call.t, 3)
        for other in world.sagemaker.jobs.values():
            was_running = other.created < sent_at - UNSEEN_FOR and not (other.ended and other.phases[-1][1] <= sent_at)
            shares = other.name != name and prefix(other.details) == prefix(step.call.params)
            assert not (shares and was_running), f"{name} was made while {other.name} used its checkpoints"


def a_restart_makes_one_job_and_is_reported(world, subject, filed, steps):
    job, stops = subject.job, accepted_stops(world, subject.job)
    made = [
        each
        for each in world.sagemaker.submissions
        if each.request["TrainingJobName"].startswith(f"{job.name}-restart")
    ]
    failures = {data(message)["reason_code"] for message in heard(subject, "restart_failed")}
    if failures == {"shared_checkpoints"}:
        assert subject.resubmission, f"{job.name} shares its checkpoints with no job"
        assert all(subject.resubmission.job.name in each.email for each in heard(subject, "restart_failed"))
    elif subject.stopped_by_person_at:
        assert failures <= {"not_stopped"}, f"{job.name}: {failures}"
    elif failures:
        # A crash after slow calls leaves no proof of whose stop it was, and then no job is the safe answer.
        stop = next(
            s for s in steps if s.applied and s.call.params == {"TrainingJobName": job.name} and "Stop" in s.call.name
        )
        assert failures == {"stop_unproven"}, f"{job.name}: {failures}"
        assert stops[0] - stop.invocation.t > MINUTE, f"{job.name}: its stop was prompt"
    assert len(made) == (subject.restarts and bool(stops) and not failures), f"{job.name}: {len(made)} restarts"
    names = {each.request["TrainingJobName"] for each in made}
    assert {data(message)["restarted_as"] for message in heard(subject, "restarted")} == names
    assert {incident.restarted_as for incident in filed if incident.job == job.name} - {None} == names
    # SageMaker keeps its times in milliseconds.
    assert all(round(each.at, 3) >= job.record.phases[-1][1] for each in made), f"{job.name} had not stopped yet"


def a_promised_restart_is_made_or_taken_back(subject):
    name, is_promised = subject.job.name, False
    for alert in told(subject):
        if alert["kind"] in ("restarted", "restart_failed"):
            assert is_promised, f"{name}: {alert['kind']} follows no promise"
        if alert["kind"] in ("restarted", "restart_failed", "recovered", "stop_cancelled"):
            is_promised = False
        elif alert["will_restart"] is not None:
            is_promised = alert["will_restart"]
    assert not is_promised, f"{name}: its restart was neither made nor taken back"
    assert len(told(subject, "restarted", "restart_failed")) <= 1, f"{name}: its restart ended twice"


def nothing_is_said_twice_in_other_words(subject, owed, met_outage):
    """Each job stalls once at most. `stalled` is said again only if progress came to light, or the stop has changed."""
    sent = {data(message)["id"]: data(message) for message in subject.job.messages if "sqs" in message.bodies}
    assert sent.keys() <= owed.keys(), f"{subject.job.name}: an alert was sent before it was stored"
    said = Counter(
        (alert["kind"], "warns_of" in owed[id], alert["kind"] in ("stalled", "recovered") and alert["last_progress_at"])
        for id, alert in sent.items()
        if alert["kind"] not in ("blind", "stop_cancelled")
    )
    warnings = [alert for alert in sent.values() if alert["kind"] == "stalled" and alert["stop_at"]]
    withdrawn = sum(alert["kind"] == "stop_cancelled" for alert in sent.values())
    assert withdrawn <= len(warnings), f"{subject.job.name}: a stop was withdrawn twice"
    promises = {(alert["stop_at"], alert["last_progress_at"], "warns_of" in owed[alert["id"]]) for alert in warnings}
    # A stop that a pause withdrew is announced anew, and may be due when it was before.
    assert met_outage or len(warnings) - len(promises) <= withdrawn, f"{subject.job.name}: the same warning twice"
    for (kind, _, _), times in said.items():
        assert times <= (max(1, len(warnings)) if kind == "stalled" else 1), f"{subject.job.name}: {said}"


def incidents_filed(world):
    items = (item for key, item in world.dynamodb.items.items() if key.startswith("incident#"))
    return [decode(Incident, row_from(item).state) for item in items]


def each_stall_is_one_incident(world, subject, filed):
    job = subject.job
    own = [incident for incident in filed if incident.job == job.name]
    # Progress that a fault hid can bring an alert and a recovery before the job's true hang.
    recovered = [incident for incident in own if incident.ending == "recovered" and incident.alerted_at]
    assert len(recovered) == len({data(message)["id"] for message in heard(subject, "recovered")}), own
    hangs = [incident for incident in own if incident.ending != "recovered"]
    hangs = [each for each in hangs if not _had_left_training(world, subject, each.found_at - world.start)]
    if subject.stopped_by_person_at:
        assert [incident.ending for incident in hangs] in ([], ["ended_by_person"]), own
        return
    assert len(hangs) == (subject.hangs_at is not None), f"{job.name}: {own}"
    for incident in hangs:
        stops = accepted_stops(world, job)
        assert incident.ending == ("stopped" if stops else "open"), incident
        assert incident.alerted_at
        assert abs(incident.stalled_since - world.start - subject.hangs_at) <= MINUTE, incident
        assert not stops or abs(incident.stalled_until - world.start - stops[0]) < 1, incident


def no_incident_is_lost_or_made_up(steps, filed):
    """An incident is saved with its run no later than its first alert, and has a row only after that."""
    saved = set()
    for step in steps:
        if run := step.saved_run:
            saved |= {decode(Incident, run["incident"]).id} if "incident" in run else set()
            assert "incident" in run or not {"stalled", "stopped"} & {each["kind"] for each in run.get("outbox", ())}
        elif key := step.incident_key:
            assert key in saved, f"{key} was filed before it was saved"
    assert {incident.id for incident in filed} == saved


def no_alert_is_lost(world, owed):
    lost = owed.keys() - {data(message)["id"] for message in world.messages if EMAIL in message.recipients}
    assert not lost, f"never sent: {[owed[id]['subject'] for id in lost]}"


def each_alert_is_an_event(world, owed):
    """A run's events first appear in the order of its alerts, and none is made up."""
    sent = dict.fromkeys(event["detail"]["id"] for event in world.events.published)
    assert sent.keys() == owed.keys(), [owed.get(id, {}).get("subject", id) for id in sent.keys() ^ owed.keys()]
    job_of = {event["detail"]["id"]: event["detail"]["job"] for event in world.events.published}
    assert sorted(sent, key=job_of.get) == sorted(owed, key=job_of.get)


def an_alert_is_repeated_only_after_a_crash(steps):
    """Each copy but the last must be one whose Publish, or the write that came straight after, was hit by a fault."""
    by_invocation, copies = defaultdict(list), defaultdict(list)
    for step in steps:
        by_invocation[step.invocation].append(step)
    following = {id(step): after for own in by_invocation.values() for step, after in pairwise(own)}
    for step in steps:
        if step.alert_id:
            copies[step.alert_id].append(step)
    for sent in (step for each in copies.values() for step in each[:-1]):
        record = following.get(id(sent))
        unanswered = sent.fault and not sent.answered
        unrecorded = record and record.call.name == "dynamodb:PutItem" and record.fault and not record.applied
        assert unanswered or unrecorded, f"{sent.call.params['Subject']!r} at {sent.call.t} was repeated for no reason"


def the_cap_holds(world):
    """Restarts that would do harm are counted apart."""
    stopped = (data(each) for each in world.messages if each.kind == "stopped" and "sqs" in each.bodies)
    harmful = {alert["job"] for alert in stopped if alert["reason_code"] in ("started_over", "second_writer")}
    for is_harmful in (False, True):
        times = [stop.t for stop in world.stops if stop.accepted and (stop.job in harmful) == is_harmful]
        pairs = zip(times, times[world.settings.max_stops_per_hour :], strict=False)
        assert all(late - early >= HOUR for early, late in pairs), f"over the cap: {times}"


def only_injected_faults_are_logged(world, steps):
    """A handler survives its own bugs by logging them, so they would otherwise pass for injected faults."""
    throttled = [step.call.t for step in steps if step.fault == "throttle" and "DescribeTrainingJob" in step.call.name]
    for invocation in world.invocations:
        # A throttled description uses up the checks' shared allowance, and a job that then waits too long is logged.
        lately = any(-MINUTE <= invocation.t - t <= 2 * MINUTE for t in throttled)
        injected = ("injected", "Rate exceeded", *["quota is used up"] * lately)
        if not isinstance(invocation.error, Killed):
            unexplained = [failure for failure in invocation.failures if not any(word in failure for word in injected)]
            assert not unexplained, f"{invocation.handler} at {invocation.t}: {unexplained}"
