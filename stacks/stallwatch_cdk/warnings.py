"""What the synth says of settings that are valid, but may not do what was meant."""

from __future__ import annotations

from collections.abc import Iterator

from stallwatch.aws.instance_types import training_instance_types
from stallwatch.config.deployment import MOST_FILTERS, NEARLY_FULL
from stallwatch.config.policy_slips import slips_in_policies
from stallwatch.config.settings import UNSURE_PROTOCOLS, Settings


def warnings_about(settings: Settings, *, own_topic: bool) -> Iterator[tuple[str, str]]:
    """Each has a code, by which an app can acknowledge it, and a message."""
    if not settings.allow_stop and any(settings.under(policy).stop for policy in (None, *settings.policies)):
        yield "stop-not-allowed", "stop is true but allow_stop is false, so no job will be stopped."
    if not settings.has_restart_function and any(settings.under(each).restart for each in (None, *settings.policies)):
        lack = "restart_roles is empty" if settings.allow_stop else "allow_stop is false"
        yield "restart-not-allowed", f"restart is true but {lack}, so no job will be restarted."
    if own_topic and not (settings.email or settings.sms):
        others = settings.owner_email or settings.policy_emails or settings.policy_phones
        stalled = "a job with no recipient of its own" if others else "a stalled job"
        yield (
            "no-recipient",
            f"No recipient is set, so nobody will hear of {stalled} or a broken watchdog. "
            "Set email or sms, for example with: cdk deploy -c email=me@example.com",
        )
    if _stops_without_email(settings) and set(settings.warning_protocols) & set(UNSURE_PROTOCOLS):
        yield (
            "stops-rest-on-phones-or-queues",
            "No email address is warned before a stop, so stops may rest on phones or queues alone. A text can be "
            "dropped, and a queue can go unread, without a word. Set email, or narrow warning_protocols.",
        )
    if (named := len({*settings.sms, *settings.policy_emails, *settings.policy_phones})) >= NEARLY_FULL:
        yield (
            "too-many-recipients",
            f"sms and the policies name {named} recipients, and owners come on top. SNS allows a topic {MOST_FILTERS} "
            "filtered subscriptions by default, and the rest get no alerts. Use mailing lists, or ask AWS to raise "
            "the quota of filter policies for a topic.",
        )
    if hidden := _never_reached(settings):
        yield "policy-never-applies", f"The first policy that matches applies, so {'; '.join(hidden[:5])}."
    if settings.policies and (slips := list(slips_in_policies(settings, training_instance_types()))):
        yield "policy-may-not-match", " ".join(f"In {slip}" for slip in slips)


def _stops_without_email(settings: Settings) -> bool:
    def emailed(addresses: tuple[str, ...]) -> bool:
        return "email" in settings.warning_protocols and bool(settings.email or addresses)

    stopping = (policy for policy in (None, *settings.policies) if settings.under(policy).stops_jobs)
    return not all(emailed(policy.email if policy else ()) for policy in stopping)


def _never_reached(settings: Settings) -> list[str]:
    return [
        f"{policy.name!r} never does, as {first.name!r} takes all its jobs"
        for place, policy in enumerate(settings.policies)
        if (first := next((earlier for earlier in settings.policies[:place] if earlier.covers(policy)), None))
    ]
