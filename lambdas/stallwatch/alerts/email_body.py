"""An alert for someone who reads it on a phone: what happened, what to do, and little else."""

from __future__ import annotations

import shlex

from stallwatch.alerts.cause import cause_in_a_line, logged_cause, quoted_cause
from stallwatch.alerts.content import AlertContent
from stallwatch.model.phrases import sentence, when
from stallwatch.rules.findings import RECOVERED, tells_of_trouble

_LOG_LINES = 3


def email(content: AlertContent) -> str:
    """The first six lines say which job, where it stands, what it costs, and what happens next."""
    who = f"{len(content.jobs)} training jobs" if content.about_many else f"Training job {content.job.name}"
    head = [f"{who} {content.kind.headline}.", *what_happened(content), content.next]
    explain = f"stallwatch explain {shlex.quote(content.job.name)} --region {content.job.region}"
    is_over = content.about_many or content.kind is RECOVERED
    sections = (
        head,
        list(content.work_lines),
        [_link(content), *content.actions],
        list(content.advice),
        [*from_the_log(content), _log_link(content)],
        [whereabouts(content), "" if is_over else f"All the evidence: {explain}"],
    )
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in sections)))


def what_happened(content: AlertContent) -> list[str]:
    diagnosis = content.diagnosis
    where, cause = _where(content) or _last_progress(content), cause_in_a_line(diagnosis) if diagnosis else ""
    return list(filter(None, [sentence(content.reason), where, cause, content.cost]))


def from_the_log(content: AlertContent) -> list[str]:
    """The line that shows the cause says more than the last few, which are often its victims'."""
    diagnosis, lines = content.diagnosis, [_last_progress(content) if _where(content) else ""]
    if diagnosis and diagnosis.logged:
        lines += [logged_cause(diagnosis.logged, content.timezone), quoted_cause(diagnosis) if diagnosis.line else ""]
    elif content.log_lines and content.kind is not RECOVERED:
        lines += ["Its log ends:", *(f"| {line}" for line in content.log_lines[-_LOG_LINES:])]
    elif content.log_end and content.kind is not RECOVERED:
        lines += [
            f"Its last log line came from {content.log_end.host} at {when(content.log_end.at, content.timezone)}."
        ]
    return list(filter(None, lines))


def whereabouts(content: AlertContent) -> str:
    facts = {
        "Account": content.job.account,
        "region": content.job.region,
        "owner": content.owner,
        "policy": content.policy,
        "tuning job": content.job.tuning_job,
        "pipeline": content.job.pipeline,
    }
    return f"{', '.join(f'{name} {value}' for name, value in facts.items() if value)}."


def _where(content: AlertContent) -> str:
    if (diagnosis := content.diagnosis) is None:
        return ""
    said, where = diagnosis.probe or "", diagnosis.where
    return said if not where or f" {where.file_and_line} " in said else f"{said} It stands at {where}.".lstrip()


def _last_progress(content: AlertContent) -> str:
    if not tells_of_trouble(content.kind) or content.last_progress_at is None:
        return ""
    at = when(content.last_progress_at, content.timezone)
    loss = f" Its last loss was {content.last_loss}." if content.last_loss else ""
    was = "Its counter last stood at" if content.is_moving and content.last_step else "Its last progress was"
    step = f" {content.last_step}," if content.last_step else ""
    return f"{was}{step} at {at}.{loss}"


def _log_link(content: AlertContent) -> str:
    link = content.links.get("cause_line") or content.links.get("log_end")
    return f"To read the log there: {link}" if link and content.kind is not RECOVERED else ""


def _link(content: AlertContent) -> str:
    if content.about_many:
        return f"To see the jobs: {content.links['jobs']}"
    return (
        f"{'To stop it now, open it and choose Stop' if content.can_be_stopped else 'Open it'}: {content.links['job']}"
    )
