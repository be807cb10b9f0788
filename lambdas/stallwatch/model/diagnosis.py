"""Why a job stalled, and which hosts the evidence singles out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from stallwatch.model.frame import Frame


class Cause(StrEnum):
    """Later releases may add members, so store a cause as text."""

    GPU_FAULT = "gpu_fault"
    NETWORK_FAULT = "network_fault"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_FULL = "disk_full"
    WORKER_DIED = "worker_died"
    CRASH_LOOP = "crash_loop"
    COLLECTIVE_DEADLOCK = "collective_deadlock"
    SCRIPT_ENDED = "script_ended"
    PIPE_MODE = "pipe_mode"
    # Idle hosts, and no other clue.
    WAITING = "waiting"
    UNKNOWN = "unknown"


CAUSE_WORDS = {
    Cause.GPU_FAULT: "a GPU fault",
    Cause.NETWORK_FAULT: "a network fault",
    Cause.OUT_OF_MEMORY: "out of memory",
    Cause.DISK_FULL: "a full disk",
    Cause.WORKER_DIED: "a worker died",
    Cause.CRASH_LOOP: "a crash loop",
    Cause.COLLECTIVE_DEADLOCK: "a collective deadlock",
    Cause.SCRIPT_ENDED: "the script has ended",
    Cause.PIPE_MODE: "a wait on a Pipe mode channel",
    Cause.WAITING: "the hosts are waiting for something",
    Cause.UNKNOWN: "not known",
}


@dataclass(frozen=True, kw_only=True)
class GroupStack:
    """Ranks that stand in one place. Without `lines`, their stack is not known or may not be shown."""

    who: str
    lines: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause
    # Empty unless the evidence singles them out, and then `basis` says how.
    suspects: tuple[str, ...] = ()
    basis: str | None = None
    # Each rests on the hosts' metrics alone, and must read as a possibility.
    cause_is_guess: bool = False
    suspects_are_guess: bool = False
    where: Frame | None = None
    # What the probe shows, in a sentence or two.
    probe: str | None = None
    # The smallest group first.
    stacks: tuple[GroupStack, ...] = ()
    # The one log line that shows it, masked, and the host whose stream holds it.
    line: str | None = None
    line_stream: str | None = None
    cure: tuple[str, ...] = ()
    # Of a crash loop: what ends each round, if its error is a plain one.
    underlying: Cause | None = None
    # The machines may be at fault, so the run should go on with others.
    needs_new_hosts: bool = False


@dataclass(frozen=True, kw_only=True)
class HostGroup:
    """Hosts that are doing the same. Each figure is the lowest and the highest of their latest minute, in percent."""

    hosts: tuple[str, ...]
    doing: str
    suspect: bool = False
    gpu: tuple[float, float] | None = None
    cpu: tuple[float, float] | None = None
    memory: tuple[float, float] | None = None
    # Only where it matters: a disk that is nearly full, or filling.
    disk: tuple[float, float] | None = None


def host_names(count: int) -> list[str]:
    return [f"algo-{number + 1}" for number in range(count)]


def host_number(host: str) -> int:
    """For sorting, so that algo-2 comes before algo-10."""
    return int(host.rpartition("-")[2])
