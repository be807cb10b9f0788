"""When a timeline's job moved but gained no ground, as a dead run or a crash loop does, according to the real rules.

A replay ends at the stop. Here the job is never stopped, so this also shows whether it would have recovered.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from stallwatch.config.settings import Settings
from stallwatch.model.evidence import Source
from stallwatch.model.state import RunState
from stallwatch.rules.decide import decide
from stallwatch_sandbox.past import gatherers
from stallwatch_sandbox.timeline import Timeline


class FruitlessStretch(NamedTuple):
    """In seconds after the start. Progress after `begin`, up to and at `end`, gained no ground."""

    begin: float
    # Infinite if the job never recovered.
    end: float

    def holds(self, t: float) -> bool:
        return self.begin < t <= self.end


def fruitless_stretches(timeline: Timeline, settings: Settings) -> list[FruitlessStretch]:
    found: list[FruitlessStretch] = []
    cursors: Mapping[Source, Any] = {}
    state, read_at, begin = RunState(), 0.0, None
    for t, gatherer in gatherers(timeline, settings, sees_hosts=True):
        gathered = gatherer.gather(state, cursors)
        decision = decide(gathered.evidence, state, gatherer.policy, gatherer.now)
        if decision.needs_hosts:
            evidence = gatherer.with_hosts_at_length(gathered.evidence, decision.state)
            decision = decide(evidence, state, gatherer.policy, gatherer.now)
        cursors, state, episode = gathered.cursors, decision.state, decision.state.phase.episode
        if begin is None and decision.stall and episode and episode.outlasts_progress:
            begin = round(t - (decision.stall.time_lost or 0), 3)
        elif begin is not None and not state.owes_recovery:
            found.append(FruitlessStretch(begin, read_at))
            begin = None
        read_at = t
    return found if begin is None else [*found, FruitlessStretch(begin, math.inf)]
