"""Turns a notice into the message that is stored and then sent."""

from __future__ import annotations

import hashlib

from stallwatch.alerts.fitting import fitted, printable
from stallwatch.model.run import Message
from stallwatch.rules.decision import Decision
from stallwatch.rules.findings import Finding


def compose(finding: Finding, decision: Decision, hourly_price: float | None) -> Message:
    # Imported here, as most checks have nothing to say.
    from stallwatch.alerts import formats
    from stallwatch.alerts.content import content_of
    from stallwatch.alerts.email_body import email

    s, episode = decision.situation, decision.state.phase.episode
    content = printable(content_of(finding, decision, hourly_price))
    # A repeat after a crash keeps the id, so that subscribers can drop it.
    alert_id = hashlib.blake2s(f"{s.job.run_id} {s.now} {finding!a}".encode(), digest_size=8).hexdigest()
    # An alert about many jobs is written by whichever is checked first, whose own recipients are nobody special.
    own = not (finding.jobs and (s.settings.email or s.settings.sms))
    message = Message(
        id=alert_id,
        kind=finding.kind.name,
        subject=formats.subject(content),
        email=email(content),
        sms=formats.sms(content),
        data=formats.data(content, alert_id),
        chat=formats.chat(content),
        emails=s.policy.emails if own else (),
        phones=s.policy.phones if own else (),
        tuning_job=None if finding.jobs else s.job.tuning_job,
        to_defaults=bool(finding.jobs),
        warns_of=episode.began_at if finding.warns and episode else None,
        no_text=finding.about_family,
        needs_text=s.evidence.guards is not None and s.evidence.guards.listeners == frozenset({"sms"}),
    )
    return fitted(message)
