"""Drops log lines from the middle of dense progress, and from nowhere else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stallwatch.config.settings import Settings
from stallwatch.parsers.logs import Grade, LogParser
from stallwatch.parsers.logs.terminal import MAX_EVENT
from stallwatch.parsers.masking import mask_secrets
from stallwatch.parsers.probe import LineSplitter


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
        self._splitter, self._allowance = LineSplitter(), allowance
        self.dropped = 0

    def thin(self, events: Sequence[Event]) -> list[tuple[Event, bool]]:
        """The events to keep, each with whether it is progress: all up to the first progress, and from the last on."""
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
        # Masked before it is cut, or half a secret could pass for plain text.
        masked = event._replace(message=mask_secrets(event.message)[-MAX_EVENT:])
        own, _ = self._splitter.split(masked.message, masked.host)
        return masked, own is not None and self._parser.read(own, masked.host, masked.at).grade is Grade.PROGRESS
