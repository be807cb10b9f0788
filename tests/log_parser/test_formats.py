import pytest

from stallwatch.parsers.logs import Grade, GradedEvent, LogParser, LogRule, visible_text
from tests.log_parser.samples import (
    NOISE,
    PERIOD,
    SET_UP,
    SETTLED,
    TRAINING,
    TRAINING_ONCE_IT_MOVES,
    UNKNOWN_WORK,
    lines,
)


def grades(messages):
    parser = LogParser()
    return [parser.read(message, at=PERIOD * n).grade for n, message in enumerate(messages)]


@pytest.mark.parametrize("name", TRAINING)
def test_training_lines_are_progress_from_the_first(name):
    assert set(grades(lines(TRAINING[name]))) == {Grade.PROGRESS}


@pytest.mark.parametrize("name", TRAINING)
def test_a_repeated_training_line_is_nothing(name):
    messages = list(lines(TRAINING[name]))
    assert grades(messages + messages[-1:] * 3)[-3:] == [Grade.NOISE] * 3


@pytest.mark.parametrize("name", TRAINING_ONCE_IT_MOVES)
def test_a_possible_announcement_is_progress_once_it_moves(name):
    first, *rest = grades(lines(TRAINING_ONCE_IT_MOVES[name]))
    assert (first, set(rest)) == (Grade.DOUBT, {Grade.PROGRESS})


@pytest.mark.parametrize("name", NOISE)
def test_noise_is_nothing_once_it_has_shown_how_it_behaves(name):
    found = grades(lines(NOISE[name]))
    assert Grade.PROGRESS not in found
    assert set(found[SETTLED:]) == {Grade.NOISE}


@pytest.mark.parametrize("name", UNKNOWN_WORK)
def test_unknown_lines_with_new_numbers_are_doubt(name):
    assert set(grades(lines(UNKNOWN_WORK[name]))) == {Grade.DOUBT}


@pytest.mark.parametrize("message", SET_UP)
def test_settings_and_announcements_are_not_progress(message):
    assert grades([message] * 2) == [Grade.DOUBT, Grade.NOISE]


def test_a_nan_loss_with_a_moving_step_is_progress():
    parser = LogParser()
    assert [parser.read(f"step={n} loss=nan").grade for n in (1, 2)] == [Grade.PROGRESS] * 2


@pytest.mark.parametrize(
    ("message", "step"),
    [
        ("<b>secret</b> global_step=1,200 loss=0.5", "step 1200"),
        ("Epoch 3: 1%|█ | 60/10000 [01:10<12:30, loss=0.4]", "epoch 3, 60/10000"),
        ("{'loss': 0.5, 'epoch': 0.24}", "epoch 0.24"),
        ("[12]#011train-rmse:0.5", "round 12"),
        (" 1%|█ | 1.5k/1.20M [00:01<10:00, 2ktok/s]", "1500/1200000"),
        ("loss: 0.5", None),
    ],
)
def test_the_step_is_told_in_the_parsers_own_words(message, step):
    assert LogParser().read(message).step == step


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("#015 1/3#015 2/3#015   #015", "2/3"),
        ("step 10#010#01011", "step 11"),
        ("2/3#010#010#010", "2/3"),
        ("#033[1;32mok#033[0m#0110.5", "ok 0.5"),
        ("\x1b]0;title\x07a\nb\x00\u202ec", "a b c"),
        ("1/3#033[A#0152/3#033[A", "2/3"),
        ("[1,0]<stdout>:#0151/3#015[1,0]<stdout>:", "1/3"),
        ("batch #003", "batch #003"),
        ("", ""),
    ],
)
def test_visible_text_is_what_a_terminal_ends_up_showing(message, shown):
    assert visible_text(message) == shown


def test_a_progress_pattern_counts_when_its_groups_change():
    parser = LogParser(progress_patterns=[r"now at (\w+) since \S+"])
    found = [parser.read(f"now at {word} since 03:00:0{n}").grade for n, word in enumerate(["a", "a", "b"])]
    assert found == [Grade.PROGRESS, Grade.NOISE, Grade.PROGRESS]


def test_a_progress_pattern_overrides_built_in_noise_and_may_spell_a_tab_as_the_console_does():
    parser = LogParser(progress_patterns=[r"attempt#011\d+"])
    assert {parser.read(f"attempt#011{n}").grade for n in range(3)} == {Grade.PROGRESS}


def test_a_noise_pattern_wins():
    parser = LogParser(progress_patterns=[r"step=\d+"], noise_patterns=["^sidecar"])
    assert parser.read("sidecar step=1 loss=nan") == GradedEvent(LogRule.NOISE_PATTERN)
    assert parser.read("step=2 loss=0.5").grade is Grade.PROGRESS
