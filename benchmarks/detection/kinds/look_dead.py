"""Healthy jobs that look dead, or look like a crash loop, for longer than the limit. Each of them learns."""

from __future__ import annotations

import math
from dataclasses import replace

from benchmarks.detection.builder import Builder
from benchmarks.detection.formats import WITH_A_LOSS, Format, Step, bar
from benchmarks.detection.hosts import GPU, Load
from benchmarks.detection.kinds.registry import Group, begin, kind
from benchmarks.detection.noise import CRASHES
from benchmarks.detection.trace import LIMIT
from benchmarks.detection.wordings import CAUGHT, NAN_BESIDE_A_SCORE, NAN_GRADIENT, SKIPS

_BEYOND_THE_LIMIT = 1.4 * LIMIT
_RELOADING = Load((80, 200), wander=10)
_MODELS = ("resnet50", "vit-base", "convnext", "swin-tiny", "effnet", "regnet", "maxvit", "deit", "beit", "coatnet")


def _prints_a_loss(b: Builder, within: float = 5, wordings: dict[str, Format] = WITH_A_LOSS) -> Format:
    name, line = b.rng.choice(list(wordings.items()))
    b.prints({name: line}, only=True)
    b.reports_within(within)
    return line


def _then_prints(b: Builder, line: Format) -> None:
    b.prints({b.trace.log_format or "": line})


def _turns_odd(b: Builder, wordings: dict[str, Format]) -> None:
    """Its lines are given a NaN as soon as they are told that the run is odd, while its true loss goes on falling."""
    line = _prints_a_loss(b, wordings=wordings)
    begin(b)
    _then_prints(b, lambda s: line(replace(s, is_odd=True)))
    b.train(_BEYOND_THE_LIMIT)


@kind(Group.HEALTHY, "an update is skipped now and then", 1, GPU)
def odd_skips(b: Builder) -> None:
    line, skip, share = _prints_a_loss(b), b.rng.choice(SKIPS), b.rng.uniform(0.05, 0.4)
    _then_prints(b, lambda s: f"{skip(s, 4096)}\n{line(s)}" if b.rng.random() < share else line(s))
    b.start()
    b.train(_BEYOND_THE_LIMIT)


@kind(Group.HEALTHY, "a running mean stays NaN while accuracy rises", 1, GPU)
def nan_running_mean(b: Builder) -> None:
    _turns_odd(b, NAN_BESIDE_A_SCORE)


@kind(Group.HEALTHY, "a NaN gradient norm beside a falling loss", 1, GPU)
def nan_gradient(b: Builder) -> None:
    _turns_odd(b, NAN_GRADIENT)


@kind(Group.HEALTHY, "fp16 skips its first steps while the loss scale halves", 1, GPU)
def fp16_start(b: Builder) -> None:
    line, skip = _prints_a_loss(b), b.rng.choice(SKIPS)
    b.start()
    seconds = b.between(1, 4)
    for power in range(32, b.rng.randint(10, 16), -1):
        b.wait(seconds, b.working)
        b.step += 1
        b.say(skip(b.this_step(), 2**power))
    _then_prints(b, line)
    b.train()


@kind(Group.HEALTHY, "one trial of a sweep is NaN, for up to three hours", 1, GPU)
def dead_trial(b: Builder) -> None:
    _prints_a_loss(b)
    b.start()
    dead = b.rng.randrange(3)
    for trial in range(3):
        b.say(f"Starting trial {trial + 1}/3 with lr={10.0 ** -(trial + 2)}")
        b.dead = trial == dead
        b.train(b.between(30, 180) if b.dead else b.between(20, 40))
        b.rewind(0)


@kind(Group.HEALTHY, "it counts from 1 after each crash, while its loss goes on falling", 1, GPU)
def counts_anew(b: Builder) -> None:
    line, crash, seconds = _prints_a_loss(b, 2), b.rng.choice(CRASHES), b.between(12, 30)
    b.start()
    for attempt in range(1, math.ceil(_BEYOND_THE_LIMIT / seconds) + 1):
        _then_prints(b, _counting_from(b.step, line))
        b.train(seconds)
        b.say(crash.format(attempt=attempt, left=1000 - attempt, pid=400 + 37 * attempt))
        b.wait(b.between(1, 3), _RELOADING)


def _counting_from(steps_made: int, line: Format) -> Format:
    def counted(s: Step) -> str:
        return line(replace(s, number=s.number - steps_made))

    return counted


@kind(Group.HEALTHY, "laps that reach their total, among errors on idle hosts", 1)
def whole_laps(b: Builder) -> None:
    b.prints_nothing()
    b.start()
    total, each, until = b.rng.randint(5, 20), b.between(0.5, 1.5), b.t + _BEYOND_THE_LIMIT
    while b.t < until:
        for done in range(1, total + 1):
            b.wait(each, b.nearly_idle())
            b.shows(f"#015Scoring: {bar(done, total, each)}")
        b.say("ERROR: could not post the scores to the dashboard: ConnectionResetError(104)")


@kind(Group.HEALTHY, "one model after another fails, and the script catches it", 1, GPU)
def caught_failures(b: Builder) -> None:
    _prints_a_loss(b, 2)
    b.start()
    caught, reports = b.rng.choice(CAUGHT), math.ceil(_BEYOND_THE_LIMIT / len(_MODELS) / b.period)
    for model in _MODELS:
        b.say(f"Training {model}")
        for _ in range(reports):
            b.advance()
        b.say(caught.format(model=model))
        b.rewind(0)
