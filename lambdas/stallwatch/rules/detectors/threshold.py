"""The fixed rule: nothing has progressed for the job's threshold."""

from __future__ import annotations

from stallwatch.model.phrases import span
from stallwatch.model.state import TOO_SHORT
from stallwatch.rules.detector import Detection, Detector
from stallwatch.rules.findings import stalled
from stallwatch.rules.situation import Situation

CODE = "threshold"


def detect(s: Situation) -> Detection:
    if s.threshold is None:
        return Detection()
    if s.quiet_for < s.threshold:
        return Detection(deadlines=[s.phase.quiet_since + s.threshold])
    reason = f"no progress for {span(s.quiet_for)}, and the threshold is {span(s.threshold)}"
    finding = stalled(CODE, reason)
    if s.threshold_is_too_short:
        gap = span(s.state.longest_step_gap)
        advice = (
            f"Give the job a threshold well above {gap}, or have it print a line at each step. From now on this run"
            " is judged by the automatic rule."
        )
        reason += f". That is too short, for the run has already come back from {gap} between two steps"
        finding = stalled(TOO_SHORT, reason, advice)
    return Detection([finding], s.idle_deadlines(s.settings.idle_alert_after) if s.policy.stopping else [])


DETECTOR = Detector("threshold", detect, times_quiet=True)
