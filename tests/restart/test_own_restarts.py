"""Stallwatch answers for the jobs that it started."""

import pytest

from stallwatch.client.status import status_of
from stallwatch.model.lineage import restart_name
from stallwatch.model.units import HOUR, MINUTE
from stallwatch.store.controls import set_paused
from stallwatch.store.runs import load_run
from stallwatch_sandbox import AwsError
from tests.faults.fleet import key_of, kinds, lose_row, table_of
from tests.faults.injector import named, once
from tests.restart.weekend import PREFIX, TIMEOUT, fail, falling, last, submit, train, wait


@pytest.fixture
def world(deploy):
    return deploy(restart=True)


def restarted(world, line=falling):
    job = train(world, submit(world), 45, line=line)
    fail(world, job, TIMEOUT)
    world.run_for(7 * MINUTE)
    return job.restarted_as


def bar(step):
    return f"{step}%|███       | {step}/100 [{step:02}:00<30:00, 60.00s/it]"


@pytest.mark.parametrize("line", [falling, bar])
def test_one_that_starts_from_nothing_is_stopped_at_once_and_for_good(world, line):
    job = restarted(world, line)
    began = world.t
    train(world, job, 8, line=line)
    world.run_for(3 * HOUR)
    assert (kinds(job), job.restarted_as) == (["stopped"], None)
    assert job.stops[0] - began <= 3.5 * MINUTE
    assert (last(job, "stopped")["reason_code"], last(job, "stopped")["will_restart"]) == ("started_over", False)


@pytest.mark.parametrize(
    ("first_run", "restart"),
    [
        pytest.param(falling, lambda step: falling(step + 40), id="it goes on from its checkpoint"),
        pytest.param(falling, lambda step: f"step {step} loss {0.5 + 40 / (step + 50):.4f}", id="only its loss does"),
        pytest.param(bar, lambda step: bar(step if step == 1 else step + 39), id="its bar jumps there"),
        pytest.param(
            lambda step: f"Tokenizing {step}/12" if step <= 12 else "working",
            lambda step: f"Tokenizing {step}/12",
            id="it repeats only its start-up",
        ),
    ],
)
def test_one_that_resumes_is_left_alone(world, first_run, restart):
    job = train(world, restarted(world, first_run), 12, line=restart)
    assert (kinds(job), job.stops) == ([], [])


def test_a_persons_own_restart_is_only_told(world):
    first = train(world, submit(world), 45)
    first.set_status("Stopped")
    world.run_for(5 * MINUTE)
    name = restart_name(first.name, first.record.created)
    job = train(world, submit(world, name), 8)
    assert (kinds(job), job.stops) == (["started_over"], [])


def test_the_pause_switch_holds_that_stop_too_and_the_alert_says_so(world):
    job = restarted(world)
    set_paused(table_of(world), True)
    train(world, job, 45)
    assert (kinds(job), job.stops) == (["started_over"], [])
    assert "paused" in last(job, "started_over")["next"]


@pytest.mark.parametrize("minutes", [0, 20], ids=["while it starts", "while it trains"])
@pytest.mark.parametrize(("prefix", "stops"), [(PREFIX, 1), (f"{PREFIX}/eval", 1), (f"{PREFIX}-2", 0)])
def test_it_gives_way_to_another_job_on_its_checkpoints(world, minutes, prefix, stops):
    job = restarted(world)
    if minutes:
        train(world, job, minutes, first=41)
    other, began = submit(world, "mine", CheckpointConfig={"S3Uri": prefix}, tags={"stallwatch:watch": "off"}), world.t
    world.run_for(8 * MINUTE)
    assert (len(job.stops), other.stops, job.restarted_as) == (stops, [], None)
    if stops:
        assert job.stops[0] - began <= MINUTE
        assert last(job, "stopped")["reason_code"] == "second_writer"
        run = load_run(table_of(world), key_of(job)).run
        status = status_of(run, run.job, world.settings, paused=False, now=world.now)
        assert status.reason == "Stallwatch stopped the job, which shares its checkpoints"


def test_one_that_stalls_before_it_saves_is_tried_again_later_and_later(world):
    job, waits = restarted(world), []
    while job:
        job.set_status("Training")
        wait(world, job, 40)
        ended_at, said = job.record.phases[-1][1], last(job, "stopped")
        world.run_for(2 * HOUR)
        if job := job.restarted_as:
            waits.append(round((job.record.created - ended_at) / MINUTE))
    assert (waits, said["no_restart_code"]) == ([30, 120], "too_many_restarts")


def test_one_that_fails_keeps_its_own_kind_and_is_restarted_again(world):
    job = train(world, restarted(world), 25, first=41)
    fail(world, job, TIMEOUT)
    world.run_for(7 * MINUTE)
    assert kinds(job) == ["failed_after_restart", "restarted"]
    assert last(job, "failed_after_restart")["cause"] == "collective_deadlock"


