"""One file for each finding. docs/contributing.md says how to add one."""

from stallwatch.rules.detectors import (
    bad_settings,
    ceased,
    crash_loop,
    diverged,
    fatal,
    idle,
    never_progressed,
    outage,
    side_loops,
    silence,
    silent_output,
    slow_phase,
    slowed,
    spinning,
    started_over,
    stop_overdue,
    threshold,
    unreadable,
)

# Where several find a stall, the first gives the reason.
DETECTORS = (
    threshold.DETECTOR,
    fatal.DETECTOR,
    idle.DETECTOR,
    spinning.DETECTOR,
    silence.DETECTOR,
    ceased.DETECTOR,
    bad_settings.DETECTOR,
    unreadable.DETECTOR,
    stop_overdue.DETECTOR,
    outage.DETECTOR,
    crash_loop.DETECTOR,
    side_loops.DETECTOR,
    never_progressed.DETECTOR,
    silent_output.DETECTOR,
    diverged.DETECTOR,
    slowed.DETECTOR,
    slow_phase.DETECTOR,
    started_over.DETECTOR,
)
