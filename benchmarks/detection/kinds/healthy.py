"""Healthy jobs that pause, restart or say little."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.detection.builder import Builder
from benchmarks.detection.formats import FORMATS, WITH_A_LOSS, bar
from benchmarks.detection.hosts import GPU, MANY_GPUS, ONE_CORE, TRAINIUM, TRANSFER, Load
from benchmarks.detection.kinds.registry import Group, begin, kind, perhaps
from benchmarks.detection.noise import COLLECTIVES, RETRIES, WAITS
from benchmarks.detection.trace import HOUR, MINUTE
from benchmarks.detection.wordings import ZERO_LOSS


@kind(Group.HEALTHY, "steady training", 8)
def steady(b: Builder) -> None:
    begin(b)
    b.train()


@kind(Group.HEALTHY, "15 to 60 minutes between records", 4)
def slow(b: Builder) -> None:
    b.period = b.between(15, 60)
    steady(b)


@kind(Group.HEALTHY, "evaluation, 5 to 80 minutes", 5)
def evaluation(b: Builder) -> None:
    begin(b)
    seconds, shows_bar = b.between(5, 70), b.rng.random() < 0.4
    for _ in range(2):
        b.say("***** Running Evaluation *****")
        each = seconds * b.rng.uniform(0.9, 1.12) / 20
        for done in range(1, 21 if shows_bar else 1):
            b.say(f"#015Validation: {bar(done, 20, each)}", at=b.t + done * each)
        b.wait(20 * each, b.working)
        b.train()


@kind(Group.HEALTHY, "a save of 10 minutes to 3 hours", 4, GPU)
def save(b: Builder) -> None:
    begin(b)
    b.say(f"Saving model checkpoint to /opt/ml/checkpoints/checkpoint-{b.step}")
    seconds, shards, cpu = b.between(10, 180), b.rng.randint(1, 4), b.rng.uniform(8, 120)
    load = Load((cpu, cpu * 1.3), wander=b.rng.choice((0.2, 2)), writes=b.rng.uniform(1, 15) * MINUTE / seconds)
    for _ in range(shards):
        b.wait(seconds / shards, replace(load, disk=TRANSFER))
        b.write("checkpoints")
    b.train()


@kind(Group.HEALTHY, "compiling, 15 to 90 minutes", 3, GPU + TRAINIUM)
def compiling(b: Builder) -> None:
    b.start()
    for _ in range(b.rng.randint(1, 2)):
        b.say("Compiling the graph; this may take a while")
        b.wait(b.between(15, 90), ONE_CORE)
        b.train()


@kind(Group.HEALTHY, "skipping batches, 1 to 8 hours", 2, GPU)
def skipping(b: Builder) -> None:
    b.start()
    b.say("Will skip the first 2 epochs then the first 81000 batches in the first epoch.")
    b.wait(b.between(60, 480), ONE_CORE)
    b.train()


@kind(Group.HEALTHY, "a download with little CPU", 3)
def download(b: Builder) -> None:
    b.start()
    seconds = b.between(15, 120)
    b.wait(seconds, Load((6, 18), writes=b.rng.uniform(1, 40) * MINUTE / seconds, network=TRANSFER))
    b.train()


@kind(Group.HEALTHY, "idle waits, the first of up to 26 minutes", 4)
def idle_waits(b: Builder) -> None:
    begin(b)
    seconds, chatter = b.between(4, 26), perhaps(b, WAITS | RETRIES)
    for _ in range(b.rng.randint(1, 3)):
        b.wait(seconds, b.idle(), chatter)
        b.train()
        seconds *= b.rng.uniform(0.7, 2)


@kind(Group.HEALTHY, "remote work on idle hosts", 3)
def remote_work(b: Builder) -> None:
    """It calls a simulator or a model elsewhere, so its log alone shows that it is alive."""
    b.working = b.nearly_idle()
    b.prints(FORMATS)
    b.reports_within(8)
    steady(b)


@kind(Group.HEALTHY, "ranks spin while one prepares data", 3, MANY_GPUS)
def barrier(b: Builder) -> None:
    begin(b)
    seconds = b.between(15, 150)
    load = replace(b.spinning(1 / b.trace.machine.gpus / b.trace.hosts), disk=TRANSFER)
    b.wait(seconds, replace(load, writes=b.rng.uniform(0.5, 10) * MINUTE / seconds), perhaps(b, COLLECTIVES))
    b.train()


@kind(Group.HEALTHY, "the uploader dies", 4)
def dead_uploader(b: Builder) -> None:
    b.trace.outputs.add("tensorboard")
    begin(b)
    b.uploads = False
    b.train(b.between(60, 240))


@kind(Group.HEALTHY, "spot restarts", 4)
def spot(b: Builder) -> None:
    begin(b)
    for _ in range(b.rng.randint(1, 2)):
        b.interrupt()
        b.wait(b.between(1, 40), ONE_CORE)
        b.train()


@kind(Group.HEALTHY, "counters restart with each fold", 2)
def folds(b: Builder) -> None:
    b.start()
    seconds = max(b.between(10, 60), 2 * b.period)
    for _ in range(4):
        b.train(seconds)
        b.rewind(0)


@kind(Group.HEALTHY, "buffered output, 20 to 80 minutes", 2)
def buffered(b: Builder) -> None:
    b.start()
    b.flush_every = b.between(20, 80)
    b.train(4 * HOUR)


@kind(Group.HEALTHY, "prints and writes nothing", 2)
def mute(b: Builder) -> None:
    b.prints_nothing()
    steady(b)


@kind(Group.HEALTHY, "Trainium, silent with little CPU", 2, TRAINIUM)
def trainium_evaluation(b: Builder) -> None:
    begin(b)
    b.wait(b.between(20, 120), Load((8, 18)))
    b.train()


@kind(Group.HEALTHY, "no host metrics, with a pause", 3)
def unmeasured(b: Builder) -> None:
    b.has_metrics = False
    evaluation(b)


@kind(Group.HEALTHY, "the same pause, four to six times", 4)
def recurring_pause(b: Builder) -> None:
    b.reports_within(5)
    b.start()
    text, load, seconds = b.rng.choice(
        (
            ("Submitted the checkpoint to the scoring service", b.idle(), b.between(12, 23)),
            ("Asking the warehouse for the next partition", b.idle(), b.between(12, 23)),
            ("Rebuilding the index of hard negatives", ONE_CORE, b.between(32, 50)),
            ("Sampling from the model", b.working, b.between(32, 50)),
        )
    )
    for _ in range(b.rng.randint(4, 6)):
        b.train(b.between(15, 30))
        b.say(text)
        b.wait(seconds * b.rng.uniform(0.9, 1.1), load)
    b.train()


@kind(Group.HEALTHY, "reinforcement learning with a loss of 0", 2, GPU)
def zero_loss(b: Builder) -> None:
    b.prints(ZERO_LOSS, only=True)
    steady(b)


@kind(Group.HEALTHY, "steps come to take up to twice as long", 2)
def mild_slowdown(b: Builder) -> None:
    b.prints(WITH_A_LOSS)
    b.reports_within(4)
    begin(b)
    b.period *= b.rng.uniform(1.3, 2)
    b.train(b.between(60, 120))


@kind(Group.INDISTINGUISHABLE, "a first idle wait of 30 minutes to 3 hours", 2)
def long_idle_wait(b: Builder) -> None:
    begin(b)
    b.wait(b.between(30, 180), b.idle(), perhaps(b, WAITS))
    b.train()


@kind(Group.INDISTINGUISHABLE, "silent work on exactly flat GPUs for 90 minutes to 5 hours", 2, GPU)
def long_flat_work(b: Builder) -> None:
    begin(b)
    b.wait(b.between(90, 300), b.flat_work())
    b.train()
