"""Takes a job's state-change event as a hint to look at the job."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from stallwatch.config.policy import in_scope
from stallwatch.model.job import run_id
from stallwatch.signals.status import describe
from stallwatch.store.queue import BACKSTOP, Request
from stallwatch.store.resources import StackResources
from stallwatch.store.runs import admit_run


def track(resources: StackResources, detail: Mapping[str, Any]) -> None:
    name = detail["TrainingJobName"]
    if not in_scope(name, resources.settings):
        return
    if (milliseconds := str(detail.get("CreationTime"))).isdecimal() and "TrainingJobStatus" in detail:
        # The check describes the job, and a second call would spend a scarce quota.
        status, created_at = detail["TrainingJobStatus"], int(milliseconds) / 1000
    elif described := describe(resources.aws, name):
        status, created_at = described["TrainingJobStatus"], described["CreationTime"].timestamp()
    else:
        return  # If the job is there, the next listing finds it.
    run = run_id(name, created_at)
    if status == "InProgress":
        admit_run(resources.table, run, due=int(time.time()) + BACKSTOP)
    resources.queue.send(Request(run))
