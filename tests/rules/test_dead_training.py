"""Dead runs end at the limit, and runs that only look dead do not. Each trains soundly for its first 30 minutes."""

from dataclasses import replace

import pytest

from tests.rules.logged_run import LoggedRun

OVERFLOW = "[loss_scaler.py:181:update_scale] [deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: {:g}"


def bar(n, total=9000):
    return f"#015  7%|█▌   | {n}/{total} [1:41:55<93:10:01,  2.1s/it]"


def falls(r, t):
    return r.noisy(0.5 + 2 * 0.5 ** (t / 90), 0.02)


def plain(r, t):
    return f"step {t * 50} loss {falls(r, t)}"


def trainer(r, t):
    return f"{bar(t * 10)}\n{{'loss': {falls(r, t)}, 'learning_rate': {1e-4 - t * 1e-7:.4e}, 'epoch': {t / 900:.3f}}}"


def keras(r, t, loss=None, accuracy=None):
    epoch = f"Epoch {t // 10 + 1}/99\n" if t % 10 == 0 else ""
    accuracy = accuracy or r.noisy(0.9, 0.004)
    return f"{epoch}{t % 10 * 50 + 50}/500 [=====>....] - ETA: 9s - loss: {loss or falls(r, t)} - accuracy: {accuracy}"


def megatron(t, fields, skipped):
    return (
        f" iteration {t * 10}/ 250000 | learning rate: 2.9E-04 | {fields} | number of skipped iterations: {skipped} |"
    )


def zero(t, evaluation):
    line = f"{bar(t * 10)}\n{{'loss': 0.0, 'learning_rate': {1e-4 - t * 1e-7:.4e}, 'epoch': {t / 900:.3f}}}"
    evaluated = f"\n{bar(1, 40)}\n{bar(40, 40)}\n{{'eval_loss': {evaluation}, 'eval_runtime': 9.{t}, 'epoch': 0.3}}"
    return line + evaluated * (t % 20 == 0)


def every(minutes, t, line):
    return f"\n{line}" if t % minutes == 0 else ""


def play(before, after, minutes=270, seed=0, **chosen):
    r = LoggedRun(seed, **chosen)
    return r.prints(30, lambda t: (before or after)(r, t)).prints(minutes, lambda t: after(r, t))


