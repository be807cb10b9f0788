"""Incidents in rows of their own, which outlive the runs' rows and are found by time."""

from __future__ import annotations

import math
import time
from dataclasses import replace

from stallwatch.model.codec import decode, encode
from stallwatch.model.incident import INCIDENTS_KEPT_FOR, Incident
from stallwatch.store.live_runs import load_runs, read_items
from stallwatch.store.runs import load_run
from stallwatch.store.table import Conflict, Table, row_from

_LANE = "incidents"
_TRIES = 5


def file_incident(table: Table, incident: Incident) -> None:
    """Safe to repeat, and in any order. `incident` must already be saved in its run's row."""
    for _ in range(_TRIES):
        row = table.get(incident.id)
        filed = decode(Incident, row.state) if row.revision else None
        if (merged := filed.merged(incident) if filed else incident) == filed:
            return
        try:
            expires = time.time() + INCIDENTS_KEPT_FOR
            table.put(incident.id, encode(merged), row.revision, int(merged.found_at), expires, _LANE)
        except Conflict:
            continue
        return
    raise Conflict(incident.id)


def mark_restarted(table: Table, run_id: str, new_job: str) -> bool:
    """Records that the run's last stall led to a restart, or returns False if it was not stalled when it ended.

    It is safe to repeat and to call while a check is running, as it does not write the run's row.
    """
    row = load_run(table, run_id)
    if row is None or row.run.incident is None or row.run.incident.is_survived:
        return False
    file_incident(table, replace(row.run.incident, restarted_as=new_job))
    return True


def mark_mistake(table: Table, run_id: str, *, mistake: bool) -> bool:
    """Records whether Stallwatch's stop of the run was a mistake, or returns False if it made none."""
    row = load_run(table, run_id)
    if row is None or row.run.incident is None or row.run.incident.stopped_at is None:
        return False
    file_incident(table, replace(row.run.incident, mistake=mistake, judged_at=time.time()))
    return True


def read_incidents(table: Table, since: float, until: float) -> list[Incident]:
    """Those found from `since` until just before `until`, earliest first."""
    keys = list(dict.fromkeys(key for key, _ in table.between(_LANE, since, math.ceil(until) - 1)))
    filed = (decode(Incident, row_from(item).state) for item in read_items(table, keys))
    found = {each.id: each for each in filed if since <= each.found_at < until}
    # Only its run's row knows how long an open incident has lasted.
    for run in load_runs(table, list({each.run for each in found.values() if each.is_open})):
        if run.incident and run.incident.id in found:
            found[run.incident.id] = found[run.incident.id].merged(run.incident)
    return sorted(found.values(), key=lambda each: (each.found_at, each.id))
