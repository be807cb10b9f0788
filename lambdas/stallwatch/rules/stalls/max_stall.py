"""A run has shown no progress for `max_stall`, the user's own limit, whatever its hosts, its log and the probe show.

It is alerted a countdown before the limit, if no other kind has been, and stopped at the limit. Doubt does not put that
back, but output that visibly grows, or GPUs whose use keeps varying, double it. A run that has never shown progress has
a limit only if that is its own tag, or an earlier run of its family showed progress sooner. Progress clears it.
"""

from __future__ import annotations

from stallwatch.model.evidence import Source
from stallwatch.model.phrases import span
from stallwatch.rules.detector import Detection, after
from stallwatch.rules.facts.probe.view import Shows
from stallwatch.rules.findings import Finding, stalled
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls.kind import Proof, StallKind


def detect(s: Situation) -> Detection:
    if (limit := limit_on_silence(s)) is None:
        return Detection()
    return after(s.phase.quiet_since + s.settings.warning_before(limit), s, _finding(s, limit))


def prove(s: Situation) -> Proof | None:
    if (limit := limit_on_silence(s)) is None:
        return None
    return Proof(stall=_finding(s, limit), since=s.phase.quiet_since, lasts=limit, doubt_at=None, is_limit=True)


def limit_on_silence(s: Situation) -> float | None:
    """For how long this run may show no progress, if there is a limit to that."""
    if s.limit is None or not (_can_show_progress(s, s.limit.seconds) or s.policy.owns_max_stall):
        return None
    # What grew in the first minutes may be the last of the work that came before.
    shared = (known.shared_output_at or 0 for known in s.phase.sources.values() if s.shared_write_at)
    grew_at = max([s.phase.grew_at or 0, *shared])
    grows = grew_at > max(s.phase.quiet_since + s.settings.idle_alert_after, s.now - s.limit.seconds / 2)
    return s.limit.seconds * (2 if grows else 1)


def _can_show_progress(s: Situation, limit: float) -> bool:
    """Whether the run's silence means something."""
    if not s.has_progressed:
        return s.state.family_first_wait is not None and s.state.family_first_wait < limit
    lately = s.phase.quiet_since - limit
    seen_by = [source for source, known in s.phase.sources.items() if (known.last_progress_at or 0) > lately]
    # A probe can end while training goes on, and a source that had long been silent can't stand in for it.
    return seen_by != [Source.PROBE] or s.probe.shows is not Shows.NOTHING


def _finding(s: Situation, limit: float) -> Finding:
    return stalled("max_stall", f"{s.quiet_words}, and the limit on this stall is {span(limit)}")


KIND = StallKind("max-stall", detect, prove=prove)
