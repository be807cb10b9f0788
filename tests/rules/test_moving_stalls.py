"""Stops of runs that still move, with the real reads, holds, alerts and restarts. The limit is 40 minutes."""

import re

import pytest

from stallwatch import job_status
from stallwatch_sandbox import probe_lines
from tests.story import Story, watchdog

LIMIT = {"stop": True, "max_stall": "40m"}
ROLE = "arn:aws:iam::123456789012:role/trainer"


def nan(story):
    return lambda: story.job.log(f"step {next(story.steps)} loss nan")


def chatter(story, lines=70):
    """Over a check's ten minutes, that is more than the first page of a read."""
    return lambda: [story.job.log("DEBUG fetched a shard") for _ in range(lines)]


def test_a_dead_run_is_stopped_names_its_last_sound_checkpoint_and_is_not_restarted():
    def save():
        if round(story.now) % 5 == 0:
            aws.s3.append(f"s3://runs/job/step-{round(story.now)}/model.pt", b"weights")

    with watchdog(**LIMIT, restart=True, restart_roles=[ROLE], sms="+15555550100") as aws:
        story = Story(aws, RoleArn=ROLE, CheckpointConfig={"S3Uri": "s3://runs/job"})
        story.run(22, "training", story.step, save).run(25, "training", nan(story), save)
        status = job_status("job")
        story.run(30, "training", nan(story), save)
    assert (story.kinds, story.stops) == (["diverged", "stopped"], [62])
    assert (status.verdict, status.reason[:30]) == ("stalled", "the training loss has been NaN")
    assert [(each["cause"], each["no_restart_code"]) for each in story.data] == [("dead_training", "cause")] * 2
    assert "checkpoint from before that is of 2026-03-02 09:20" in story.email("diverged")
    said = " ".join(body for message in story.job.messages for body in message.bodies.values())
    assert "Nothing gained for 40 min" in said
    assert not any(words in said for words in ("No progress", "last progress", "stallwatch expect", "restart it"))


def test_a_dead_run_that_then_hangs_is_not_restarted_either():
    with watchdog(stop=True, restart=True, restart_roles=[ROLE]) as aws:
        story = Story(aws, RoleArn=ROLE, CheckpointConfig={"S3Uri": "s3://runs/job"}).train(10)
        aws.s3.append("s3://runs/job/step-10/model.pt", b"weights")
        story.run(20, "training", nan(story)).run(40, "idle")
    assert [(each["reason_code"], each["no_restart_code"]) for each in story.data[-1:]] == [("idle", "cause")]


def test_nor_is_one_that_then_fails_by_a_fault_of_its_hosts():
    with watchdog(restart=True, restart_roles=[ROLE]) as aws:
        story = Story(aws, RoleArn=ROLE, CheckpointConfig={"S3Uri": "s3://runs/job"}).train(10)
        aws.s3.append("s3://runs/job/step-10/model.pt", b"weights")
        story.run(20, "training", nan(story)).job.log("RuntimeError: CUDA error: uncorrectable ECC error encountered")
        story.job.set_status("Uploading")
        story.run(1, None).job.set_status("Failed")
        story.run(3, None)
    assert [(each["cause"], each["no_restart_code"]) for each in story.data[-1:]] == [("gpu_fault", "cause")]


def test_a_new_event_file_in_each_round_hides_no_crash_loop():
    with watchdog(**LIMIT) as aws:
        story = Story(aws, tensorboard=True)
        for number in range(9):
            for step in range(1, 6):
                story.run(1, "training").job.scalars({"loss": 1 / step}, step, uri=f"{story.job.event_file}.{number}")
            story.run(1, "training").job.log("KeyError: 'labels'")
    assert (story.data[-1]["reason_code"], story.stops) == ("crash_loop", [45])


def test_a_log_of_more_than_a_page_a_check_does_not_put_the_stop_off():
    with watchdog(**LIMIT) as aws:
        story = Story(aws).train(10)
        story.run(50, "training", chatter(story), nan(story))
    assert story.stops == [50]


