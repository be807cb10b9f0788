"""Jobs whose counters go on moving while their money is wasted."""

from __future__ import annotations

import math
from itertools import count

from benchmarks.detection.builder import WATCHED_AFTER_HANG, Builder
from benchmarks.detection.formats import SIGNS_OF_LIFE, UNKNOWN, WITH_A_LOSS, WITH_AN_EVALUATION, WITH_ONLY_A_SCORE
from benchmarks.detection.hosts import GPU, Load
from benchmarks.detection.kinds.registry import Group, begin, kind
from benchmarks.detection.noise import CRASHES, SIDE_LOOPS
from benchmarks.detection.trace import HOUR, LIMIT
from benchmarks.detection.wordings import DYING

_WITH_NO_KNOWN_LOSS = {*UNKNOWN, *SIGNS_OF_LIFE, *WITH_ONLY_A_SCORE}


def _crash_again_and_again(b: Builder, reports: int) -> None:
    """Each attempt resumes from the same checkpoint, and dies at the same step."""
    saved, crash, b.uploads = b.step, b.rng.choice(CRASHES), False
    for _ in range(reports):
        b.advance()
    b.goes_wrong()
    b.trace.seems_to_grow = not (reports and b.prints_a_loss) or b.trace.log_format in _WITH_NO_KNOWN_LOSS
    until, least_loss = b.t + WATCHED_AFTER_HANG, math.inf
    for attempt in count(1):
        b.say(crash.format(attempt=attempt, left=1000 - attempt, pid=400 + 37 * attempt))
        b.wait(b.between(1, 5), Load((80, 200), wander=10))
        b.say(f"Loaded {b.trace.hosts * 4} shards of the model in {b.rng.uniform(20, 50):.1f}s")
        b.step = saved
        for _ in range(reports):
            b.advance()
            # An evaluation's record is a sign of learning, though here it is luck. One after the limit is too late.
            is_in_time = b.t < max(b.trace.best_count_at, b.trace.hung_at or 0) + LIMIT
            if b.trace.log_format in WITH_AN_EVALUATION and b.loss < least_loss and is_in_time:
                b.trace.best_count_at, least_loss = b.t, b.loss
        if b.t > until:
            return


@kind(Group.HUNG, "a crash loop that repeats its steps", 3, GPU)
def crash_loop(b: Builder) -> None:
    b.reports_within(5)
    begin(b)
    _crash_again_and_again(b, b.rng.randint(1, 5))


@kind(Group.HUNG, "a crash loop that reaches no step", 3, GPU)
def stepless_crash_loop(b: Builder) -> None:
    b.rng.choice((begin, Builder.start))(b)
    _crash_again_and_again(b, 0)


@kind(Group.HUNG, "the trainer is frozen while a side loop counts on", 3)
def side_loop(b: Builder) -> None:
    b.prints(WITH_A_LOSS)
    b.reports_within(8)
    begin(b)
    b.goes_wrong()
    b.trace.seems_to_grow = True
    b.wait(WATCHED_AFTER_HANG, b.working, SIDE_LOOPS)


@kind(Group.HUNG, "a counter goes round among failures, on idle hosts", 1)
def failing_laps(b: Builder) -> None:
    begin(b)
    shards, each, load = b.rng.randint(3, 8), b.between(0.5, 2), b.idle()
    until = b.t + WATCHED_AFTER_HANG
    b.goes_wrong()
    b.trace.logs_its_failure, b.trace.best_count_at = True, b.t + (shards - 1) * each
    while b.t < until:
        for shard in range(1, shards + 1):
            b.say(f"Reading shard {shard}/{4 * shards}")
            b.wait(each, load)
            b.say("ERROR: the read failed: ConnectTimeoutError, no answer from the feature store")


@kind(Group.HUNG, "dead training, which is owed `diverged`", 5, GPU)
def dead_training(b: Builder) -> None:
    b.prints(DYING, only=b.rng.random() < 0.7)
    b.reports_within(8)
    begin(b)
    b.goes_wrong("diverged")
    b.dead = True
    b.train(WATCHED_AFTER_HANG)


@kind(Group.HUNG, "steps take 4 to 12 times as long, which is owed `slowed`", 4)
def slowdown(b: Builder) -> None:
    b.prints(WITH_A_LOSS)
    b.reports_within(2)
    b.start()
    b.train(b.between(45, 120))
    b.goes_wrong("slowed")
    b.period *= b.rng.uniform(4, 12)
    b.train(3 * HOUR)
