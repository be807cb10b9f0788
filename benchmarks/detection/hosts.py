"""The hosts of a job, and the one-minute metrics they publish under each kind of load."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Literal, NamedTuple

Span = tuple[float, float]


class Machine(NamedTuple):
    type: str
    cores: int
    gpus: int


CPU = (Machine("ml.m5.xlarge", 4, 0), Machine("ml.c5.9xlarge", 36, 0))
ONE_GPU = (Machine("ml.g5.2xlarge", 8, 1), Machine("ml.g4dn.xlarge", 4, 1))
MANY_GPUS = (Machine("ml.g5.12xlarge", 48, 4), Machine("ml.p4d.24xlarge", 96, 8))
TRAINIUM = (Machine("ml.trn1.32xlarge", 128, 0),)
GPU = ONE_GPU + MANY_GPUS
ANY = CPU + GPU


@dataclass(frozen=True)
class Load:
    """Ranges are drawn from afresh each minute. CPU is for the host and GPU for one device, both in percent."""

    cpu: Span
    gpu: Span = (0, 0)
    # Points of memory: how far it wanders from minute to minute, and how much it gains. Then the same gain for disk.
    wander: float = 0.04
    leak: float = 0
    writes: float = 0
    # The share of the job's GPUs, counted from the first, that sit at 0.
    gpus_off: float = 0
    # The chance in each minute that something in the background takes half a core.
    spikes: float = 0
    # GPU use dips below `gpu` by a little, and by how little changes from one stretch to the next.
    steady: bool = False
    # The rest shows only to the probe. "waiting" is in a collective, for all ranks but those of `gpus_off`.
    does: Literal["computing", "calling", "asleep", "waiting"] = "computing"
    rank_died: bool = False
    # Bytes a second.
    disk: int = 0
    network: int = 0


ONE_CORE = Load((98, 104), wander=0.2)
# Bytes a second. Any rate that a real transfer has is far above what the rule takes for data that moves.
TRANSFER = 1_000_000

# How far a steady trainer's GPU use varies during one stretch, in points a GPU, and the share of such stretches.
# They are fitted to the real runs that docs/detection.md describes.
_STEADINESS = {(0.02, 0.09): 0.015, (0.15, 0.5): 0.04, (0.6, 2): 0.315, (3, 10): 0.63}
_STRETCH_MINUTES = (15, 50)


class Point(NamedTuple):
    minute: float
    published: float
    host: int
    values: dict[str, float]


def points(
    machine: Machine, hosts: int, loads: Sequence[tuple[float, Load | None]], end: float, rng: Random
) -> Iterator[Point]:
    """`loads` gives the moment at which each load begins. Under None, there are no hosts."""
    delay = rng.choice((30, 60, 90, 120, 120, 180, 300))
    dropped, outages = rng.choice((0, 0, 0.01, 0.03)), rng.choice((0, 0, 0, 0.004))
    starts = [start for start, _ in loads]
    widths = _widths(int(end // 60) + 1, rng)
    for host in range(hosts):
        memory, disk, back_at = rng.uniform(10, 60), rng.uniform(2, 30), 0
        for minute in range(int(starts[0] // 60 + 1) * 60, int(end), 60):
            # A minute in which the load changes is the mean of its halves.
            first, second = (loads[bisect_right(starts, minute + offset) - 1][1] for offset in (15, 45))
            if first is None or second is None:
                continue
            memory, disk = min(97, memory + second.leak), min(97, disk + second.writes)
            if rng.random() < outages:
                back_at = minute + 60 * rng.randint(3, 8)
            if minute < back_at or rng.random() < dropped:
                continue
            halves = (first,) if first is second else (first, second)
            cpu = sum(rng.uniform(*load.cpu) for load in halves) / len(halves) + 50 * (rng.random() < second.spikes)
            values = {
                "CPUUtilization": min(cpu, machine.cores * 100),
                "MemoryUtilization": memory + rng.uniform(0, second.wander),
                "DiskUtilization": disk,
            }
            if machine.gpus:
                dip = rng.uniform(0, widths[minute // 60])
                values["GPUUtilization"] = fmean(
                    gpus_on(load, machine, host, hosts) * (rng.uniform(*load.gpu) - dip * load.steady)
                    for load in halves
                )
            yield Point(minute, minute + 60 + delay + rng.uniform(0, 20), host, values)


def _widths(minutes: int, rng: Random) -> list[float]:
    widths: list[float] = []
    while len(widths) < minutes:
        (span,) = rng.choices(list(_STEADINESS), list(_STEADINESS.values()))
        widths += [rng.uniform(*span)] * rng.randint(*_STRETCH_MINUTES)
    return widths


def gpus_on(load: Load, machine: Machine, host: int, hosts: int) -> int:
    off = round(load.gpus_off * machine.gpus * hosts) - host * machine.gpus
    return machine.gpus - min(machine.gpus, max(0, off))
