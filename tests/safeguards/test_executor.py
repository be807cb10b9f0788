"""Whatever the action, it is counted, written down, looked at again and only then called."""

from dataclasses import replace

import pytest

from stallwatch.actions.action import CALL_FAILED, CAP_REACHED, UNCONFIRMED, Action, Obstacle
from stallwatch.actions.executor import Executor
from stallwatch.actions.resubmit import failure
from stallwatch.config.deployment import CHECK_TIMEOUT
from stallwatch.model.run import Run
from stallwatch.model.units import HOUR
from stallwatch.store.controls import HourlyLimit
from stallwatch.store.runs import RunRow, load_run
from stallwatch_sandbox import AwsError

RUN, DECISION = Run(id="run#job#1"), object()
ATTEMPTED = "attempted"


class Nudge(Action):
    """An action that notes its attempt in `tag_owed`. `look` and `answer` may be errors to raise."""

    name, operation = "nudge", "NudgeJob"

    def __init__(self, resources, look=True, answer=None):
        self.resources, self.look, self.answer = resources, look, answer
        self.steps, self.obstacle = [], None

    def _note(self, step, resources, run, decision):
        assert (resources, run.id, decision) == (self.resources, RUN.id, DECISION)
        self.steps.append((step, load_run(resources.table, run.id).run.tag_owed))

    def hourly_cap(self, settings):
        return settings.max_stops_per_hour

    def attempted(self, run, decision):
        assert decision is DECISION
        return replace(run, tag_owed=ATTEMPTED)

    def may_have_acted(self, run):
        return run.tag_owed is not None

    def still_stands(self, resources, run, decision):
        self._note("look", resources, run, decision)
        if isinstance(self.look, Exception):
            raise self.look
        return self.look

    def call(self, resources, run, decision):
        self._note("call", resources, run, decision)
        if self.answer:
            raise self.answer
        return replace(run, ever_stalled=True)

    def failure_words(self, error):
        return f"it met {error.response['Error']['Code']}"

    def is_lasting(self, error):
        return "Denied" in str(error)

    def obstructed(self, run, decision, obstacle):
        assert decision is DECISION
        self.obstacle = obstacle
        return run


@pytest.fixture
def stack(account):
    return account(max_stops_per_hour=1)


def execute(resources, run=RUN, **behaviour):
    action = Nudge(resources, **behaviour)
    return action, Executor(resources, RunRow(resources.table, run), action).execute(run, DECISION)


def another_takes_a_place(resources):
    return HourlyLimit(resources.table, "nudges", 1).take("another")


def test_the_attempt_is_stored_under_a_lease_before_the_last_look_and_the_call(stack):
    world, resources = stack
    action, run = execute(resources)
    assert (action.steps, action.obstacle) == ([("look", ATTEMPTED), ("call", ATTEMPTED)], None)
    assert (run.tag_owed, run.ever_stalled) == (ATTEMPTED, True)
    assert run.leased_until > world.now + CHECK_TIMEOUT


def test_its_place_under_the_cap_is_held_for_an_hour_from_the_latest_that_the_call_could_come(stack):
    world, resources = stack
    execute(resources)
    world.run_for(HOUR + CHECK_TIMEOUT)
    assert not another_takes_a_place(resources)
    world.run_for(2)
    assert another_takes_a_place(resources)


def test_at_the_cap_nothing_is_stored_or_called(stack):
    _, resources = stack
    another_takes_a_place(resources)
    action, run = execute(resources)
    assert action.obstacle == Obstacle(CAP_REACHED, "the cap of 1 nudges an hour has been reached", lasting=True)
    assert (action.steps, run, load_run(resources.table, RUN.id)) == ([], RUN, None)


@pytest.mark.parametrize(
    ("answer", "code"),
    [("InternalServerError", "InternalServerError"), ("ConditionalCheckFailedException", "Conflict")],
)
def test_a_cap_that_cannot_be_counted_holds_the_action_back(stack, answer, code):
    world, resources = stack
    world.fail("dynamodb:PutItem", answer, outside=True)
    action, run = execute(resources)
    assert action.obstacle == Obstacle("cap_unreadable", f"the count of nudges could not be updated ({code})", (code,))
    assert (action.steps, run) == ([], RUN)


@pytest.mark.parametrize(
    ("look", "words", "errors"),
    [(False, "did not confirm it in time", ()), (failure("Throttling", ""), "failed with Throttling", ("Throttling",))],
)
def test_without_the_last_look_there_is_no_call_and_the_attempt_is_undone(stack, look, words, errors):
    _, resources = stack
    action, run = execute(resources, look=look)
    assert action.obstacle == Obstacle(UNCONFIRMED, f"the last look before the nudge {words}", errors)
    assert (action.steps, run) == ([("look", ATTEMPTED)], RUN)
    assert another_takes_a_place(resources)


@pytest.mark.parametrize(("code", "lasting"), [("AccessDenied", True), ("ValidationException", False)])
def test_a_call_that_surely_did_nothing_is_undone(stack, code, lasting):
    _, resources = stack
    action, run = execute(resources, answer=failure(code, ""))
    assert (action.obstacle, run) == (Obstacle(CALL_FAILED, f"it met {code}", (code,), lasting), RUN)
    assert another_takes_a_place(resources)


def test_a_call_that_may_have_taken_effect_keeps_its_record_and_its_place(stack, caplog):
    _, resources = stack
    action, run = execute(resources, answer=failure("InternalFailure", ""))
    assert action.obstacle == Obstacle(CALL_FAILED, "it met InternalFailure", ("InternalFailure",))
    assert run.tag_owed == ATTEMPTED
    assert not another_takes_a_place(resources)
    assert caplog.messages[0].startswith("NudgeJob failed: An error occurred (InternalFailure)")


def test_a_place_that_an_earlier_attempt_may_have_used_is_not_given_back(stack):
    _, resources = stack
    execute(resources, replace(RUN, tag_owed="earlier"), look=False)
    assert not another_takes_a_place(resources)


@pytest.mark.parametrize("code", ["InternalServerError", "ConditionalCheckFailedException"])
def test_a_place_that_cannot_be_given_back_does_not_hide_the_obstacle(stack, code):
    world, resources = stack

    def refuse_to_free_it(call, proceed):
        if call.name == "dynamodb:PutItem" and (puts.append(call) or len(puts) > 2):
            raise AwsError(code, "injected")
        return proceed()

    puts = []
    world.intercept(refuse_to_free_it, outside=True)
    action, run = execute(resources, look=False)
    assert (len(puts) > 2, action.obstacle.code, run) == (True, UNCONFIRMED, RUN)
