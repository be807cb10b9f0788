"""Fills in what a row of an earlier release lacks, where a field's default would be wrong."""

from __future__ import annotations

from dataclasses import replace

from stallwatch.model.run import Run
from stallwatch.model.state import RunState


def carried_over(run: Run) -> Run:
    if run.due is None or run.job is None:
        return run
    episode = run.state.phase.episode
    # Later releases give each episode a code, and keep each job's role.
    if episode and episode.code is None and not (run.stop_attempt or run.state.stop_was_requested):
        run = replace(run, state=_with_promise(run))
    elif episode and episode.code == "output_ceased":
        # The second release told by this code alone that a stall may pass.
        run = replace(run, state=run.state.with_episode(replace(episode, may_pass=True)))
    if run.job and run.job.role is None:
        # Policies, owners and families need the rest of its description.
        run = replace(run, state=_with_steps(run), refreshed_at=0)
    return run


def _with_promise(run: Run) -> RunState:
    """That release kept the plan of its last check, but not what its last alert said."""
    episode, planned_at = run.state.phase.episode, run.summary.stop_at if run.summary else None
    if episode is None or episode.alerted_at is None or episode.promised_stop_at or episode.was_told_no_stop:
        return run.state
    if planned_at is None:
        return run.state.with_episode(episode.withdrawn())
    # An alert that was no warning may have said that the job would be left alone.
    episode = replace(episode, promised_stop_at=planned_at, was_told_no_stop=not episode.warning_written)
    return run.state.with_episode(episode)


def _with_steps(run: Run) -> RunState:
    """That release did not tell gaps between steps from a slow start. In a run that has stalled, any may be one."""
    state, phase = run.state, run.state.phase
    if not phase.clock_started:
        return state
    phase = replace(phase, first_step_at=phase.first_step_at or phase.last_progress_at)
    step_gap = state.longest_gap if run.ever_stalled else state.longest_step_gap
    return replace(state, phase=phase, longest_step_gap=step_gap)
