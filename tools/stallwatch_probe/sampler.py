"""Samples the process that it runs in, and sums that up for the host's reporter."""

from __future__ import annotations

import os
import sys
import time

from .procfs import bytes_moved, cpu_clock, process, read
from .pytorch import Collectives, gpu_index, joined_rank, launched_rank
from .remote_calls import Callers
from .stacks import (
    current_frames,
    distributed_call,
    has_ended,
    has_own_code,
    in_rendezvous,
    is_launcher,
    is_pool_worker,
    is_tracker,
    joined_thread,
    shortened,
    stack_of,
    waits_in,
    waits_in_loader,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .stacks import Frame

_MOST_THREADS = 256
# A thread that spins while it waits for a GPU touches no new memory.
_FAULTS_OF_WORK = 200


class _Thread:
    def __init__(self, task: int, is_daemon: bool) -> None:
        self.task, self.is_daemon, self.cpu = task, is_daemon, 0.0
        self.used, self.saw_steps = 0.0, False
        self.stack: list[Frame] = []


class Sampler:
    """Its counts only ever rise, so the reporter can take the difference over any span."""

    def __init__(self, main_ident: int, inherited_group: bool) -> None:
        self.stepped_at: float | None = None
        self._main, self._inherited_group = main_ident, inherited_group
        self._threads: dict[int, _Thread] = {}
        self._collectives, self._callers = Collectives(), Callers()
        self._recent_stacks: list[list[Frame]] = []
        self._needed: set[int] = set()
        self._stepped = self._moved = self._main_spins = False
        self._cpu = self._work = self._spin = self._counted_at = 0.0
        self._calls = self._faults = 0
        self._waiting_since: float | None = None
        self._caller: list[Frame] = []

    def note_step(self) -> None:
        self.stepped_at, self._stepped = time.monotonic(), True

    def tick(self, traffic: bool) -> None:
        stack = stack_of(current_frames().get(self._main))
        self._moved |= self._recent_stacks[-1:] != [stack]
        self._recent_stacks = [*self._recent_stacks[-4:], stack]
        clocks = {ident: cpu_clock(thread.task, is_thread=True) for ident, thread in self._threads.items()}
        for ident in self._callers.among({ident: cpu for ident, cpu in clocks.items() if cpu}, traffic):
            if ident in self._needed:
                self._calls += 1
                self._caller = self._threads[ident].stack

    def summary(self) -> dict[str, Any]:
        now, stepped, self._stepped = time.monotonic(), self._stepped, False
        joined = None if self._inherited_group else joined_rank()
        stuck = bool(joined) and self._collectives.read(stepped) and not stepped
        self._waiting_since = (self._waiting_since or now) if stuck else None
        awaited = self._look_at_threads(stepped)
        main = self._threads[self._main].stack
        self._count_work(now, waits=stuck or in_rendezvous(main))
        busiest = max(self._threads.values(), key=lambda thread: thread.used)
        return {
            "at": now,
            "rank": joined or launched_rank(),
            "joined": bool(joined),
            "gpu": gpu_index(),
            "stepped_at": self.stepped_at,
            "work": self._work,
            "spin": self._spin,
            "data": bytes_moved("/proc/self") - bytes_moved("/proc/thread-self"),
            "calls": self._calls,
            "collectives": self._collectives.completed,
            "sees_collectives": self._collectives.are_recorded,
            "waiting_since": self._waiting_since,
            "call": distributed_call(main) or (max(self._collectives.unfinished.values()) if stuck else ""),
            "role": "launcher" if is_launcher(main) else "tracker" if is_tracker(main) else "",
            "is_loader": any(frame[0] == "torch/utils/data/_utils/worker.py" for frame in main),
            "is_worker": bool(main) and main[-1][0] == "multiprocessing/process.py",
            "ended": has_ended(main),
            "waits_for": self._kind_of_child(awaited[-1] if awaited else self._threads[self._main]),
            "stacks": [shortened(stack) for stack in (main, *(thread.stack for thread in awaited))],
            "busiest": shortened(busiest.stack),
            "caller": shortened(self._caller),
        }

    def _look_at_threads(self, stepped: bool) -> list[_Thread]:
        """Gives the threads that lead from the main thread to the end of its wait."""
        known = list(getattr(sys.modules.get("threading"), "_active", {}).items())[:_MOST_THREADS]
        # A "dummy" is a native thread that has called into Python, as autograd's do.
        tasks = {ident: (t.native_id, t.daemon) for ident, t in known if type(t).__name__ != "_DummyThread"}
        tasks[self._main] = (os.getpid(), False)
        frames, before, self._threads = current_frames(), self._threads, {}
        for ident, (task, is_daemon) in tasks.items():
            cpu = cpu_clock(task, is_thread=True) if task else None
            if cpu is not None:
                thread = before[ident] if ident in before and before[ident].task == task else _Thread(task, is_daemon)
                # Steps since the last summary may have come before a thread that is new in this one.
                thread.saw_steps |= stepped and thread is before.get(ident)
                thread.used, thread.cpu, thread.stack = cpu - thread.cpu, cpu, stack_of(frames.get(ident))
                self._threads[ident] = thread
        joins = {ident: joined_thread(frames.get(ident)) for ident in self._threads}
        del frames
        if self._recent_stacks and not stepped:
            # A loop that sleeps is now and then caught at another of its lines.
            self._threads[self._main].stack = max(self._recent_stacks[::-1], key=self._recent_stacks.count)
        chain = [self._main]
        while len(chain) < 4:
            following = self._awaited(chain[-1], joins[chain[-1]], chain)
            if following is None:
                break
            chain.append(following)
        self._needed = {ident for ident in self._threads if self._is_needed(ident, chain)}
        return [self._threads[ident] for ident in chain[1:]]

    def _awaited(self, ident: int, joined: int | None, chain: list[int]) -> int | None:
        stack = self._threads[ident].stack
        others = {key: thread for key, thread in self._threads.items() if key not in chain}
        if joined in others:
            return joined
        if has_ended(stack):
            found = [key for key, thread in others.items() if not thread.is_daemon]
            return max(found, key=lambda key: has_own_code(others[key].stack), default=None)
        own = {key: thread for key, thread in others.items() if has_own_code(thread.stack)}
        if waits_in(stack, "concurrent/futures/", "multiprocessing/pool.py"):
            return next((key for key, thread in own.items() if is_pool_worker(thread.stack)), None)
        return None

    def _is_needed(self, ident: int, chain: list[int]) -> bool:
        """Whether its remote calls may be the job's work. They are otherwise taken for a tracker's."""
        thread, last = self._threads[ident], self._threads[chain[-1]]
        if is_tracker(thread.stack) or is_launcher(thread.stack):
            return False
        if self._only_polls(ident):
            return False
        if ident in chain or is_pool_worker(thread.stack):
            return True
        if self._waiting_since:
            return False
        may_be_awaited = last.used > 0 or waits_in(last.stack, "threading.py", "queue.py")
        if thread.is_daemon:
            return may_be_awaited and self.stepped_at is not None and not thread.saw_steps
        return may_be_awaited or not thread.saw_steps

    def _only_polls(self, ident: int) -> bool:
        """PyTorch's waits keep waking, and between hosts NCCL's housekeeping never lets the network rest."""
        stack = self._threads[ident].stack
        if in_rendezvous(stack) or waits_in_loader(stack):
            return True
        if ident != self._main or not (self._waiting_since or self._main_spins):
            return False
        own = process(os.getpid())
        return bool(distributed_call(stack) or (own and own.running))

    def _count_work(self, now: float, waits: bool) -> None:
        """A wait for a collective burns CPU in place, in the main thread and in native threads, and that is no work.

        Outside a known wait, such CPU is counted as work and also as spin, since it could be either.
        """
        own = process(os.getpid())
        faults, cpu = own.faults if own else 0, time.process_time() - time.thread_time()
        in_place = not self._moved and faults - self._faults < _FAULTS_OF_WORK
        used, beside = cpu - self._cpu, sum(each.used for ident, each in self._threads.items() if ident != self._main)
        self._work += beside if waits and in_place else used
        self._spin += max(used - beside, 0) if in_place and not waits else 0
        self._main_spins = in_place and self._threads[self._main].used > (now - self._counted_at) / 2
        self._cpu, self._faults, self._counted_at, self._moved = cpu, faults, now, False

    def _kind_of_child(self, thread: _Thread) -> str:
        if waits_in(thread.stack, "torch/utils/data/"):
            return "loader"
        if waits_in(thread.stack, "multiprocessing/", "concurrent/futures/", "torch/multiprocessing/"):
            return "worker"
        in_kernel = read(f"/proc/self/task/{thread.task}/wchan")
        if waits_in(thread.stack, "subprocess.py") or in_kernel == b"do_wait" or b"pipe" in in_kernel:
            return "child"
        return ""
