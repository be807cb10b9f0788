"""A loop that repeats itself ends at the limit. Work that only counts from 1 again does not."""

import math
import random

import pytest

from tests.rules.logged_run import LoggedRun
from tests.story import Story, watchdog

CRASH = "Traceback (most recent call last):\n  File \"train.py\", line 88, in <module>\nKeyError: 'labels'"
LAUNCHER = "E0105 02:00:00.1 61 api.py:869] failed (exitcode: 1) local_rank: 1 (pid: 412) of binary: /usr/bin/python"


def loss_at(step):
    """It depends on the step's batch."""
    return 0.5 + 2 * 0.99**step + random.Random(step).uniform(0, 0.2)


def rounds(line, first=1, last=10, count=24, before=None, crash=CRASH, run=None):
    """Each round makes a step a minute, crashes, and takes two minutes to start again."""
    r = run or LoggedRun()
    for number in range(count):
        r.log(before(number) if before else "Loading the data")
        for step in range(first if number else 1, last + 1):
            r.wait(1).log(line(r, step))
        r.log(crash).wait(2)
    return r


LOOPS = {
    "from the start": {"line": lambda r, n: f"step {n} loss {r.noisy(loss_at(n), 0.002)}"},
    "from a checkpoint, on other batches": {"line": lambda r, n: f"step {n} loss {r.noisy(1, 0.3)}", "first": 6},
    "with no loss": {"line": lambda r, n: f"step {n}/900 done"},
    "with a bar that loads the model": {
        "line": lambda r, n: f"step {n}/900 loss {loss_at(n):.4f}",
        "before": lambda k: (
            f"Loading shards: 100%|███| 4/4 [00:09<00:00, 2.3s/it]\nwandb: Syncing run {'abcdefg'[k % 7]}ly-sun"
        ),
    },
    "with evaluations that improve within each round": {
        "line": lambda r, n: (
            f"step {n} loss {loss_at(n):.4f}\neval accuracy {0.5 + n / 99:.4f}, eval time {r.now / 9:.2f}"
        )
    },
    "with a noisy accuracy": {"line": lambda r, n: f"step {n} loss {loss_at(n):.4f} acc {r.noisy(0.5 + n / 99, 0.1)}"},
    "with measures and a count of launches": {
        "line": lambda r, n: f"step {n} loss {loss_at(n):.4f}",
        "before": lambda k: (
            f"Launch #{k} of train.py, pid {400 + k}\nLoaded 4 shards in {20 + k} seconds, {800 + k} MB\n"
            f"Listening on {29500 + k}\nrelaunching, try {k}"
        ),
    },
    "at the end of an epoch that is not the last": {
        "line": lambda r, n: f"{n}/10 [====>...] - loss: {loss_at(n):.4f}",
        "before": lambda k: "Epoch 1/50",
    },
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_is_stopped_at_the_limit_from_its_best_step(name):
    run = rounds(**LOOPS[name])
    assert (run.kinds, run.stopped_at) == (["stalled"], 130)


NO_LOOPS = {
    "a loss that goes on falling": {"line": lambda r, n: f"Epoch {n}/500 loss {r.noisy(3 - r.now / 200, 0.01)}"},
    "laps that reach their total": {"line": lambda r, n: f"Epoch {n}/10 loss {loss_at(n):.4f}"},
    "laps that reach their total and are summed up": {
        "line": lambda r, n: f"{n}/10 loss {loss_at(n):.4f}",
        "crash": "{'train_runtime': 600.1, 'train_loss': 0.5512, 'epoch': 3.0}\nSegmentation fault",
    },
    "laps that are said to be finished": {
        "line": lambda r, n: f"[1, {n * 2000:5}] loss: {loss_at(n):.4f}",
        "crash": f"Finished Training\n{CRASH}",
    },
    "laps with no loss that reach their total": {"line": lambda r, n: f"Scored {n * 10}/100 files"},
    "different models": {
        "line": lambda r, n: f"Epoch {n}/500 loss {loss_at(n):.4f}",
        "before": lambda k: f"Fitting model: NeuralNet_r{k}_BAG_L1 ...",
    },
    "different models, of which only the first have names that are no plain words": {
        "line": lambda r, n: f"Epoch {n}/500 loss {loss_at(n):.4f}",
        "before": lambda k: f"Training {['resnet50', 'vit-base', 'convnext', 'regnet', 'deit', 'maxvit', 'beit'][k]}",
        "count": 7,
    },
}


@pytest.mark.parametrize("name", NO_LOOPS)
def test_work_that_goes_on_among_failures_is_left_in_peace(name):
    run = rounds(**NO_LOOPS[name])
    assert (run.kinds, run.stopped_at) == ([], None)


IN_DOUBT = {
    **{
        f"an evaluation that improves from round to round: {said}": {
            "line": lambda r, n, said=said: (
                f"step {n} loss {loss_at(n):.4f}"
                + (n == 10) * said.format(r.noisy(0.5 + r.now / 999, 0.006), 9 / r.now)
            )
        }
        for said in (", eval_f1: {0}", "\nvalidation loss {1:.4f}", ", test chamfer: {1:.4f}")
    },
    **{
        f"rounds that differ in a number: {said}": {
            "line": lambda r, n: f"step {n} loss {loss_at(n):.4f}",
            "before": lambda k, said=said: said.format(k, 0.1 / (k + 1)),
        }
        for said in ("PPO on Walker-v2 with seed {}", "store {}: fitting", "Using dropout={1:.4f}")
    },
    **{
        f"a loss that repeats beside a {name} that rises": {
            "line": lambda r, n, name=name: f"step {n} loss {loss_at(n):.4f} {name} {r.noisy(r.now / 9 - 20, 2)}"
        }
        for name in ("reward", "win_rate")
    },
    "a level loss that does not repeat": {"line": lambda r, n: f"step {n} loss {r.noisy(1, 0.02)}"},
    "the same with two counts, from the start": {
        "line": lambda r, n: f"iteration {n * 50} | batch {n * 200} | loss {r.noisy(1, 0.02)}"
    },
    "a loss with a name of its own": {"line": lambda r, n: f"it {n} | xent {r.noisy(3 - r.now / 200, 0.01)}"},
    "a score and no loss": {"line": lambda r, n: f"episode {n} reward {r.noisy(r.now / 99, 0.3)}"},
    "a loss of the same shape at another level": {
        "line": lambda r, n: f"step {n} loss {2 + 4 / n + r.now // 12 / 20:.4f}"
    },
    "rounds with other words": {
        "line": lambda r, n: f"step {n} loss {loss_at(n):.4f}",
        "before": lambda k: f"Now on to densenet{k + 100}",
    },
    "rounds with other names that have numbers inside": {
        "line": lambda r, n: f"step {n} loss {loss_at(n):.4f}",
        "before": lambda k: f"Built vit_large_patch{k}_384, 3 heads",
    },
}


@pytest.mark.parametrize("name", IN_DOUBT)
def test_rounds_that_may_differ_are_not_stopped(name):
    run = rounds(**IN_DOUBT[name])
    assert ("stalled" in run.kinds, run.stopped_at) == (True, None)


@pytest.mark.parametrize("counts", ["step {0}", "epoch 0, iteration {0} | global_step: {0} |"])
def test_a_loop_with_one_report_a_round_is_known_to_resume(counts):
    r = LoggedRun().prints(10, lambda t: f"{counts.format(t * 50)} loss {loss_at(t):.4f}").log(CRASH)
    for _ in range(30):
        r.wait(5).log(f"{counts.format(500)} loss {r.noisy(1, 0.3)}").log(CRASH)
    assert (r.stopped_at, r.decision.stall.code) == (130, "crash_loop")


@pytest.mark.parametrize("steps", [(100, 200, 210), (100, 110)])
def test_a_short_last_stride_does_not_make_a_first_report_pass_for_a_resume(steps):
    r = LoggedRun()
    for step in steps:
        r.wait(3).log(f"step {step} loss {r.noisy(1, 0.3)}")
    for _ in range(40):
        r.log(CRASH).wait(5).log(f"step 100 loss {r.noisy(1, 0.3)}")
    assert ("stalled" in r.kinds, r.stopped_at) == (True, None)


def test_a_first_loss_beside_a_bar_that_moves_more_often_is_no_resume():
    r = LoggedRun()
    for _ in range(24):
        for step in range(100, 900, 100):
            r.wait(1).log(f"#015  9%|▉    | {step}/9000 [10:00<99:00,  6.0s/it]")
            r.log((step == 500) * f"{{'loss': {r.noisy(1, 0.3)}, 'epoch': 0.17}}")
        r.log(CRASH).wait(2)
    assert ("stalled" in r.kinds, r.stopped_at) == (True, None)


def test_another_hosts_last_step_just_after_the_crash_does_not_begin_a_round():
    r = LoggedRun()
    for number in range(20):
        for step in range(6 if number else 1, 11):
            r.wait(1).log(line := f"step {step} loss {r.noisy(1, 0.3)}")
        r.log(CRASH).wait(0.01).log(line, host="algo-2").wait(2)
    assert r.stopped_at == 130


def test_an_evaluation_that_leaps_starts_the_limit_again():
    def line(r, step):
        return f"step {step} loss {loss_at(step):.4f}, eval_f1: {r.noisy(0.5 if r.now < 96 else 0.6, 0.002)}"

    assert (rounds(line).stopped_at or math.inf) >= 96 + 120


def test_a_piece_of_work_that_ends_well_between_failures_is_ground_gained():
    def line(r, step):
        return f"step {step}/20 loss {loss_at(step):.4f}"

    run = LoggedRun()
    for _ in range(4):
        for step in range(1, 21):
            run.wait(1).log(line(run, step))
        rounds(line, count=4, run=run)
    assert run.stopped_at is None


def trainer(r, first, last):
    """Ten steps a minute, and a loss every hundred. The bar is seen only with the next newline."""
    frames = "#015  0%|     | 0/9000 [00:00<?, ?it/s]"
    for step in range(first + 10, last + 1, 10):
        r.wait(1)
        frames += f"#015  9%|▉    | {step}/9000 [10:00<99:00,  6.0s/it]"
        if step % 100 == 0:
            r.log(f"{frames}#015{{'loss': {loss_at(step):.4f}, 'learning_rate': 1e-05, 'epoch': {step / 3000:.2f}}}")
            frames = ""
    r.log(f"{frames}[rank1]: {CRASH}").log(f"#015  9%|▉    | {last}/9000 [10:00<99:00,  6.0s/it]").log(LAUNCHER)


def test_rounds_of_26_minutes_in_trainers_log_are_told_at_the_third_crash():
    r = LoggedRun()
    trainer(r, 0, 730)
    for _ in range(6):
        r.wait(3).log("Loading checkpoint shards: 100%|███| 4/4 [00:09<00:00, 2.3s/it]")
        trainer(r, 500, 730)
    (at, alert), *others = r.alerts
    assert (73 + 52 <= at <= 73 + 62, "crashed 3 times" in alert.reason, others, r.stopped_at) == (True, True, [], 193)


def test_it_has_recovered_only_when_it_passes_its_best_step_and_is_not_stopped_on_its_way_there():
    r = LoggedRun().prints(200, lambda t: f"step {t} loss {loss_at(t):.4f}").log(CRASH)
    rounds(lambda r, n: f"step {n} loss {loss_at(n):.4f}", count=4, run=r)
    began = r.now
    r.prints(215, lambda t: f"step {t - began} loss {loss_at(t - began):.4f}")
    assert ([at > began + 200 for at, each in r.alerts if each.code == "recovered"], r.stopped_at) == ([True], None)


def test_rounds_that_resume_from_later_checkpoints_are_not_stopped_short_of_an_old_best_step():
    r = LoggedRun().prints(30, lambda t: f"step {t * 99} loss {loss_at(t):.4f}")
    for first in range(10, 150, 8):
        r.log(CRASH).wait(2)
        for step in range(first, first + 11):
            r.wait(1).log(f"step {step} loss {loss_at(step):.4f}")
    assert r.stopped_at is None


@pytest.mark.parametrize(("crash", "stopped_at"), [(CRASH, None), (f"{CRASH}\n{LAUNCHER}", 120)])
def test_with_no_step_only_a_launcher_can_show_a_loop(crash, stopped_at):
    run = LoggedRun().prints(200, lambda t: crash, every=5)
    assert (run.decision.stall.code, run.stopped_at) == ("crash_loop", stopped_at)


def test_a_scraped_metric_does_not_hide_a_loop_but_may_be_steps_that_get_further():
    scraped = {"TrainingInputMode": "File", "MetricDefinitions": [{"Name": "error", "Regex": "E=(.*)"}]}
    with watchdog(stop=True, max_stall="1h") as aws:
        story = Story(aws, AlgorithmSpecification=scraped)
        for _ in range(20):
            story.run(5, "training", lambda: story.job.algorithm_metrics({"error": story.random.random()}))
            story.job.log(CRASH)
            story.job.log(LAUNCHER)
    assert ([alert["reason_code"] for alert in story.data if alert["kind"] == "stalled"], story.stops) == (
        ["crash_loop"],
        [],
    )


def test_after_an_upgrade_the_limit_counts_from_the_first_check():
    r = rounds(**LOOPS["with no loss"], count=8)
    del r.state.other_fields["rounds"]
    assert 96 + 120 <= rounds(**LOOPS["with no loss"], run=r).stopped_at <= 96 + 130


@pytest.mark.parametrize(("gap", "stopped_after"), [(10, 240), (600, 900)])
def test_side_loops_get_twice_the_limit_or_more_than_the_loss_has_come_back_from(gap, stopped_after):
    def rollout(t):
        return f"rollout step {t} done"

    r = LoggedRun(stop=False).wait(1).log("step 1 loss 0.9").prints(gap, rollout, every=10).log("step 2 loss 0.8")
    r.wait(10).policy = LoggedRun().policy
    first_rollout_at = r.now + 10
    assert r.prints(920, rollout, every=10).stopped_at - first_rollout_at == stopped_after


def test_a_step_whose_loss_always_reads_the_same_is_no_side_loop():
    r = LoggedRun().log("loss 0.5").prints(300, lambda t: f"total_timesteps {t * 2048}\nloss 0.0", every=5)
    assert (r.kinds, r.stopped_at) == ([], None)
