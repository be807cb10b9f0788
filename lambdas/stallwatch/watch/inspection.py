"""Gathers the evidence on one run and decides. `stallwatch explain` uses it too."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, replace

from stallwatch.actions.guards import read_guards
from stallwatch.aws.clients import AWS_ERRORS, Aws, failure_of
from stallwatch.config.policy import policy_for
from stallwatch.config.settings import Settings
from stallwatch.config.team_policies import without_unused_tags
from stallwatch.model.evidence import Evidence, Guards, Outage, ReadFailure, Reading, Source
from stallwatch.model.job import DELETED, Job, name_of_run
from stallwatch.model.run import Run
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.parsers.description import with_tags
from stallwatch.rules.decide import decide
from stallwatch.rules.decision import Decision
from stallwatch.rules.endings import awaits_post_mortem
from stallwatch.rules.findings import RECOVERED, Finding
from stallwatch.signals.gather import Gathered, Gatherer
from stallwatch.signals.source import failed_reading
from stallwatch.signals.status import read_job, read_tags
from stallwatch.store.queue import BACKSTOP, Request
from stallwatch.store.quotas import DescribeQuota, Urgency
from stallwatch.store.resources import StackResources
from stallwatch.store.runs import admit_run
from stallwatch.watch.describing import need_to_confirm, need_to_describe
from stallwatch.watch.failures import post_mortem, with_obstacles
from stallwatch.watch.family import with_family_pauses
from stallwatch.watch.fleet import last_outage, survey
from stallwatch.watch.lineage import with_lineage
from stallwatch.watch.other_writers import other_writer
from stallwatch.watch.own_restarts import with_claims

log = logging.getLogger(__name__)

# Status and tags read within this many seconds count as read just now.
JUST_NOW = 3
# Only a job that has ended can be deleted, so "not found" of a running one is believed only after this long.
DOUBT_NOT_FOUND_FOR = HOUR
# A job that has ended may well be gone, but one wrong answer must not end its restart.
_DOUBT_BEFORE_A_RESTART = 5 * MINUTE


@dataclass
class Inspection:
    """`run` is kept up to date with the job's description and the cursors. It is not saved."""

    aws: Aws
    settings: Settings
    run: Run
    deadline: float
    # None: nothing is deployed.
    resources: StackResources | None
    # For `explain`: every source is read, and the row on outages is left as it is.
    everything: bool = False
    _updated: bool = False
    _status: Reading | None = None
    _recovery: tuple[Finding, ...] = ()

    def update_description(self, changed: bool = False) -> Urgency | None:
        """Describes the job if it needs that and the quota has room. Returns the need, if it is left unmet."""
        self._updated = True
        if changed:
            self.run = replace(self.run, refreshed_at=0)
        need = need_to_describe(self.run, self.settings, time.time())
        if need and self._refresh(need):
            return None
        if need is Urgency.NEWS or not self._tags_have_changed():
            return need
        self.run = replace(self.run, refreshed_at=0)
        return None if self._refresh(Urgency.NEWS) else Urgency.NEWS

    def decide(self) -> Decision | None:
        """None if the job has never been found."""
        if not self._updated:
            self.update_description()
        if (job := self._job()) is None:
            return None
        # What a person has said to expect may be undone at any time.
        if self.run.summary is None or self.run.state.expected_pause:
            self._ask_family(job)
        if self.resources:
            self.run = with_lineage(self.resources, self.run, job)
            self.run = with_claims(self.resources, self.run, job) if not self.everything else self.run
        if failure := self._decide_failure(job):
            return failure
        gatherer = self._gatherer(job, time.time())
        gathered = gatherer.gather(self.run.state, self.run.cursors)
        decision = self._decide(gatherer, gathered.evidence)
        if decision.needs_hosts:
            gathered = replace(gathered, evidence=gatherer.with_hosts_at_length(gathered.evidence, decision.state))
            decision = self._decide(gatherer, gathered.evidence)
        if decision.alerts or decision.stall:
            first, need = gathered, need_to_confirm(decision)
            decision, gathered = self._confirm(gatherer, first, need)
            # The guards have brought news, and there was no room for a routine description.
            if self._status is None and need_to_confirm(decision) is Urgency.URGENT:
                decision, gathered = self._confirm(gatherer, first, Urgency.URGENT)
            # If its event was lost, a failure first shows here.
            if failure := self._decide_failure(decision.situation.job):
                return failure
        self.run = replace(self.run, cursors=gathered.cursors)
        return replace(decision, alerts=(*self._recovery, *decision.alerts))

    @property
    def status_is_fresh(self) -> bool:
        return self._status is not None and self._status.error is None

    def _gatherer(self, job: Job, now: float) -> Gatherer:
        """The job's policy is resolved here, once for each description of it."""
        policy = policy_for(job, self.settings)
        return Gatherer(
            aws=self.aws, job=job, policy=policy, now=now, deadline=self.deadline, everything=self.everything
        )

    def _confirm(self, gatherer: Gatherer, gathered: Gathered, need: Urgency) -> tuple[Decision, Gathered]:
        """Before anything is said or done, the status and tags are read again, after the slower sources."""
        evidence = gatherer.with_hosts(gathered.evidence)
        if self._status is None or time.time() - self.run.refreshed_at > JUST_NOW:
            self._refresh(need)
        if (job := self._job() or evidence.job) != evidence.job:
            gatherer = self._gatherer(job, gatherer.now)
            gathered = gatherer.gather(self.run.state, self.run.cursors)
            evidence = gatherer.with_hosts(gathered.evidence)
        guards = read_guards(self.resources, gatherer.policy) if self.resources else Guards()
        self._ask_family(job)
        decision = self._decide(gatherer, evidence := replace(evidence, guards=guards))
        if decision.stall and (outage := self._outage(decision)) and gatherer.now < outage.held_until:
            self.run = replace(self.run, state=replace(self.run.state, met_outage=True))
            decision = self._decide(gatherer, evidence := replace(evidence, outage=outage))
        if self.resources and not self.everything and (other := other_writer(self.resources.table, decision)):
            self.run = replace(self.run, state=replace(self.run.state, checkpoints_shared_with=other))
            decision = self._decide(gatherer, evidence)
        return decision, gathered

    def _decide_failure(self, job: Job) -> Decision | None:
        """None unless the job has failed, and that has yet to be dealt with."""
        if self.everything or not awaits_post_mortem(job, self.run.state):
            return None
        if not (gatherer := self._gatherer(job, time.time())).policy.watched:
            return None
        decision = post_mortem(gatherer, self.run)
        return with_obstacles(self.resources.table, decision) if self.resources else decision

    def _ask_family(self, job: Job) -> None:
        if self.resources:
            table, state = self.resources.table, self.run.state
            state = with_family_pauses(table, self.settings, job, state, renew=not self.everything)
            self.run = replace(self.run, state=state)

    def _outage(self, decision: Decision) -> Outage | None:
        s, episode = decision.situation, decision.state.phase.episode
        if self.resources is None:
            return None
        if self.everything:
            return last_outage(self.resources.table)
        onset = (episode and episode.onset) or s.onset
        return survey(self.resources.table, self.settings, s.job, onset, newly_stalled=s.phase.episode is None)

    def _decide(self, gatherer: Gatherer, evidence: Evidence) -> Decision:
        if self._status is not None:
            evidence = replace(evidence, readings={**evidence.readings, Source.STATUS: self._status})
        # The job is judged as of when reading began: time spent reading is not time known to be quiet.
        return decide(evidence, self.run.state, gatherer.policy, gatherer.now)

    def _job(self) -> Job | None:
        """Until SageMaker says what came of a stop, the job may be stopping, and nothing more is said of its stall."""
        job = self.run.job
        return replace(job, status="Stopping") if job and self.run.stop_attempt and not self.status_is_fresh else job

    def _tags_have_changed(self) -> bool:
        """They are read as often as refresh_every says, whether or not the job is described."""
        job, read_at = self.run.job, max(self.run.refreshed_at, self.run.tags_read_at)
        if job is None or time.time() - read_at < self.settings.refresh_every:
            return False
        try:
            tags = read_tags(self.aws, job.arn)
        except AWS_ERRORS:
            return True
        self.run = replace(self.run, tags_read_at=time.time())
        return without_unused_tags(with_tags(job, tags), self.settings.policies) != job

    def _refresh(self, need: Urgency) -> bool:
        """False if it must wait for room in the quota."""
        quota = DescribeQuota(self.resources.table) if self.resources and self.resources.may_write else None
        if quota and not quota.take(need):
            return False
        try:
            job = read_job(self.aws, name_of_run(self.run.id))
        except AWS_ERRORS as error:
            if quota and failure_of(error) is ReadFailure.THROTTLED:
                quota.note_throttling()
                if self.run.job is None:
                    return False
            if self.run.job is None:
                raise
            self._status = failed_reading(Source.STATUS, error)
        else:
            self._take_description(job)
        return True

    def _take_description(self, job: Job | None) -> None:
        known = self.run.job
        if job is None and self._doubt_not_found():
            self._status = Reading(error="ResourceNotFound", failure=ReadFailure.NOT_FOUND)
            return
        if job and known is None and job.run_id != self.run.id and job.status == "InProgress" and self.resources:
            # This row came from an event, whose creation time is not that of the job which now has the name.
            admit_run(self.resources.table, job.run_id, due=int(time.time()) + BACKSTOP)
            self.resources.queue.send(Request(job.run_id))
        if job is None or job.run_id != self.run.id:
            job = known and replace(known, status=DELETED)
        elif known:
            job = replace(job, other_fields=known.other_fields)
        job = job and without_unused_tags(job, self.settings.policies)
        self.run = replace(self.run, job=job, refreshed_at=time.time(), missing_since=None)
        self._status = Reading(read_through=self.run.refreshed_at)
        if known and job and known.training and job.phase_since != known.phase_since:
            self._close_phase(known, job)

    def _doubt_not_found(self) -> bool:
        run, now = self.run, time.time()
        since = run.missing_since or now
        self.run = replace(run, missing_since=since)
        if run.restart or (run.stop_attempt and run.stop_attempt.restart):
            return now < since + _DOUBT_BEFORE_A_RESTART
        was_ending = run.stop_attempt or (run.job and run.job.status != "InProgress")
        return not was_ending and now < since + DOUBT_NOT_FOUND_FOR

    def _close_phase(self, before: Job, after: Job) -> None:
        """A stalled job may have come back just before its phase ended. That is news, and a pause to learn."""
        run = self.run
        # What a job saves as it is stopped, or as it fails, is no recovery.
        if run.state.phase.episode is None or run.stop_attempt or after.status not in ("InProgress", "Completed"):
            return
        gatherer = self._gatherer(before, time.time())
        evidence = gatherer.gather(run.state, run.cursors).evidence
        readings = {
            source: replace(reading, progress=[at for at in reading.progress if at <= after.phase_since])
            for source, reading in evidence.readings.items()
        }
        closing = decide(replace(evidence, readings=readings), run.state, gatherer.policy, gatherer.now)
        if recovery := tuple(finding for finding in closing.alerts if finding.kind is RECOVERED):
            self._recovery, self.run = recovery, replace(run, state=replace(closing.state, told=run.state.told))
