"""What must hold of the rule in any history.

Most properties are tested twice over: against the truth of the history, and by spoiling one thing at the very check
that stopped the job, which a history would seldom do by chance.
"""

import json
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from stallwatch.model.codec import decode, encode
from stallwatch.model.episode import TRANSITIONS, Stage
from stallwatch.model.evidence import Guards, Reading, Source
from stallwatch.model.job import InstanceGroup
from stallwatch.model.state import HostsState, RunState
from tests.properties.histories import AIMS, BAD_TAGS, FAULTS, LISTENING, MINUTE, OTHER_LOADS, histories, host_sample
from tests.properties.player import play, snooze_tag

EXAMPLES = 80


def rule_of(check):
    """Which rule may stop the job at this check, worked out from the history's own tags and settings."""
    tags, started = check.history.tags, check.decision.state.phase.clock_started
    if started and "stallwatch:threshold" in tags and tags.get("stallwatch:action") == "stop":
        return "own threshold"
    if started and "stallwatch:threshold" not in tags and check.history.settings.threshold:
        return "account threshold"
    return "spinning" if check.evidence.hosts and check.evidence.hosts["algo-1"][-1].gpu else "idle"


def quiet_needed(check):
    chosen = check.history.settings
    return {
        "own threshold": int(check.history.tags.get("stallwatch:threshold", "0m")[:-1]) * MINUTE,
        "account threshold": chosen.threshold,
        "spinning": chosen.spinning_stop_factor * chosen.patience,
        "idle": chosen.idle_stop_after,
    }[rule_of(check)]


@cache
def checks_aimed_at(aim):
    """Playing the histories takes most of the time, so all the properties share them."""
    checks = []

    @seed(aim)
    @settings(max_examples=EXAMPLES, suppress_health_check=[HealthCheck.too_slow], phases=[Phase.generate])
    @given(histories(aim))
    def collect(history):
        checks.extend(play(history))

    collect()
    return checks


def at_every_check(holds):
    """Makes a test of a property of one check. It also fails if too few histories came to a stop."""

    @pytest.mark.parametrize("aim", AIMS)
    def test(aim):
        checks = checks_aimed_at(aim)
        for check in checks:
            holds(check)
        stopped = Counter(rule_of(check) for check in checks if check.decision.stop)
        assert stopped[aim] >= EXAMPLES / 10, stopped

    return test


def at_every_stop(holds):
    def if_stopped(check):
        if check.decision.stop:
            assert check.again().stop
            holds(check)

    return at_every_check(if_stopped)


@at_every_stop
def test_no_stop_follows_recent_progress_in_any_source(check):
    assert check.now - check.quiet_since >= quiet_needed(check)
    for source in check.history.sources:
        for ago in (0, quiet_needed(check) - 1):
            other = check.with_reading(source, Reading(progress=[check.now - ago], read_through=check.now))
            # That progress may start the clock of a shorter, fixed threshold.
            assert not other.stop or ago >= quiet_needed(replace(check, decision=other))


@at_every_stop
def test_a_source_that_was_not_read_to_its_end_never_leads_to_a_stop(check):
    needed = (*check.history.sources, Source.STATUS)
    assert not check.spell.fault or check.spell.fault[0] not in needed
    partly = (
        Reading(read_through=check.now, error="AccessDenied"),
        Reading(read_through=check.now - 11 * MINUTE),
        Reading(read_through=min(check.quiet_since + quiet_needed(check), check.now - MINUTE) - 1),
    )
    for source in needed:
        for reading in (*FAULTS.values(), *partly):
            assert not check.with_reading(source, reading).stop, (source, reading)
    for source in check.history.sources:
        assert not check.with_reading(source, Reading(read_through=check.now, skipped_until=check.now - 1)).stop


@at_every_stop
def test_no_automatic_stop_without_a_warning_delivered_a_countdown_earlier(check):
    if rule_of(check) in ("idle", "spinning"):
        assert any(check.quiet_since < t <= check.now - check.history.settings.countdown for t in check.warnings)
        for listeners in (None, frozenset()):
            assert not check.again(guards=Guards(listeners=listeners)).stop
        undelivered = replace(check.state.phase.episode, warned_at=None)
        assert not check.again(state=check.state.with_episode(undelivered)).stop


@at_every_check
def test_progress_voids_an_earlier_warning(check):
    if check.state.phase.episode and check.state.phase.episode.warned_at:
        for source in check.history.sources:
            progress = Reading(progress=[check.now], read_through=check.now)
            assert check.with_reading(source, progress).state.phase.episode is None


@at_every_stop
def test_what_the_run_has_come_back_from_puts_a_stop_back(check):
    quiet = check.now - check.quiet_since
    if rule_of(check) in ("idle", "account threshold"):
        longer = quiet / check.history.settings.idle_pause_factor + 1
        assert not check.again(state=replace(check.state, longest_idle_pause=longer)).stop
    if rule_of(check) == "spinning":
        assert not check.again(state=replace(check.state, longest_gap=quiet + 1)).stop


