"""Whether `max_stall` keeps its promise: every hang ends in time, and no job is stopped for a shorter silence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.detection.figures import share, spread
from benchmarks.detection.outcome import Outcome
from benchmarks.detection.report import IDLE_ONLY, WITH_PROBE, Outcomes, Results, story
from benchmarks.detection.trace import LIMIT, MINUTE
from benchmarks.report import table

WITH_LIMIT = "Stallwatch, `stop` and `max_stall`"
WITH_LIMIT_AND_PROBE = "Stallwatch, `stop`, `max_stall` and the probe"
LEAST_ENDED = 0.98
_ONE_CHECK = 10 * MINUTE
_STRETCH = 1.5
# The limit counts from a step, whose record may reach S3 this much later.
_UPLOAD_LAG = MINUTE


@dataclass(frozen=True)
class _Promise:
    """The outcomes under the limit, beside those of the same jobs under `stop` alone."""

    limited: Outcomes
    unlimited: Outcomes

    @property
    def hangs(self) -> Outcomes:
        return [each for each in self.limited if each.hung and each.trace.owed != "slowed"]

    @property
    def covered(self) -> Outcomes:
        """The hangs that had shown progress."""
        return [each for each in self.hangs if each.trace.progressed_at <= (each.trace.hung_at or 0)]

    @property
    def overdue(self) -> Outcomes:
        return [each for each in self.covered if (each.minutes_to_stop or 0) * MINUTE > _allowed(each)]

    @property
    def healthy(self) -> Outcomes:
        return [each for each in self.limited if not each.hung]

    @property
    def outlasting(self) -> Outcomes:
        return [each for each in self.healthy if max(each.trace.silences(each.trace.end)) >= LIMIT]

    @property
    def wrongly_stopped(self) -> Outcomes:
        """The working jobs that `stop` alone spares, and the limit does not."""
        pairs = zip(self.limited, self.unlimited, strict=True)
        return [each for each, without in pairs if each.false_stop and not without.false_stop]

    @property
    def stopped_within_the_limit(self) -> Outcomes:
        least = LIMIT - _UPLOAD_LAG
        return [each for each in self.wrongly_stopped if each.trace.silences(each.stopped_at or 0)[-1] < least]


def _allowed(hang: Outcome) -> float:
    """How long the hang may last: the limit as the run has stretched it, and one check."""
    trace, hung_at = hang.trace, hang.trace.hung_at or 0
    limit = max(LIMIT, _STRETCH * max(trace.silences(hung_at))) * (2 if trace.seems_to_grow else 1)
    return max(0, trace.best_count_at - hung_at) + limit + _ONE_CHECK


def _promises(results: Results) -> dict[str, _Promise]:
    pairs = ((WITH_LIMIT, IDLE_ONLY), (WITH_LIMIT_AND_PROBE, WITH_PROBE))
    return {name: _Promise(results[name], results[without]) for name, without in pairs}


def _ended(hangs: Outcomes) -> list[float]:
    return [each.minutes_to_stop for each in hangs if each.minutes_to_stop is not None]


def _lost_to_the_probe(without: Outcomes, probed: Outcomes) -> Outcomes:
    pairs = zip(without, probed, strict=True)
    return [each for plain, each in pairs if plain.minutes_to_stop is not None and each.stopped_at is None]


def _column(promise: _Promise) -> dict[str, object]:
    ended, outlasting = _ended(promise.covered), promise.outlasting
    return {
        "Hangs ended, of all": f"{share(len(_ended(promise.hangs)), len(promise.hangs))} of {len(promise.hangs)}",
        "Of those that had shown progress": f"{share(len(ended), len(promise.covered))} of {len(promise.covered)}",
        "Minutes that those lasted, median / 95th percentile": spread(ended),
        "The longest": f"{max(ended, default=0):.0f}",
        "Ended later than the limit, as stretched, and one check": len(promise.overdue),
        "Healthy jobs that outlast the limit in silence": f"{len(outlasting)} of {len(promise.healthy)}",
        "Stopped for that": len(promise.wrongly_stopped) - len(promise.stopped_within_the_limit),
        "Working jobs stopped after a shorter silence": len(promise.stopped_within_the_limit),
    }


def report(results: Results) -> str:
    without, probed = map(_column, _promises(results).values())
    rows = ((measure, without[measure], probed[measure]) for measure in without)
    alone = _lost_to_the_probe(results[IDLE_ONLY], results[WITH_PROBE])
    limited = _lost_to_the_probe(results[WITH_LIMIT], results[WITH_LIMIT_AND_PROBE])
    logged = [each for each in alone if each.trace.logs_its_failure]
    return (
        f"### With a `max_stall` of {LIMIT // MINUTE} minutes\n\n"
        f"{table(('Measure', 'Without the probe', 'With the probe'), rows)}\n\n"
        "Slowed jobs are no hangs here, and a job that `stop` alone ends wrongly is not counted again.\n"
        f"Hangs that are stopped without the probe and not with it: {len(limited)} under the limit, and {len(alone)} "
        f"under `stop` alone. Of the latter, {len(logged)} log their failure, and the probe sees "
        f"{sum(each.trace.seems_to_compute for each in logged)} of those burn CPU."
    )


def _mistakes(results: Results) -> Iterator[tuple[str, str, Outcome]]:
    for name, promise in _promises(results).items():
        yield from ((name, "not ended", each) for each in promise.covered if each.stopped_at is None)
        yield from ((name, "ended late", each) for each in promise.overdue)
        yield from ((name, "stopped while it worked", each) for each in promise.stopped_within_the_limit)
    for without, name in ((IDLE_ONLY, WITH_PROBE), (WITH_LIMIT, WITH_LIMIT_AND_PROBE)):
        lost = _lost_to_the_probe(results[without], results[name])
        # The probe may hold a stop back for work that it sees, and it can't tell what CPU is burnt for.
        lost = [each for each in lost if each.trace.logs_its_failure and not each.trace.seems_to_compute]
        yield from ((name, "ended only without the probe", each) for each in lost)


def shortfalls(results: Results) -> list[str]:
    """How Stallwatch misses its targets for the limit."""
    found = [
        f"{name}: only {len(_ended(promise.covered))} of {len(promise.covered)} hangs were ended"
        for name, promise in _promises(results).items()
        if len(_ended(promise.covered)) < LEAST_ENDED * len(promise.covered)
    ]
    return found + [
        f"{name}: {each.trace.name} was {what}" for name, what, each in _mistakes(results) if what != "not ended"
    ]


def wrong_jobs(results: Results) -> str:
    rows = (
        (each.trace.name, each.trace.log_format or "none", name, what, story(each))
        for name, what, each in _mistakes(results)
    )
    header = ("Job", "Log format", "Rule", "Mistake", "By minute")
    return f"### Jobs that went wrong under the limit\n\n{table(header, rows)}"
