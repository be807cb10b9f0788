"""Makes a host's report from two looks at it. The report has measurements, and the watchdog judges them."""

from __future__ import annotations

import os

from .board import Board
from .host import Host
from .job_log import JobLog, line_of
from .neuron import NeuronCores
from .procfs import cpu_clock
from .remote_calls import Callers
from .side_processes import SideProcesses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Past these, a host is so plainly at work that its stacks are left out.
_PLAIN_CPU, _PLAIN_BYTES = 20, 100_000
# A GPU with an unfinished collective reads 100.
_GPU_IN_COLLECTIVE = 50
# Past either, a busy GPU is plainly at work.
_PLAIN_MEMORY_TRAFFIC, _PLAIN_POWER = 10, 50
# In bytes. The kernel sends a few small packets of its own.
_SMALLEST_CALL = 200
# In cores. A wait for a collective takes a whole one.
_LEAST_SPIN = 0.5


class Reporter:
    def __init__(self, first: int, board: Board, stale_after: float) -> None:
        self._first, self._board, self._stale_after = first, board, stale_after
        self._log, self._callers, self._neuron = JobLog(), Callers(), NeuronCores()
        self._calls: dict[int, int] = {}
        self._side_processes = SideProcesses()
        self._host = self._look()

    def tick(self, traffic: bool) -> None:
        """Processes that have no probe, or a silent one, are watched from here."""
        host = self._host
        others = [pid for pid in host.processes if pid not in host.fresh and pid not in host.background]
        clocks = {pid: cpu_clock(pid, is_thread=False) for pid in others}
        for pid in self._callers.among({pid: cpu for pid, cpu in clocks.items() if cpu}, traffic):
            self._calls[pid] = self._calls.get(pid, 0) + 1

    def report(self) -> None:
        before, host = self._host, self._look()
        calls, self._calls, self._host = self._calls, {}, host
        report: dict[str, Any] = {"span": round(host.at - before.at, 1)}
        if os.environ.get("SM_CURRENT_HOST"):
            report["host"] = os.environ["SM_CURRENT_HOST"][:63]
        if host.ranks:
            report["ranks"] = sorted(set(host.ranks.values()))
            report["world"] = max(host.summaries[pid]["rank"][1] for pid in host.ranks)
        last_step, cores = _last_step(host), self._neuron.readings()
        if last_step > _last_step(before):
            report["trained"] = round(max(host.at - last_step, 0))
            self._side_processes.note_steps(before, host)
        else:
            report.update(_quiet_report(before, host, calls, self._side_processes.reporting(before, host)))
            if cores:
                report["gpus"] = cores
        self._log.write(line_of(report), list(host.processes))
        self._clear_board(host)

    def _look(self) -> Host:
        return Host(self._first, self._board.summaries(), self._stale_after)

    def _clear_board(self, host: Host) -> None:
        """The last summary of a rank stays until the rank is launched again, to show that it is gone."""
        for key, summary in host.ended.items():
            if not summary["joined"] or summary["rank"][0] in host.ranks.values():
                self._board.remove(key)


def _last_step(host: Host) -> float:
    summaries = (*host.summaries.values(), *host.ended.values())
    return float(max((each["stepped_at"] or 0 for each in summaries), default=0))


def _use(before: Host, host: Host, pid: int, calls: dict[int, int]) -> dict[str, float]:
    """What one process did between the two looks. CPU is in percent of a core, and data in bytes a second."""
    now, span = host.processes[pid], host.at - before.at
    then = before.processes.get(pid)
    then = then if then and then.key == now.key else None
    cpu = (now.cpu - (then.cpu if then else 0)) / span
    data = (host.data[pid] - (before.data[pid] if then else 0)) / span
    called, collectives, spin = calls.get(pid, 0), 0, 0
    ran_programs = now.children_faults > (then.children_faults if then else 0)
    new, old = host.fresh.get(pid), before.fresh.get(pid) if then else None
    if new and old and new["at"] > old["at"]:
        between = new["at"] - old["at"]
        if not _only_seems_to_wait(host, pid):
            cpu, spin = (new["work"] - old["work"]) / between, (new["spin"] - old["spin"]) / between
        data = (new["data"] - old["data"]) / between + (now.paged_in - (then.paged_in if then else 0)) / span
        called, collectives = new["calls"] - old["calls"], new["collectives"] - old["collectives"]
        ran_programs = new["programs"] > old["programs"]
    elif pid in host.ranks and not new and cpu >= _LEAST_SPIN:
        cpu = 0  # It may be waiting for a collective with the GIL held.
    return {
        "cpu": 100 * (max(cpu, 0) + (now.children_cpu - (then.children_cpu if then else 0)) / span),
        "spin": 100 * spin,
        "disk": max(data, 0),
        # A program that comes and goes between two looks may have made the host's traffic.
        "calls": called + (ran_programs and host.network - before.network > _SMALLEST_CALL),
        "collectives": collectives,
    }


def _only_seems_to_wait(host: Host, pid: int) -> bool:
    """NCCL's counts differ for good once sends and receives have completed out of order. Its GPU is then at rest."""
    summary, gpus = host.fresh[pid], _readings(host)
    if not summary["waiting_since"] or summary["call"] or not gpus:
        return False
    own = [gpu for index, gpu in enumerate(gpus) if index == summary["gpu"]]
    return all(gpu[0] < _GPU_IN_COLLECTIVE for gpu in own or gpus)


