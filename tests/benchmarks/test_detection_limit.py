import math

import pytest

from benchmarks.detection import limit
from benchmarks.detection.limit import WITH_LIMIT, WITH_LIMIT_AND_PROBE
from benchmarks.detection.outcome import Outcome
from benchmarks.detection.report import IDLE_ONLY, WITH_PROBE
from benchmarks.detection.trace import HOUR
from tests.benchmarks.test_detection import bare_trace


def job(stopped_at=None, kind="steady", shown_at=(600, 1200), **truth):
    truth.setdefault("progressed_at", min(shown_at, default=math.inf))
    trace = bare_trace(kind, shown_at=list(shown_at), end=12 * HOUR, **truth)
    trace.statuses = [(0, "Training"), (12 * HOUR, "Completed")]
    return Outcome.of(trace, [], stopped_at)


def results(limited, unlimited=None, probed=None):
    unlimited = unlimited or Outcome(limited.trace, (), None)
    found = {IDLE_ONLY: unlimited, WITH_PROBE: probed or unlimited, WITH_LIMIT: limited, WITH_LIMIT_AND_PROBE: limited}
    return {name: [each] for name, each in found.items()}


def missed(*arguments, **more):
    return [line.split(": ")[1] for line in limit.shortfalls(results(*arguments, **more))][:1]


@pytest.mark.parametrize(
    ("hours", "truth", "expected"),
    [
        (2.1, {}, []),
        (2.3, {}, ["deadlock-1 was ended late"]),
        (None, {}, ["only 0 of 1 hangs were ended"]),
        (None, {"shown_at": ()}, []),
        (None, {"progressed_at": math.inf}, []),
        (None, {"owed": "slowed"}, []),
        (4.1, {"seems_to_grow": True}, []),
        (2.3, {"best_count_at": 2400}, []),
        (3.1, {"shown_at": (2 * HOUR,), "hung_at": 2 * HOUR}, []),
    ],
)
def test_a_hang_that_had_shown_progress_must_end_at_the_limit_as_it_is_stretched(hours, truth, expected):
    truth = {"kind": "deadlock", "hung_at": 1200, **truth}
    assert missed(job(hours and truth["hung_at"] + hours * HOUR, **truth)) == expected


def test_a_healthy_job_may_be_stopped_only_after_a_silence_as_long_as_the_limit():
    early, late = job(1200 + 1.9 * HOUR), job(1200 + 2 * HOUR)
    assert (missed(early), missed(late)) == (["steady-1 was stopped while it worked"], [])
    assert "| Stopped for that | 1 | 1 |" in limit.report(results(late))
    assert missed(early, unlimited=early) == []


@pytest.mark.parametrize(
    ("logs_it", "expected"), [(True, ["retrying-1 was ended only without the probe"]), (False, [])]
)
def test_the_probe_must_not_cost_the_stop_of_a_hang_whose_log_shows_the_failure(logs_it, expected):
    truth = {"kind": "retrying", "hung_at": 1200, "logs_its_failure": logs_it}
    assert missed(job(3000, **truth), unlimited=job(3000, **truth), probed=job(**truth)) == expected
