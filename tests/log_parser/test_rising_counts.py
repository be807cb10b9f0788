"""A number is judged by how it behaves, so that no word ends a job."""

import json
import random
import re

import pytest

from stallwatch.parsers.logs import Grade, LogParser
from stallwatch.parsers.logs.classify import vocabulary
from tests.log_parser.count_samples import WAITING, WORK
from tests.log_parser.samples import SETTLED, lines


def grades(messages, period=60, parser=None):
    """Of each message, whose lines are events of one moment."""
    parser = parser or LogParser()
    found = [{parser.read(event, at=n * period).grade for event in text.split("\n")} for n, text in enumerate(messages)]
    return [next(grade for grade in Grade if grade in each) for each in found]


@pytest.mark.parametrize("template", WORK)
def test_work_in_misleading_words_is_not_noise(template):
    for period in (37, 60, 600):
        assert Grade.NOISE not in grades(lines(template, 30, period), period)[2:]


@pytest.mark.parametrize("template", WAITING)
def test_waiting_is_noise(template):
    for period in (1, 37, 60, 300):
        assert set(grades(lines(template, 40, period), period)[SETTLED:]) == {Grade.NOISE}


def every_word():
    found = {"rank", "retrying", "failed", "timeout", "heartbeat", "throttled", "reconnecting", "monitoring", "ok"}
    for name, value in vars(vocabulary).items():
        if name.isupper() and isinstance(value, str | re.Pattern):
            found.update(re.findall("[a-z]{2,}", re.sub(r"\\.", " ", getattr(value, "pattern", value))))
        elif name.isupper():
            found.update(value)
    return sorted(found)


FORMS = [
    "{word} {n} simulated",
    "{word} record {n} archived",
    "Simulating {word} {n} of the study",
    "sample {n} {word}",
]
FORMS += ["{Word} #{n}: mapped", "[{word}] parcel {n}", "{n} {word} simulated", "parcel {n} ({word})"]
BARE_FORMS = ["{word} {n}", "{word}={n}", "{word}: {n}/9000", "{n} {word}", "[{n}] {word}", "{word} ({n})"]


def test_no_word_turns_a_steadily_rising_count_into_noise():
    rng = random.Random(0)
    for word in every_word():
        # With nothing else said, "12 minutes" once a minute is a clock, so bare counts are given another pace.
        for form, periods in ((rng.choice(FORMS), (7, 60, 3600)), (rng.choice(BARE_FORMS), (20, 170))):
            start, stride = rng.choice([1, 17, 4000]), rng.choice([1] if form in BARE_FORMS else [1, 1, 2, 25])
            messages = [form.format(word=word, Word=word.title(), n=start + stride * n) for n in range(12)]
            assert Grade.NOISE not in grades(messages, rng.choice(periods))[2:], messages[0]


@pytest.mark.parametrize(("pace", "grade"), [(1, Grade.NOISE), (0.1, Grade.DOUBT), (5, Grade.DOUBT)])
def test_a_number_is_a_clock_only_if_it_keeps_time(pace, grade):
    assert set(grades(f"elapsed: {60 * n * pace:.0f}s" for n in range(30))[2:]) == {grade}


@pytest.mark.parametrize("template", ["queued: {}", "{} left", "queue depth {}", "pending={}"])
@pytest.mark.parametrize("stride", [1, 250])
def test_a_backlog_that_only_shrinks_is_being_worked_off(template, stride):
    assert Grade.NOISE not in grades(template.format(20_000 - stride * n) for n in range(40))


@pytest.mark.parametrize("template", ["lease expires in {} s", "{} seconds left", "free memory: {} MB"])
def test_time_or_memory_that_runs_out_is_no_work(template):
    assert set(grades(template.format(9000 - 60 * n) for n in range(40))[SETTLED:]) == {Grade.NOISE}


def test_a_backlog_that_wanders_is_a_gauge():
    rng = random.Random(1)
    assert set(grades(f"queue depth {rng.randrange(90)}" for _ in range(200))[SETTLED:]) == {Grade.NOISE}


@pytest.mark.parametrize(
    ("call", "grade"),
    [
        ("GET /health/patients/{} HTTP/1.1 200", Grade.DOUBT),
        ("PUT /sonar/ping-{}.wav 201", Grade.DOUBT),
        ("GET /health/patients/{} HTTP/1.1 503", Grade.NOISE),
        ("GET /healthz?nonce={} HTTP/1.1 200", Grade.NOISE),
        ("POST /heartbeat/worker-3 HTTP/1.1 200", Grade.NOISE),
    ],
)
def test_a_call_is_a_probe_only_if_it_asks_for_the_same_thing(call, grade):
    assert set(grades(call.format(500 + n) for n in range(20))[SETTLED:]) == {grade}


@pytest.mark.parametrize(
    ("template", "grade"),
    [
        ("waiting room photo {} captioned", Grade.DOUBT),
        ("heartbeat recording {} transcribed", Grade.DOUBT),
        ("heartbeat {} acknowledged", Grade.NOISE),
        ("retrying since upstream lease {} lapsed", Grade.NOISE),
    ],
)
def test_a_word_of_waiting_does_not_hide_what_is_done_to_each_new_thing(template, grade):
    rng = random.Random(2)
    assert set(grades(template.format(f"a1{rng.getrandbits(96):024x}") for _ in range(20))[SETTLED:]) == {grade}