DEAD = {
    "plain": (plain, lambda r, t: f"step {t * 50} loss nan"),
    "beside a schedule and timings": (
        plain,
        lambda r, t: f"Epoch: [3] [{t}/900] lr: {0.1 - t / 4000:.6f} loss: nan (nan) data: {r.noisy(0.01, 0.01)}",
    ),
    "beside an evaluation's timings and a rate of learning": (
        plain,
        lambda r, t: (
            f"step {t * 50} loss nan learning rate {0.1 - t / 4000:.6f}"
            + every(10, t, f"eval time: {9 + t / 99:.2f}, eval mem_used: {9 + t / 99:.2f}, eval lr: {1 - t / 999:.4f}")
        ),
    ),
    "beside a rare unknown number that hardly falls": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(35, t, f"wasserstein_gap: {140 - t / 999:.3f}"),
    ),
    "an accuracy that collapses": (keras, lambda r, t: keras(r, t, "nan", r.noisy(0.1, 0.004))),
    "an accuracy that is frozen": (keras, lambda r, t: keras(r, t, "nan", "0.7500")),
    "a stale validation loss in the bar": (
        lambda r, t: f"Epoch 0: {bar(t)[4:-1]}, loss={falls(r, t)}, val_loss=0.412]",
        lambda r, t: f"Epoch 0: {bar(t)[4:-1]}, loss=nan, val_loss=0.412]",
    ),
    "Lightning's spelling": (plain, lambda r, t: f"step {t * 50} reduced_train_loss=nan.0, tokens (B): {t / 70:.3f}"),
    "beside a count of no known kind": (plain, lambda r, t: f"games {t * 9} | td loss nan"),
    "a gradient of 0": (plain, lambda r, t: f"step {t * 50} loss nan grad_norm 0.000"),
    "a loss of 0 and a NaN evaluation": (trainer, lambda r, t: zero(t, "nan")),
    "boosting": (lambda r, t: f"[{t}]\ttrain-rmse:{falls(r, t)}", lambda r, t: f"[{t}]\ttrain-rmse:nan"),
    "overflows at the least scale, with a finite loss": (
        lambda r, t: f"{bar(t)}\n{{'loss': {falls(r, t)}}}",
        lambda r, t: f"{bar(t)}{OVERFLOW.format(1)}" + every(10, t, f"{{'loss': {2 + t % 30 / 99:.3f}}}"),
    ),
    "a scale that halves for ever": (
        plain,
        lambda r, t: (
            f"Gradient overflow.  Skipping step, loss scaler 0 reducing loss scale to {2.0 ** (31 - t)}\n"
            f"step {t * 50} loss nan"
        ),
    ),
    "the trainer's own count": (
        lambda r, t: megatron(t, f"lm loss: {falls(r, t)} | loss scale: 1.0 | grad norm: {r.noisy(1, 0.2)}", 0),
        lambda r, t: megatron(t, "loss scale: 1.0 | grad norm: nan", 10),
    ),
    "batches that fail": (trainer, lambda r, t: f"Error in batch {270 + t}: bad shape. Skipping.\n{bar(270 + t)}"),
    "batches skipped for no reason, with a stale loss": (
        trainer,
        lambda r, t: f"Skipping this batch\n{bar(270 + t)[:-1]}, loss=0.412]",
    ),
    "all but one step in forty, by eight ranks, with evaluations": (
        trainer,
        lambda r, t: (
            "non-finite loss, skipping update\n" * 8 * (t % 40 != 20)
            + bar(270 + t)
            + every(25, t, f"{bar(1, 40)}\n{bar(40, 40)}")
        ),
    ),
}


@pytest.mark.parametrize("name", DEAD)
def test_a_dead_run_is_told_and_then_stopped_at_the_limit(name):
    run = play(*DEAD[name])
    assert (run.kinds, run.alerts[0][0] <= 70, 148 <= (run.stopped_at or 0) <= 155) == (["diverged"], True, True)


