"""Many running jobs, some hung, under AWS's documented request rates."""

from __future__ import annotations

import math
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from unittest import mock

from benchmarks.report import Report
from benchmarks.world import Json, Training, account, add_delays, end_polling, faults, fixed_rule, step_line
from stallwatch.model.units import HOUR, MINUTE
from stallwatch_sandbox import Call, Invocation, Sandbox

# A run goes on until every hang has been stopped.
SHORTEST_RUN, LONGEST_RUN = 50 * MINUTE, 2 * HOUR
THRESHOLD = 20 * MINUTE
ON_TIME, FLAT = MINUTE, 0.2


@dataclass(frozen=True)
class Outcome:
    calls: float
    own_cpu: float
    sandbox_cpu: float
    throttled: Counter[str]
    lateness: list[float]
    needless_alerts: int
    # From the first moment at which the hosts could show ten idle minutes, to the alert.
    alert_lateness: list[float]
    all_read_by: float
    length: float
    # From the deploy to the last alert about a job that had hung before it.
    backlog_told_by: float | None


class CheckCpu:
    """The CPU time of the check handler, less that spent behind its AWS calls. Add it before other interceptors."""

    def __init__(self, aws: Sandbox) -> None:
        self.seconds = 0.0
        self._invoke = aws.functions.invoke
        aws.intercept(self._leave_out)
        mock.patch.object(aws.functions, "invoke", self._count).start()

    def _count(self, handler: str, event: Json) -> Invocation:
        began = time.thread_time()
        invocation = self._invoke(handler, event)
        self.seconds += (time.thread_time() - began) * (handler == "check")
        return invocation

    def _leave_out(self, call: Call, proceed: Callable[[], Json]) -> Json:
        began = time.thread_time()
        try:
            return proceed()
        finally:
            self.seconds -= (time.thread_time() - began) * (call.handler == "check")


def measure() -> Report:
    report = Report("Fleets under the documented rate limits")
    play(5, Report("Loads botocore's models, which must not count against the smaller fleet"))
    small, large, day_one = play(100, report), play(1000, report), play(1000, report, deployed_late=True)
    outcomes = (small, large, day_one)
    figures: dict[str, Callable[[Outcome], object]] = {
        "Hangs stopped": lambda o: len(o.lateness),
        "Latest stop, after the earliest the rule allows": lambda o: f"{max(o.lateness, default=math.nan):.0f} s",
        "Alerts about healthy jobs": lambda o: o.needless_alerts,
        "AWS calls a job, of every kind": lambda o: f"{o.calls:.1f}",
        "Throttled calls": lambda o: o.throttled.total(),
        "CPU time of the checks, a job": lambda o: f"{o.own_cpu * 1000:.1f} ms",
        "CPU time of the sandbox and the rest, a job": lambda o: f"{o.sandbox_cpu * 1000:.1f} ms",
        "Every job read once, after": lambda o: f"{o.all_read_by / MINUTE:.1f} min",
        "Earlier hangs all alerted, after": lambda o: (
            "" if o.backlog_told_by is None else f"{o.backlog_told_by / MINUTE:.1f} min"
        ),
    }
    rows = [[name, *map(figure, outcomes)] for name, figure in figures.items()]
    report.table(["", "100 jobs", "1,000 jobs", "1,000 already running at deploy"], rows)
    latest = max(late for outcome in outcomes for late in outcome.lateness)
    report.target(f"every hang stopped within {ON_TIME:.0f} s of the rule's moment", latest <= ON_TIME)
    for what, ratio in (("calls", large.calls / small.calls), ("CPU time", large.own_cpu / small.own_cpu)):
        report.target(f"{what} a job flat within {FLAT:.0%} ({ratio - 1:+.0%})", abs(ratio - 1) <= FLAT)
    return report


