"""The results, as Markdown tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from benchmarks.detection.baselines import BASELINES
from benchmarks.detection.builder import WATCHED_AFTER_HANG
from benchmarks.detection.figures import share, spread
from benchmarks.detection.kinds import KINDS, Group
from benchmarks.detection.outcome import NEEDLESS, Outcome
from benchmarks.detection.trace import HOUR, MINUTE
from benchmarks.report import Row, table
from stallwatch_sandbox.services.pricing import PRICES

IDLE_ONLY = "Stallwatch, `stop`"
WITH_SPINNING = "Stallwatch, `stop` and `stop_spinning`"
WITH_PROBE = "Stallwatch, `stop` and the probe"
WITH_BOTH = "Stallwatch, `stop`, `stop_spinning` and the probe"
OURS = (IDLE_ONLY, WITH_SPINNING, WITH_PROBE, WITH_BOTH)
LEAST_ALERTED = 0.98
# Few of the generated jobs' types have a cited price, so every hang is priced as if it were this job's.
_PRICED_TYPE, _PRICED_HOSTS = "ml.p5.48xlarge", 4
HOURLY_PRICE = _PRICED_HOSTS * PRICES[_PRICED_TYPE]
_COST_METHOD = (
    f"These are means, at ${HOURLY_PRICE:.0f} an hour, the price of {_PRICED_HOSTS} `{_PRICED_TYPE}` hosts. A hang that"
    f" is not stopped counts only until the benchmark ends it, after about {WATCHED_AFTER_HANG // HOUR} hours. Slowed"
    " jobs are left out, since they still train."
)

Outcomes = Sequence[Outcome]
# Each rule's outcomes, by its name. The jobs are in the same order in each.
Results = Mapping[str, Outcomes]


def report(results: Results) -> str:
    ours = results[IDLE_ONLY]
    hung, twins = len(_of(ours, Group.HUNG)), len(_of(ours, Group.INDISTINGUISHABLE))
    stops = (
        "Stopped by `stop` / with `stop_spinning` / the probe / both",
        "Stopped by S3 silence / log silence / idle",
    )
    healthy = ("Kind", "What happens", "Jobs", "Needless alerts", "`blind` notices", "Alerted twice", *stops)
    alerted = ("Alerted / with the probe", "Minutes to alert")
    split = (f"Of the {len(ours) - twins} that can be told apart", f"Of the {twins} that can't")
    parts = f"Of the {len(_still(ours))} that have gone still", f"Of the {len(_workless(ours))} that show no work"
    caught = ("Hangs alerted", "Hangs stopped", *parts)
    sections = {
        f"{len(ours)} jobs: {len(ours) - hung} healthy, and {hung} that hang": table(
            ("Rule", "False stops", *split, *caught, "Minutes to alert", "To stop"),
            (_summary(name, outcomes) for name, outcomes in results.items()),
        )
        + "\n\nMinutes are the median / 95th percentile.",
        "What the hangs cost": table(
            ("Rule", "Hangs stopped", "Hours lost, a hang", "Lost, a hang", "Lost, a hang that was stopped"),
            (_cost_row(name, outcomes) for name, outcomes in results.items()),
        )
        + f"\n\n{_COST_METHOD}",
        f"Alerts in {sum(each.healthy_hours for each in ours):.0f} healthy job-hours": table(
            ("Rule", "Needless alerts per 100 job-hours", "`blind` notices per 100 job-hours", "Jobs alerted twice"),
            (_alerts_row(name, outcomes) for name, outcomes in results.items()),
        )
        + f"\n\n{_alerts_in_words(ours)}",
        "Hung jobs": table(
            ("Kind", "What happens", "Jobs", *alerted, "Minutes to stop, with the probe", *stops),
            (_hung_row(*pair) for pair in _by_kind(results, Group.HUNG)),
        ),
        "Healthy jobs": table(healthy, (_healthy_row(*pair) for pair in _by_kind(results, Group.HEALTHY))),
        "Healthy jobs that can't be told from hangs": table(
            healthy, (_healthy_row(*pair) for pair in _by_kind(results, Group.INDISTINGUISHABLE))
        ),
    }
    return "\n\n".join(f"### {title}\n\n{body}" for title, body in sections.items())


def shortfalls(results: Results) -> list[str]:
    """How Stallwatch misses its targets."""
    found = []
    for name in OURS:
        outcomes, hung = results[name], _of(results[name], Group.HUNG)
        told_apart = [*_of(outcomes, Group.HEALTHY, Group.HUNG)]
        if name in (WITH_PROBE, WITH_BOTH):
            told_apart += [each for each in outcomes if each.trace.kind == "long-flat-work"]
        if stops := sum(each.false_stop for each in told_apart):
            found.append(f"{name}: false stops of jobs that can be told from hangs: {stops}")
        if len(_to_alert(hung)) < LEAST_ALERTED * len(hung):
            found.append(f"{name}: only {len(_to_alert(hung))} of {len(hung)} hangs were alerted")
        if twice := sum(each.alerted_twice for each in outcomes):
            found.append(f"{name}: jobs alerted twice for the same kind of pause: {twice}")
    return found


def wrong_jobs(results: Results) -> str:
    """One row for each job that Stallwatch got wrong. Those with only needless alerts come last."""
    rows = []
    for plain, spinning, probed, both in zip(*(results[name] for name in OURS), strict=True):
        mistakes = list(_mistakes(plain))
        mistakes += [f"{each} with `stop_spinning`" for each in _mistakes(spinning) if each not in mistakes]
        mistakes += [f"{each} with the probe" for each in _mistakes(probed)]
        mistakes += [f"{each} with both" for each in _mistakes(both) if each not in _mistakes(probed)]
        if probed.trace.is_workless and probed.stopped_at is None:
            mistakes.append("no stop with the probe")
        if mistakes or plain.needless:
            trace, what = plain.trace, ", ".join(mistakes) or "needless alert"
            row = (trace.name, trace.kind, trace.log_format or "none", what, story(spinning), story(probed))
            rows.append((not mistakes, row))
    header = ("Job", "Kind", "Log format", "Mistake", "With `stop_spinning`, by minute", "With the probe")
    return f"### Jobs that went wrong\n\n{table(header, (row for _, row in sorted(rows)))}"


def _mistakes(each: Outcome) -> Iterator[str]:
    if each.false_stop:
        yield "false stop"
    if each.missed:
        yield f"no `{each.trace.owed}`"
    if each.alerted_twice:
        yield "alerted twice"
    if each.told_of_outage != each.trace.in_outage:
        yield "false `outage`" if each.told_of_outage else "no `outage`"


def story(each: Outcome) -> str:
    """What happened to the job, by minute."""
    events = [*each.alerts, (each.trace.hung_at, "WENT WRONG"), (each.stopped_at, "STOP")]
    return ", ".join(f"{t / MINUTE:.0f} {what}" for t, what in sorted((t, w) for t, w in events if t is not None))


def _of(outcomes: Outcomes, *groups: Group) -> Outcomes:
    return [each for each in outcomes if KINDS[each.trace.kind].group in groups]


def _still(outcomes: Outcomes) -> Outcomes:
    return [each for each in outcomes if each.trace.is_still]


def _workless(outcomes: Outcomes) -> Outcomes:
    return [each for each in outcomes if each.trace.is_workless]


def _by_kind(results: Results, group: Group) -> Iterator[tuple[str, Results]]:
    for kind in (name for name in KINDS if KINDS[name].group is group):
        part = {name: [each for each in outcomes if each.trace.kind == kind] for name, outcomes in results.items()}
        if part[IDLE_ONLY]:
            yield kind, part


def _to_alert(outcomes: Outcomes) -> list[float]:
    return [each.minutes_to_alert for each in outcomes if each.minutes_to_alert is not None]


def _to_stop(outcomes: Outcomes) -> list[float]:
    return [each.minutes_to_stop for each in outcomes if each.minutes_to_stop is not None]


def _sent(outcomes: Outcomes, *kinds: str) -> int:
    return sum(len(each.while_healthy(*kinds)) for each in outcomes)


def _summary(name: str, outcomes: Outcomes) -> Row:
    alerts, stops, hung = _to_alert(outcomes), _to_stop(outcomes), len(_of(outcomes, Group.HUNG))
    false = [each for each in outcomes if each.false_stop]
    twins = len(_of(false, Group.INDISTINGUISHABLE))
    parts = (share(len(_to_stop(part)), len(part)) for part in (_still(outcomes), _workless(outcomes)))
    caught = share(len(alerts), hung), share(len(stops), hung), *parts
    return name, len(false), len(false) - twins, twins, *caught, spread(alerts), spread(stops)


def _cost_row(name: str, outcomes: Outcomes) -> Row:
    def lost(some: Outcomes) -> str:
        return f"${HOURLY_PRICE * fmean(each.hours_lost for each in some):,.0f}" if some else "-"

    hung = [each for each in _of(outcomes, Group.HUNG) if each.trace.owed != "slowed"]
    stopped = [each for each in hung if each.minutes_to_stop is not None]
    hours = f"{fmean(each.hours_lost for each in hung):.1f}" if hung else "-"
    return name, share(len(stopped), len(hung)), hours, lost(hung), lost(stopped)


def _alerts_row(name: str, outcomes: Outcomes) -> Row:
    hours = sum(each.healthy_hours for each in outcomes)
    needless, blind = (f"{100 * _sent(outcomes, *kinds) / hours:.1f}" for kinds in (NEEDLESS, ("blind",)))
    # A simple rule has no `blind` notice, and its first alert ends the job.
    return name, needless, *("--" if name in BASELINES else (blind, sum(each.alerted_twice for each in outcomes)))


def _alerts_in_words(ours: Outcomes) -> str:
    kinds = ", ".join(f"{_sent(ours, kind)} `{kind}`" for kind in NEEDLESS)
    waited, others = ([each.told_of_outage for each in ours if each.trace.in_outage is flag] for flag in (True, False))
    return (
        f"With `stop`, the needless alerts were {kinds}.\nAn `outage` alert named {sum(waited)} of the {len(waited)} "
        f"jobs that waited out an outage, and {sum(others)} other jobs."
    )


def _hung_row(kind: str, part: Results) -> Row:
    stopped = (" / ".join(str(len(_to_stop(part[name]))) for name in names) for names in (OURS, BASELINES))
    alerts, stops = _to_alert(part[IDLE_ONLY]), _to_stop(part[WITH_PROBE])
    counts = len(part[IDLE_ONLY]), f"{len(alerts)} / {len(_to_alert(part[WITH_PROBE]))}"
    return f"`{kind}`", KINDS[kind].description, *counts, spread(alerts), spread(stops), *stopped


def _healthy_row(kind: str, part: Results) -> Row:
    def stopped(names: Iterable[str]) -> str:
        return " / ".join(str(sum(each.false_stop for each in part[name])) for name in names)

    ours = part[IDLE_ONLY]
    counts = len(ours), _sent(ours, *NEEDLESS), _sent(ours, "blind"), sum(each.alerted_twice for each in ours)
    return f"`{kind}`", KINDS[kind].description, *counts, stopped(OURS), stopped(BASELINES)
