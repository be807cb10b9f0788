"""Healthy jobs whose hosts look hung for longer than a stop takes. Each has one faint sign of life."""

from __future__ import annotations

from dataclasses import replace

from benchmarks.detection.builder import Builder, Chatter
from benchmarks.detection.formats import FORMATS
from benchmarks.detection.hosts import GPU, TRANSFER, Load
from benchmarks.detection.kinds.registry import Group, begin, kind
from benchmarks.detection.trace import MINUTE
from benchmarks.detection.wordings import API_CALLS, BESIDE_A_WORD, MISLEADING_WORDS, TABLES, THROUGHPUTS, UPLOADS


def _remote_phase(b: Builder, lines: Chatter, network: int = 0) -> None:
    begin(b)
    b.wait(b.between(45, 150), replace(b.nearly_idle(), network=network), lines)
    b.train(b.period)


@kind(Group.HEALTHY, "a counter beside a word for waiting or failing", 4)
def counter_and_word(b: Builder) -> None:
    _remote_phase(b, BESIDE_A_WORD)


@kind(Group.HEALTHY, "a count of work that is named like a clock, a monitor or a retry", 4)
def misleading_words(b: Builder) -> None:
    _remote_phase(b, MISLEADING_WORDS)


@kind(Group.HEALTHY, "a slow upload", 3)
def upload(b: Builder) -> None:
    _remote_phase(b, UPLOADS, TRANSFER)


@kind(Group.HEALTHY, "a stream of successful API calls", 3)
def api_calls(b: Builder) -> None:
    _remote_phase(b, API_CALLS)


@kind(Group.HEALTHY, "only a changing throughput, on idle or flat hosts", 3, GPU)
def throughput(b: Builder) -> None:
    begin(b)
    b.wait(b.between(100, 150), b.rng.choice((b.nearly_idle(), b.flat_work())), THROUGHPUTS)
    b.train(b.period)


@kind(Group.HEALTHY, "logs fall up to 90 minutes behind, on idle hosts", 3)
def late_logs(b: Builder) -> None:
    b.working = b.nearly_idle()
    b.prints(FORMATS, only=True)
    b.reports_within(3)
    begin(b)
    since, most, growth = b.t, b.between(35, 90), b.rng.uniform(0.5, 2)
    b.trace.lag = lambda t: min(most, max(0, t - since) * growth)
    b.train(most / growth + most + 30 * MINUTE)


@kind(Group.HEALTHY, "a silent download onto a large disk", 3)
def large_disk(b: Builder) -> None:
    """10 to 50 MB a second, onto a volume of 8 to 30 TB."""
    b.start()
    if b.rng.random() < 0.5:
        b.train()
    points_a_minute = 100 * b.rng.uniform(10e6, 50e6) * MINUTE / b.rng.uniform(8e12, 30e12)
    b.wait(b.between(45, 150), Load((3, 12), writes=points_a_minute, network=TRANSFER))
    b.train()


@kind(Group.HEALTHY, "only checkpoints under a shared prefix, on idle hosts", 2)
def shared_checkpoints(b: Builder) -> None:
    b.working = b.nearly_idle()
    b.prints_nothing()
    b.reports_within(2)
    b.trace.outputs, b.trace.shared_checkpoints, b.save_every = {"checkpoints"}, True, b.between(4, 18)
    b.start()
    b.train(b.between(90, 180))


@kind(Group.HEALTHY, "a table is the only progress", 3)
def table(b: Builder) -> None:
    b.working = b.rng.choice((b.working, b.nearly_idle()))
    b.prints(TABLES, only=True)
    b.reports_within(6)
    b.start()
    b.train(b.between(90, 180))
