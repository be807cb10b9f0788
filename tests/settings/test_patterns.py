import re
from re import _parser
from types import SimpleNamespace

import pytest

from stallwatch import Settings
from stallwatch.config.patterns import usable_pattern
from stallwatch.config.settings import SettingsError
from stallwatch.parsers.logs import Grade, LogParser

LINES = [
    "Epoch 3 | step 120/900 | loss 0.25 | lr 1e-4 | 10.0.0.1 said 1,234,567 rows: 12 done",
    "gen 12 best fitness: 7 done",
    "[sidecar] ok ok",
    "word " * 800,
    "x" * 3900 + " Epoch 3 step 7 loss 0.5 lr 3",
]


@pytest.mark.parametrize(
    "pattern",
    [
        r"(\w+\s?)+: (\d+) done",
        r"(a+)+$",
        r"(a*)*b",
        r"(a|aa)+b",
        r"(\w|\d\d)+!",
        r"(.*,)*x",
        r"(?i)(ab|AB)+c",
        r"^step (\d+,?)+ done",
        r"(?:[a-m]x|[k-z]x)+!",
        r"(\w+\s?){1,50}:",
        r"(a?){40}a{40}",
        r"(a?){1000}b",
        r"(?=(\w+\s?)+:)x",
        r"(\w+?)+?\1!",
        ".*" * 10 + "x",
        "(|)" * 40 + "x",
    ],
)
def test_a_pattern_that_could_hang_on_an_ordinary_line_is_refused(pattern):
    with pytest.raises(SettingsError, match=r"progress_patterns.*could hang a check"):
        Settings(progress_patterns=[pattern])


@pytest.mark.parametrize(
    "pattern",
    [
        r"gen (\d+) best",
        r"^\[sidecar\]",
        r"(\w+): (\d+) done",
        r".*loss.*",
        r"^(.*)\|(.*)\|(.*)\|(.*)\|(.*) done",
        r"Epoch (\d+).*step (\d+).*loss ([\d.]+).*lr",
        r"(?i)epoch\s*[:=]?\s*(\d+)\s*\|?\s*step",
        r"(\d{1,3}\.){3}\d{1,3}",
        r"(\d{1,3}(?:,\d{3})*) rows",
        r"(\w+ )+fitness",
        r"(\w+\s?)+",
        r"step (\d+/?)+",
        r"(\b\w+\b\s?)+: (\d+) done",
        r"(\w++\s?)+: (\d+) done",
        r"((?>\w+)\s?)+: (\d+) done",
        r"^(?!.*sidecar).*step (\d+)",
        r"(?<=step )\d+",
        r"(?!)|[^x]oss (?<!x)\d*?\.",
        r"\b(\w+) \1$",
        r"(\[)?sidecar(?(1)\])",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}|.{0,500}best",
    ],
)
def test_a_safe_pattern_finds_what_it_always_found(pattern):
    Settings(noise_patterns=[pattern])
    for line in LINES:
        found, expected = usable_pattern(pattern).search(line), re.search(pattern, line)
        assert (found and found.regs) == (expected and expected.regs)


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r"\d+\d+\d+x", "1" * 4000),
        (r".*.*.*.*.*x", "a" * 4000),
        (r"\w+\s*\w+\s*\w+: (\d+)", "w" * 4000),
        (r"(.*),(.*),(.*),(.*);", "1," * 2000),
        (r"step.*loss.*lr.*acc.*done", "step loss lr acc " * 235),
    ],
)
def test_a_long_line_is_searched_only_as_far_as_is_affordable(pattern, line):
    """Unbounded, each of these takes from minutes to days."""
    assert usable_pattern(pattern).search(line) is None


def test_a_match_early_in_such_a_line_still_counts():
    parser = LogParser(progress_patterns=[r"\w+\s*\w+\s*at: (\w+);"])
    grades = [parser.read(f"we are at: {place}; " + "w" * 3000).grade for place in ("here", "there")]
    assert grades[-1] is Grade.PROGRESS


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("a{99999999999999999999}", "repeat count that is too large"),
        ("a{1,4294967295}", "repeat count that is too large"),
        ("(" * 1500 + "a" + ")" * 1500, "too many groups"),
        ("a" * 5000, "longer than 4,096"),
        (7, "in quotes"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_pattern_past_a_limit_gets_a_clear_error(pattern, words):
    with pytest.raises(SettingsError, match=words):
        Settings(noise_patterns=[pattern])


def test_a_construct_that_a_later_python_may_bring_is_refused_and_not_taken_as_free(monkeypatch):
    def parse_with_a_new_repeat(pattern):
        parsed = _parser.parse(pattern)
        parsed[0] = (SimpleNamespace(name="NEW_REPEAT"), parsed[0][1])
        return parsed

    later_parser = SimpleNamespace(**{**vars(_parser), "parse": parse_with_a_new_repeat})
    monkeypatch.setattr("stallwatch.config.backtracking._parser", later_parser)
    with pytest.raises(SettingsError, match="can't be shown to be safe with this version of Python"):
        Settings(noise_patterns=["(later+)+$"])
