"""No role's rights widen unseen. The snapshot can be regenerated without a look, so the worst cases are spelt out."""

import pytest

from tests.stacks.policies import CONFIGURATIONS, OWN_TOPIC, SNAPSHOT, grants_in, snapshot

JOBS = "arn:<Partition>:sagemaker:<Region>:<AccountId>:training-job/"
CAPACITY = tuple(JOBS.replace("training-job", kind) for kind in ("training-plan", "reserved-capacity"))
THROUGH_SNS = "kms:ViaService StringEquals sns.<Region>.amazonaws.com"
THROUGH_S3 = "kms:ViaService StringLike s3.*.amazonaws.com"
FOR_OWN_TOPIC = f"kms:EncryptionContext:aws:sns:topicArn StringEquals {OWN_TOPIC}"
READS = ("Get", "List", "Describe", "Check")


@pytest.fixture(scope="module")
def granted():
    return {grant for configuration in CONFIGURATIONS for grant in grants_in(configuration)}


def test_every_role_has_the_policy_that_was_reviewed():
    assert snapshot() == SNAPSHOT.read_text(), "if this is meant, run: python -m tests.stacks.policies"


def test_only_reads_are_allowed_on_any_resource(granted):
    anywhere = {grant.action for grant in granted if grant.resource == "*"}
    assert "sagemaker:ListTrainingJobs" in anywhere
    assert [action for action in anywhere if not action.partition(":")[2].startswith(READS)] == []


def test_actions_are_named_in_full(granted):
    assert {grant.action for grant in granted if "*" in grant.action} == {"kms:GenerateDataKey*"}


def test_actions_on_jobs_reach_only_the_training_jobs_of_this_account_and_region(granted):
    on_jobs = [grant for grant in granted if grant.action.startswith("sagemaker:")]
    elsewhere = {(grant.action, grant.resource) for grant in on_jobs if not grant.resource.startswith(JOBS)}
    plans = {("sagemaker:CreateTrainingJob", f"{kind}*") for kind in CAPACITY}
    assert elsewhere == {("sagemaker:ListTrainingJobs", "*"), *plans}


@pytest.mark.parametrize(
    ("action", "role"),
    [
        ("sagemaker:StopTrainingJob", "WatchdogCheckRole"),
        ("sagemaker:CreateTrainingJob", "WatchdogRestartRole"),
        ("iam:PassRole", "WatchdogRestartRole"),
    ],
)
def test_each_dangerous_action_belongs_to_one_role_and_needs_allow_stop(granted, action, role):
    assert {grant.role for grant in granted if grant.action == action} == {role}
    assert action not in {grant.action for grant in grants_in("allow_stop off, even with restart_roles")}


def test_a_key_can_be_used_only_through_the_service_that_needs_it(granted):
    uses = {(grant.resource, frozenset(grant.conditions)) for grant in granted if grant.action.startswith("kms:")}
    assert uses == {
        ("<WatchdogTopicsKey>", frozenset({THROUGH_SNS})),
        ("<CentralTopicsKey>", frozenset({THROUGH_SNS})),
        ("arn:<Partition>:kms:<Region>:*:key/*", frozenset({THROUGH_SNS, FOR_OWN_TOPIC})),
        ("arn:aws:kms:us-east-1:123456789012:key/events", frozenset({THROUGH_S3})),
        ("arn:aws:kms:us-east-1:123456789012:key/volumes", frozenset({THROUGH_S3})),
        ("arn:aws:kms:us-east-1:123456789012:key/volumes", frozenset({"kms:GrantIsForAWSResource Bool true"})),
    }


@pytest.mark.parametrize(
    "action", ["sns:Subscribe", "sagemaker:AddTags", "sagemaker:UpdateTrainingJob", "iam:PassRole"]
)
def test_these_actions_are_never_granted_without_a_condition(granted, action):
    assert {bool(grant.conditions) for grant in granted if grant.action == action} == {True}
