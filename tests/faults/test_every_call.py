"""Each fault in turn, at each AWS call of the checks that alert, that stop and that restart."""

from functools import cache

import pytest

from stallwatch.model.units import MINUTE
from stallwatch_sandbox import Sandbox
from tests.faults.fleet import PHONE, Subject, hangs, key_of, resumable, settings
from tests.faults.injector import FAULTS, OVERLAPS, Injector
from tests.faults.invariants import assert_invariants

# Shorter waits make for fewer uneventful checks. The countdown is left alone.
SETTINGS = settings(sms=(PHONE,), idle_alert_after="3m", idle_stop_after="9m", max_stops_per_hour=1)
STORIES = {
    "automatic": lambda world: Subject(hangs(world), 2 * MINUTE, 22 * MINUTE),
    "fixed": lambda world: Subject(resumable(world), 2 * MINUTE, 5 * MINUTE, automatic=False, restarts=True),
}


def _is_due(world, job):
    return "due" in world.dynamodb.items[key_of(job)]


def play(story, position=None, fault=None):
    with Sandbox(SETTINGS) as world:
        world.functions.keep_successes = False
        injector = Injector(world, lambda step: fault if len(injector.steps) - 1 == position else None)
        subject = STORIES[story](world)
        while subject.job.status == "InProgress" and world.t < 60 * MINUTE:
            world.run_for(MINUTE)
        world.run_for(4 * MINUTE)
        while _is_due(world, subject.job) and world.t < 60 * MINUTE:
            world.run_for(MINUTE)
    faults_end = 0 if position is None else injector.steps[position].call.t
    assert_invariants(world, [subject], injector.steps, faults_end)
    return injector


@cache
def positions(story):
    """Where the acting checks' calls come in a run with no faults."""
    steps = play(story).steps
    acting = {step.invocation for step in steps if step.call.name == "sns:Publish"}
    # The check that restarts the job closes its incident too.
    acting |= {step.invocation for step in steps if step.call.handler == "restart"}
    return {position: step.call for position, step in enumerate(steps) if step.invocation in acting}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("story", STORIES)
def test_the_guarantees_hold_whichever_call_is_hit(story, fault):
    names = {call.name for call in positions(story).values()}
    assert {"sns:Publish", "sagemaker:StopTrainingJob", "sagemaker:AddTags"} <= names
    assert ("sagemaker:CreateTrainingJob" in names) == (story == "fixed")
    for position, call in positions(story).items():
        name = call.name
        if fault in OVERLAPS and call.handler == "restart":
            continue
        try:
            injector = play(story, position, fault)
        except AssertionError as error:
            error.add_note(f"with {fault!r} at call {position}, {name}")
            raise
        assert (injector.steps[position].call.name, injector.counts) == (name, {fault: 1})
