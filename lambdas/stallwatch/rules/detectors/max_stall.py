"""The run is about to reach the user's own limit on a stall, before any other rule has spoken."""

from __future__ import annotations

from stallwatch.model.phrases import span
from stallwatch.rules.detector import Detection, Detector, after
from stallwatch.rules.findings import stalled
from stallwatch.rules.situation import Situation


def detect(s: Situation) -> Detection:
    if (limit := s.max_stall) is None:
        return Detection()
    finding = stalled("max_stall", f"{s.quiet_words}, and the limit on a stall is {span(limit)}")
    return after(s.phase.quiet_since + s.settings.warning_before(limit), s, finding)


DETECTOR = Detector("max-stall", detect, times_quiet=True)
