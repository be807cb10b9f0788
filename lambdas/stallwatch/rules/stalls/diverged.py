"""Training is dead: the loss or the training metric stays NaN, or nearly every step is skipped, and nothing learns.

It is alerted after `diverged_after`, later if another number still changes, and much later in a job that trains several
models. It is stopped at the user's limit, counted from the last sound step, unless there is any doubt. A NaN gradient
alone is only alerted. A sound step clears it. So does a number that clearly improves, or other work that goes on for
`circles_after`.
"""

from __future__ import annotations

from dataclasses import replace

from stallwatch.config.settings import Settings
from stallwatch.model.codec import decode
from stallwatch.model.diagnosis import Cause, Diagnosis
from stallwatch.model.evidence import Source
from stallwatch.model.health import Measure, Models, TrainingHealth
from stallwatch.model.phrases import aside, span
from stallwatch.model.state import RunState
from stallwatch.model.stop_plan import Refusal, StopPlan, refuse
from stallwatch.model.units import MINUTE
from stallwatch.rules.detector import Detection
from stallwatch.rules.facts.dead_training import Trouble, follow_trouble
from stallwatch.rules.facts.limit import STRETCH
from stallwatch.rules.facts.signs_of_learning import Gauges, Sign
from stallwatch.rules.findings import AlertKind, ClearedBy, Finding
from stallwatch.rules.situation import Situation
from stallwatch.rules.stalls.kind import Proof, StallKind, at_the_limit

DIVERGED = AlertKind("diverged", "has diverged", is_stall=True)
_CURE = "Resume from a checkpoint before the first NaN. Try a lower learning rate, gradient clipping or bf16."
_CURE_FOR_SKIPS = "The log says why the steps are skipped. For an overflow, try a lower learning rate or bf16."
_SYMPTOMS: dict[str, str] = {
    TrainingHealth.NAN_LOSS: "the training loss has been NaN or infinite",
    TrainingHealth.ZERO_LOSS: "the training loss has read 0, beside a NaN gradient norm or evaluation loss,",
    TrainingHealth.NAN_GRADIENT: "the gradient norm has been NaN or infinite",
    TrainingHealth.NAN_METRIC: "the training metric has been NaN or infinite",
    TrainingHealth.SKIPPED: "nearly every step has been skipped",
}
# A number that still changes gets this many times as long to show that it improves.
_WAITS_IN_DOUBT = 3
_REPORTS_NEEDED = 3


def detect(s: Situation) -> Detection:
    trouble, sign = follow_trouble(s)
    if not s.job.training or trouble.nan_since is None or trouble.nan_at is None:
        return Detection(slot=trouble)
    # What only may be an improvement keeps an alert back, but calls none off.
    is_told = s.phase.episode is not None and s.phase.episode.outlasts_progress
    if sign is Sign.LEARNS or (sign is Sign.IMPROVES and not is_told):
        return Detection(slot=trouble)
    wait = s.settings.diverged_after * (1 if is_told or sign is Sign.NONE else _WAITS_IN_DOUBT)
    if not is_told:
        wait = max(wait, STRETCH * trouble.longest_nan_spell)
        wait = max(wait, s.settings.circles_after) if _skips_are_few(trouble) else wait
        wait = max(wait, s.settings.repeat_every) if trouble.models == Models.SEVERAL else wait
    if trouble.nan_at - trouble.nan_since < wait:
        waiting = Detection(deadlines=[trouble.nan_since + wait + MINUTE], slot=trouble, needs_whole_log=True)
        return replace(waiting, holds_recovery=trouble.dead is not None and not trouble.was_sound)
    falls_behind = s.limit and s.policy.stopping and _unread_until(trouble) > trouble.nan_since
    return Detection([_finding(s, trouble)], [s.now + MINUTE] if falls_behind else [], trouble, needs_whole_log=True)


