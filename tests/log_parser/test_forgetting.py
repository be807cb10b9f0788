"""What the bounded memory has dropped is not progress when it comes again unchanged."""

import json

import pytest

from stallwatch.parsers.logs import Grade, LogParser
from stallwatch.parsers.logs.track import history, state

# As release 1 stored it, after "step=1990 loss=0.25" and "step=2000 loss=0.21" from algo-1.
VERSION_1 = {
    "version": 1,
    "shapes": [[14917442, "", [[4092996405, [1990, 2000, 1, 10, -1, 0], [200000], "Hsn1DWu6", 2000, 1, 1, 0, 0]]]],
    "latest": {"loss": [-56326, -6173], "step": [199000, 200000]},
    "other_shapes": "",
    "other_values": "",
    "matches": "",
}
# As release 2 stored it, after the same and "cycle 7 simulated".
VERSION_2 = {
    "version": 2,
    "shapes": [
        [14917442, "", [[4092996405, [1990, 2000, 1, 10, -1, 0], [200000], "Hsn1DWu6", 2000, 1, 1, 0, 0, 0]], False]
    ],
    "latest": {"loss": [-56326, -6173], "step": [199000, 200000]},
    "records": [[3690404440, 2000.0]],
    "matches": "",
    "forgot": [False, False, False, False],
    "novelty": ["mmXQty6w", []],
    "contexts": [[3123117666, [[], [2278192384, [["step", 2000.0, 0]]], 0, False, None, None]]],
}


@pytest.fixture
def _small_state(monkeypatch):
    monkeypatch.setattr(state, "MAX_STATE_BYTES", 4_000)


def checks(rounds, patterns=(), stored=None):
    """The grades in each round of (line, host), with the state stored and loaded between rounds."""
    found = []
    for events in rounds:
        parser = LogParser(stored, patterns)
        found.append({parser.read(*event).grade for event in events})
        stored = json.loads(json.dumps(parser.state()))
    return found


def fleet(template, hosts, ranks, step=600):
    return [
        (template.format(rank=host * ranks + rank, step=step + host * ranks + rank), f"algo-{host}")
        for host in range(hosts)
        for rank in range(ranks)
    ]


def test_frozen_steps_from_more_hosts_than_the_state_holds():
    frozen = fleet("step {step} loss 0.{rank}1", 3000, 1)
    assert Grade.PROGRESS not in set().union(*checks([frozen] * 3)[1:])


@pytest.mark.usefixtures("_small_state")
@pytest.mark.parametrize("template", ["[rank{rank}] step {step}", "step {step}", "loss 0.{rank}1"])
def test_a_fleet_too_large_to_remember_is_progress_only_while_it_moves(template):
    frozen, moved = fleet(template, 250, 4), fleet(template.replace("1", "2"), 250, 4, step=2000)
    _, second, third, fourth = checks([frozen, frozen, frozen, moved])
    assert Grade.PROGRESS not in second | third
    assert Grade.PROGRESS in fourth or "step" not in template


def test_more_ranks_than_one_kind_of_line_may_have(monkeypatch):
    monkeypatch.setattr(history, "_SOURCES_PER_SHAPE", 50)
    frozen = fleet("[rank{rank}] step {step}", 20, 8)
    assert Grade.PROGRESS not in set().union(*checks([frozen] * 3)[1:])


def test_more_ranks_than_progress_patterns_remember():
    frozen, moved = (fleet("[rank{rank}] at chapter {step}", 150, 8, step) for step in (600, 601))
    _, second, third, fourth = checks([frozen, frozen, frozen, moved], [r"chapter (\d+)"])
    assert Grade.PROGRESS not in second | third
    assert Grade.PROGRESS in fourth


@pytest.mark.parametrize(
    ("template", "ranks"),
    [
        ("[rank{rank}] step 600, samples {step}", 1200),
        ("rank {rank}: at chapter {step}", 1200),
        ("[rank{rank}] step {step}", 8000),
    ],
)
def test_a_frozen_fleet_too_large_to_remember_is_noise_but_for_a_rank_that_moves(template, ranks):
    frozen = fleet(template, ranks // 8, 8)
    moved = [(template.format(rank=ranks // 2, step=5), f"algo-{ranks // 16}")]
    *_, settled, last = checks([*[frozen] * 4, moved], [r"chapter (\d+)"])
    assert settled == {Grade.NOISE}
    assert Grade.NOISE not in last


def test_new_lines_beside_a_frozen_step_stay_doubt_however_many_there_are():
    parser = LogParser()
    found = [parser.read(f"step 600, parcel {n}").grade for n in range(21_000)]
    assert found.count(Grade.NOISE) < 100


def test_more_kinds_of_frozen_line_than_are_remembered():
    frozen = [(f"{'x' * (kind + 3)} step {kind + 1}", host) for kind in range(80) for host in ("a", "b")]
    assert Grade.PROGRESS not in set().union(*checks([frozen] * 3)[1:])


def test_a_step_beside_words_that_always_change_is_progress_for_ever():
    assert checks([[(f"step {n} sample {'x' * (n + 2)}", "") for n in range(1, 200)]]) == [{Grade.PROGRESS}]


def test_a_kind_of_line_that_has_moved_since_the_forgetting_is_trusted_again():
    crowd = [(f"{'x' * (kind + 3)} step {900 + kind}", "a") for kind in range(80)]
    assert checks([crowd, [("step 1", "a"), ("step 2", "a")], [("step 3", "b")]])[-1] == {Grade.PROGRESS}


def test_the_state_of_release_2_is_carried_on():
    said = ["step=2000 loss=0.21", "cycle 7 simulated", "cycle 8 simulated", "step=2010 loss=0.2"]
    found = checks([[(line, "algo-1")] for line in said], stored=VERSION_2)
    assert found == [{Grade.NOISE}, {Grade.NOISE}, {Grade.DOUBT}, {Grade.PROGRESS}]


def test_the_state_of_release_1_is_carried_on():
    frozen = [("step=2000 loss=0.21", "algo-1"), ("step=1990 loss=0.25", "algo-1")]
    table = [(row, "algo-1") for row in ("| name | iter | loss |", "| a | 7 | 0.5 |", "| b | 9 | 0.4 |")]
    assert checks([frozen[:1]] * 2, stored=VERSION_1) == [{Grade.DOUBT}, {Grade.NOISE}]
    assert Grade.PROGRESS not in checks([frozen + table], stored=VERSION_1)[0]
    assert checks([[("step=2010 loss=0.2", "algo-1")]], stored=VERSION_1) == [{Grade.PROGRESS}]
