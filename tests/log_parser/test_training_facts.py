"""What an event tells beside its grade: its counter, a failure, and whether training is sound."""

import json

import pytest

from stallwatch.parsers.logs import Count, Failure, LogParser
from stallwatch.parsers.logs import TrainingHealth as Health

BAR = "#015 4%|▍ | {}/500 [00:10<01:10, 2.0it/s]"
OVERFLOW = "[INFO] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 4, reducing to 2"


def read(*messages):
    """Each by a parser rebuilt from the stored state, as between checks."""
    state, events = None, []
    for message in messages:
        parser = LogParser(state)
        events.append(parser.read(*message) if isinstance(message, tuple) else parser.read(message))
        state = json.loads(json.dumps(parser.state(), allow_nan=False))
    return events


def healths(*messages):
    return [event.health for event in read(*messages)]


@pytest.mark.parametrize(
    ("message", "counts", "carries_loss"),
    [
        ("step 7/90 epoch 2 loss 0.5", [("epoch", 2, 0), ("step", 7, 90)], True),
        ("step 4 epoch 3 fold 2 trial 1", [("trial", 1, 0), ("fold", 2, 0), ("step", 4, 0)], False),
        ("episode 9 reward 1.5", [("episode", 9, 0)], True),
        ("step 7 val_loss 0.5 val_acc 0.3", [("step", 7, 0)], False),
        (BAR.format(0), [("", 0, 500)], False),
        ("{'loss': 0.5, 'epoch': 0.24}", [("epoch", 0.24, 0)], True),
        ("loss 0.5", [], True),
        ("[3,   200] loss: 0.5", [("epoch", 3, 0), ("batch", 200, 0)], True),
        ("shape [3, 200] loss: 0.5", [], True),
        ("step 7 loss 0.5\n" + BAR.format(3), [("step", 7, 0)], True),
        ("step 7\n" + BAR.format(3), [("", 3, 500)], False),
    ],
)
def test_counts_come_outermost_first(message, counts, carries_loss):
    counter = read(message)[0].counter
    assert (list(counter.counts), counter.carries_loss) == (counts, carries_loss)


def test_a_series_is_one_kind_of_line_on_any_host_or_rank():
    lines = [("[rank0] step 1 loss 0.5", "algo-1"), ("[rank9] step 70 loss nan", "algo-2")]
    first, second, bar, other_bar = (e.counter.series for e in read(*lines, BAR.format(1), "1%|▍| 1/13 [00:01, 2it/s]"))
    assert first == second
    assert len({first, bar, other_bar}) == 3


def test_a_loss_borrows_the_step_that_moved_last_on_its_host():
    validation, loss = "Validation: 9%|▍| 2/20 [00:01, 2it/s]", "{'loss': 0.5, 'epoch': 0.2}"
    bar, _, _, borrowed = read((BAR.format(8), "a"), ("step 3", "b"), (validation, "a"), (loss, "a"))
    assert (borrowed.counter.series, borrowed.counter.counts) == (bar.counter.series, (Count("", 8, 500),))
    assert borrowed.counter.carries_loss


def test_a_loss_does_not_borrow_a_bar_that_has_ended_or_stands_still():
    assert read(BAR.format(500), "epoch 3 loss 0.5")[-1].counter.counts == (Count("epoch", 3, 0),)
    assert read(BAR.format(8), *(f"loss 0.{n}1" for n in range(40)))[-1].counter.counts == ()


@pytest.mark.parametrize(
    ("message", "failure"),
    [
        ("[rank1]: Traceback (most recent call last):", Failure.CRASH),
        ("[rank1]: torch.OutOfMemoryError: CUDA out of memory.", Failure.CRASH),
        ("(Worker pid=7) KeyError: 'label'", Failure.CRASH),
        ("Traceback (most recent call last):\n  x = 1\nupload failed", Failure.CRASH),
        ("Signal 11 (SIGSEGV) received by PID 40", Failure.CRASH),
        ("run.sh: line 3: 41 Segmentation fault (core dumped)", Failure.CRASH),
        ("E0102 api.py:9] failed (exitcode: -9) local_rank: 0", Failure.CRASH),
        ("Worker group FAILED. 2/3 attempts left; will restart worker group", Failure.CRASH),
        ("Request failed (3/1000)", Failure.ERROR),
        ("WARNING caught ConnectionError, will retry", Failure.ERROR),
        ("sandbox timed out after 30s", Failure.ERROR),
        ("Error 503", Failure.ERROR),
        ('POST http://judge/v1/score "HTTP/1.1 502 Bad Gateway"', Failure.ERROR),
        ("step 5, errors=2", Failure.ERROR),
        ("scored 5/90, 2 failed", Failure.ERROR),
        ("step 5, errors=0", None),
        ("scored 5/90, 0 failed, 0 timed out", None),
        ("step 5 train error 0.25", None),
        ("epoch 5, error: 12", None),
        ("[3]#011train-error:0.02", None),
        ("mean squared error: 0.3", None),
        ("finished with no errors", None),
        ("connecting, timeout=30, max_failures=3", None),
        ("process exited with code 0", None),
        ("SM_HP_ON_ERROR=raise", None),
    ],
)
def test_failures(message, failure):
    assert read(message)[0].failure is failure