LEARNS = {
    "a NaN gradient beside a falling loss": (None, lambda r, t: f"{plain(r, t)} grad_norm: nan"),
    "a running mean beside a rising accuracy": (keras, lambda r, t: keras(r, t, "nan", r.noisy(0.9 + t / 4000, 0.004))),
    "an accuracy that rises and levels off": (
        None,
        lambda r, t: f"step {t} loss nan acc {r.noisy(min(0.2 + t / 80, 0.95), 0.01)}",
    ),
    "a score with a digit in its name": (plain, lambda r, t: f"step {t * 50} loss nan f1: {0.3 + t / 1000:.3f}"),
    "a score in mixed case": (plain, lambda r, t: f"step {t * 50} loss nan mIoU {r.noisy(0.3 + t / 700, 0.005)}"),
    "a gradient with a long name": (plain, lambda r, t: f"step {t * 50} loss nan grad_l2_norm_all {r.noisy(1, 0.3)}"),
    "a falling error": (plain, lambda r, t: f"step {t * 50} loss nan wer {r.noisy(0.6 - t / 700, 0.005)}"),
    "a rising reward": (plain, lambda r, t: f"step {t * 50} loss 0.0 grad_norm nan reward {r.noisy(t / 200, 0.02)}"),
    "a return beside counts of no known kind": (
        None,
        lambda r, t: (
            f"frames {t * 20000} | avg100 return {r.noisy(t / 10 - 21, 0.2)} | td loss {'nan' if t > 9 else 0.0}"
        ),
    ),
    "a rising count of right answers": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(5, t, f"check: got {4000 + 9 * t} / 10000 correct"),
    ),
    "a gradient that varies": (plain, lambda r, t: f"step {t * 50} loss nan grad_norm {r.noisy(1, 0.3)}"),
    "a validation loss that falls": (
        lambda r, t: plain(r, t) + every(10, t, f"valid loss {falls(r, t)}"),
        lambda r, t: f"step {t * 50} loss nan" + every(10, t, f"valid loss {falls(r, t)}"),
    ),
    "one part of the loss": (None, lambda r, t: f"step {t} box_loss nan cls_loss {falls(r, t)}"),
    "a loss in brackets that falls": (None, lambda r, t: f"Epoch: [0][{t}/600] Loss nan ({falls(r, t)})"),
    "a sample of each batch": (trainer, lambda r, t: f"Skipping sample {t}: NaN in the batch\n{bar(270 + t)}"),
    "a save at each step": (None, lambda r, t: f"{bar(t)}\nval_loss is nan, skipping the checkpoint at this step"),
    "a loss of 0 by design": (None, lambda r, t: zero(t, "0.0")),
    "a loss that converged to 0 beside an evaluation that was always NaN": (
        lambda r, t: f"{bar(t * 10)}\n{{'loss': {0.7**t + 1e-4:.4f}}}",
        lambda r, t: zero(t, "nan"),
    ),
    "a skip in each minute of fifty steps": (
        plain,
        lambda r, t: f"{OVERFLOW.format(1)}\nstep {t * 50} loss {r.noisy(1, 0.3)}",
    ),
    "eight ranks that tell of every other step": (
        None,
        lambda r, t: "NaN loss, skipping update\n" * 8 * (t % 2) + bar(t),
    ),
    "skips that count themselves": (None, lambda r, t: f"NaN loss, skipping (bad batch {t})\n{bar(t * 90)}"),
    "a warning of each NaN, with the loss far apart": (
        trainer,
        lambda r, t: f"WARNING: loss is nan at step {t * 10 - 3}\n{bar(t * 10)}",
    ),
    "a scale that is settling": (None, lambda r, t: f"{bar(t)}{OVERFLOW.format(2.0 ** (80 - t // 4))}"),
    "a loader that catches up": (None, lambda r, t: f"Skipping batch\n{bar(t)}"),
    "an evaluator's NaN score": (trainer, lambda r, t: f"{bar(t * 10)}\nstep {t} precision nan"),
    "two trials at once": (None, lambda r, t: f"(pid=7) step {t} loss nan\n(pid=8) step {t} loss {r.noisy(1, 0.3)}"),
}


@pytest.mark.parametrize("name", LEARNS)
def test_a_run_that_only_looks_dead_is_left_in_peace(name):
    run = play(*LEARNS[name])
    assert (run.kinds, run.stopped_at) == ([], None)


