"""Owners and policies, from a job's tags to the inbox."""

import json
from collections import Counter

import pytest

from stallwatch.model.units import HOUR, MINUTE
from stallwatch.store.runs import load_run
from stallwatch_sandbox import EMAIL, Sandbox
from tests.alerts.test_routes import received
from tests.faults.fleet import PHONE, data, hangs, hangs_under_fixed_rule, key_of, kinds, metric, settings, table_of

OWNER, TEAM = "user-a@example.com", "vision@example.org"
TAGS = {"owner": "user-a", "team": "vision", "private": "words"}
VISION = {"name": "vision", "match": {"tags": {"team": "vision"}}}
ROUTED = {"owner_email": "{owner}@example.com", "default_recipients": "fallback", "sms": PHONE}


@pytest.mark.parametrize(
    ("mode", "confirms", "told"),
    [
        ("fallback", [OWNER, TEAM], [OWNER, TEAM]),
        ("fallback", [TEAM], [TEAM]),
        ("fallback", [], [EMAIL, PHONE]),
        ("all", [OWNER], [OWNER, EMAIL, PHONE]),
    ],
)
def test_the_defaults_stand_in_until_someone_else_has_confirmed(mode, confirms, told):
    with Sandbox(settings(**ROUTED | {"default_recipients": mode}, policies=[VISION | {"email": TEAM}])) as world:
        world.sns.subscribe("sqs", "queue")
        hangs_under_fixed_rule(world, tags=TAGS)
        world.at(1, lambda: [world.sns.confirm(address) for address in confirms])
        world.run_for(10 * MINUTE)
    assert received(world) == Counter([*told, "queue"])
    said = data(world.messages[0])
    assert [said[key] for key in ("account", "region", "owner", "policy")] == [
        "123456789012",
        "us-east-1",
        "user-a",
        "vision",
    ]


def test_an_owner_beyond_the_quota_of_filters_is_a_failure_and_the_defaults_are_told():
    with Sandbox(settings(**ROUTED)) as world:
        for number in range(199):
            world.sns.subscribe("email", f"{number}@example.com", {"a": ["b"]}, topic=world.sns.recipients_topic_arn)
        hangs_under_fixed_rule(world, tags=TAGS)
        world.run_for(10 * MINUTE)
        assert any(metric(world, "CheckFailures"))
    assert received(world) == Counter([EMAIL, PHONE])


def test_a_locked_policy_stops_at_its_own_time_whatever_the_tags_say_but_a_snooze():
    policy = VISION | {"stop": True, "locked": True, "idle_stop_after": "40m"}
    with Sandbox(settings(stop=False, policies=[policy])) as world:
        opted_out = hangs(world, "job-1", tags=TAGS | {"stallwatch:watch": "off"})
        misspelt = hangs(world, "job-2", tags=TAGS | {"stallwatch:wach": "off"})
        snoozed = hangs(world, "job-3", tags=TAGS | {"stallwatch:snooze-until": "2099-01-01"})
        world.run_for(50 * MINUTE)
        assert load_run(table_of(world), key_of(opted_out)).run.job.other_tags == {"team": "vision"}
    assert (kinds(opted_out), kinds(misspelt)) == (["stalled", "stopped"], ["bad_settings", "stalled", "stopped"])
    assert 41 * MINUTE < opted_out.stops[0] < 45 * MINUTE
    assert "can still be stopped" in misspelt.messages[0].email
    assert snoozed.stops == []


def test_a_tag_that_moves_a_job_to_a_gentler_policy_is_seen_before_the_stop():
    with Sandbox(settings(policies=[VISION | {"stop": False}])) as world:
        job = hangs(world)
        world.at(32.5 * MINUTE, lambda: job.tag(TAGS))
        world.run_for(45 * MINUTE)
    assert (job.stops, kinds(job)) == ([], ["stalled", "stop_cancelled"])
    assert "To stop it now, open it and choose Stop" in job.messages[-1].email
    assert "will not be stopped. No progress for 3" in job.messages[-1].sms


def test_an_outage_goes_to_the_defaults_and_speaks_of_no_one_job():
    with Sandbox(settings(**ROUTED)) as world:
        for name in ("speech", "vision", "ranking"):
            hangs(world, name, tags=TAGS)
        world.at(1, lambda: world.sns.confirm(OWNER))
        world.run_for(HOUR / 2 + 5 * MINUTE)
    [outage] = [message for message in world.messages if message.kind == "outage"]
    assert sorted(outage.recipients) == [PHONE, EMAIL]
    assert outage.subject == "Stallwatch: 3 jobs have stalled together"
    assert outage.sms.endswith("Likely an outage in us-east-1, account 123456789012. Automatic stops are held.")
    assert not any(words in outage.email for words in ("user-a", "Evidence", "Cost", "stop-training-job"))
    assert sorted(json.loads(outage.text("sqs"))["jobs"]) == ["ranking", "speech", "vision"]
