import json
import re
import tomllib
from pathlib import Path

import pytest
from aws_cdk import Stack, aws_kms, aws_sns
from cdk_nag import AwsSolutionsChecks
from cfnlint.api import lint

from stallwatch.config.deployment import Deployment
from stallwatch.config.settings import NAMES
from stallwatch_cdk import Settings, SettingsError, Watchdog
from stallwatch_cdk.stack import read_context
from stallwatch_cdk.warnings import warnings_about
from tests.stacks.iam import DEPLOYED, Request, grants, permits
from tests.stacks.synth import EVERYTHING, functions, new_stack, of_type, render, template

TOML = Path(__file__).parents[2] / "stallwatch.toml"


def warns(stack, text):
    entries = (entry for child in stack.node.find_all() for entry in child.node.metadata)
    return any(entry.type == "aws:cdk:warning" and text in entry.data for entry in entries)


def test_cdk_nag_finds_nothing_but_a_fault_put_there():
    stack = new_stack()
    Watchdog(stack, "Narrow", settings=EVERYTHING)
    Watchdog(stack, "Default", email="me@example.com")
    Watchdog(stack, "Imported", topic=aws_sns.Topic.from_topic_arn(stack, "T", "arn:aws:sns:us-east-1:123456789012:t"))
    aws_sns.Topic(stack, "Insecure")
    report = AwsSolutionsChecks().validate_scope(stack)
    found = {(each.rule_name, where.construct_path) for each in report.violations for where in each.violating_resources}
    assert found == {("AwsSolutions-SNS3", "Stallwatch/Insecure/Resource")}


def test_cfn_lint_finds_nothing():
    # W3005 is a DependsOn that a reference already implies. The CDK writes one for every function's role.
    assert [match for match in lint(json.dumps(template(EVERYTHING))) if match.rule.id != "W3005"] == []


def test_an_upgrade_replaces_neither_the_table_nor_the_topic():
    [(table_id, table)] = of_type(template(EVERYTHING), "DynamoDB::Table").items()
    topics = of_type(template(EVERYTHING), "SNS::Topic")
    assert [table_id, *topics] == [
        "WatchdogTable4B99A85B",
        "WatchdogTopicsAlertsD893992F",
        "WatchdogTopicsRecipientsF7AC8B35",
        "WatchdogTopicsAlarmTexts67323F4D",
    ]
    assert table["KeySchema"] == [{"AttributeName": "id", "KeyType": "HASH"}]
    assert not {"TableName", "LocalSecondaryIndexes", "TopicName", "FifoTopic"} & set(table).union(*topics.values())


def test_functions_are_arm_with_no_vpc_or_reserved_concurrency():
    found = functions(template(EVERYTHING))
    for each in found.values():
        assert (each["Runtime"], each["Architectures"]) == ("python3.13", ["arm64"])
        assert not {"VpcConfig", "ReservedConcurrentExecutions", "FunctionName"} & set(each)
        assert Settings().updated(json.loads(each["Environment"]["Variables"]["STALLWATCH_SETTINGS"])) == EVERYTHING
    [mapping] = of_type(template(EVERYTHING), "Lambda::EventSourceMapping").values()
    assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert mapping["ScalingConfig"] == {"MaximumConcurrency": 5}


@pytest.mark.parametrize("default_recipients", ["all", "fallback"])
def test_every_alarm_reaches_every_default_recipient_once(default_recipients):
    whole = template(EVERYTHING.updated({"default_recipients": default_recipients}))
    unfiltered = [each for each in of_type(whole, "SNS::Subscription").values() if "FilterPolicy" not in each]
    alarms = of_type(whole, "CloudWatch::Alarm")
    assert len(alarms) == 5
    for alarm in alarms.values():
        reached = [each["Endpoint"] for each in unfiltered if each["TopicArn"] in alarm["AlarmActions"]]
        assert sorted(reached) == ["+15555550100", "team@example.com"]
    alarmed = [
        each for each in of_type(whole, "SNS::TopicPolicy").values() if each["Topics"][0] in alarm["AlarmActions"]
    ]
    assert len(alarmed) == len(alarm["AlarmActions"])
    for policy in [*of_type(whole, "KMS::Key").values(), *alarmed]:
        assert "cloudwatch.amazonaws.com" in json.dumps(policy)


def test_two_watchdogs_and_a_topic_from_another_stack_do_not_collide():
    stack = new_stack()
    shared = Stack(stack.node.root, "Shared")
    topic = aws_sns.Topic(shared, "Topic", master_key=aws_kms.Key(shared, "Key"))
    Watchdog(stack, "One", topic=topic, email="one@example.com")
    Watchdog(stack, "Two", topic=topic, email="two@example.com")
    whole = render(stack)
    names = {
        each["Environment"]["Variables"]["STALLWATCH_NAME"] for each in of_type(whole, "Lambda::Function").values()
    }
    assert names == {"Stallwatch/One", "Stallwatch/Two"}
    assert [each["Description"] for each in whole["Outputs"].values()].count("Stallwatch check function") == 2
    assert not of_type(whole, "KMS::Key")
    assert "cloudwatch.amazonaws.com" in json.dumps(of_type(render(shared), "KMS::Key"))


def test_no_recipient_and_an_imported_topic_get_warnings():
    stack = new_stack()
    Watchdog(stack, "Silent")
    Watchdog(stack, "Imported", topic=aws_sns.Topic.from_topic_arn(stack, "T", "arn:aws:sns:us-east-1:123456789012:t"))
    assert warns(stack, "No recipient")
    assert warns(stack, "alias/aws/sns")


