"""When a timeline's job made progress, according to the watchdog's own readers.

The timeline runs to its end in a sandbox that is never opened, and the readers are handed its services directly. So no
handler runs, nothing is patched, no boto3 client exists, and the sandbox extra is not needed.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, cast

from botocore.exceptions import ClientError

from stallwatch.aws.clients import Aws
from stallwatch.config.policy import policy_for
from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Evidence, Source
from stallwatch.model.state import RunState
from stallwatch.model.units import MINUTE
from stallwatch.parsers.description import parse_job
from stallwatch.signals.gather import Gatherer
from stallwatch_sandbox.sandbox import Sandbox
from stallwatch_sandbox.services.base import AwsError, Json, Service
from stallwatch_sandbox.staging import schedule
from stallwatch_sandbox.timeline import Timeline

_OUTPUT = ("log", "object", "scalars", "touch", "algorithm_metrics", "progress_info")
_PLAYED = (*_OUTPUT, "status", "tags")
# A long job is read less often than every minute, though never less often than this.
_READS, _LONGEST_WAIT = 2000, 5 * MINUTE
# A reader stops after a bounded number of calls, and a large prefix takes it several turns.
_TURNS = 15


def moments_of_progress(timeline: Timeline, settings: Settings) -> dict[Source, list[float]]:
    """In order, in seconds after the start. Readers look only during Training, so a save on SIGTERM doesn't count."""
    sandbox = Sandbox(start=timeline.start, deployed=False)
    lines = tuple(line for line in timeline.lines if line.type in _PLAYED)
    record = schedule(sandbox, replace(timeline, lines=lines)).record
    clients = {name: _DirectClient(getattr(sandbox, name)) for name in ("s3", "logs", "cloudwatch")}
    aws = cast(Aws, SimpleNamespace(**clients))
    found: defaultdict[Source, set[float]] = defaultdict(set)
    cursors: Mapping[Source, Any] = {}
    for t in _times_to_read(timeline):
        sandbox.run_until(t)
        job = parse_job(record.describe(), record.tags)
        gatherer = _ProgressGatherer(
            aws=aws, job=job, policy=policy_for(job, settings), now=sandbox.now, deadline=math.inf, everything=True
        )
        for _ in range(_TURNS):
            gathered = gatherer.gather(RunState(), cursors)
            cursors, readings = gathered.cursors, gathered.evidence.readings
            for source, reading in readings.items():
                found[source].update(round(min(moment - sandbox.start, t), 3) for moment in reading.progress)
            if all(each.read_through or each.ended_early or each.error for each in readings.values()):
                break
    return {source: sorted(moments) for source, moments in found.items() if moments}


def _times_to_read(timeline: Timeline) -> list[float]:
    """The last output of each short stretch of time, and the last before each change of status."""
    wait = min(_LONGEST_WAIT, max(MINUTE, timeline.end / _READS))
    last: dict[tuple[float, float], float] = {}
    changes = {line.t for line in timeline.lines if line.type == "status"}
    changed_at = 0.0
    for line in timeline.lines:
        changed_at = line.t if line.t in changes else changed_at
        if line.type in _OUTPUT:
            last[changed_at, line.t // wait] = line.t
    return list(last.values())


class _ProgressGatherer(Gatherer):
    def with_hosts(self, evidence: Evidence, since: float | None = None) -> Evidence:
        """Hosts never show progress, and those of a large cluster are slow to read."""
        return evidence


class _DirectClient:
    def __init__(self, service: Service) -> None:
        self._service = service

    def __getattr__(self, operation: str) -> Callable[..., Json]:
        def call(**params: Any) -> Json:
            try:
                return self._service.serve(operation, params)
            except AwsError as error:
                raise ClientError({"Error": {"Code": error.code, "Message": error.message}}, operation) from None

        return call
