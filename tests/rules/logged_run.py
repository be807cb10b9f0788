"""Takes a job's lines through the real parser and the real rule, with no AWS between. Every time here is in minutes."""

import json
import random
from dataclasses import replace

from stallwatch.config.policy import policy_for
from stallwatch.model.codec import decode, encode
from stallwatch.model.evidence import Evidence, Guards, Reading, Source
from stallwatch.model.job import Job
from stallwatch.model.state import RunState
from stallwatch.parsers.logs import LogParser
from stallwatch.rules.decide import decide
from stallwatch.signals.log_reading import LogEvent, reading_of
from stallwatch.signals.source import ReadContext
from tests.faults.fleet import settings

START = 1_000_020
JOB = Job(name="job", arn="", created_at=START, status="InProgress", phase="Training", phase_since=START)


class LoggedRun:
    def __init__(self, seed=0, **chosen):
        self.policy = policy_for(JOB, settings(**{"stop": True, "max_stall": 7200, **chosen}))
        self.random, self.now, self.due = random.Random(seed), 0, START + 600
        self.state, self.parsed, self.events = RunState(), None, []
        self.alerts, self.stopped_at, self.decision = [], None, None

    def log(self, text, host="algo-1"):
        """Each line is an event."""
        at = round((START + self.now * 60) * 1000)
        self.events += [LogEvent(at, at, host, line) for line in (text or "").split("\n") if line]
        return self

    def wait(self, minutes):
        self.now += minutes
        while self.due < START + self.now * 60 and self.stopped_at is None:
            self._check(self.due)
        return self

    def prints(self, minutes, line, every=1):
        """`line` is given the minute since the job began."""
        for _ in range(round(minutes / every)):
            self.wait(every)
            self.log(line(round(self.now) if every >= 1 else self.now))
        return self

    def noisy(self, value, by):
        return f"{value + self.random.uniform(-by, by):.4f}"

    @property
    def kinds(self):
        return [finding.kind.name for _, finding in self.alerts]

    def _check(self, now):
        parser = LogParser(self.parsed)
        events, self.events = self.events, []
        lines = [parser.read(event.message, event.host, event.at / 1000) for event in events]
        phase = self.state.phase
        context = ReadContext(
            aws=None,
            job=JOB,
            policy=self.policy,
            now=now,
            deadline=now,
            quiet_since=phase.quiet_since,
            enough_after=0,
            log_clues=phase.log_clues,
        )
        logs = replace(reading_of(context, events, lines, None), models=parser.models)
        readings = {Source.LOGS: logs, Source.STATUS: Reading(read_through=now)}
        evidence = Evidence(job=JOB, readings=readings, guards=Guards(listeners=frozenset({"email"})))
        self.decision = decision = decide(evidence, self.state, self.policy, now)
        minute, state = round((now - START) / 60), decision.state
        self.alerts += [(minute, finding) for finding in decision.alerts]
        if any(finding.warns for finding in decision.alerts):
            state = state.after_warning(state.phase.episode.began_at, True, now)
        self.stopped_at, self.due = minute if decision.stop else None, decision.next_check_at
        stored = json.loads(json.dumps([encode(state), parser.state()], allow_nan=False))
        self.state, self.parsed = decode(RunState, stored[0]), stored[1]
