"""The central alert stack's work. One table paces the email and rations the texts of every member."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stallwatch.alerts.central import PROTOCOL, Ask, SendOutcome
from stallwatch.alerts.delivery import EMAIL_GAP, EMAILED, publish
from stallwatch.alerts.fitting import fitted
from stallwatch.alerts.routing import routed
from stallwatch.alerts.subscribers import Subscribers
from stallwatch.aws.clients import AWS_ERRORS
from stallwatch.config.policy import Policy
from stallwatch.model.codec import decode, encode
from stallwatch.model.run import Message, Publication
from stallwatch.model.units import DAY
from stallwatch.store.controls import Pace
from stallwatch.store.resources import StackResources
from stallwatch.store.table import Table


def answer(resources: StackResources, request: Mapping[str, Any]) -> object:
    if request["version"] > PROTOCOL:
        raise ValueError("the member stack is of a later release; upgrade the central stack")
    # Whose stop it is decides what counts as a warning.
    settings = replace(resources.settings, warning_protocols=request["warning_protocols"])
    subscribers = replace(Subscribers.of(resources), settings=settings)
    match Ask(request["ask"]):
        case Ask.LISTENERS:
            emails, phones = tuple(request["emails"]), tuple(request["phones"])
            policy = Policy(settings=settings, watched=True, stopping=False, emails=emails, phones=phones)
            return sorted(subscribers.listeners(policy))
        case Ask.SUBSCRIBE:
            subscribers.subscribe(request["protocol"], request["address"])
            return None
        case Ask.SEND:
            message, deadline = fitted(decode(Message, request["message"])), time.time() + request["wait"]
            return relay(subscribers, resources.table, request["member"], message, request["job"], deadline)
        case Ask.MISSING:
            return _missing(subscribers, request["defaults"], request["others"])


def relay(
    subscribers: Subscribers, table: Table, member: str, message: Message, job: str, deadline: float
) -> SendOutcome:
    """Each call is struck off once made, so a sender that asks again gets the rest, and no second copy."""
    key = f"relayed#{member}#{message.id}"
    row = table.get(key)
    if row.revision is None:
        plan = routed(replace(message, unsent=(), unheard=False), subscribers, table)
        unsent, unheard = list(plan.unsent), plan.unheard
    else:
        unsent, unheard = [decode(Publication, each) for each in row.state["unsent"]], row.state["unheard"]
    pace, revision, failure = Pace(table, "email", EMAIL_GAP), row.revision, None
    for call in tuple(unsent):
        if call.channel in EMAILED and not pace.wait(deadline):
            return SendOutcome.BUSY
        try:
            publish(message, call, job, subscribers)
        except AWS_ERRORS as error:
            failure = error
            continue
        unsent.remove(call)
        revision = table.put(key, {"unsent": encode(unsent), "unheard": unheard}, revision, expires=time.time() + DAY)
    if failure and any(call.channel in EMAILED for call in unsent):
        raise failure
    if failure:
        # It is no AWS error, so that the member does not hold its later emails back for a text.
        raise RuntimeError(f"the emails were sent, but: {failure}") from failure
    return SendOutcome.UNHEARD if unheard else SendOutcome.SENT


def _missing(subscribers: Subscribers, defaults: list[str], others: list[str]) -> list[str]:
    settings = subscribers.settings
    lapsed = [address for _, _, address in subscribers.lapsed()]
    unknown = [address for address in defaults if address not in (*settings.email, *settings.sms)]
    phones = [number for number in settings.sms if number not in lapsed]
    refused = set(phones) - set(subscribers.reachable(phones))
    waiting = [
        each for each in others if not (subscribers.recipients.confirmed(each) or subscribers.gets_everything(each))
    ]
    return list(dict.fromkeys((*lapsed, *unknown, *sorted(refused), *waiting)))
