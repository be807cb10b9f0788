"""Shares SageMaker's request rates among all the checks. The rates are for the whole account, and can't be raised.

Nothing here can hold a call back for good: if the table fails, the call is made, and AWS is left to throttle it.
"""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from stallwatch.aws.clients import AWS_ERRORS
from stallwatch.model.units import DAY, MINUTE
from stallwatch.store.table import Conflict, Table

_TRIES = 8
# Time for a burst to pass, and for the request to be queued.
_SOONEST_TURN = 5


class Urgency(Enum):
    """Why a job is to be described."""

    # Its description has grown old, and probably still holds.
    ROUTINE = auto()
    # It is new, or has changed.
    NEWS = auto()
    # Something is about to be said or done.
    URGENT = auto()


class _Allowance(NamedTuple):
    a_second: float
    at_once: int


# DescribeTrainingJob allows 5 calls a second. Every call is charged to both allowances, and urgent ones never wait.
# Routine calls thus stay within half of any minute's quota, and a wave of new jobs leaves room for stops.
_ALLOWANCES = {Urgency.ROUTINE: _Allowance(2, 30), Urgency.NEWS: _Allowance(4, 240)}


def _update(table: Table, key: str, change: Callable[[Mapping[str, Any], float], dict[str, float]]) -> dict[str, float]:
    """Stores and returns the fields that `change` gives for the row and the present time."""
    for _ in range(_TRIES):
        row, now = table.get(key), time.time()
        try:
            if changed := change(row.state, now):
                table.put(key, {**row.state, **changed}, row.revision, expires=now + DAY)
        except Conflict:
            continue
        return changed
    raise Conflict(key)


@dataclass(frozen=True)
class Line:
    """Hands out turns `gap` seconds apart. A check does not wait for its turn, but is booked again for then."""

    table: Table
    name: str
    gap: float

    def is_empty(self) -> bool:
        try:
            return bool(self.table.get(f"line#{self.name}").state.get("last", 0) <= time.time())
        except AWS_ERRORS:
            return True

    def join(self) -> float:
        def behind_the_last(line: Mapping[str, Any], now: float) -> dict[str, float]:
            return {"last": max(now + _SOONEST_TURN, line.get("last", 0) + self.gap)}

        try:
            return _update(self.table, f"line#{self.name}", behind_the_last)["last"]
        except (*AWS_ERRORS, Conflict):
            return time.time() + random.uniform(_SOONEST_TURN, MINUTE)


@dataclass(frozen=True)
class DescribeQuota:
    """For each allowance, the row holds the moment by which the calls made so far will have been paid off."""

    table: Table

    def take(self, urgency: Urgency) -> bool:
        """Whether the job may be described now. If so, the call is counted."""

        def charged(paid_at: Mapping[str, Any], now: float) -> dict[str, float]:
            changed = {}
            for kind, (a_second, at_once) in _ALLOWANCES.items():
                owed = max(0, paid_at.get(kind.name, 0) - now) + 1 / a_second
                if kind is urgency and owed > at_once / a_second:
                    return {}
                # A long wave must not starve routine calls for as long again.
                changed[kind.name] = now + min(owed, at_once / a_second + MINUTE)
            return changed

        try:
            return bool(_update(self.table, "quota#describe", charged))
        except Conflict:
            return urgency is Urgency.URGENT
        except AWS_ERRORS:
            return True

    def note_throttling(self) -> None:
        """Nothing is left of the allowances for calls at once."""

        def used_up(paid_at: Mapping[str, Any], now: float) -> dict[str, float]:
            full = {kind.name: now + at_once / a_second for kind, (a_second, at_once) in _ALLOWANCES.items()}
            return {name: at for name, at in full.items() if at > paid_at.get(name, 0)}

        with contextlib.suppress(*AWS_ERRORS, Conflict):
            _update(self.table, "quota#describe", used_up)

    def next_turn(self, urgency: Urgency) -> float:
        kind = Urgency.ROUTINE if urgency is Urgency.ROUTINE else Urgency.NEWS
        return Line(self.table, f"describe#{kind.name}", 1 / _ALLOWANCES[kind].a_second).join()


def stop_line(table: Table) -> Line:
    """StopTrainingJob allows one call a second. The checks that lead up to it vary in length, so there is a margin."""
    return Line(table, "stop", 1.2)
