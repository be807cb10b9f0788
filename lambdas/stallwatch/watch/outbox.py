"""Sends the messages that a run owes. Each is struck off once sent, so a crash can repeat one but not lose it."""

from __future__ import annotations

import json
import time
import zlib
from dataclasses import replace

from stallwatch.alerts.central import Central, SendOutcome
from stallwatch.alerts.delivery import EMAIL_GAP, EMAILED, publish
from stallwatch.alerts.fitting import fitted
from stallwatch.alerts.routing import is_routed, routed
from stallwatch.alerts.subscribers import Subscribers
from stallwatch.aws.clients import AWS_ERRORS, error_code, is_transient
from stallwatch.config.policy import Policy
from stallwatch.model.codec import encode
from stallwatch.model.job import name_of_run
from stallwatch.model.run import Channel, Message, Publication, Run
from stallwatch.rules.findings import STOPPED
from stallwatch.store.controls import Pace
from stallwatch.store.resources import StackResources
from stallwatch.store.runs import RunRow
from stallwatch.store.table import Conflict
from stallwatch.watch.events import send_events, with_events
from stallwatch.watch.tally import Tally

# A row holds 400 kB, which a long outage of SNS must not fill.
MOST_UNSENT = 100
MOST_UNSENT_BYTES = 150_000
# What a check has not begun to send by then waits for the next.
SENDING_TIME = 20
# Messages keep their order. One that has failed this often may be at fault itself, and is passed. An error that
# looks like an outage gets far more tries, which come a minute apart.
HOLDS_UP_FOR, HOLDS_UP_IN_AN_OUTAGE = 3, 40
_INVALID = ("InvalidParameter", "ParameterValueInvalid", "ValidationException", "ParamValidationError")


def subscribe_recipients(resources: StackResources, run: Run, policy: Policy, tally: Tally) -> Run:
    subscribers = Central.of(resources) or Subscribers.of(resources)
    for protocol, addresses in (("email", policy.emails), ("sms", policy.phones)):
        for address in addresses:
            # The note names the central stack, so that a watchdog which joins one subscribes everyone again there.
            noted = f"{resources.settings.central_alerts}{protocol}:{address}"
            if policy.watched and noted not in run.subscribed:
                try:
                    subscribers.subscribe(protocol, address)
                    run = replace(run, subscribed=(*run.subscribed, noted))
                except AWS_ERRORS as error:
                    tally.note_failure("subscribe one of the job's recipients", error)
    return run


def send_outbox(resources: StackResources, row: RunRow, run: Run, tally: Tally) -> Run:
    if not run.outbox:
        return run
    if not all(event.had_turn for event in run.unsent_events):
        # Events go after the messages, but the last check died before it came to them, perhaps waiting for SNS.
        run = send_events(resources.aws, run, tally)
    sender = _Sender(resources, row, _trimmed(with_events(run, tally), tally), tally)
    row.save_leased(sender.run)
    sender.send_all()
    return sender.run


def _trimmed(run: Run, tally: Tally) -> Run:
    kept = tuple(map(fitted, run.outbox[-MOST_UNSENT:]))
    while len(kept) > 1 and len(zlib.compress(json.dumps(encode(kept)).encode())) > MOST_UNSENT_BYTES:
        kept = kept[1:]
    if len(kept) < len(run.outbox):
        tally.note_failure("keep every unsent alert", f"only the newest {len(kept)} are kept")
    return replace(run, outbox=kept)


def _may_be_passed(message: Message, error: Exception) -> bool:
    """Whether later messages may overtake this one, which has just failed. People believe the last to arrive."""
    allowed = HOLDS_UP_IN_AN_OUTAGE if is_transient(error) else HOLDS_UP_FOR
    return error_code(error) in _INVALID or message.tries + 1 >= allowed


class _Sender:
    """`run` is always as it must be saved next."""

    def __init__(self, resources: StackResources, row: RunRow, run: Run, tally: Tally) -> None:
        self.run, self._row, self._tally, self._table = run, row, tally, resources.table
        self._subscribers, self._central = Subscribers.of(resources), Central.of(resources)
        self._deadline = time.time() + SENDING_TIME
        # An earlier message is still owed on these.
        self._held: set[Channel] = set()

    def send_all(self) -> None:
        for message in self.run.outbox:
            if not self._send(message) or time.time() > self._deadline:
                return

    def _send(self, stored: Message) -> bool:
        """Returns whether the messages behind this one may go."""
        try:
            ready = is_routed(stored, self._subscribers.settings)
            message = stored if ready else routed(stored, self._subscribers, self._table)
        except (*AWS_ERRORS, Conflict) as error:
            self._note_failure(stored, error)
            return _may_be_passed(stored, error)
        pace, failure = Pace(self._table, "email", EMAIL_GAP), None
        for call in [each for each in message.unsent if each.channel not in self._held]:
            try:
                outcome = self._make(call, message, pace)
            except AWS_ERRORS as error:
                failure = error
                self._held |= set() if _may_be_passed(stored, error) else {call.channel}
                continue
            if outcome is SendOutcome.BUSY:
                return False
            message = replace(message, unheard=message.unheard or outcome is SendOutcome.UNHEARD)
            if not stored.unsent:
                self._tally.alerts += 1
                self._tally.stops += message.kind == STOPPED.name
            message = replace(message, unsent=tuple(each for each in message.unsent if each is not call))
            self._replace(stored, message if message.unsent else None)
            stored = message
            if message.warns_of is not None and call.warns and not any(each.warns for each in message.unsent):
                state = self.run.state.after_warning(message.warns_of, not message.unheard, time.time())
                self.run = replace(self.run, state=state)
            self._row.save_leased(self.run)
        if failure is None:
            return True
        self._note_failure(stored, failure)
        return bool(stored.unsent) or _may_be_passed(stored, failure)

    def _make(self, call: Publication, message: Message, pace: Pace) -> SendOutcome:
        if self._central and call.channel is Channel.CENTRAL:
            return self._central.send(message, name_of_run(self.run.id), self._deadline - time.time())
        if call.channel in EMAILED and not pace.wait(self._deadline):
            return SendOutcome.BUSY
        publish(message, call, name_of_run(self.run.id), self._subscribers)
        return SendOutcome.SENT

    def _note_failure(self, stored: Message, error: Exception) -> None:
        self._tally.note_failure("send an alert", error)
        invalid, tries = error_code(error) in _INVALID, stored.tries + 1
        # SNS will never take it. If it was a warning, no countdown has started, so the job is not stopped.
        # While a channel is held, some of its calls may not have had their turn.
        is_dropped = invalid and tries >= HOLDS_UP_FOR and not self._held
        self._replace(stored, None if is_dropped else replace(stored, tries=tries))

    def _replace(self, old: Message, new: Message | None) -> None:
        messages = (new if each is old else each for each in self.run.outbox)
        self.run = replace(self.run, outbox=tuple(filter(None, messages)))