IN_DOUBT = {
    "a NaN gradient alone": (plain, lambda r, t: megatron(t, "loss scale: 1.0 | grad norm: nan", 0)),
    "a NaN gradient beside a level loss": (plain, lambda r, t: f"step {t * 50} loss {1 + t % 3 / 9:.3f} gnorm nan"),
    "an accuracy that holds": (keras, lambda r, t: keras(r, t, "nan", f"{0.9 - t % 3 / 200:.3f}")),
    "an unknown number that rises": (plain, lambda r, t: f"step {t * 50} loss nan spearman {0.2 + t / 999:.3f}"),
    "an evaluation that changes": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(40, t, f"val_loss {1 + t / 999:.3f}"),
    ),
    "a score with no name": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(40, t, f"AP @[ IoU=0.50:0.95 | maxDets=100 ] = {t / 999:.3f}"),
    ),
    "an unknown evaluation": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(70, t, f"eval hellaswag: {0.5 - t / 9999:.4f}"),
    ),
    "a rare unknown number that falls": (
        plain,
        lambda r, t: f"step {t * 50} loss inf" + every(35, t, f"wasserstein_gap: {140 * 0.995**t:.2f}"),
    ),
    "a number with a name in another script": (
        plain,
        lambda r, t: f"step {t * 50} loss nan 召回率 {0.2 + t / 999:.3f}",
    ),
    "a score whose name ends in a remark": (
        plain,
        lambda r, t: f"step {t * 50} | return (last 100) {t / 20 - 19:.2f} | loss nan",
    ),
    "numbers that are all unknown": (plain, lambda r, t: f"games {t * 9} | elo {900.5 + t} | td loss nan"),
    "a rate that is no schedule": (plain, lambda r, t: f"step {t * 50} loss nan success_rate {0.2 + t / 999:.3f}"),
    "an evaluation whose name holds a unit": (
        plain,
        lambda r, t: f"step {t * 50} loss nan" + every(40, t, f"val ms_ssim: {0.5 + t / 999:.3f}"),
    ),
    "a search that has yet to name a trial": (
        lambda r, t: f"A new study created in memory\n{plain(r, t)}",
        lambda r, t: f"step {t * 50} loss nan",
    ),
    "training that follows other training": (
        lambda r, t: f"step {t}/30 loss {falls(r, t)}",
        lambda r, t: f"step {t - 30}/900 loss nan",
    ),
    "a reward that was never known": (None, lambda r, t: f"iteration {t} episode_reward_mean nan"),
    "one micro-batch of each step": (
        lambda r, t: f"step {1500 + t} loss {falls(r, t)}",
        lambda r, t: f"out of memory, skipping batch\nstep {1500 + t} loss {2 + t % 3 / 9:.3f}",
    ),
    "what may be the first trial": (lambda r, t: f"Trial 0 {plain(r, t)}", lambda r, t: f"Trial 0 step {t}00 loss nan"),
    "epochs that count from 1 again": (
        lambda r, t: f"epoch {t} loss {falls(r, t)}",
        lambda r, t: f"epoch {t - 30} loss nan",
    ),
}


@pytest.mark.parametrize("name", IN_DOUBT)
def test_a_run_that_may_be_alive_is_told_and_not_stopped(name):
    run = play(*IN_DOUBT[name])
    assert (set(run.kinds) - {"stop_cancelled"}, run.stopped_at) == ({"diverged"}, None)


@pytest.mark.parametrize(
    "names",
    ["Fold {}/5", "[I] Starting trial {}", "Fitting model: Net_r{} ...", "=== seed {} ===", "Training resnet{}"],
)
def test_one_model_of_several_ends_nothing(names):
    r = LoggedRun()
    for number, minutes in enumerate((20, 180, 20), 1):
        r.log(names.format(number)).prints(
            minutes, lambda t, n=number: f"step {t} loss {falls(r, t) if n != 2 else 'nan'}"
        )
    assert (r.kinds, r.stopped_at) == ([], None)


@pytest.mark.parametrize("line", ["config: seeds=[17, 42, 1337]", "{'n_folds': 5}", "SM_HP_NUM_TRIALS=20", "--folds 3"])
def test_a_setting_that_promises_several_models_holds_the_stop(line):
    r = LoggedRun().log(line).prints(30, lambda t: f"step {t * 50} loss {1 / t:.4f}")
    assert (r.prints(140, lambda t: f"step {t * 50} loss nan").stopped_at, r.kinds) == (None, ["diverged"])


@pytest.mark.parametrize(
    "line",
    [
        "Loading model 1/4",
        "Training model on cuda\nTraining model for 3 epochs",
        "seeds=[17], n_folds=1, seed=42",
        "keep_nbest_models: 10, max_saved_models=3, Random seeds: 42, worker seeds: [42, 43]",
        "Frozen models: ['vae', 'text_encoder'] in /opt/ml/models 2025-01-03 10:00:00",
    ],
)
def test_a_mere_mention_of_a_model_excuses_nothing(line):
    r = LoggedRun().log(line)
    assert r.prints(30, lambda t: plain(r, t)).prints(140, lambda t: f"step {t * 50} loss nan").stopped_at == 150


