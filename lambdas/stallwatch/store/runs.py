"""Reading and writing the rows of runs."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from stallwatch.config.deployment import CHECK_TIMEOUT
from stallwatch.model.codec import decode, encode
from stallwatch.model.job import DELETED
from stallwatch.model.run import Run
from stallwatch.model.units import DAY
from stallwatch.store.earlier_releases import carried_over
from stallwatch.store.table import Conflict, Table

KEPT_FOR = 35 * DAY


@dataclass
class RunRow:
    """A run as one check holds it. `save` raises Conflict if another check has written it meanwhile."""

    table: Table
    run: Run
    revision: str | None = None

    def save(self, run: Run) -> None:
        self.revision = self.table.put(run.id, encode(run), self.revision, run.due, time.time() + KEPT_FOR)
        self.run = run

    def save_leased(self, run: Run) -> None:
        """Keeps other checks away for as long as this one can live. If it dies, the run falls due then."""
        until = int(time.time()) + CHECK_TIMEOUT + 1
        self.save(replace(run, leased_until=until, due=until + 1))


def load_run(table: Table, run_id: str) -> RunRow | None:
    row = table.get(run_id)
    return None if row.revision is None else RunRow(table, carried_over(decode(Run, row.state)), row.revision)


def off_schedule(run: Run) -> bool:
    """Its row is closed, although SageMaker has never said that the job ended."""
    return run.due is None and (run.job is None or run.job.status == DELETED)


def admit_run(table: Table, run_id: str, due: int) -> bool:
    """Puts a running job on the schedule, unless it is there. A row that was closed for a "not found" is revived."""
    row = load_run(table, run_id) or RunRow(table, Run(id=run_id))
    run, job = row.run, row.run.job
    if not off_schedule(run):
        return False
    try:
        row.save(
            replace(run, due=due, job=job and replace(job, status="InProgress"), refreshed_at=0, missing_since=None)
        )
    except Conflict:
        return False
    return True