def test_nor_does_it_hide_a_sound_step():
    with watchdog(**LIMIT) as aws:
        story = Story(aws).train(10)
        for _ in range(4):
            story.run(1, "training", story.step).run(19, "training", chatter(story), nan(story))
    assert story.stops == []


def test_nor_a_crash_loop():
    with watchdog(**LIMIT) as aws:
        story = Story(aws)
        for _ in range(10):
            story.steps = iter(range(1, 10))
            story.run(1, "training", lambda: story.job.log("KeyError: 'labels'"))
            story.run(9, "training", chatter(story), lambda: story.job.log(f"step {next(story.steps)}/900 done"))
    assert (story.data[-1]["reason_code"], len(story.stops)) == ("crash_loop", 1)


def test_nor_the_rare_training_step_among_side_loops():
    def rollouts():
        for _ in range(70):
            story.job.log(f"rollout step {next(story.steps)} done")

    with watchdog(stop=True, max_stall="15m", circles_after="20m") as aws:
        story = Story(aws).train(5)
        for _ in range(3):
            story.run(29, "training", rollouts).train(1)
    assert (story.stops, story.kinds.count("stalled") <= 1) == ([], True)


@pytest.mark.parametrize(
    ("scalars", "stops"),
    [
        (lambda t: {"train/loss": "nan", "train/learning_rate": 1 / t}, [50]),
        (lambda t: {"train/loss": 0.0, "eval/loss": "nan"}, [50]),
        (lambda t: {"train/loss": "nan", "Accuracy/val": 0.5 + t / 300}, []),
        (lambda t: {"train/loss": "nan", "train/grad_norm": 1 + t % 3}, []),
        (lambda t: {"train/loss": "nan", "grad_2.0_norm_total": 1.5 + t % 3}, []),
        (lambda t: {"train/loss": "nan", "gradients/global_norm": 1.5 + t % 3}, []),
        (lambda t: {"loss": "nan", "grad_2.0_norm/head": "nan", "grad_2.0_norm/stem": "nan"}, [50]),
        (
            lambda t: (
                {f"grad_2.0_norm/l{'abcdef'[n // 6]}{n}": 0.5 for n in range(36)} | {"loss": "nan", "acc": t / 99}
            ),
            [],
        ),
        (lambda t: {"train/loss": "nan", "val/mIoU": 0.5 + t / 300}, []),
        (lambda t: {"fold_2/loss": "nan"}, []),
    ],
)
def test_tensorboard_alone_shows_the_same(scalars, stops):
    with watchdog(**LIMIT) as aws:
        story = Story(aws, tensorboard=True)
        story.run(10, "training", story.scalar).run(50, "training", lambda: story.job.scalars(scalars(story.now)))
    assert (story.stops, story.kinds) == (stops, ["diverged", "stopped"] * len(stops))


def test_a_snooze_holds_the_stop_and_a_new_warning_follows_it():
    with watchdog(**LIMIT) as aws:
        story = Story(aws).train(10)
        story.run(25, "training", nan(story)).tag("snooze-until", "2026-03-02T10:10:00Z")
        story.run(60, "training", nan(story))
    assert (story.kinds, story.stops) == (["diverged", "stop_cancelled", "diverged", "stopped"], [85])


def test_a_spot_interruption_starts_the_time_again():
    with watchdog(**LIMIT) as aws:
        story = Story(aws).train(10)
        story.run(30, "training", nan(story)).job.set_status("Interrupted")
        story.run(5, None).job.set_status("Training")
        story.run(50, "training", nan(story))
    assert (story.kinds, story.stops) == (["diverged", "stop_cancelled", "diverged", "stopped"], [86])


def test_a_crash_loop_has_not_recovered_for_having_been_interrupted():
    def attempt(last):
        story.steps = iter(range(1, 99))
        story.train(last).job.log("KeyError: 'labels'")

    with watchdog() as aws:
        story = Story(aws)
        for last in (20, 5, 5, 5):
            attempt(last)
        story.job.set_status("Interrupted")
        story.run(5, None).job.set_status("Training")
        attempt(15)
        assert story.kinds == ["stalled"]
        attempt(35)
    assert story.kinds == ["stalled", "recovered"]


