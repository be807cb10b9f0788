import pytest

from stallwatch.parsers.logs import LogParser, LogRule

# The rule decides the last of its lines.
SAMPLES = {
    LogRule.FIRST_STEP: ["step 5 loss 0.5"],
    LogRule.COUNTER_MOVED: ["step 5", "step 6"],
    LogRule.COUNTER_LAPPED: ["batch 1/2", "batch 2/2", "batch 1/2"],
    LogRule.NEW_LOSS: ["loss 0.51", "loss 0.42"],
    LogRule.PROGRESS_PATTERN: ["now at alpha", "now at beta"],
    LogRule.UNSURE_COUNTER: ["round 1: waiting for clients", "round 2: waiting for clients"],
    LogRule.POSSIBLE_LAP: ["step 100", "step 200", "step 300", "step 100"],
    LogRule.REVISITED_STEP: [f"step {n}" for n in [*range(1000, 1100), 1010]],
    LogRule.COARSE_LOSS: ["loss 0.5", "loss 0.4", "loss 0.5"],
    LogRule.NEW_NUMBERS: ["gen 1 best 0.3", "gen 2 best 0.4"],
    LogRule.NEW_WORDS: ["Translating the preface"],
    LogRule.MAYBE_FORGOTTEN: [f"{'x' * (n + 3)} step {900 - n}" for n in range(70)],
    LogRule.LIVE_THROUGHPUT: [f"step 5, {rate} tokens/s" for rate in (90, 80, 85)],
    LogRule.SUCCESSFUL_CALL: ['"POST /v1/score HTTP/1.1" 200 OK'] * 2,
    LogRule.WAITING: ["Still waiting, attempt 45"],
    LogRule.FAILING: ["Connection refused"],
    LogRule.MONITORING: ['"GET /metrics HTTP/1.1" 200 OK'],
    LogRule.REPEATED: ["step 5", "step 5"],
    LogRule.ANNOUNCEMENT: ["Epoch 1/10"],
    LogRule.NO_WORK: ["Elapsed: 5s", "Elapsed: 5s"],
    LogRule.RISING_COUNT: ["day 1 simulated", "day 2 simulated"],
    LogRule.NOISE_PATTERN: ["sidecar step 5"],
}


@pytest.mark.parametrize("rule", LogRule)
def test_every_rule_decides_a_sample(rule):
    parser = LogParser(progress_patterns=[r"now at (\w+)"], noise_patterns=["^sidecar"])
    assert [parser.read(line).rule for line in SAMPLES[rule]][-1] is rule
