"""Parts the probe's reports from the job's own log, which is all that the log parser and the alerts may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from stallwatch.model.diagnosis import host_names
from stallwatch.model.evidence import Reading
from stallwatch.model.probe_report import HostReport
from stallwatch.parsers.probe import LineSplitter, report_of
from stallwatch.rules.probe.work import doing, stepped_at
from stallwatch.signals.log_reading import LogEvent
from stallwatch.signals.source import ReadContext


def own_events_and_reports(context: ReadContext, events: Sequence[LogEvent]) -> tuple[list[LogEvent], list[HostReport]]:
    splitter, hosts = LineSplitter(), set(host_names(context.job.host_count))
    own: list[LogEvent] = []
    reports: list[HostReport] = []
    for event in events:
        text, bodies = splitter.split(event.message, event.host)
        if text is not None:
            own.append(event if text is event.message else event._replace(message=text))
        for body in bodies:
            report = report_of(body, event.host, min(event.at / 1000, context.now), min(event.arrived_at, context.now))
            # A line names its host, since a launcher may have forwarded it to another's stream.
            if report and (host := report.host if report.host in hosts else event.host) in hosts:
                reports.append(replace(report, host=host))
    return own, reports


def probe_reading(context: ReadContext, reports: Sequence[HostReport]) -> Reading:
    """The probe is a source of its own, though it is read with the log, because it can end while the script goes on."""
    return Reading(
        progress=[at for report in reports if (at := stepped_at(report)) is not None],
        doubt=[report.arrived_at for report in reports if doing(report, context.settings)],
        read_through=context.now,
    )