@pytest.mark.parametrize(("fails_every", "stopped"), [(1, True), (4, False)])
def test_laps_on_idle_hosts_are_stopped_only_if_their_tasks_keep_failing(fails_every, stopped):
    def task():
        number = next(story.steps)
        story.job.log(f"Task step {number % 4 + 1}/4")
        if number % fails_every == 0:
            story.job.log("WARNING sandbox timed out")

    with watchdog(**LIMIT) as aws:
        story = Story(aws)
        story.run(75, "idle", task)
    assert (story.data[0]["reason_code"], bool(story.stops)) == ("going_in_circles", stopped)


def failing_laps(story):
    def task():
        story.job.log(f"Task step {next(story.steps) % 4 + 1}/4")
        story.job.log("WARNING sandbox timed out")

    return task


def test_a_flicker_of_work_neither_ends_such_laps_nor_puts_off_their_stop():
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        for _ in range(6):
            story.run(24, "idle", failing_laps(story)).run(1, "one core", failing_laps(story))
    assert story.kinds == ["stalled", "stopped"]
    assert 120 <= story.stops[0] <= 135


def test_such_laps_end_at_the_limit_though_the_run_may_pause_for_longer():
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws).train(5).run(60, "training").train(15)
        story.run(150, "idle", failing_laps(story))
    assert len(story.stops) == 1
    assert 80 + 120 <= story.stops[0] <= 80 + 135


def test_such_laps_are_found_though_the_host_metrics_come_late(monkeypatch):
    monkeypatch.setattr("tests.story.METRIC_DELAY", 7 * 60)
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        story.run(150, "idle", failing_laps(story))
    assert story.kinds == ["stalled", "stopped"]


@pytest.mark.parametrize(("lap", "stops"), [(80, [80 + 125]), (150, [])])
def test_slow_laps_end_at_the_limit_if_they_have_gone_round_twice(lap, stops):
    def task():
        story.job.log(f"Task step {(next(story.steps) - 1) % lap + 1}/900")
        story.job.log("WARNING sandbox timed out")

    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        story.run(lap + 135, "idle", task)
    assert story.stops == stops


def test_real_work_between_such_laps_puts_the_stop_off_for_half_a_limit():
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        task = failing_laps(story)
        story.run(90, "idle", task).run(20, "one core", task).run(140, "idle", task)
    assert 110 + 60 <= story.stops[0] <= 110 + 85


def test_such_laps_are_not_stopped_while_the_hosts_work():
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        task = failing_laps(story)
        story.run(115, "idle", task).run(60, "training", task)
    assert story.stops == []


@pytest.mark.parametrize("lines_a_minute", [40, 100])
def test_a_dead_run_that_logs_much_is_stopped_on_time_while_the_probe_shows_its_steps(lines_a_minute):
    def dead():
        for _ in range(lines_a_minute):
            story.job.log(f"step {next(story.steps)} loss nan")
        story.job.log(probe_lines.training())

    with watchdog(stop=True, max_stall="1h") as aws:
        story = Story(aws)
        story.train(15).run(80, "training", dead)
    assert story.kinds == ["diverged", "stopped"]
    assert story.stops[0] <= 15 + 60 + 3


def test_a_withdrawn_stop_of_a_dead_run_counts_its_cost_from_the_last_sound_step():
    with watchdog(stop=True, max_stall="2h") as aws:
        story = Story(aws)
        story.train(15).run(45, "training", lambda: story.job.log(f"step {next(story.steps)} loss nan"))
        story.tag("action", "alert")
        story.run(15, "training", lambda: story.job.log(f"step {next(story.steps)} loss nan"))
    assert story.kinds == ["diverged", "stop_cancelled"]
    [so_far] = re.findall(r"\$([\d.]+) lost so far", story.job.messages[-1].bodies["email"])
    assert float(so_far) == pytest.approx(story.data[1]["usd_since_progress"], abs=0.01)
    assert story.data[1]["instance_hours_since_progress"] >= 0.75