@pytest.mark.parametrize(
    ("message", "health"),
    [
        ("step=5 loss=0.5", Health.SOUND),
        ("{'loss': 0.0, 'grad_norm': 0.3, 'reward': 0.5}", Health.ZERO_LOSS),
        ("step=5 loss=nan", Health.NAN_LOSS),
        ('{"step": 5, "train/loss": -Infinity}', Health.NAN_LOSS),
        ("step 5 loss: tensor(nan, device='cuda:0')", Health.NAN_LOSS),
        ("step 5 train_loss_step=inf", Health.NAN_LOSS),
        ("step 5 loss is NaN.", Health.NAN_LOSS),
        ("[5]#011train-logloss:nan#011validation-logloss:0.5", Health.NAN_LOSS),
        ("step 5 val_acc=0.3 loss=nan", Health.NAN_LOSS),
        ("| loss | nan |\n| value_loss | 0.5 |", Health.NAN_LOSS),
        ("step 5 loss nan\nstep 6 loss 0.5", Health.SOUND),
        ("{'loss': '0', 'grad_norm': 'nan', 'epoch': '1'}", Health.ZERO_LOSS),
        ("iteration 5/90 | loss scale: 1.0 | grad norm: inf | number of nan iterations: 0", Health.NAN_GRADIENT),
        ("step 5 loss 0.5 max_grad_norm=inf", Health.SOUND),
        ("step 5 loss 0.0 reward nan", Health.NAN_METRIC),
        ("[5]#011train-rmse:nan#011validation-rmse:nan", Health.NAN_METRIC),
        ("step 5 loss 0.5 precision nan", Health.SOUND),
        ("step 5 reward 0.5 rewards/format nan", Health.SOUND),
        ("step 5 loss#0110.5", Health.SOUND),
        ("step 5 loss=0.5 val_loss=nan best_loss=inf", Health.SOUND),
        ("step 5 total_loss=0.5 loss_mask=nan", Health.SOUND),
        ("step 5 lm loss: 2.1E+00 | loss scale: inf | number of skipped iterations: 0 | nan: 0", Health.SOUND),
        ("step 5 eval_loss=nan eval_accuracy=nan", None),
        ("Test set: Average loss: nan", None),
        ("validation loss at iteration 100 | lm loss value: nan", None),
        ("epoch 1: loss did not improve from inf", None),
        ("step 5 loss_scale=inf", None),
        ("step 5 loss info follows", None),
    ],
)
def test_health(message, health):
    assert healths(message) == [health]


def test_nan_columns_count_when_the_header_names_losses():
    header, row = (
        "  Epoch  GPU_mem  box_loss  cls_loss  Size",
        "  1/9  2.1G  {0}  {0}  640: 4%|▍ | {1}/50 [00:01, 2it/s]",
    )
    assert healths(header, row.format(0.5, 1), row.format("nan", 2)) == [None, Health.SOUND, Health.NAN_LOSS]


@pytest.mark.parametrize(
    ("message", "is_a_skip"),
    [
        (OVERFLOW, True),
        ("NOTE: gradient overflow detected, ignoring gradient, setting loss scale to: 64.0", True),
        ("Non-finite gradients, skipping the update", True),
        ("Skipping batch with no labels", True),
        ("[Warning] Skip this batch! (Loss: 101.48)", True),
        ("CUDA OOM, batch was dropped", True),
        ("WARNING: loss is nan", True),
        ("Skipping 3 rows with NaN", False),
        ("Skipping the discriminator update", False),
        ("Skipping batch, already seen before the resume", False),
        ("Skipping step of evaluation", False),
    ],
)
def test_a_message_at_every_step_counts_if_it_tells_of_a_skipped_step(message, is_a_skip):
    found = healths("loss 0.5", *(line for n in (1, 2, 3) for line in (message, BAR.format(n))))
    assert found[-1] is (Health.SKIPPED if is_a_skip else None)


def test_a_whole_step_without_a_skip_ends_a_short_run_of_them():
    found = healths(OVERFLOW, BAR.format(1), OVERFLOW, *map(BAR.format, (2, 2, 3, 4)))
    assert found[3:] == [Health.SKIPPED, None, Health.STEPPED, None]


def test_neither_a_bar_nor_a_score_is_sound_after_a_nan():
    assert Health.SOUND not in healths("loss nan", OVERFLOW, *map(BAR.format, (1, 2, 3)), "accuracy 0.1")


def test_a_count_of_skipped_steps_must_keep_up_with_the_counter():
    lines = [f"step={step}, skipped={skipped}, lr=[0.1]" for step, skipped in [(10, 10), (20, 10), (30, 20), (40, 21)]]
    assert healths(*lines) == [None, None, Health.SKIPPED, Health.STEPPED]
    lines = [f"iteration {step}/90 | number of skipped iterations: 10 |" for step in (10, 20, 30)]
    assert healths(*lines) == [None, Health.SKIPPED, Health.SKIPPED]
    assert healths("shard 1/9, skipped=1", "shard 2/9, skipped=2") == [None, None]