def test_one_that_completes_says_where_its_model_is(world):
    job = train(world, restarted(world), 15, first=41)
    job.set_status("Completed")
    world.run_for(HOUR)
    assert kinds(job) == ["finished"]
    assert f"s3://training/output/{job.name}/output/model.tar.gz" in job.messages[0].email


def test_a_bar_that_jumps_to_an_early_checkpoint_has_resumed(world):
    first = train(world, submit(world), 12, line=bar)
    fail(world, train(world, first, 30, first=13, line=bar, saves=False), TIMEOUT)
    world.run_for(7 * MINUTE)
    job = train(world, first.restarted_as, 8, line=lambda step: bar(step if step == 1 else step + 9))
    assert (kinds(job), job.stops) == ([], [])


def test_so_has_one_that_runs_through_the_batches_that_it_skips(world):
    job = restarted(world, bar)
    job.set_status("Training")
    for step in range(1, 41):
        world.run_for(2)
        job.log(bar(step))
    train(world, job, 15, first=41, line=bar)
    assert (kinds(job), job.stops) == ([], [])


@pytest.mark.parametrize(("first_step", "stops"), [(41, 0), (1, 1)])
def test_it_is_not_stopped_while_the_source_that_may_show_a_resume_is_unreadable(world, first_step, stops):
    def both(job, ahead=0):
        return lambda step: (job.scalars({"loss": 1.5}, step + ahead), bar(step))[1]

    first = submit(world, tensorboard=True)
    fail(world, train(world, first, 45, line=both(first)), TIMEOUT)
    world.run_for(7 * MINUTE)
    world.fail("s3", "SlowDown", until=world.t + 6 * MINUTE)
    job = train(world, first.restarted_as, 12, line=both(first.restarted_as, first_step - 1), saves=False)
    assert len(job.stops) == stops


def test_one_that_began_from_nothing_and_then_failed_is_not_restarted(world):
    job = restarted(world)
    world.fail("sagemaker:StopTrainingJob", "InternalFailure")
    fail(world, train(world, job, 12), TIMEOUT)
    world.run_for(HOUR)
    assert (job.restarted_as, last(job, "failed_after_restart")["no_restart_code"]) == (None, "cause")


@pytest.mark.parametrize(
    ("call", "told"), [("DescribeTrainingJob", "started_over"), ("StopTrainingJob", "stop_failed")]
)
def test_a_stop_that_is_held_up_is_told_of_once(world, call, told):
    job = train(world, restarted(world), 0)
    world.run_for(1)
    world.fail(f"sagemaker:{call}", "InternalFailure", until=world.t + 45 * MINUTE)
    train(world, job, 60)
    assert [kind for kind in kinds(job) if kind != "blind"] == [told, "stopped"]


def test_the_hourly_cap_on_other_stops_does_not_leave_two_writers(deploy):
    world = deploy(restart=True, max_stops_per_hour=1)
    job = wait(world, train(world, submit(world), 25), 40).restarted_as
    submit(world, "mine")
    world.run_for(3 * MINUTE)
    assert (kinds(job), job.status) == (["stopped"], "Stopped")


def test_its_stop_is_not_called_off_because_it_has_moved_on_to_another_phase(world):
    job = restarted(world)
    job.tag({"stallwatch:snooze-until": "2026-03-02T10:30:00Z"})
    submit(world, "mine")
    for status in ("Downloading", "Training"):
        world.run_for(2 * MINUTE)
        job.set_status(status)
    train(world, job, 60, first=41)
    assert kinds(job) == ["second_writer", "stopped"]


@pytest.mark.parametrize("write_fails", [False, True])
def test_it_gives_way_to_an_unwatched_job_that_came_as_it_was_made(deploy, write_fails):
    def writes_a_claim(call):
        is_claim = call.params.get("Item", {}).get("id", {}).get("S", "").startswith("claims#")
        return write_fails and is_claim and bool(world.sagemaker.submissions) and call.t > created[0].t + 4

    def refuse():
        raise AwsError("InternalServerError", "Try again", 500)

    world = deploy(restart=True, job_prefixes="llm")
    # The restart's first check comes while the restart function is still at work.
    created = once(
        world, named("sagemaker:CreateTrainingJob"), lambda: (submit(world, "mine"), world.sleep(5)), after=True
    )
    refused = once(world, writes_a_claim, refuse)
    job = restarted(world)
    world.run_for(2 * MINUTE)
    assert bool(refused) == write_fails
    assert [t - created[0].t < 2 * MINUTE for t in job.stops] == [True]


def test_one_whose_row_is_lost_still_says_that_it_has_finished(world):
    job = train(world, restarted(world), 15, first=41)
    lose_row(world, job)
    job.set_status("Completed")
    world.run_for(MINUTE)
    assert kinds(job) == ["finished"]
