"""Tells a job's story to the sandbox, stretch by stretch. Every time here is in minutes."""

import json
import random
from contextlib import contextmanager
from itertools import count

from stallwatch import Settings
from stallwatch_sandbox import EMAIL, Sandbox

METRIC_DELAY = 90
# CPU and GPU use of an eight-GPU host, as ranges.
LOADS = {
    "training": ((900, 1500), (560, 780)),
    "spinning": ((800, 803), (800, 800)),
    "one core": ((99, 101), (0, 0)),
    "idle": ((1, 3), (0, 0)),
}


def assert_no_failures(aws):
    """The batch processor only logs what a check raises, and a check that never ran also never stops a job."""
    failures = [(each.handler, failure) for each in aws.invocations for failure in each.failures]
    # A test that makes all of SageMaker fail also fails the other two handlers.
    assert [each for each in failures if each[0] == "check" or "failed with" not in each[1]] == []


@contextmanager
def watchdog(**settings):
    with Sandbox(Settings(**{"email": EMAIL, **settings})) as aws:
        aws.functions.keep_successes = False
        yield aws
        assert_no_failures(aws)


class Story:
    def __init__(self, aws, name="job", *, tags=None, gpus=True, **request):
        request.setdefault("instance_type", "ml.p5.48xlarge" if gpus else "ml.m5.large")
        self.aws, self.gpus, self.memory, self.disk = aws, gpus, 30, 10
        self.job = aws.create_job(name, tags={f"stallwatch:{k}": v for k, v in (tags or {}).items()}, **request)
        self.random, self.steps = random.Random(1), count(1)

    @property
    def now(self):
        return self.aws.t / 60

    def step(self):
        self.job.log(f"step {next(self.steps)} loss {self.random.uniform(0.1, 2):.4f}")

    def scalar(self):
        self.job.scalars({"train/loss": self.random.uniform(0.1, 2)})

    def run(self, minutes, load, *each_minute):
        """`load` names the hosts' use, or is None for no metrics."""
        for _ in range(minutes):
            self.aws.run_for(60)
            self.end_minute(load, *each_minute)
        assert_no_failures(self.aws)
        return self

    def end_minute(self, load, *actions):
        if self.job.status != "InProgress":
            return
        if load:
            self._report(*(self.random.uniform(*extent) for extent in LOADS[load]))
        for action in actions:
            action()

    def _report(self, cpu, gpu):
        values = {"CPUUtilization": cpu, "MemoryUtilization": self.memory, "DiskUtilization": self.disk}
        values |= {"GPUUtilization": gpu} if self.gpus else {}
        minute = self.aws.t - 60
        self.aws.at(self.aws.t + METRIC_DELAY, lambda: self.job.metrics(values, at=minute))

    def train(self, minutes):
        return self.run(minutes, "training", self.step)

    def tag(self, name, value):
        self.job.tag({f"stallwatch:{name}": value})

    @property
    def alerts(self):
        return [(message.kind, round(message.t / 60)) for message in self.job.messages]

    @property
    def kinds(self):
        return [kind for kind, _ in self.alerts]

    @property
    def data(self):
        return [json.loads(message.bodies["sqs"]) for message in self.job.messages if "sqs" in message.bodies]

    @property
    def stops(self):
        return [round(t / 60) for t in self.job.stops]

    def email(self, kind):
        return [message.email for message in self.job.messages if message.kind == kind][-1]


def run_together(minutes, loads, stepping=()):
    """`loads` gives each story's load."""
    for _ in range(minutes):
        next(iter(loads)).aws.run_for(60)
        for story, load in loads.items():
            story.end_minute(load, *[story.step] * (story in stepping))