def test_the_limit_counts_from_the_very_first_skip():
    r = LoggedRun().prints(30, lambda t: bar(t // 6), every=6)
    r.prints(180, lambda t: f"non-finite loss, skipping this batch\n{bar(t // 6)}", every=6)
    assert r.stopped_at == 36 + 120


def test_an_announced_stop_is_withdrawn_soon_after_a_lasting_sign_of_life_and_not_only_when_due():
    r = play(plain, lambda r, t: f"step {t * 50} loss nan" + (t > 60) * f" spearman {t / 999:.3f}", 100)
    assert r.kinds == ["diverged", "stop_cancelled"]
    assert r.alerts[1][0] <= 60 + 45


@pytest.mark.parametrize(("skipped", "kinds"), [(3, []), (4, ["diverged", "recovered"])])
def test_three_slow_steps_that_are_skipped_in_a_row_are_not_yet_nearly_all(skipped, kinds):
    r = LoggedRun().prints(40, lambda t: bar(t // 20), every=20)
    r.prints(20 * skipped, lambda t: f"Skipping this step, as the batch was invalid\n{bar(t // 20)}", every=20)
    assert r.prints(80, lambda t: bar(t // 20), every=20).kinds == kinds


def test_a_run_that_learned_beside_a_nan_loss_is_stopped_once_its_score_collapses():
    r = LoggedRun()
    r.prints(60, lambda t: f"step {t} loss nan acc {r.noisy(0.3 + t / 100, 0.01)}")
    assert 170 <= r.prints(150, lambda t: f"step {t} loss nan acc {r.noisy(0.1, 0.01)}").stopped_at <= 195


def test_time_with_only_a_nan_gradient_does_not_count_towards_the_limit():
    r = LoggedRun().prints(150, lambda t: f"step {t} loss {1 + t % 3 / 9:.3f} grad_norm nan")
    assert r.prints(150, lambda t: f"step {t} loss nan grad_norm nan").stopped_at == 270


def test_a_job_that_has_gone_on_to_other_work_is_not_stopped():
    r = play(plain, lambda r, t: f"step {t * 50} loss nan", 100).prints(120, lambda t: f"Predicting {bar(t, 400)[4:]}")
    assert (r.kinds[0], r.kinds[-1], r.stopped_at) == ("diverged", "recovered", None)


def test_a_long_stage_before_the_first_nan_does_not_count():
    r = play(plain, lambda r, t: f"Generating {bar(t, 400)[4:]}", 150).prints(150, lambda t: f"step {t * 50} loss nan")
    assert r.stopped_at == 300


def test_a_mean_that_ends_with_its_lap_gets_until_then():
    r = LoggedRun()
    r.prints(590, lambda t: f"{t % 200}/200 - loss: {'nan' if 220 < t < 400 else falls(r, t)}")
    assert (r.kinds, r.stopped_at) == (["diverged", "recovered"], None)


def test_a_limit_shorter_than_the_wait_for_the_alert_leaves_a_whole_countdown():
    run = play(*DEAD["plain"], max_stall=600)
    assert (run.kinds, run.stopped_at - run.alerts[0][0], run.alerts[0][0] >= 46) == (["diverged"], 15, True)


def test_a_pause_that_a_person_expects_stretches_the_limit():
    r = LoggedRun()
    r.state = replace(r.state, expected_pause=2 * 3600)
    assert r.prints(30, lambda t: plain(r, t)).prints(220, lambda t: f"step {t * 50} loss nan").stopped_at == 30 + 195


def test_a_row_from_before_an_upgrade_proves_nothing():
    r = play(*DEAD["plain"], minutes=100)
    for name in ("dead", "gauges", "knows_models", "sound_at"):
        del r.state.other_fields[name]
    r.prints(200, lambda t: f"step {t * 50} loss nan")
    assert (r.stopped_at, r.kinds[-1]) == (None, "diverged")
    assert "upgraded" in r.decision.stop_plan.why_not
