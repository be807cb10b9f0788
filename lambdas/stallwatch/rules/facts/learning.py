"""Folds what a check saw into what is remembered: when the run last progressed, and how long it is known to pause."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from stallwatch.config.policy import Policy
from stallwatch.config.settings import Settings
from stallwatch.config.sources import SOURCES, progress_sources
from stallwatch.model.clues import LogClues
from stallwatch.model.evidence import Evidence, LogReading, ReadFailure, Reading, Source
from stallwatch.model.phrases import without_numbers
from stallwatch.model.state import TOO_SHORT, PhaseState, RunState, SourceState
from stallwatch.model.units import MINUTE
from stallwatch.parsers.clues.merge import merged
from stallwatch.rules.facts.hosts import were_busy
from stallwatch.rules.facts.limit import grew_at
from stallwatch.rules.facts.pauses import learn_pauses
from stallwatch.rules.facts.probe.learning import learn_probe
from stallwatch.rules.facts.probe.view import ProbeView, view_of
from stallwatch.rules.facts.resuming import learn_resuming

# A source that was unreadable for less was not out of service.
_SHORTEST_OUTAGE = 2 * MINUTE
_UPLOAD_LAG, _SAVE_LAG = 3 * MINUTE, 15 * MINUTE


def learn(state: RunState, evidence: Evidence, policy: Policy, now: float) -> tuple[RunState, ProbeView]:
    """The state with this check's evidence learned, and what the probe then shows. `state` is of the present phase."""
    before, settings, readings = state.phase, policy.settings, evidence.readings.values()
    moments = new_progress(readings, before.quiet_since)
    state, evidence = learn_probe(state, evidence, settings)
    view = view_of(state.phase.probe, evidence.job, max([before.quiet_since, *moments]), now)
    evidence = _without_tracker_doubt(evidence, view.workless_since) if view.is_still else evidence
    state = learn_resuming(learn_pauses(state, evidence, moments, settings, now), evidence)
    phase = state.phase
    if moments:
        # The run was told that its threshold is too short, and has now come back from that pause too.
        set_aside = before.threshold_set_aside or (before.episode is not None and before.episode.code == TOO_SHORT)
        phase = replace(_with_progress(phase, moments), threshold_set_aside=set_aside)
        if state.stop_requested_at is not None and moments[-1] > state.stop_requested_at + 2 * settings.stop_timeout:
            state = replace(state, stop_requested_at=None)
    # A source that the job no longer has, and host metrics no longer needed, must not stay unreadable for ever.
    kept = {*progress_sources(evidence.job, policy), Source.STATUS, Source.PROBE}
    sources = {source: known for source, known in before.sources.items() if source in kept}
    for source, reading in evidence.readings.items():
        sources[source] = _learn_source(before.of(source), reading, phase, settings, now)
    came_back = any(
        _came_back(before.of(source), reading, settings, now) for source, reading in evidence.readings.items()
    )
    phase = replace(
        phase,
        sources=sources,
        doubt_at=latest(before.doubt_at, *(known.doubt_at for known in sources.values())),
        shared_write_at=latest(before.shared_write_at, *(known.shared_write_at for known in sources.values())),
        readable_again_at=now if came_back else phase.readable_again_at,
        knows_errors=before.knows_errors or before.of(Source.LOGS).read_at is None,
        repeated_line_at=latest(before.repeated_line_at, evidence.logs.repeated_line_at),
        log_clues=_with_clues(phase, evidence.logs, sources.get(Source.LOGS, SourceState()).last_progress_at),
    )
    phase = replace(phase, grew_at=grew_at(phase, evidence, settings))
    state = replace(state, was_busy=state.was_busy or were_busy(evidence, settings))
    if evidence.job.training:
        state = replace(state, silent_for=0 if phase.last_progress_at else round(now - phase.phase_since))
    started = steady_progress_until(phase, settings) is not None or any(reading.starts_clock for reading in readings)
    return replace(state, phase=replace(phase, clock_started=phase.clock_started or started)), view


def steady_progress_until(phase: PhaseState, settings: Settings) -> float | None:
    """The last progress in a source that has shown it for long enough that its silence means something."""
    telling = (known for source, known in phase.sources.items() if SOURCES[source].silence_counts)
    spans = ((known.first_progress_at, known.last_progress_at) for known in telling)
    return latest(*(last for first, last in spans if first and last and last - first >= settings.log_progress_span))


def new_progress(readings: Iterable[Reading], after: float) -> list[float]:
    moments = {moment for reading in readings for moment in reading.progress}
    return sorted(moment for moment in moments if moment > after)


def latest(*moments: float | None) -> float | None:
    return max((moment for moment in moments if moment is not None), default=None)


