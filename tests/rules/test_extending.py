"""A new detector, proof or source gets the rule's safeguards from what it declares."""

from dataclasses import replace

import pytest

from stallwatch.config.sources import SOURCES
from stallwatch.model.evidence import Source
from stallwatch.rules import decide, stop_gate
from stallwatch.rules.detector import Detection, Detector, after
from stallwatch.rules.findings import STALLED, Finding, stalled
from stallwatch.rules.hosts import Load
from tests.story import Story, watchdog


def add(monkeypatch, detect, **options):
    monkeypatch.setattr(decide, "DETECTORS", (*decide.DETECTORS, Detector("new", detect, **options)))


def test_a_stall_that_holds_while_the_log_moves_is_told_once_and_never_stopped(monkeypatch):
    add(monkeypatch, lambda s: Detection([Finding(STALLED, "new", "it is no use")]))
    monkeypatch.setattr(stop_gate, "PROOFS", (lambda s: stop_gate.Proof(quiet_for=0, doubt_at=None),))
    with watchdog(stop=True) as aws:
        story = Story(aws).train(50)
    assert (story.kinds, story.stops) == (["stalled"], [])
    assert "its counters still move" in story.email("stalled")


def test_a_detector_of_quiet_gets_the_hosts_that_it_asks_for(monkeypatch):
    loads = []

    def detect(s):
        loads.append(s.hosts.load)
        return Detection(needs_hosts=True)

    add(monkeypatch, detect, times_quiet=True)
    with watchdog() as aws:
        Story(aws).train(25)
    assert loads[-1] is Load.BUSY


@pytest.mark.parametrize(("tags", "stops"), [({}, [40]), ({"snooze-until": "2100-01-01T00:00:00Z"}, [])])
def test_a_new_proof_is_one_function_and_gets_the_warning_and_the_holds(monkeypatch, tags, stops):
    def prove(s):
        return stop_gate.Proof(quiet_for=60, doubt_at=None) if s.stalls[0].code == "new" else None

    add(monkeypatch, lambda s: after(s.phase.quiet_since + 300, s, stalled("new", "it is stuck")), times_quiet=True)
    monkeypatch.setattr(stop_gate, "PROOFS", (*stop_gate.PROOFS, prove))
    with watchdog(stop=True, check_every="5m") as aws:
        story = Story(aws, tags=tags).train(20).run(25, "one core")
    assert (story.alerts[0], story.stops) == (("stalled", 25), stops)


@pytest.mark.parametrize(("optional", "stopped"), [(False, False), (True, True)])
def test_an_unreadable_source_holds_a_stop_unless_it_is_optional(monkeypatch, optional, stopped):
    monkeypatch.setitem(SOURCES, Source.PREFIX, replace(SOURCES[Source.PREFIX], optional=optional))
    with watchdog(stop=True) as aws:
        story = Story(aws).train(20)
        story.tag("prefix", "s3://no-such-bucket/run/")
        story.run(70, "idle")
    assert bool(story.stops) is stopped
    assert "blind" in story.kinds


@pytest.mark.parametrize("witness", [False, True])
def test_only_the_silence_of_a_witness_proves_that_spinning_is_a_hang(monkeypatch, witness):
    monkeypatch.setitem(SOURCES, Source.TENSORBOARD, replace(SOURCES[Source.TENSORBOARD], witness=witness))
    with watchdog(stop=True, stop_spinning=True) as aws:
        story = Story(aws, tensorboard="s3://runs/tb")
        story.run(20, "training", story.scalar).run(110, "spinning")
    assert bool(story.stops) is witness