def test_the_parts_of_a_clock_are_read_together():
    messages = [f"uptime {n * 61 // 3600}h {n * 61 // 60 % 60}m {n * 61 % 60}s" for n in range(1, 150)]
    assert set(grades(messages, 61)[1:]) == {Grade.NOISE}


def test_a_count_that_starts_again_is_still_a_count():
    found = grades(f"hour {n % 24} simulated" for n in range(100))
    assert [n for n, grade in enumerate(found) if grade is Grade.NOISE] == [24, 48, 72, 96]


def test_a_list_that_is_printed_again_is_no_count():
    listing = "\n".join(f"GPU {n} is up" for n in range(8))
    assert set(grades([listing] * 10)[1:]) == {Grade.NOISE}


def test_workers_that_speak_in_turn_are_no_count():
    assert set(grades(f"worker {n % 8} is up" for n in range(40))[8:]) == {Grade.NOISE}


def test_workers_that_take_turns_show_their_counts():
    rounds = ["\n".join(f"day {start + n} simulated" for start in (50, 20, 35, 5)) for n in range(30)]
    assert Grade.NOISE not in grades(rounds)[SETTLED:]


def test_one_host_that_counts_among_many_that_do_not_is_seen():
    parser = LogParser()
    for n in range(20):
        found = {parser.read(f"day {n if host == 2 else 900} simulated", str(host), n * 60).grade for host in range(40)}
        assert Grade.DOUBT in found


def test_memory_that_fills_and_is_freed_is_a_gauge():
    assert set(grades(f"heap used {1000 + n % 20 * 50} MB" for n in range(100))[20:]) == {Grade.NOISE}


def test_a_count_whose_trend_is_always_forgotten_is_still_doubt():
    crowd = "\n".join(f"{'x' * (kind + 3)} memory 5" for kind in range(600))
    assert Grade.NOISE not in grades(f"{crowd}\nday {n} failed to rain" for n in range(4))


def test_trends_are_carried_between_checks():
    state, found = None, []
    for n in range(12):
        parser = LogParser(state)
        found.append([parser.read(line, at=n * 60).grade for line in (f"day {n} simulated", f"uptime {n * 60}s")])
        state = json.loads(json.dumps(parser.state()))
    assert found[1:] == [[Grade.DOUBT, Grade.NOISE]] * 11


UPLOADS = [
    "Processing Files (3 / 4)      :  98%|█████████▊| 15.{n:02}GB / 16.1GB,  120kB/s",
    "New Data Upload : 40%|████  |  {n}00MB / 16.1GB, 2.1MB/s",
    "shards 2/8 ━━━━╸━━━━ 1.{n:02} GB / 9.0 GB",
    "Copying (1/2): {n}%|██   |",
]


@pytest.mark.parametrize("template", UPLOADS)
def test_a_bar_is_read_by_its_finest_count(template):
    messages = [template.format(n=n) for n in range(1, 20)]
    assert grades(messages + messages[-1:])[1:] == [Grade.PROGRESS] * 18 + [Grade.NOISE]


def test_a_monitors_bar_is_not_progress():
    assert Grade.PROGRESS not in grades(f"GPU memory ━━━━╸━━━━ {n}.5GB / 80GB" for n in range(1, 20))


@pytest.mark.parametrize("lap", [[f"buffer: {n} of 5000" for n in range(250, 5001, 250)], ["it 10", "it 20", "it 30"]])
def test_a_plain_count_that_starts_again_is_progress_only_after_other_work(lap):
    parser = LogParser()
    grades(lap, parser=parser)
    for epoch in range(1, 4):
        grades([f"step {epoch}{n} loss 0.{n}1" for n in range(3)], parser=parser)
        parser = LogParser(json.loads(json.dumps(parser.state())))
        assert set(grades(lap, parser=parser)) == {Grade.PROGRESS}
    assert set(grades(lap * 3, parser=parser)) == {Grade.DOUBT}


def test_two_counts_that_go_round_do_not_vouch_for_each_other():
    both = [f"{name}: {n}/4" for name in ("slot", "lane") for n in range(1, 5)]
    assert Grade.PROGRESS not in grades(both * 6)[3 * len(both) :]


def test_a_gauge_that_sets_a_record_now_and_then_is_no_growing_output():
    parser, levels = LogParser(), [level for high in range(220, 226) for level in (high, 204, 209, 201, 206, 203)]
    events = [parser.read(f"prefetcher: open_fds={level}", at=60 * minute) for minute, level in enumerate(levels)]
    assert Grade.DOUBT in [event.grade for event in events[20:]]
    assert not any(event.grows for event in events[2:])


def test_counts_of_workers_that_take_turns_are_growing_output():
    parser, counts = LogParser(), [lap * 50 + lead for lap in range(12) for lead in (900, 0, 600, 300)]
    events = [parser.read(f"cached={count}", at=60 * minute) for minute, count in enumerate(counts)]
    assert any(event.grows for event in events[-4:])