def _without_tracker_doubt(evidence: Evidence, asleep_since: float) -> Evidence:
    """The evidence without what an experiment tracker wrote while the probe found every process asleep or waiting."""
    readings = dict(evidence.readings)
    for source, reading in evidence.s3.items():
        # Another file may have changed in the same second.
        left = Counter(reading.doubt) - Counter(at for at in reading.tracker_writes if at >= asleep_since)
        readings[source] = replace(reading, doubt=list(left.elements()))
    return replace(evidence, readings=readings)


def _with_progress(phase: PhaseState, moments: list[float]) -> PhaseState:
    minutes = {moment // MINUTE for moment in moments} - {(phase.last_progress_at or 0) // MINUTE}
    return replace(
        phase,
        first_progress_at=phase.first_progress_at or moments[0],
        last_progress_at=moments[-1],
        progress_minutes=phase.progress_minutes + len(minutes),
        episode=phase.episode and phase.episode.after_progress(moments[-1]),
    )


def _with_clues(phase: PhaseState, logs: LogReading, logs_progress_at: float | None) -> LogClues:
    # A checkpoint can reach S3 well after the error that ended the run. The log's own steps settle more.
    lag = _SAVE_LAG if phase.log_clues.steps or (logs.clues and logs.clues.steps) else _UPLOAD_LAG
    # Lines that came late count as progress when they came, and that says nothing of the errors among them.
    elsewhere = (phase.last_progress_at or 0) > (logs_progress_at or 0)
    clues = merged(phase.log_clues, logs.clues, (phase.last_progress_at or 0) - lag if elsewhere else 0)
    if (error := clues.fatal.error) is None or error.doubt_before is not None:
        return clues
    doubt_before = max([phase.of(Source.LOGS).doubt_at or 0, *error.other_doubt(logs.doubt)])
    return replace(clues, fatal=replace(clues.fatal, error=replace(error, doubt_before=doubt_before)))


def _came_back(known: SourceState, reading: Reading, settings: Settings, now: float) -> bool:
    # A spell of throttling is more likely the watchdog's own load.
    shortest = settings.blind_after if known.failure == ReadFailure.THROTTLED else _SHORTEST_OUTAGE
    was_out = known.error is not None and now - (known.unread_since or now) >= shortest
    return was_out and reading.error is None


def _learn_source(
    known: SourceState, reading: Reading, phase: PhaseState, settings: Settings, now: float
) -> SourceState:
    whole = reading.read_through is not None and reading.error is None
    unread_since = None if whole or reading.ended_early else known.unread_since or now
    is_first_look = known.read_at is None and now < phase.phase_since + settings.check_every
    if is_first_look and reading.failure == ReadFailure.DENIED:
        unread_since = phase.phase_since  # The first read of the log is put off, and would have been refused too.
    if whole and now - (reading.read_through or now) > settings.blind_after:
        unread_since = now  # The read took so long that it says nothing of the present, and the next begins at once.
    known = replace(
        known,
        read_at=now,
        read_through=reading.read_through if whole else known.read_through,
        skipped_until=latest(known.skipped_until, reading.skipped_until),
        unread_since=unread_since,
        error=reading.error,
        failure=reading.failure,
        doubt_at=latest(known.doubt_at, *reading.doubt),
        shared_write_at=latest(known.shared_write_at, reading.shared_write_at),
        shared_output_at=latest(known.shared_output_at, reading.shared_output_at),
    )
    if isinstance(reading, LogReading) and reading.signed_off is not None:
        # A hung job's heartbeats replace each other, and do not push its last step out of view.
        repeated = set() if reading.progress else {without_numbers(line) for line in reading.lines}
        older = ((line, rule) for line, rule in known.graded_lines if without_numbers(line) not in repeated)
        graded = (*older, *zip(reading.lines, reading.line_rules, strict=True))
        graded = graded[max(0, len(graded) - settings.log_lines) :]
        lines, rules = (tuple(pair[part] for pair in graded) for part in (0, 1))
        known = replace(known, lines=lines, line_rules=rules, signed_off=reading.signed_off)
        end = max(filter(None, (reading.end, known.end)), key=lambda place: place.at, default=None)
        known = replace(known, loss=reading.loss or known.loss, end=end)
    if moments := new_progress([reading], known.last_progress_at or phase.phase_since):
        previous = known.last_progress_at or min(phase.first_progress_at or moments[0], moments[0])
        known = replace(
            known,
            first_progress_at=known.first_progress_at or moments[0],
            last_progress_at=moments[-1],
            longest_gap=max(known.longest_gap, *(end - begin for begin, end in pairwise([previous, *moments]))),
            step=reading.step or known.step,
        )
    return known
