"""Nothing progresses, and every host has been idle for longer than the run is known to pause."""

from __future__ import annotations

from stallwatch.rules.detector import Detection, Detector
from stallwatch.rules.findings import stalled
from stallwatch.rules.situation import Situation


def detect(s: Situation) -> Detection:
    if s.threshold is not None:
        return Detection()
    if not s.idle_for(s.idle_wait):
        return Detection(deadlines=s.idle_deadlines(s.idle_wait))
    # Ranks that wait for one that sleeps look busy in the console.
    saw_it_all = s.probe.is_still and s.probe.through - s.probe.still_since >= s.idle_wait
    idle = "the probe finds every process asleep or waiting" if saw_it_all else "the hosts are idle"
    return Detection([stalled("idle", f"{s.quiet_words}, and {idle}")])


DETECTOR = Detector("idle", detect, times_quiet=True)
