"""An experiment tracker's file grows through a hang as it does through work. Only the probe can tell which it is."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from stallwatch.model.evidence import Evidence, S3Reading
from stallwatch.rules.probe.view import ProbeView


def without_tracker_doubt(evidence: Evidence, view: ProbeView) -> Evidence:
    """What a tracker wrote while every process was asleep or waiting is no sign of life."""
    if not view.is_still:
        return evidence
    cleared = {source: _cleared(reading, view.still_since) for source, reading in evidence.s3.items()}
    return replace(evidence, readings={**evidence.readings, **cleared})


def _cleared(reading: S3Reading, since: float) -> S3Reading:
    # Another file may have changed in the same second.
    left = Counter(reading.doubt) - Counter(at for at in reading.tracker_writes if at >= since)
    return replace(reading, doubt=list(left.elements()))
