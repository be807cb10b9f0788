"""The log shows an error that ends training, and the job has neither ended nor started again."""

from __future__ import annotations

from stallwatch.model.fatal import FatalKind
from stallwatch.model.phrases import span
from stallwatch.model.units import MINUTE
from stallwatch.rules.detector import Detection, Detector, after
from stallwatch.rules.fatal_error import SETTLING, standing_error
from stallwatch.rules.findings import stalled
from stallwatch.rules.situation import Situation

# A launcher that has reported a death may be starting the job again, which torchrun does without a word.
_RELAUNCH = 13 * MINUTE
# Whatever follows the error, its alert goes out within 15 minutes.
_LATEST = 14 * MINUTE
_WORDS: dict[str, str] = {
    FatalKind.UNCAUGHT: "a rank raised an exception that nothing caught",
    FatalKind.COLLECTIVE: "a collective failed or timed out",
    FatalKind.DEVICE: "a rank lost its accelerator",
    FatalKind.RANK_DIED: "the launcher reported a rank's death",
}


def detect(s: Situation) -> Detection:
    if (error := standing_error(s)) is None:
        return Detection()
    what = _WORDS.get(error.kind, "the log showed a fatal error")
    reason = f"{s.quiet_words}; {what} {span(s.now - error.at)} ago, and the job has not ended"
    due_at = max(error.at + SETTLING, s.phase.quiet_since + s.settings.idle_alert_after)
    if error.reports and s.phase.episode is None:
        due_at = max(due_at, min(at for at, _ in error.reports.values()) + _RELAUNCH)
    return after(min(due_at, error.at + _LATEST), s, stalled("fatal_error", reason))


DETECTOR = Detector("fatal", detect, times_quiet=True)
