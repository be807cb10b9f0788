"""What is kept of a Python stack, and where a set of them shows a job to stand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from stallwatch.model.codec import Stored
from stallwatch.model.frame import Frame

# The lines of one stack come within this time, and so do the stacks of one dump.
ONE_STACK = 30.0


class Runs(StrEnum):
    """What runs a stack."""

    MAIN = "main"
    THREAD = "thread"
    # A rank that was spawned, or any other process of Python's multiprocessing.
    CHILD = "child"
    LOADER_WORKER = "loader_worker"


class WaitsFor(StrEnum):
    LOADER = "loader"
    RANKS = "ranks"


@dataclass(frozen=True, kw_only=True)
class Stack(Stored):
    """One thread's traceback or dump. It is stored, so a field keeps its name, meaning and default."""

    at: float
    # The host whose stream holds it. Where a launcher forwards output, also the name that it gave the printer.
    stream: str
    printer: str = ""
    # The innermost frame of the user's own code, and a WaitsFor if the library frames inside it show one.
    where: Frame | None = None
    waits_for: str = ""
    # A Runs.
    runs: str = Runs.MAIN
    # The Sign of the exception that ended it. A dump has none.
    sign: str = ""

    def with_outer(self, frame: Frame) -> Stack:
        """A forked process also shows the frames of its parent, which are not where it stands."""
        if self.runs != Runs.MAIN:
            return self
        if runs := _begins(frame):
            return replace(self, runs=runs)
        if self.where:
            return self
        return replace(self, where=frame) if frame.is_own else replace(self, waits_for=self.waits_for or _wait(frame))

    def with_inner(self, frame: Frame) -> Stack:
        if runs := _begins(frame):
            return replace(self, runs=runs, where=None, waits_for="")
        if frame.is_own:
            return replace(self, where=frame, waits_for="")
        return replace(self, waits_for=_wait(frame) or self.waits_for)


def _begins(frame: Frame) -> Runs | None:
    if frame.function == "_worker_loop" and not frame.is_own:
        return Runs.LOADER_WORKER
    if frame.function.startswith("_bootstrap") and not frame.is_own:
        return Runs.THREAD if frame.file.endswith("threading.py") else Runs.CHILD
    return None


def _wait(frame: Frame) -> str:
    if frame.file.endswith("dataloader.py"):
        return WaitsFor.LOADER
    return WaitsFor.RANKS if any(part in frame.file for part in ("distributed", "horovod/", "/comm/")) else ""


def end_of_the_wait(stacks: Sequence[Stack]) -> Frame | None:
    """Goes from the ranks that wait to the one that does not, and from a rank to its loader's worker."""
    placed = [stack for stack in stacks if stack.where]
    scripts = [stack for stack in placed if stack.runs in (Runs.MAIN, Runs.CHILD)]
    if not scripts:
        # The script has ended, and these keep it alive.
        return next((stack.where for stack in placed), None)
    holding = [stack for stack in scripts if stack.waits_for != WaitsFor.RANKS] or scripts
    if not (odd := _odd_one(holding)):
        return None
    workers = (stack for stack in placed if stack.runs == Runs.LOADER_WORKER and stack.stream == odd.stream)
    return next(workers, odd).where if odd.waits_for == WaitsFor.LOADER else odd.where


def _odd_one(stacks: Sequence[Stack]) -> Stack | None:
    """Or any, if all stand at one place. Of two places that are as rare, either could be the one."""
    counts = Counter(stack.where for stack in stacks)
    rarest = [where for where, count in counts.items() if count == min(counts.values())]
    return next(stack for stack in stacks if stack.where == rarest[0]) if len(rarest) == 1 else None


def is_outdated(old: Stack, new: Stack) -> bool:
    """A dump replaces the one that its host made before."""
    return not old.sign and (old.stream, old.printer) == (new.stream, new.printer) and old.at < new.at - ONE_STACK
