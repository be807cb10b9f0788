"""Each case gives, for a second, the CPU that a thread used in it and whether the network moved."""

import pytest

from stallwatch_probe.remote_calls import CallCounter

WAKE, CALL = 0.00005, 0.001


def tracker(second):
    return second % 15 == 0


@pytest.mark.parametrize(
    ("cpu", "traffic", "calls"),
    [
        pytest.param(lambda t: CALL * (t % 30 == 0), tracker, True, id="polls in step with a tracker"),
        pytest.param(lambda t: CALL * (t % 240 == 7), lambda t: t % 240 == 7, True, id="polls seldom"),
        pytest.param(lambda t: WAKE + CALL * (t % 30 == 0), tracker, True, id="polls between short sleeps"),
        pytest.param(lambda t: 0, tracker, False, id="blocked"),
        pytest.param(lambda t: WAKE, tracker, False, id="looks at a file each second"),
        pytest.param(lambda t: WAKE * (t % 5 == 0), tracker, False, id="waits for a loader"),
        pytest.param(lambda t: WAKE + CALL * (t == 300), tracker, False, id="one chance burst"),
        pytest.param(lambda t: CALL, lambda t: False, False, id="no traffic"),
    ],
)
def test_only_a_loop_that_makes_the_traffic_is_calling(cpu, traffic, calls):
    counter, clock, found = CallCounter(0), 0, []
    for second in range(1, 900):
        clock += cpu(second)
        found += [second] * counter.called(clock, traffic(second))
    assert any(second > 600 for second in found) == bool(found) == calls
