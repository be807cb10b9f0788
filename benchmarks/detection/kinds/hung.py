"""Jobs whose work ceases, however much goes on around it."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.detection.builder import Builder
from benchmarks.detection.formats import UNKNOWN, WITH_A_LOSS
from benchmarks.detection.hosts import MANY_GPUS, ONE_CORE, TRAINIUM, Load
from benchmarks.detection.kinds.healthy import evaluation, idle_waits, slow, spot
from benchmarks.detection.kinds.registry import Group, begin, kind, perhaps
from benchmarks.detection.noise import COLLECTIVES, FAILURE_COUNTERS, MONITORS, RETRIES, WAITS


@kind(Group.HUNG, "idle in mid-run", 6)
def idle_hang(b: Builder) -> None:
    begin(b)
    b.hang(b.idle(), perhaps(b, WAITS | MONITORS))


@kind(Group.HUNG, "idle, retrying for ever", 3)
def retrying(b: Builder) -> None:
    begin(b)
    b.hang(b.idle(), RETRIES)


@kind(Group.HUNG, "idle before the first step", 3)
def never_starts(b: Builder) -> None:
    b.start()
    b.hang(b.idle(), perhaps(b, RETRIES))


@kind(Group.HUNG, "the script ends, the job lingers", 3)
def lingers(b: Builder) -> None:
    begin(b)
    b.say("Training complete. Model saved to /opt/ml/model")
    b.hang(b.idle())


@kind(Group.HUNG, "idle after pauses or a restart", 3)
def hang_with_a_past(b: Builder) -> None:
    b.rng.choice((evaluation, idle_waits, spot, slow))(b)
    b.hang(b.idle(), perhaps(b, WAITS))


@kind(Group.HUNG, "deadlock, every GPU at 100%", 5, MANY_GPUS)
def deadlock(b: Builder) -> None:
    b.rng.choice((begin, begin, begin, evaluation, slow))(b)
    b.hang(b.spinning(), perhaps(b, COLLECTIVES | MONITORS))


@kind(Group.HUNG, "deadlock, some GPUs at 0%", 3, MANY_GPUS)
def partial_deadlock(b: Builder) -> None:
    begin(b)
    b.hang(b.spinning(b.rng.choice((0.25, 0.5, 0.75))), perhaps(b, COLLECTIVES))


@kind(Group.HUNG, "deadlock before the first step", 2, MANY_GPUS)
def early_deadlock(b: Builder) -> None:
    b.start()
    b.hang(b.spinning(), perhaps(b, COLLECTIVES))


@kind(Group.HUNG, "a busy loop on the CPU", 2)
def busy_loop(b: Builder) -> None:
    begin(b)
    b.hang(replace(ONE_CORE, leak=b.rng.choice((0, 0.05))), perhaps(b, MONITORS))


@kind(Group.HUNG, "no host metrics", 2)
def unmeasured_hang(b: Builder) -> None:
    b.has_metrics = False
    idle_hang(b)


@kind(Group.HUNG, "Trainium", 2, TRAINIUM)
def trainium_hang(b: Builder) -> None:
    begin(b)
    b.hang(b.rng.choice((b.idle(), ONE_CORE)), perhaps(b, WAITS))


@kind(Group.HUNG, "a tracker's file grows in the checkpoint folder", 3)
def tracker_file(b: Builder) -> None:
    begin(b)
    b.hang(_idle_or_spinning(b))
    run = f"{b.rng.getrandbits(32):08x}"
    name = b.rng.choice(
        (
            f"wandb/run-20260302_091204-{run}/run-{run}.wandb",
            f"wandb/run-20260302_091204-{run}/logs/debug-internal.log",
            f"mlruns/0/{run * 4}/metrics/system/cpu_utilization_percentage",
            "emissions.csv",
            "monitor/gpu_usage.jsonl",
        )
    )
    # Nothing in its name tells it from results that grow.
    b.trace.seems_to_grow = b.trace.shared_checkpoints and name == "emissions.csv"
    b.keep_writing("checkpoints", lambda n: (name, 4000 + 730 * n), b.between(1, 4))


@kind(Group.HUNG, "a sibling goes on writing under `model_dir`", 3)
def sibling(b: Builder) -> None:
    b.prints(WITH_A_LOSS)
    begin(b)
    b.hang(_idle_or_spinning(b))
    b.trace.seems_to_grow = True
    name = b.rng.choice(("model.ckpt-{}00.data-00000-of-00001", "lr-0.01/weights.{:02}.h5", "seed7/ckpt-{}.index"))
    b.keep_writing("model_dir", lambda n: (name.format(n), 10**8), b.between(3, 9))


@kind(Group.HUNG, "only a count of failures rises", 3)
def failure_counter(b: Builder) -> None:
    begin(b)
    b.hang(b.idle(), FAILURE_COUNTERS)


@kind(Group.HUNG, "lines of no known kind lose their rhythm", 3)
def unknown_lines(b: Builder) -> None:
    b.prints(UNKNOWN, only=True)
    b.reports_within(6)
    b.start()
    b.train(b.between(40, 120))
    b.hang(b.rng.choice((ONE_CORE, _idle_or_spinning(b))))


def _idle_or_spinning(b: Builder) -> Load:
    return b.spinning() if b.trace.machine.gpus > 1 and b.rng.random() < 0.5 else b.idle()
