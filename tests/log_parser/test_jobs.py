"""Whole rounds of output from working and hung jobs, and what an added word may not change."""

import random

import pytest

from stallwatch.parsers.logs import Grade, LogParser
from tests.log_parser.job_samples import GETTING_NOWHERE, HUNG, PROGRESSING, WORKING
from tests.log_parser.samples import PERIOD, SETTLED, TRAINING, TRAINING_ONCE_IT_MOVES, UNKNOWN_WORK, lines

IDLE_WORDS = ["waiting", "retrying", "heartbeat", "timed out", "failed", "throttled", "watchdog", "still alive", "idle"]
IDLE_WORDS += ["polling", "connection refused", "starting", "monitor", "health check", "sleeping", "error", "gpu"]
FIELDS = ["errors=0", "retries=3", "timeout=30", "Waiting: 0", "0 throttled", "2 failed", "status=waiting", "mem=5GB"]
FIELDS += ["attempt 1", "gpu util 93%", "uptime=30s", "heartbeat=ok", "queue=4", "temp=61C", "retry=False"]


def rounds(template, count=12):
    """The grades of each round of output but the first two."""
    parser = LogParser()
    return [
        {parser.read(event, at=PERIOD * n).grade for event in text.split("\n")}
        for n, text in enumerate(lines(template, count))
    ][2:]


@pytest.mark.parametrize("name", PROGRESSING)
def test_each_round_of_a_progressing_job_has_progress(name):
    assert all(Grade.PROGRESS in grades for grades in rounds(PROGRESSING[name]))


@pytest.mark.parametrize("name", WORKING)
def test_no_round_of_a_working_job_is_all_noise(name):
    assert {Grade.NOISE} not in rounds(WORKING[name])


@pytest.mark.parametrize("name", HUNG)
def test_a_hung_jobs_output_is_noise_once_it_has_been_seen(name):
    assert set().union(*rounds(HUNG[name], 30)[SETTLED - 2 :]) == {Grade.NOISE}


@pytest.mark.parametrize("name", GETTING_NOWHERE)
def test_a_counter_with_no_sign_of_work_is_not_progress(name):
    assert Grade.PROGRESS not in set().union(*rounds(GETTING_NOWHERE[name], 20)[3:])


def with_additions(template, rng):
    for _ in range(rng.randint(1, 2)):
        added = rng.choice(IDLE_WORDS + FIELDS)
        forms = ["{0}, {1}", "{0} | {1}", "{0} - {1}", "{0}; {1}", "[{1}] {0}", "{1}, {0}", "{1} | {0}", "{0} [{1}]"]
        template = rng.choice(forms + ["{0} {1}"] * ("=" in added)).format(template, added)
    return template


def single_lines(samples):
    return {name: template.removeprefix("#015") for name, template in samples.items() if "\n" not in template}


@pytest.mark.parametrize(("name", "template"), single_lines(TRAINING).items())
def test_an_added_word_or_field_leaves_a_training_line_progress(name, template):
    rng = random.Random(name)
    for changed in (with_additions(template, rng) for _ in range(12)):
        assert set().union(*rounds(changed, 4)) == {Grade.PROGRESS}, changed


@pytest.mark.parametrize(
    ("name", "template"), single_lines(TRAINING_ONCE_IT_MOVES | UNKNOWN_WORK | PROGRESSING | WORKING).items()
)
def test_an_added_word_or_field_never_makes_work_noise(name, template):
    rng = random.Random(name)
    for changed in (with_additions(template, rng) for _ in range(12)):
        assert {Grade.NOISE} not in rounds(changed, 4), changed
