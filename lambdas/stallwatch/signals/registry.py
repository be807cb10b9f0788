"""The reader of each source of progress. Those with parsers are imported when a job first needs them."""

from __future__ import annotations

from typing import assert_never

from stallwatch.config.sources import SOURCES, Api
from stallwatch.model.evidence import Source
from stallwatch.signals.job_metrics import read_job_metrics
from stallwatch.signals.progress_info import read_progress_info
from stallwatch.signals.source import Signal


def reader_of(source: Source) -> Signal:
    match api := SOURCES[source].api:
        case Api.DESCRIBE:
            return read_progress_info
        case Api.LOGS:
            from stallwatch.signals.logs import read_logs

            return read_logs
        case Api.S3:
            from stallwatch.signals.s3_output import S3Output

            return S3Output(source)
        case Api.JOB_METRICS:
            return read_job_metrics
        case Api.HOST_METRICS:
            raise ValueError("Host metrics show no progress. Gatherer.with_hosts reads them.")
        case _:
            assert_never(api)
