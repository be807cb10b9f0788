"""Has the restart function submit a stopped job again, and reports how that turned out."""

from __future__ import annotations

import json
import time
from dataclasses import replace

from botocore.exceptions import ClientError

from stallwatch.actions.action import CAP_REACHED, Action, Obstacle
from stallwatch.actions.resubmit import failure
from stallwatch.alerts.compose import compose
from stallwatch.alerts.next_steps import restart_command
from stallwatch.aws.clients import AWS_ERRORS, error_code
from stallwatch.config.settings import Settings
from stallwatch.model.phrases import span
from stallwatch.model.run import Run
from stallwatch.model.units import DAY, MINUTE
from stallwatch.rules.decision import Decision
from stallwatch.rules.findings import RESTART_FAILED, RESTARTED, Finding
from stallwatch.rules.restart_gate import refusal_after_stop
from stallwatch.signals.status import describe
from stallwatch.store.controls import paused_since
from stallwatch.store.incidents import mark_restarted
from stallwatch.store.resources import StackResources

# Longer than the restart function can live, so that no call is still under way when the next try begins.
_RETRY_AFTER = MINUTE
# After this long, someone has probably dealt with the job in another way.
LONGEST_HOLD = DAY


class RestartJob(Action):
    name = "restart"
    operation = "CreateTrainingJob"

    def prepare(self, resources: StackResources, run: Run, decision: Decision) -> tuple[Run, bool]:
        s, pending = decision.situation, run.restart
        if pending and run.state.stop_requested_at is None:
            return replace(run, restart=None), False  # The stop had no effect, and the job has recovered.
        if pending is None or not s.job.ended or time.time() < pending.retry_at:
            return run, False
        try:
            # An earlier call whose answer was lost may have made it, and so may `stallwatch restart`.
            if describe(resources.aws, s.job.restart_name) is not None:
                return _restarted(resources, run, decision), False
            paused = paused_since(resources.table) is not None
        except AWS_ERRORS:
            return _later(run), False
        if refusal := refusal_after_stop(s.job, s.policy, pending):
            return _given_up(run, decision, Obstacle(refusal.code, refusal.why)), False
        if paused:
            return _held(run, decision, Obstacle("paused", "stops and restarts are paused")), False
        if pending.failing_since and s.now >= pending.failing_since + s.settings.restart_timeout:
            words = f"it was tried for {span(s.now - pending.failing_since)}, and {pending.failure}"
            return _given_up(run, decision, Obstacle("timed_out", words, pending.errors)), False
        return run, True

    def hourly_cap(self, settings: Settings) -> int:
        return settings.max_stops_per_hour

    def attempted(self, run: Run, decision: Decision) -> Run:
        return replace(run, restart=run.restart and replace(run.restart, attempted_at=time.time()))

    def may_have_acted(self, run: Run) -> bool:
        return run.restart is not None and run.restart.attempted_at is not None

    def still_stands(self, resources: StackResources, run: Run, decision: Decision) -> bool:
        """The restart function takes the last look, since it trusts no caller."""
        return True

    def call(self, resources: StackResources, run: Run, decision: Decision) -> Run:
        function = resources.deployment.restart_function
        response = resources.aws.lambda_.invoke(FunctionName=function, Payload=json.dumps({"run": run.id}))
        if response.get("FunctionError"):
            raise failure("RestartFunctionError", "The restart function crashed or timed out")
        if "error" in (answer := json.load(response["Payload"])):
            raise failure(answer["error"], answer["message"])
        return _restarted(resources, run, decision)

    def failure_words(self, error: Exception) -> str:
        said = error.response.get("Error", {}).get("Message") if isinstance(error, ClientError) else None
        return f"the request failed with {error_code(error)}" + (f" ({said.rstrip('.')})" if said else "")

    def is_lasting(self, error: Exception) -> bool:
        return True

    def obstructed(self, run: Run, decision: Decision, obstacle: Obstacle) -> Run:
        if obstacle.code == CAP_REACHED:
            return _held(run, decision, obstacle)
        if obstacle.lasting or run.restart is None:
            return _given_up(run, decision, obstacle)
        since = run.restart.failing_since or decision.situation.now
        failing = replace(run.restart, failing_since=since, failure=obstacle.words, errors=obstacle.errors)
        return _later(replace(run, restart=failing))


def _later(run: Run) -> Run:
    return replace(run, restart=run.restart and replace(run.restart, retry_at=int(time.time() + _RETRY_AFTER)))


def _held(run: Run, decision: Decision, obstacle: Obstacle) -> Run:
    """Time on hold does not count towards `restart_timeout`."""
    s = decision.situation
    if s.now >= s.job.phase_since + LONGEST_HOLD:
        return _given_up(run, decision, obstacle._replace(words=f"{obstacle.words}, a day after the stop"))
    return _later(replace(run, restart=run.restart and replace(run.restart, failing_since=None)))


def _restarted(resources: StackResources, run: Run, decision: Decision) -> Run:
    s, name = decision.situation, decision.situation.job.restart_name
    mark_restarted(resources.table, run.id, name)
    saved = f", to resume from its checkpoint of {s.when(at)}" if (at := run.state.checkpoint_at) else ""
    coming = (
        f"Stallwatch watches the new job. This is restart {s.job.restart_number + 1} of at most"
        f" {s.settings.max_restarts}. The model will be under the new name, and whatever waited for the old job does"
        " not know of it."
    )
    reason = f"it was submitted again as {name}{saved}"
    return _ended(run, decision, Finding(RESTARTED, "restarted", reason, next=coming, restarted_as=name))


def _given_up(run: Run, decision: Decision, obstacle: Obstacle) -> Run:
    command = restart_command(decision.situation.job, new_hosts=run.restart is not None and run.restart.new_hosts)
    advice = (f"To restart it yourself: {command}",)
    return _ended(run, decision, Finding(RESTART_FAILED, str(obstacle.code), obstacle.words, advice, obstacle.errors))


def _ended(run: Run, decision: Decision, finding: Finding) -> Run:
    return replace(run, restart=None, outbox=(*run.outbox, compose(finding, decision, run.hourly_price)))
