"""Reads as many of a job's sources as its state calls for: few when it is healthy, all when it is quiet."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from stallwatch.aws.clients import Aws
from stallwatch.config.policy import Policy
from stallwatch.config.sources import SOURCES, Api, Cadence, progress_sources
from stallwatch.model.evidence import Evidence, LogReading, Reading, Source
from stallwatch.model.job import Job
from stallwatch.model.state import PhaseState, RunState
from stallwatch.model.units import MINUTE
from stallwatch.rules.decision import shortest_stall
from stallwatch.rules.facts.hosts import LATENESS_ALLOWED, metric_delay
from stallwatch.rules.facts.learning import new_progress
from stallwatch.rules.facts.pauses import long_pauses
from stallwatch.rules.facts.same_size import needs_hosts, with_same_size_judged
from stallwatch.signals.host_metrics import read_hosts
from stallwatch.signals.registry import reader_of
from stallwatch.signals.source import Cursor, ReadContext, failed_reading

_BASELINE = 15 * MINUTE
_LOG_IS_EMPTY_FOR = 10


@dataclass(frozen=True)
class Gathered:
    evidence: Evidence
    cursors: Mapping[Source, Cursor]


@dataclass(frozen=True, kw_only=True)
class Gatherer:
    aws: Aws
    job: Job
    policy: Policy
    now: float
    deadline: float
    # Read every source and the hosts, however healthy the job is.
    everything: bool = False
    looks_back: bool = False

    def gather(self, state: RunState, cursors: Mapping[Source, Cursor]) -> Gathered:
        job, phase = self.job, state.phase_of(self.job)
        if not job.training or not (self.policy.watched or self.everything):
            return Gathered(Evidence(job=job), cursors)
        stop_is_near = phase.episode is not None and phase.episode.promised_stop_at is not None
        context = replace(self._context(phase.quiet_since), log_clues=phase.log_clues, stop_is_near=stop_is_near)
        context = replace(context, needs_whole_log=phase.whole_log_since is not None)
        if phase.episode and phase.episode.outlasts_progress:
            context = replace(context, enough_after=math.inf)  # No progress rules such a stall out.
        moved = dict(cursors)
        readings: dict[Source, Reading] = {}
        for source in progress_sources(job, self.policy):
            if self._worth_reading(source, context, phase):
                try:
                    reading, moved[source] = reader_of(source)(context, cursors.get(source, {}))
                    readings[source] = _not_in_the_future(reading)
                except Exception as error:
                    # Whatever went wrong, the source was not read, and the other sources still can be.
                    readings[source] = failed_reading(source, error)
                if isinstance(logs := readings[source], LogReading) and logs.probe:
                    # Imported here, like the readers, so that a cold start loads no parser.
                    from stallwatch.signals.probe_reports import probe_reading

                    readings[Source.PROBE] = probe_reading(context, logs.probe)
                shown = new_progress(readings.values(), context.quiet_since)
                context = replace(context, quiet_since=max([context.quiet_since, *shown]))
        evidence = Evidence(job=job, readings=readings)
        moments = [phase.quiet_since, *new_progress(readings.values(), phase.quiet_since), self.now]
        if pauses := long_pauses(moments, self.policy.settings):
            evidence = self.with_hosts(evidence, pauses[0][0])
        if any(reading.same_size for reading in evidence.s3.values()):
            evidence = self.with_hosts(evidence) if needs_hosts(evidence, context.quiet_since) else evidence
            evidence = with_same_size_judged(evidence, phase, context.quiet_since, self.policy.settings, self.now)
        return Gathered(self.with_hosts(evidence) if self.everything else evidence, moved)

    def with_hosts(self, evidence: Evidence, since: float | None = None) -> Evidence:
        """Adds the host metrics, if they have not been read. By default they are read just far enough to describe."""
        if Source.HOSTS in evidence.readings or not self.job.training:
            return evidence
        settings = self.policy.settings
        lately = self.now - settings.idle_alert_after - 2 * settings.metric_delay
        start = min(since or lately, lately) // MINUTE * MINUTE
        try:
            # CloudWatch charges by the metric, so the earlier minutes cost nothing.
            hosts = read_hosts(self._context(self.now), start - _BASELINE)
            reading = Reading(read_through=None if hosts is None else self.now)
        except Exception as error:
            hosts, reading = None, failed_reading(Source.HOSTS, error)
        before = {host: [each for each in series if each.at < start] for host, series in (hosts or {}).items()}
        hosts = hosts and {host: series[len(before[host]) :] for host, series in hosts.items()}
        return replace(
            evidence, hosts=hosts, hosts_before=before, readings={**evidence.readings, Source.HOSTS: reading}
        )

    def with_hosts_at_length(self, evidence: Evidence, state: RunState) -> Evidence:
        """Adds enough of the host metrics to show an idle stretch, however late they come."""
        settings = self.policy.settings
        delay = max(metric_delay(state.phase.hosts, settings), LATENESS_ALLOWED)
        return self.with_hosts(evidence, self.now - settings.idle_alert_after - 2 * delay)

    def _context(self, quiet_since: float) -> ReadContext:
        return ReadContext(
            aws=self.aws,
            job=self.job,
            policy=self.policy,
            now=self.now,
            deadline=self.deadline,
            quiet_since=quiet_since,
            looks_back=self.looks_back,
            enough_after=self.now - shortest_stall(self.policy),
        )

    def _worth_reading(self, source: Source, context: ReadContext, phase: PhaseState) -> bool:
        known, cadence = phase.of(source), SOURCES[source].cadence
        just_progressed = context.quiet_since > phase.quiet_since and not context.thorough
        if not self.everything and self._waits_for_the_probes_sake(source, context, phase):
            return False
        if self.everything or cadence is Cadence.EVERY_CHECK or not just_progressed or known.unread_since:
            return True
        if cadence is Cadence.NEVER:
            return False
        awaits_first_step = self.policy.threshold is not None and not phase.clock_started
        return awaits_first_step or self.now - (known.read_at or 0) >= self.policy.settings.refresh_every

    def _waits_for_the_probes_sake(self, source: Source, context: ReadContext, phase: PhaseState) -> bool:
        """Whether a source is left out of an extra check for a deadlock, which needs only the log."""
        known, every = phase.of(source), self.policy.settings.check_every
        if context.thorough or known.unread_since or phase.episode or self.policy.threshold is not None:
            return False
        if self.job.restart_number and self.now < phase.phase_since + self.policy.settings.first_progress_wait:
            return False  # Its early checks look for a start from step 0, in any source.
        if source is Source.LOGS:
            return self.now < phase.phase_since + _LOG_IS_EMPTY_FOR
        is_extra_check = phase.probe is not None or self.now < phase.phase_since + every
        is_free = SOURCES[source].api is Api.DESCRIBE
        return is_extra_check and not is_free and self.now < (known.read_at or 0) + every - 2 * MINUTE


def _not_in_the_future(reading: Reading) -> Reading:
    """A host's clock may be ahead. What came during a slow read keeps its time, or the next gap would seem longer."""
    now = time.time()
    return replace(
        reading, progress=[min(at, now) for at in reading.progress], doubt=[min(at, now) for at in reading.doubt]
    )