@at_every_stop
def test_no_stop_while_snoozed_or_paused_or_with_bad_settings_or_stopping_off(check):
    chosen, spell = check.history.settings, check.spell
    assert not any((spell.snoozed, spell.guards.paused, spell.bad_tag))
    assert chosen.allow_stop
    assert check.history.tags.get("stallwatch:action", "stop" if chosen.stop else "alert") == "stop"
    for tags in (*BAD_TAGS, snooze_tag(check.now + 1), {"stallwatch:action": "alert"}, {"stallwatch:watch": "off"}):
        assert not check.with_tags(tags).stop, tags
    assert not check.again(guards=replace(LISTENING, paused=True)).stop
    assert not check.again(guards=None).stop
    assert not check.again(settings={"allow_stop": False}).stop
    for status in ("Stopping", "Completed"):
        assert not check.again(job=replace(check.evidence.job, status=status)).stop


@at_every_stop
def test_only_a_jobs_own_threshold_stops_it_without_proof_from_every_host(check):
    if rule_of(check) == "own threshold":
        return
    series = check.evidence.hosts["algo-1"]
    for load in OTHER_LOADS:
        other = [sample for old in series if (sample := host_sample(old.at, load))]
        # A host that works on its CPU alone, at an even pace, is how a deadlock's missing rank looks.
        if rule_of(check) != "spinning" or load != "busy CPU":
            assert not check.again(hosts={**check.evidence.hosts, "algo-1": other}).stop, load
    assert not check.again(hosts=None).stop
    assert not check.with_reading(Source.HOSTS, FAULTS["unreadable"]).stop
    assert not check.with_reading(Source.LOGS, Reading(doubt=[check.now - 1], read_through=check.now)).stop
    assert not check.again(job=replace(check.evidence.job, remote_debugging=True)).stop
    one_more = (*check.evidence.job.instances, InstanceGroup("ml.m5.large", 1))
    assert not check.again(job=replace(check.evidence.job, instances=one_more)).stop
    if rule_of(check) == "spinning":
        assert not check.again(settings={"log_progress_span": "1000h"}).stop
        assert not check.again(settings={"stop_spinning": False}).stop
        assert not check.with_reading(Source.LOGS, Reading(shared_write_at=check.now - 1, read_through=check.now)).stop
    if rule_of(check) == "idle":
        window = [each for each in series if each.at >= series[-1].at + MINUTE - quiet_needed(check)]
        assert all(each.cpu < check.history.settings.idle_cpu and not each.gpu for each in window)
        # The newest minutes are not in yet, and the ones that are in fall short.
        few = [each for each in series[:-2] if each.at > series[-1].at - quiet_needed(check)]
        unseen = replace(check.state, phase=replace(check.state.phase, hosts=HostsState()))
        assert not check.again(state=unseen, hosts=dict.fromkeys(check.evidence.hosts, few)).stop


@at_every_check
def test_the_next_check_is_in_the_future_and_within_check_every(check):
    assert check.now < check.decision.next_check_at <= check.now + check.history.settings.check_every


@at_every_check
def test_memory_survives_being_stored(check):
    assert decode(RunState, json.loads(json.dumps(encode(check.state), allow_nan=False))) == check.state


@at_every_check
def test_an_episode_takes_only_its_listed_transitions(check):
    before, after = check.decision.situation.before.episode, check.decision.state.phase.episode
    if after is None:
        return
    stages = [before.stage if before and before.began_at == after.began_at else Stage.FOUND, after.stage]
    # Only the sending of a warning starts a countdown, and a decision never does.
    assert stages[1] is not Stage.COUNTDOWN or stages[0] is Stage.COUNTDOWN
    for heard in (True, False):
        for one, other in pairwise([*stages, after.warning_sent(check.now, heard=heard).stage]):
            assert other is one or other in TRANSITIONS[one]


@at_every_stop
def test_no_stop_comes_sooner_than_the_last_alert_said(check):
    if check.promise is not None:
        assert check.now >= check.promise


@at_every_check
def test_a_promised_stop_that_lapses_is_withdrawn(check):
    lapsed = check.promise is not None and check.promise <= check.now
    if lapsed and check.decision.stop_plan.refusal and check.decision.state.phase.episode:
        assert check.decision.alerts


@at_every_stop
def test_doubt_holds_back_every_stop(check):
    for source in check.history.sources:
        assert not check.with_reading(source, Reading(doubt=[check.now - 1], read_through=check.now)).stop


@at_every_check
def test_a_redeploy_stops_no_job_before_the_time_it_was_given(check):
    if check.promise is not None and check.now < check.promise:
        hasty = {"stop": True, "stop_spinning": True, "idle_stop_after": "3m", "patience": "5m", "countdown": "1m"}
        assert not check.again(settings=hasty).stop
