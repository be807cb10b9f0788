"""Drops log lines from the middle of dense progress, and from nowhere else. The probe's are all kept, whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stallwatch.config.settings import Settings
from stallwatch.parsers.logs import Grade, LogParser
from stallwatch.parsers.logs.terminal import MAX_EVENT
from stallwatch.parsers.masking import mask_secrets
from stallwatch.parsers.probe import LineSplitter, report_of
from stallwatch.parsers.probe.framing import VERSION, checksum


class Event(NamedTuple):
    at: float
    ingested_at: float
    host: str
    message: str


class Thinner:
    """One Training phase's lines. Its parser sees just those that are kept, masked, as a replay's parser will."""

    def __init__(self, settings: Settings, allowance: int) -> None:
        self._patterns = (settings.progress_patterns, settings.noise_patterns)
        self._parser = LogParser(None, *self._patterns)
        self._allowance = allowance
        self._splitter = LineSplitter()
        self.dropped = 0

    def thin(self, events: Sequence[Event]) -> list[tuple[Event, bool]]:
        """The events to keep, each with whether it is progress."""
        own, probes = [], list[tuple[Event, bool]]()
        for event in events:
            text, bodies = self._splitter.split(event.message, event.host)
            if text != event.message and not bodies:
                # Half a report, or one that only a later release can read.
                probes.append((_masked(event), False))
            elif text is not None:
                own.append(event._replace(message=text))
            probes += (_whole_report(event, body) for body in bodies)
        return sorted([*self._thinned(own), *probes], key=lambda kept: kept[0].at)

    def _thinned(self, events: Sequence[Event]) -> list[tuple[Event, bool]]:
        """All up to the first progress, and from the last on."""
        if len(events) <= self._allowance:
            return [self._read(event) for event in events]
        head = []
        for event in events:
            head.append(self._read(event))
            if head[-1][1]:
                break
        rest, state, count = events[len(head) :], self._parser.state(), self._allowance // 2
        while True:
            tail = [self._read(event) for event in rest[-count:]]
            if len(tail) == len(rest) or any(progress for _, progress in tail):
                self.dropped += len(rest) - len(tail)
                return head + tail
            self._parser, count = LogParser(state, *self._patterns), count * 4

    def _read(self, event: Event) -> tuple[Event, bool]:
        masked = _masked(event)
        return masked, self._parser.read(masked.message, masked.host, masked.at).grade is Grade.PROGRESS


def _masked(event: Event) -> Event:
    # Masked before it is cut, or half a secret could pass for plain text.
    return event._replace(message=mask_secrets(event.message)[-MAX_EVENT:])


def _whole_report(event: Event, body: str) -> tuple[Event, bool]:
    """It gets a new checksum, since a name in a stack may have been masked."""
    body = mask_secrets(body)
    report = report_of(body, event.host, event.at, event.ingested_at)
    line = f"[stallwatch-probe {VERSION}] {body} {checksum(body)} [/stallwatch-probe]"
    return event._replace(message=line), report is not None and report.stepped_ago is not None
