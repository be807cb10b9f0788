"""Plays a job's story, step by step, into a trace."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

from benchmarks.detection import hosts, noise
from benchmarks.detection.formats import BY_ROUND, FORMATS, SIGNS_OF_LIFE, UNKNOWN, Format, Step
from benchmarks.detection.hosts import Load, Machine
from benchmarks.detection.trace import (
    BETWEEN_REPORTS,
    HOUR,
    MINUTE,
    STARTING,
    LogLine,
    Output,
    Owed,
    Pause,
    Stretch,
    Trace,
    Write,
)

WATCHED_AFTER_HANG = 6 * HOUR
EPOCH = datetime(2026, 3, 2, 9, tzinfo=UTC)

Chatter = Mapping[str, noise.Noise]


class Builder:
    """Draws a job's habits at random. A kind of job may overrule some, then plays its story with the methods."""

    def __init__(self, name: str, kind: str, machines: Sequence[Machine], rng: Random) -> None:
        self.rng, machine = rng, rng.choice(machines)
        shares: dict[Output, float] = {"tensorboard": 0.45, "debugger": 0.1, "checkpoints": 0.5}
        self.trace = Trace(
            name=name,
            kind=kind,
            machine=machine,
            hosts=rng.choice((1, 1, 2, 4)) if machine.cores > 8 else 1,
            log_format=None if rng.random() < 0.05 else rng.choice(list(FORMATS)),
            outputs={output for output, share in shares.items() if rng.random() < share},
            shared_checkpoints=rng.random() < 0.3,
            scrapes_loss=rng.random() < 0.15,
        )
        self._format = FORMATS.get(self.trace.log_format or "")
        self.period = self.between(*rng.choices(((0.3, 1), (1, 5), (5, 15)), (3, 5, 2))[0])
        self.has_metrics = self.uploads = True
        self.dead = False
        self.flush_every = 0.0
        self.step = 0
        self.t = self._began = self._saved_at = self._synced_at = self.between(2, 12)
        self._jitter, self.save_every = rng.choice((0.02, 0.1, 0.35)), self.between(10, 90)
        self._stride, self._epoch_lines = rng.choice((1, 10, 50, 100)), rng.randint(8, 200)
        self._zone = timedelta(hours=rng.choice((0, 0, -8, 9)))
        self._all_hosts_log = rng.random() < 0.3
        self._monitor = rng.choice(list(noise.MONITORS.values())) if rng.random() < 0.15 else None
        self.loss = 3.0
        self.working = self._working_load()

    def between(self, shortest: float, longest: float) -> float:
        """Seconds, drawn evenly on a log scale between two numbers of minutes."""
        return MINUTE * math.exp(self.rng.uniform(math.log(shortest), math.log(longest)))

    def _working_load(self) -> Load:
        rng, machine = self.rng, self.trace.machine
        cpu, wander = rng.uniform(100, machine.cores * 70), rng.choice((0.1, 0.3, 1, 3))
        if rng.random() < (0.6 if machine.gpus > 1 else 0.3):
            return Load((cpu, cpu * 1.02), (rng.uniform(92, 100),) * 2, wander=0.1, steady=True)
        gpu = rng.uniform(15, 85)
        return Load((cpu * 0.8, cpu * 1.2), (gpu, gpu + rng.uniform(3, 14)), wander=wander)

    def idle(self) -> Load:
        """A blocked process uses under 1% of a core. Some hosts are untidy: an agent wakes, or memory creeps."""
        cpu = self.rng.uniform(0.05, 0.6)
        spikes, leak = self.rng.choices(((0, 0), (0.03, 0), (0, 0.005), (0, 0.03)), (85, 5, 5, 5))[0]
        return Load((cpu, cpu * 1.5), wander=0.004, spikes=spikes, leak=leak, does="asleep")

    def nearly_idle(self) -> Load:
        """The work is done elsewhere, and the hosts only send requests."""
        cpu = self.rng.uniform(0.3, 9)
        return Load((cpu, cpu * 1.5), does="calling")

    def flat_work(self) -> Load:
        """Real work, which from outside looks like ranks that wait."""
        return replace(self.spinning(), does="computing")

    def spinning(self, gpus_off: float = 0) -> Load:
        """Each rank waits in a collective. It polls on a core of its own, and its GPU reads exactly 100."""
        cpu = 100 * self.trace.machine.gpus
        return Load((cpu, cpu + 8), (100, 100), wander=0.004, gpus_off=gpus_off, does="waiting")

    def prints(self, formats: Mapping[str, Format], *, only: bool = False) -> None:
        """Report progress in one of these formats. With `only`, nothing else shows it."""
        self.trace.log_format, self._format = self.rng.choice(list(formats.items()))
        if only:
            self.trace.outputs, self.trace.scrapes_loss = set(), False

    def prints_nothing(self) -> None:
        self.trace.log_format, self._format, self.trace.outputs = None, None, set()

    @property
    def prints_a_loss(self) -> bool:
        step = self.this_step()
        return self._format is not None and self._format(step) != self._format(replace(step, loss=step.loss + 1))

    def reports_within(self, minutes: float) -> None:
        self.period = min(self.period, self.between(minutes / 4, minutes))

    def say(self, text: str, *, everywhere: bool = False, at: float | None = None) -> None:
        t = self.t if at is None else at
        if self.flush_every:
            t = self._began + math.ceil((t - self._began) / self.flush_every) * self.flush_every
        for host in range(self.trace.hosts if everywhere else 1):
            self.trace.lines += [LogLine(t + host * 0.3, host, line) for line in text.split("\n")]

    def shows(self, progress: str) -> None:
        self.say(progress, everywhere=self._all_hosts_log)
        if self.trace.log_format not in UNKNOWN:
            self._note_shown(self.trace.lines[-1].t, is_progress=self.trace.log_format not in SIGNS_OF_LIFE)

    def _note_shown(self, at: float, *, is_progress: bool = True) -> None:
        self.trace.shown_at.append(at)
        if is_progress:
            self.trace.progressed_at = min(self.trace.progressed_at, at)

    def start(self) -> None:
        self.trace.statuses += [(self.t - MINUTE, "Downloading"), (self.t, "Training")]
        self._began = self._saved_at = self.t
        for line in noise.START_UP:
            self.wait(self.rng.uniform(1, 30), Load((40, 150), wander=2, writes=0.05), reason=STARTING)
            self.say(line, everywhere=True)

    def train(self, seconds: float | None = None) -> None:
        until = self.t + (seconds or max(self.between(20, 100), 3 * self.period))
        while self.t < until:
            self.advance()

    def advance(self) -> None:
        """Work until the next line of progress."""
        took = self.period * self.rng.lognormvariate(0, self._jitter)
        self.wait(took, self.working, reason=BETWEEN_REPORTS)
        self._acts_every(took / self._stride)
        self.step += self._steps_a_line
        loss = (0.3 + 3 / (1 + self.step / self._steps_a_line / 40)) * self.rng.uniform(0.95, 1.05)
        self.loss = math.nan if self.dead else loss
        self._report(took)

    @property
    def _steps_a_line(self) -> int:
        return 1 if self.trace.log_format in BY_ROUND else self._stride

    def this_step(self) -> Step:
        return self._step(self.t, self.period)

    def _step(self, t: float, took: float) -> Step:
        stride, clock = self._steps_a_line, EPOCH + self._zone + timedelta(seconds=t)
        return Step(
            max(1, self.step), stride * self._epoch_lines, self.loss, took / stride, t - self._began, clock, stride
        )

    def _report(self, took: float) -> None:
        trace = self.trace
        if self._format:
            self.shows(self._format(self._step(self.t, took)))
            if trace.scrapes_loss and not self.dead:
                trace.scraped.append((trace.lines[-1].t, self.loss))
        # A dead run's loss scale does not leap back up.
        if self.rng.random() < 0.01 and not ("OVERFLOW" in (line := self.rng.choice(noise.ALARMING)) and self.dead):
            self.say(line)
        if self.t - self._synced_at >= 2 * MINUTE:
            self._synced_at = self.t
            self.write("tensorboard")
            self.write("debugger")
        if self.t - self._saved_at >= self.save_every:
            self._saved_at = self.t
            self.write("checkpoints")

    def write(self, output: Output) -> None:
        if self.uploads and output in self.trace.outputs:
            self.trace.writes.append(Write(self.t + self.rng.uniform(5, 60), output, self.step, self.loss))
            if output != "checkpoints" or not self.trace.shared_checkpoints:
                self._note_shown(self.trace.writes[-1].t)

    def keep_writing(self, output: Output, file: Callable[[int], tuple[str, int]], every: float) -> None:
        """Something other than the trainer has been writing since the start. `file` takes the number of the write."""
        self.trace.outputs.add(output)
        for n in range(1, int((self.t - self._began) / every)):
            self.trace.writes.append(Write(self._began + n * every, output, 0, 0, file(n)))

    def wait(self, seconds: float, load: Load, chatter: Chatter | None = None, *, reason: str = "waiting") -> None:
        self.trace.stretches.append(Stretch(self.t, load))
        self.trace.pauses.append(Pause(self.t, self.t + seconds, reason))
        if chatter:
            name, line = self.rng.choice(list(chatter.items()))
            every = self._chatter(line, self.t, self.t + seconds)
            self.trace.logs_its_failure |= self.trace.is_still and name in noise.RETRIES | noise.FAILURE_COUNTERS
            if name in noise.FIRST_LAPS:
                self.trace.best_count_at = self.t + noise.FIRST_LAPS[name] * every
            if load.does == "calling" or (load.does == "asleep" and name in noise.AFTER_A_CALL):
                self._acts_every(every)
        self.t += seconds

    def _acts_every(self, seconds: float) -> None:
        self.trace.stretches[-1] = self.trace.stretches[-1]._replace(acts_every=seconds)

    def _chatter(self, line: noise.Noise, begin: float, end: float) -> float:
        """Gives the seconds between two lines."""
        every = self.between(0.5, 5)
        for repeat in range(1, int((end - begin) / every) + 1):
            t = begin + repeat * every
            self.say(line(self._step(t, self.period), repeat, t - begin, self.rng), at=t)
        return every

    def rewind(self, share: float) -> None:
        self.step = int(self.step * share) // self._steps_a_line * self._steps_a_line

    def interrupt(self) -> None:
        """The spot instances are taken away, and the job later resumes from an earlier step."""
        self.trace.statuses.append((self.t + 1, "Interrupted"))
        self.trace.stretches.append(Stretch(self.t, None))
        self.t += self.between(5, 120)
        self.trace.statuses.append((self.t, "Starting"))
        self.t += self.between(2, 8)
        self.rewind(self.rng.uniform(0.3, 0.95))
        self.start()

    def goes_wrong(self, owed: Owed = "stalled") -> None:
        self.trace.hung_at, self.trace.owed = self.t, owed

    def hang(self, load: Load, chatter: Chatter | None = None) -> None:
        """The work ceases somewhere between two lines of progress."""
        self.t += self.rng.uniform(0, self.period if self.step else 30)
        self.goes_wrong()
        self.trace.is_still = True
        self.wait(WATCHED_AFTER_HANG, load, chatter)
        self.trace.seems_to_compute = bool(load.spikes) or (load.cpu[0] >= 20 and not load.gpu[1])
        self.trace.is_workless = load.does != "computing" and not self.trace.stretches[-1].acts_every

    def finish(self) -> Trace:
        trace = self.trace
        trace.end = self.t + 5
        if self._monitor:
            self._chatter_beside_the_work(self._monitor)
        trace.statuses.append((trace.end, "Completed" if trace.hung_at is None else "MaxRuntimeExceeded"))
        trace.lines = sorted((line for line in trace.lines if line.t < trace.end), key=lambda line: line.t)
        if trace.lag:
            trace.lines = [line._replace(late=line.late + trace.lag(line.t)) for line in trace.lines]
        trace.shown_at.sort()
        trace.writes.sort(key=lambda write: write.t)
        if self.has_metrics:
            loads = [(stretch.begin, stretch.load) for stretch in trace.stretches]
            trace.points = list(hosts.points(trace.machine, trace.hosts, loads, trace.end, self.rng))
        return trace

    def _chatter_beside_the_work(self, monitor: noise.Noise) -> None:
        """A monitor that runs from the last start to the end. It knows no step, so it always gives the same one."""
        self.step = 0
        self._chatter(monitor, self._began, self.t)