def play(size: int, report: Report, deployed_late: bool = False, log_quota: int = 5, **settings: int) -> Outcome:
    """One job in ten hangs, half of them under the fixed rule. Deployed late, another in fifty has hung already."""
    chance, runs = random.Random(size), []
    first_read: dict[str, float] = {}
    with account(True, **settings) as aws:
        aws.limits.rates["logs:FilterLogEvents"] = log_quota
        aws.functions.keep_successes = False
        cpu = CheckCpu(aws)
        add_delays(aws)

        def note_read(call: Call, proceed: Callable[[], Json]) -> Json:
            answer = proceed()
            if call.service == "logs":
                first_read.setdefault(call.params["logStreamNamePrefix"], aws.t)
            return answer

        def start(number: int) -> None:
            hangs_at = chance.uniform(13 * MINUTE, 16 * MINUTE) if number % 10 == 0 else math.inf
            runs.append(
                _start(aws, number, -2 * HOUR if deployed_late and number % 50 == 1 else hangs_at, deployed_late)
            )

        aws.intercept(note_read)
        for number in range(size):
            aws.at(0 if deployed_late else chance.uniform(0, 10 * MINUTE), partial(start, number))
        began = time.process_time()
        _run_to_the_last_stop(aws, runs)
        spent = time.process_time() - began
        hung = {run.job.name: run for run in runs if run.hangs_at < math.inf}
        report.wrong += faults(aws, hung)
    lateness = [run.job.stops[0] - _earliest_stop(run) for run in hung.values() if run.job.stops]
    if min(lateness, default=0) < -MINUTE:
        report.wrong.append(f"a job was stopped {-min(lateness):.0f} s before the rule allows")
    backlog = [run.job.messages[0].t for run in hung.values() if run.hangs_at < 0 and run.job.messages]
    return Outcome(
        calls=aws.calls.total() / size,
        own_cpu=cpu.seconds / size,
        sandbox_cpu=(spent - cpu.seconds) / size,
        throttled=aws.limits.throttled,
        lateness=lateness,
        needless_alerts=sum(message.job not in hung for message in aws.messages),
        alert_lateness=[
            run.job.messages[0].t - _idle_seen_at(run, 10 * MINUTE)
            for run in hung.values()
            if run.hangs_at > 0 and run.job.messages and "stallwatch:threshold" not in run.job.tags
        ],
        all_read_by=max(first_read.values()),
        length=aws.t,
        backlog_told_by=max(backlog, default=None),
    )


def _run_to_the_last_stop(aws: Sandbox, runs: list[Training]) -> None:
    ended: list[float] = []

    def end_if_done() -> None:
        if aws.t >= LONGEST_RUN or all(run.job.stops for run in runs if run.hangs_at < math.inf):
            end_polling(aws, aws.t)
            ended.append(aws.t)

    aws.every(MINUTE, end_if_done, start=SHORTEST_RUN, only_while=lambda: not ended)
    while not ended:
        aws.run_for(MINUTE)


def _start(aws: Sandbox, number: int, hangs_at: float, already_running: bool) -> Training:
    name = f"job-{number}"
    if already_running:
        job = aws.add_past_job(name, created=-3 * HOUR - number, tensorboard=True)
        for minutes_ago in range(30, 0, -1):
            job.log(step_line(100 - minutes_ago), at=min(0, hangs_at) - minutes_ago * MINUTE)
    else:
        job = aws.create_job(name, tensorboard=True)
    if number % 20 == 0:
        job.tag(fixed_rule(THRESHOLD))
    run = Training(aws, job, MINUTE + number % 7, hangs_at)
    if hangs_at < math.inf:
        run.go_idle()
    return run


def _earliest_stop(run: Training) -> float:
    if "stallwatch:threshold" in run.job.tags:
        return run.last_step_at + THRESHOLD
    if run.hangs_at < 0:
        return run.job.messages[0].t + 15 * MINUTE
    return _idle_seen_at(run, 30 * MINUTE)


def _idle_seen_at(run: Training, idle: float) -> float:
    """After that many whole idle minutes, and the two that the last of them takes to reach CloudWatch."""
    return math.ceil(run.hangs_at / MINUTE) * MINUTE + idle + 2 * MINUTE
