"""Reads the job once more just before acting, for whatever has changed since the decision."""

from __future__ import annotations

import time
from dataclasses import replace

from stallwatch.actions.guards import read_guards
from stallwatch.config.team_policies import without_unused_tags
from stallwatch.model.run import Run
from stallwatch.parsers.description import parse_job
from stallwatch.rules.decide import decide
from stallwatch.rules.decision import Decision
from stallwatch.signals.gather import Gatherer
from stallwatch.signals.status import describe, read_tags
from stallwatch.store.resources import StackResources

# The most that an action may lag the start of the last look.
LAST_LOOK_TIME = 30


def still_stands(resources: StackResources, run: Run, decision: Decision) -> bool:
    """AWS errors pass through. SageMaker's calls take only a name, so the job is described last of all."""
    aws, first, policy, now = resources.aws, decision.situation.evidence, decision.situation.policy, time.time()
    gatherer = Gatherer(aws=aws, job=first.job, policy=policy, now=now, deadline=now + LAST_LOOK_TIME)
    latest = gatherer.gather(decision.state, run.cursors).evidence
    readings = dict(first.readings)
    for source, reading in latest.readings.items():
        # A prefix too large to list in one go was swept for the decision, and its newest keys add to that.
        swept = readings.get(source, reading).read_through
        readings[source] = replace(reading, read_through=reading.read_through or (None if reading.error else swept))
    guards = read_guards(resources, policy)
    evidence = replace(first, readings=readings, hosts=latest.hosts or first.hosts, guards=guards)
    if not decide(evidence, decision.state, policy, now).stop:
        return False
    tags, described = read_tags(aws, first.job.arn), describe(aws, first.job.name)
    job = without_unused_tags(parse_job(described, tags), resources.settings.policies) if described else None
    return job == first.job and time.time() < gatherer.deadline
