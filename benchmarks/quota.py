"""As many jobs as would use up a quota of 5 calls a second, if each were read or described every ten minutes."""

from __future__ import annotations

from collections import Counter
from functools import partial

from benchmarks.fleet import ON_TIME, play
from benchmarks.report import Report, percentile
from benchmarks.world import account, add_delays, end_polling, faults
from stallwatch.model.units import MINUTE
from stallwatch_sandbox import DOCUMENTED_RATES

JOBS = 3000
DESCRIBE, STOP = "sagemaker:DescribeTrainingJob", "sagemaker:StopTrainingJob"
SETTLED, LENGTH = 20 * MINUTE, 40 * MINUTE


def measure() -> Report:
    report = measure_fleet(JOBS, log_quota=5, max_concurrency=5)
    share = _describe_share(report)
    report.table(["", f"{JOBS:,} jobs that wait for hosts"], [["Describe quota used, busiest minute", f"{share:.0%}"]])
    report.target("at most half the Describe quota in steady state", share <= 0.5)
    return report


def _describe_share(report: Report) -> float:
    """Jobs that wait for hosts ask the most of this quota, for nothing else can be read of them."""
    with account(rate_limits=True) as aws:
        aws.functions.keep_successes = False
        add_delays(aws)
        for number in range(JOBS):
            aws.at(number / JOBS * 10 * MINUTE, partial(aws.create_job, f"job-{number}", status="Starting"))
        calls = aws.record_calls()
        end_polling(aws, LENGTH)
        aws.run_until(LENGTH)
        report.wrong += faults(aws)
    by_minute = Counter(call.t // MINUTE for call in calls if call.name == DESCRIBE and call.t >= SETTLED)
    return max(by_minute.values()) / MINUTE / DOCUMENTED_RATES[DESCRIBE]


def measure_fleet(size: int, log_quota: int, max_concurrency: int) -> Report:
    report = Report(f"{size:,} jobs, {log_quota} log reads a second, `max_concurrency` {max_concurrency}")
    outcome = play(size, report, log_quota=log_quota, max_concurrency=max_concurrency)

    def spread(seconds: list[float]) -> str:
        return f"{percentile(seconds, 50):.0f} s (median), {percentile(seconds, 100):.0f} s (longest)"

    rows: list[list[object]] = [
        ["Every job read once, after", f"{outcome.all_read_by / MINUTE:.0f} min"],
        ["Hangs stopped", f"{len(outcome.lateness):,} of {size // 10:,}"],
        ["Stops, after the earliest the rule allows", spread(outcome.lateness)],
        ["First alerts, after the earliest the rule allows", spread(outcome.alert_lateness)],
        ["Alerts about healthy jobs", outcome.needless_alerts],
        ["AWS calls a job, of every kind", f"{outcome.calls:.1f}"],
        ["Throttled calls", f"{outcome.throttled.total():,}"],
        ["Of those, Describe and Stop", f"{outcome.throttled[DESCRIBE]:,} and {outcome.throttled[STOP]:,}"],
        ["Length of the run", f"{outcome.length / MINUTE:.0f} min"],
    ]
    report.table(["", f"{size:,} jobs"], rows)
    report.target(f"every hang stopped within {ON_TIME:.0f} s", percentile(outcome.lateness, 100) <= ON_TIME)
    report.target("no alert about a healthy job", not outcome.needless_alerts)
    return report