def prove(s: Situation) -> Proof | StopPlan:
    trouble, sign = follow_trouble(s)
    if (dead := trouble.dead) is None:
        return refuse(Refusal.IN_DOUBT, "a NaN gradient norm alone does not prove that training is dead")
    if why_not := _doubt(trouble, sign):
        return refuse(Refusal.IN_DOUBT, why_not)
    since = max(trouble.lost_since, dead.alive_at)
    proof = at_the_limit(s, _finding(s, trouble), since, at_least=STRETCH * trouble.longest_nan_spell)
    if isinstance(proof, StopPlan):
        return proof
    is_seen = dead.reports >= _REPORTS_NEEDED and dead.is_current(s.now)
    return replace(proof, doubt_at=_unread_until(trouble), not_before=_lap_ends_by(trouble), is_seen=is_seen)


def is_dead(state: RunState, settings: Settings) -> bool:
    """Whether the run was dead when last seen, whatever else has gone wrong since."""
    trouble = decode(Trouble, state.other_fields)
    if (dead := trouble.dead) is None or trouble.models == Models.SEVERAL:
        return False
    return dead.at - max(dead.since, dead.alive_at) >= settings.diverged_after


def cause_of(stall: Finding) -> Diagnosis:
    return Diagnosis(cause=Cause.UNKNOWN if stall.code == TrainingHealth.NAN_GRADIENT else Cause.DEAD_TRAINING)


def _skips_are_few(trouble: Trouble) -> bool:
    """Where a step takes many minutes, as in RL, a few that are skipped in a row do not yet make nearly all."""
    reports = trouble.dead.reports if trouble.dead else 0
    return trouble.nan_symptom == TrainingHealth.SKIPPED and reports <= _REPORTS_NEEDED


def _doubt(trouble: Trouble, sign: Sign) -> str | None:
    if sign is not Sign.NONE:
        return "another of its numbers still changes, so it may be learning"
    if trouble.models != Models.ONE:
        return "this may be one trial, fold or model of several"
    if not trouble.knows_models:
        return "it began before Stallwatch was upgraded, and may be one trial, fold or model of several"
    # A reward is NaN until an episode has ended, and a precision for want of samples.
    has_nan_error = Gauges(trouble.gauges).is_nan(Measure.ERROR, is_held_out=False, since=0)
    if trouble.nan_symptom == TrainingHealth.NAN_METRIC and not (trouble.was_sound or has_nan_error):
        return "its metric has never had a value, so a NaN may only mean that there is nothing to measure yet"
    return None


def _unread_until(trouble: Trouble) -> float:
    """Records that were passed over may hold a sound step. The gate sees to the log."""
    return 0 if trouble.nan_source == Source.LOGS else trouble.untimed_until


def _lap_ends_by(trouble: Trouble) -> float:
    """A counter that starts again and again may count one of several models, or carry a mean that ends with its lap."""
    if len(trouble.laps_began_at) < 2:
        return 0
    before, began_at = trouble.laps_began_at
    return began_at + STRETCH * (began_at - before) if began_at <= (trouble.nan_since or 0) + MINUTE else 0


def _finding(s: Situation, trouble: Trouble) -> Finding:
    lost = s.now - trouble.lost_since
    first = trouble.dead.since if trouble.dead else trouble.nan_since
    lasted = (trouble.nan_at or 0) - (first or 0)
    reason = f"{_SYMPTOMS.get(trouble.nan_symptom, 'training has been dead')} for {span(lasted)}"
    advice = [_CURE_FOR_SKIPS if trouble.nan_symptom == TrainingHealth.SKIPPED else _CURE]
    if trouble.dead and trouble.sound_save_at:
        saved = f"{s.when(trouble.sound_save_at)}{aside(trouble.sound_save_name)}"
        advice.insert(
            0, f"Its last checkpoint from before that is of {saved}. Copy it, as later saves may push it out."
        )
    return Finding(DIVERGED, str(trouble.nan_symptom), reason, tuple(advice), time_lost=lost)


KIND = StallKind(
    "diverged",
    detect,
    Trouble,
    lasting=("longest_nan_spell", "models", "sound_save_at", "sound_save_name"),
    cleared_by=ClearedBy.PASSING,
    prove=prove,
)
