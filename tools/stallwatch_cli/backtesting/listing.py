"""Lists the jobs that ran lately."""

from __future__ import annotations

import time
from datetime import UTC, datetime
from typing import Any

from stallwatch.aws.clients import Aws
from stallwatch.model.job import OLDEST_JOB

# The account gets two requests a second, and a deployed watchdog or a colleague may need some of them.
SECONDS_BETWEEN_PAGES = 0.7


def recent_jobs(aws: Aws, since: float) -> list[str]:
    """The names of the jobs that were running at some time after `since`, newest first."""
    names: list[str] = []
    position: dict[str, Any] = {}
    while True:
        page = aws.sagemaker.list_training_jobs(
            CreationTimeAfter=datetime.fromtimestamp(since - OLDEST_JOB, UTC),
            SortBy="CreationTime",
            SortOrder="Descending",
            MaxResults=100,
            **position,
        )
        for job in page["TrainingJobSummaries"]:
            # A job that failed before it got its hosts has no end time.
            ended = job.get("TrainingEndTime") or job.get("LastModifiedTime") or job["CreationTime"]
            if job["TrainingJobStatus"] in ("InProgress", "Stopping") or ended.timestamp() >= since:
                names.append(job["TrainingJobName"])
        if not page.get("NextToken"):
            return list(dict.fromkeys(names))
        position = {"NextToken": page["NextToken"]}
        time.sleep(SECONDS_BETWEEN_PAGES)