def _quiet_report(before: Host, host: Host, calls: dict[int, int], trackers: set[int]) -> dict[str, Any]:
    use = {pid: _use(before, host, pid, calls) for pid in host.processes}
    for pid in trackers:
        use[pid]["calls"] = 0
    working = {pid: each for pid, each in use.items() if pid not in host.background}
    waiting = [pid for pid in host.ranks if (host.fresh.get(pid, {}).get("waiting_since") or host.at) <= before.at]
    waiting = [pid for pid in waiting if not _only_seems_to_wait(host, pid)]
    ranks, scripts = set(host.ranks.values()), host.scripts()
    cpu, cpu_total = _busiest_and_total(host, {pid: each["cpu"] for pid, each in use.items()})
    report: dict[str, Any] = {
        "cpu": cpu,
        "cpu_total": cpu_total,
        "besides_spin": _besides_spin(host, use, scripts),
        "disk": round(max((each["disk"] for each in working.values()), default=0)),
        "network": round(abs(host.network - before.network) / (host.at - before.at)),
        "calls": sum(each["calls"] for each in working.values()),
        "collectives": sum(each["collectives"] for each in use.values()),
        "waiting": sorted(ranks - {rank for pid, rank in host.ranks.items() if pid not in waiting}),
        "gone": sorted({each["rank"][0] for each in host.ended.values() if each["joined"]} - ranks),
        "silent": sum(pid not in host.fresh for pid in scripts),
    }
    busiest = max(working, key=lambda pid: _weight(working[pid]), default=None)
    if busiest is not None and _weight(working[busiest]) >= 1:
        calls_only = working[busiest]["calls"] and working[busiest]["cpu"] < _PLAIN_CPU
        report["busiest"] = _who(host, busiest, "caller" if calls_only else "busiest")
    plain_cpu = (report["besides_spin"] or [cpu])[0] >= _PLAIN_CPU
    if not plain_cpu and max(report["disk"], report["network"]) < _PLAIN_BYTES:
        report["gpus"] = _gpus(host, waiting)
        report["stacks"] = [] if report["collectives"] else _stacks(host, [pid for pid in scripts if pid in host.fresh])
    return {name: value for name, value in report.items() if value}


def _busiest_and_total(host: Host, cpu: dict[int, float]) -> list[float]:
    busiest = max((each for pid, each in cpu.items() if pid not in host.background), default=0)
    return [round(max(busiest, 0), 1), round(max(sum(cpu.values()), 0), 1)]


def _besides_spin(host: Host, use: dict[int, dict[str, float]], scripts: list[int]) -> list[float]:
    """Without PyTorch's counts, a wait for a collective shows only as CPU burned in place beside a GPU that spins."""
    spins = [
        busy >= _GPU_IN_COLLECTIVE and memory_traffic < _PLAIN_MEMORY_TRAFFIC and power < _PLAIN_POWER
        for busy, memory_traffic, power in _readings(host)
    ]
    if not any(spins) or any(each["sees_collectives"] for each in host.fresh.values()):
        return []
    cpu = {pid: each["cpu"] for pid, each in use.items()}
    for pid in set(scripts) & set(host.fresh):
        # A rank whose own GPU rests is computing, perhaps while the others wait for it.
        own = [each for index, each in enumerate(spins) if index == host.fresh[pid]["gpu"]]
        if len(scripts) == 1 or all(own or spins):
            cpu[pid] -= use[pid]["spin"]
    return _busiest_and_total(host, cpu)


def _weight(use: dict[str, float]) -> float:
    return use["cpu"] + use["disk"] / 5000 + 2 * bool(use["calls"])


def _readings(host: Host) -> list[list[int]]:
    return next((each["gpus"] for each in host.fresh.values() if each.get("gpus")), [])


def _gpus(host: Host, waiting: list[int]) -> list[list[int]]:
    """Each GPU's use, memory traffic and power, and 1 if its rank waits in a collective."""
    theirs = {host.fresh[pid]["gpu"] for pid in waiting}
    all_wait = bool(waiting) and len(waiting) == len(host.ranks)
    return [[*gpu, int(all_wait or index in theirs)] for index, gpu in enumerate(_readings(host))]


def _who(host: Host, pid: int, stack: str) -> dict[str, Any]:
    line = [pid, *host.ancestors(pid)]
    found: dict[str, Any] = {}
    ranks = [host.ranks[each] for each in line if each in host.ranks]
    if ranks:
        found["rank"] = ranks[0]
    if pid not in host.summaries:
        found["program"] = host.processes[pid].name
    stacks = [host.fresh[each][stack if each == pid else "busiest"] for each in line if each in host.fresh]
    found["frames"] = [frame for each in stacks for frame in each if frame[3]][:1]
    return found


def _stacks(host: Host, scripts: list[int]) -> list[dict[str, Any]]:
    """Ranks that stand in the same place share an entry. The rarest comes first."""
    groups: dict[str, dict[str, Any]] = {}
    for pid in scripts:
        summary = host.fresh[pid]
        place = {"call": summary["call"][:40], "ended": int(summary["ended"]), "wait": host.wait_of(pid)}
        group = groups.setdefault(repr(place), {"ranks": [], **{key: value for key, value in place.items() if value}})
        group["ranks"] = sorted({*group["ranks"], host.ranks[pid]}) if pid in host.ranks else []
    return sorted(groups.values(), key=lambda group: (len(group["ranks"]), "call" in group))[:8]
