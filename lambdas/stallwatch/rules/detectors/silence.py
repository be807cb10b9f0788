"""A run that had been progressing has been quiet for longer than its patience, whatever its hosts do."""

from __future__ import annotations

from stallwatch.model.phrases import span
from stallwatch.rules.detector import Detection, Detector, after
from stallwatch.rules.findings import stalled
from stallwatch.rules.situation import Situation


def detect(s: Situation) -> Detection:
    if s.threshold is not None or not s.has_progressed:
        return Detection()
    reason = f"{s.quiet_words}, which is longer than the {span(s.patience)} that this run may pause for"
    return after(s.phase.quiet_since + s.patience, s, stalled("silence", reason))


DETECTOR = Detector("silence", detect, times_quiet=True)