@pytest.mark.parametrize(
    ("changes", "warned"), [({}, True), ({"email": "me@example.com"}, False), ({"warning_protocols": "https"}, False)]
)
def test_stops_that_rest_on_phones_get_a_warning(changes, warned):
    stack = new_stack()
    Watchdog(stack, "Watchdog", settings=Settings(sms="+15555550100", stop=True, **changes))
    assert bool(warns(stack, "phones or queues alone")) == warned


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (Settings(noise_patterns=["x" * 4000]), r"noise_patterns.*4 KB"),
        (Settings(buckets=[f"bucket-{n}" for n in range(150)]), r"buckets.*IAM"),
    ],
)
def test_settings_too_long_for_aws_fail_the_synth(settings, message):
    with pytest.raises(SettingsError, match=message):
        Watchdog(new_stack(), "Watchdog", settings=settings)


def test_context_overrides_the_file_and_the_cdks_own_keys_pass(tmp_path):
    (tmp_path / "b.toml").write_text('patience = "1h"\nstop = false')
    own = {"@aws-cdk/core:checkSecretUsage": True, "aws:cdk:bundling-stacks": [], "acknowledged-issue-numbers": [1]}
    typed = {"Stop": "TRUE", "stack-name": "TeamB", "settings_file": str(tmp_path / "b.toml")}
    assert read_context(own | typed, TOML) == ("TeamB", Settings(patience=3600, stop=True))


@pytest.mark.parametrize(
    ("context", "message"),
    [
        ({"emial": "me@example.com"}, "'emial'.*did you mean 'email'"),
        ({"stallwatch:threshold": "10m"}, "did you mean 'threshold'"),
        ({"stack_name": "team b"}, "stack_name"),
        ({"sms": "5550100"}, "setting sms"),
    ],
)
def test_a_bad_context_key_or_value_is_named(context, message):
    with pytest.raises(SettingsError, match=message):
        read_context(context, TOML)


def test_the_settings_file_shows_every_setting_with_its_default():
    shown = re.findall(r"^(# )?(\w+ = .*)$", TOML.read_text(), re.MULTILINE)
    assert sorted(tomllib.loads("\n".join(line for _, line in shown))) == sorted(set(NAMES) - {"policies"})
    [example] = Settings().updated(tomllib.loads("\n".join(re.findall("^#   (.*)", TOML.read_text(), re.M)))).policies
    assert example.email
    assert Settings().updated(tomllib.loads("\n".join(line for hidden, line in shown if hidden))) == Settings()


def test_addresses_that_the_cdk_would_give_one_id_are_both_subscribed():
    stack = new_stack()
    Watchdog(stack, "Watchdog", email="a/b@example.com a--b@example.com")
    assert len(of_type(render(stack), "SNS::Subscription")) == 2


def test_the_construct_takes_a_fallback_owners_and_policies_as_arguments():
    given = {
        "email": "platform@example.com",
        "default_recipients": "fallback",
        "owner_email": "{owner}@example.com",
        "policies": [{"name": "vision", "match": {"tags": {"team": "vision"}}, "email": ["vision@example.com"]}],
    }
    stack = new_stack()
    Watchdog(stack, "Watchdog", **given)
    whole = render(stack)
    variables = functions(whole)["check"]["Environment"]["Variables"]
    assert Deployment.from_environment(variables, lambda: str(whole)).settings == Settings(**given)


def test_200_policies_fit_and_their_recipients_may_be_subscribed():
    policies = [
        {"name": f"team {n}", "match": {"tags": {"team": f"{n}"}}, "email": f"team-{n}@example.net", "patience": 60 + n}
        for n in range(200)
    ]
    stack = new_stack()
    Watchdog(stack, "Watchdog", email="me@example.com", owner_email="{owner}@example.org", policies=policies)
    whole = render(stack)
    variables = functions(whole)["check"]["Environment"]["Variables"]
    assert (
        Deployment.from_environment(variables, lambda: str(whole)).settings.policies
        == Settings(policies=policies).policies
    )
    assert len(json.dumps(whole, separators=(",", ":"))) < 51_200
    assert warns(stack, "name 200 recipients")
    for address, allowed in (("team-7@example.net", True), ("owner@example.org", True), ("else@example.com", False)):
        asked = Request(
            "sns:Subscribe", DEPLOYED["WatchdogTopicsRecipients"], {"sns:Protocol": "email", "sns:Endpoint": address}
        )
        assert any(permits(grant, asked) for grant in grants(whole, "check")) == allowed


@pytest.mark.parametrize(
    ("policies", "codes"),
    [
        ([{"match": {}, "stop": True}], ["stops-rest-on-phones-or-queues"]),
        ([{"match": {}, "stop": True, "email": "team@example.com"}], []),
        ([{"match": {"job_names": "a b"}}, {"match": {"job_names": "a", "roles": "r"}}], ["policy-never-applies"]),
        ([{"match": {"job_names": "a", "roles": "r"}}, {"match": {"job_names": "a b"}}], []),
    ],
)
def test_policies_that_may_not_do_what_was_meant_get_a_warning(policies, codes):
    settings = Settings(sms="+15555550100", policies=[{"name": n, **each} for n, each in enumerate(policies)])
    assert [code for code, _ in warnings_about(settings, own_topic=True)] == codes
