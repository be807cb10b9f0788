"""The one function that may create a job trusts no caller, so it is invoked here with no check to go first."""

import pytest

from stallwatch.config.deployment import STOPPED_BY_HAND_TAG
from stallwatch.model.phrases import iso
from stallwatch.model.restart import PendingRestart
from stallwatch.model.run import Run
from stallwatch.model.units import MINUTE
from stallwatch.store.controls import set_paused
from stallwatch.store.runs import RunRow
from tests.faults.fleet import ROLE, key_of, table_of

RESTART = {"stallwatch:action": "restart"}


@pytest.fixture
def world(deploy):
    """No event reaches the watchdog, and no tick comes before the test is over."""
    world = deploy()
    world.triggers.event_deliveries = lambda event: []
    return world


def ended(world, status="Stopped", **request):
    job = world.create_job("hung", **{"tags": RESTART, **request})
    job.set_status(status)
    return job


def owe_restart(world, job, **changes):
    pending = PendingRestart(**{"stop_began_by": world.now + MINUTE, "attempted_at": world.now, **changes})
    RunRow(table_of(world), Run(id=key_of(job))).save(Run(id=key_of(job), restart=pending))


def refusal(world, job):
    answer = world.invoke("restart", {"run": key_of(job)}).result
    assert (answer.get("error"), world.sagemaker.submissions) == ("RestartNotOwed", [])
    return answer["message"]


def test_a_restart_that_is_owed_is_made_once_however_often_it_is_asked_for(world):
    job = ended(world)
    owe_restart(world, job)
    answers = [world.invoke("restart", {"run": key_of(job)}).result for _ in range(2)]
    assert answers == [{"job": job.restarted_as.name}] * 2
    assert len(world.sagemaker.submissions) == 1


def test_a_restart_that_no_check_has_counted_and_written_down_is_refused(world):
    job = ended(world)
    owe_restart(world, job, attempted_at=None)
    assert refusal(world, job) == "No check has asked for a restart of this run"


@pytest.mark.parametrize(
    ("job_is", "why"),
    [
        ({"status": "Training"}, "the job is InProgress"),
        ({"status": "Completed"}, "the job is Completed"),
        ({"tags": {"stallwatch:action": "stop"}}, "restarts are off"),
        ({"RoleArn": f"{ROLE}-admin"}, "not in the restart_roles setting"),
    ],
)
def test_it_applies_the_restart_gate_to_the_job_as_it_is_now(world, job_is, why):
    job = ended(world, **job_is)
    owe_restart(world, job)
    assert why in refusal(world, job)


def test_a_job_that_a_person_stopped_is_refused(world):
    job = ended(world, tags=RESTART | {STOPPED_BY_HAND_TAG: iso(world.now)})
    owe_restart(world, job)
    assert "by hand" in refusal(world, job)


@pytest.mark.parametrize("name_reused", [False, True])
def test_a_deleted_job_is_refused_and_so_is_a_namesake_that_would_pass_the_gate(world, name_reused):
    job = ended(world)
    owe_restart(world, job)
    job.delete()
    world.run_for(5)
    if name_reused:
        ended(world)
    assert refusal(world, job) == "The job no longer exists"


def test_a_pause_is_obeyed(world):
    job = ended(world)
    owe_restart(world, job)
    set_paused(table_of(world), True)
    assert refusal(world, job) == "Restarts are paused"
