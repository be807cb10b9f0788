"""The real handlers watch a small fleet through seeded faults. FAULT_SEEDS sets how many seeds are run."""

import os
from collections import Counter
from random import Random

import pytest

from stallwatch.model.units import HOUR, MINUTE
from stallwatch_sandbox import Sandbox
from tests.faults.fleet import FLEET_SETTINGS, launch_fleet
from tests.faults.injector import Storm
from tests.faults.invariants import assert_invariants

SEEDS = int(os.environ.get("FAULT_SEEDS", "20"))


@pytest.fixture(scope="module")
def totals():
    """Shown with `pytest -s`."""
    counts = Counter()
    yield counts
    print("".join(f"\n{number:9,} {name}" for name, number in sorted(counts.items())))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_guarantees_hold_through_a_storm_of_faults(seed, totals):
    random = Random(seed)
    faults_end = random.uniform(HOUR, 2 * HOUR)
    with Sandbox(FLEET_SETTINGS, rate_limits=True) as world:
        world.functions.keep_successes = False
        injector = Storm(world, random, faults_end).injector
        subjects = launch_fleet(world, random, faults_end)
        doomed = [subject.job for subject in subjects if subject.stopped_after]
        world.run_until(faults_end + 15 * MINUTE)
        while any(job.status == "InProgress" for job in doomed) and world.t < 4 * HOUR:
            world.run_for(5 * MINUTE)
        # A restart may yet have to wait out a pause.
        world.run_for(12 * MINUTE)

    assert_invariants(world, subjects, injector.steps, faults_end)
    totals.update(f"resubmissions {each.resubmission.when}" for each in subjects if each.resubmission)
    sent = [step.alert_id for step in injector.steps if step.alert_id]
    totals.update({f"faults: {name}": number for name, number in injector.counts.items()})
    totals.update(faults=injector.counts.total(), calls=len(injector.steps), jobs=len(subjects))
    totals.update(alerts=len({alert for alert, _ in sent}), repeats=len(sent) - len(set(sent)))
    totals.update(stops=sum(stop.accepted for stop in world.stops), restarts=len(world.sagemaker.submissions))
