"""`rollout` and the one view, on loopback. The stack is a small stand-in; tests/rollout deploys the real one."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from stallwatch.aws.clients import Aws
from stallwatch.client.locate import find_installation, find_job
from stallwatch.config.deployment import CHECK_FUNCTION_OUTPUT, DUE_INDEX, DUE_PARTITION, DUE_SORT, KEY
from stallwatch.model.incident import Incident
from stallwatch.store.controls import paused_since
from stallwatch.store.incidents import file_incident
from stallwatch.watch.track import track
from stallwatch_cli.backtesting import backtester
from stallwatch_cli.commands import export, rollout
from stallwatch_cli.rollout import stack_set
from stallwatch_sandbox.job import training_request
from stallwatch_sandbox.server import serve
from stallwatch_sandbox.services.base import ACCOUNT
from tests.cli.selftest_account import Terminal
from tests.deployed.account import keys_for
from tests.deployed.organization import Organization

REGIONS = ("eu-west-1", "us-east-1")


def small_export(settings):
    def key(name, kind):
        return {"AttributeName": name, "KeyType": kind}

    types = {KEY: "S", DUE_PARTITION: "S", DUE_SORT: "N"}
    index = {"IndexName": DUE_INDEX, "KeySchema": [key(DUE_PARTITION, "HASH"), key(DUE_SORT, "RANGE")]}
    variables = {"NAME": "Stallwatch", "STACK": "Stallwatch", "SETTINGS": json.dumps(settings.changed())}
    variables |= {"TABLE": {"Ref": "Table"}, "TOPIC_ARN": {"Ref": "Topic"}}
    variables |= dict.fromkeys(("QUEUE_URL", "DEAD_LETTER_URL"), {"Ref": "Queue"})  # noqa: RUF024
    resources = {
        "SQS::Queue": {},
        "SNS::Topic": {},
        "IAM::Role": {"AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": []}},
        "DynamoDB::Table": {
            "BillingMode": "PAY_PER_REQUEST",
            "AttributeDefinitions": [{"AttributeName": name, "AttributeType": kind} for name, kind in types.items()],
            "KeySchema": [key(KEY, "HASH")],
            "GlobalSecondaryIndexes": [{**index, "Projection": {"ProjectionType": "KEYS_ONLY"}}],
        },
        "Lambda::Function": {
            "Code": {"S3Bucket": {"Fn::Sub": "${CodeBucket}-${AWS::Region}"}, "S3Key": "code.zip"},
            "Role": {"Fn::GetAtt": ["Role", "Arn"]},
            "Runtime": "python3.13",
            "Environment": {"Variables": {f"STALLWATCH_{name}": value for name, value in variables.items()}},
        },
    }
    template = {
        "Parameters": {"CodeBucket": {"Type": "String"}, "AppendRegionToBucket": {"Type": "String"}},
        "Resources": {k.split("::")[1]: {"Type": f"AWS::{k}", "Properties": each} for k, each in resources.items()},
        "Outputs": {"Check": {"Value": {"Ref": "Function"}, "Description": CHECK_FUNCTION_OUTPUT}},
    }
    return SimpleNamespace(template=json.dumps(template).encode(), archives={"code.zip": b"code"})


@pytest.fixture
def world(cli, monkeypatch):
    monkeypatch.setattr(rollout, "build_export", small_export)
    monkeypatch.setattr(stack_set, "POLL_EVERY", 0)
    Path("stallwatch.toml").write_text('resource_tags = { team = "ml" }')
    with serve() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        with Organization(server).serving_stack_sets() as organization:
            unit = organization.unit(organization.unit())
            yield SimpleNamespace(
                server=server,
                organization=organization,
                unit=unit,
                accounts=sorted(organization.account(unit) for _ in range(2)),
                roll_out=lambda *more: cli("rollout", "--ou", unit, "--to-region", ",".join(REGIONS), *more),
            )


def installation(world, account, region):
    return find_installation(Aws(boto3.Session(region_name=region, **keys_for(world.server, account))))


def test_a_rollout_is_made_upgraded_narrowed_and_removed(world, cli, monkeypatch):
    organization, s3, (first, second) = world.organization, boto3.client("s3"), world.accounts
    cli("rollout", "--yes").fails_with("give --ou and --to-region")
    world.roll_out().fails_with("give --yes")
    monkeypatch.setattr(sys, "stdin", Terminal("n\n"))
    assert (world.roll_out().code, organization.definition, s3.list_buckets()["Buckets"]) == (1, None, [])

    organization.refusing = {second}
    outcome = world.roll_out("--yes")
    assert (outcome.code, outcome.out.splitlines()) == (1, [f"{second} in {r}: Denied by a policy" for r in REGIONS])
    buckets = sorted(each["Name"] for each in s3.list_buckets()["Buckets"])
    for bucket, region in zip(buckets, REGIONS, strict=True):
        assert (s3.get_bucket_location(Bucket=bucket)["LocationConstraint"] or "us-east-1") == region
        assert s3.get_bucket_tagging(Bucket=bucket)["TagSet"] == organization.definition["Tags"] != []
        statements = json.loads(s3.get_bucket_policy(Bucket=bucket)["Policy"])["Statement"]
        allowed = [(each["Action"], each["Condition"]) for each in statements if each["Effect"] == "Allow"]
        assert allowed == [("s3:GetObject", {"StringEquals": {"aws:PrincipalOrgID": organization.id}})]

    organization.refusing, newcomer = set(), organization.account(world.unit)
    Path("stallwatch.toml").write_text("stop = true")
    assert "Stacks deployed: 6." in cli("rollout", "--yes").out
    assert all(installation(world, each, "eu-west-1").settings.stop for each in (first, second, newcomer))

    outcome = cli("rollout", "--to-region", "us-east-1", "--yes")
    assert (
        f"Delete, with what it has learned, the watchdog of each account under {world.unit}, in eu-west-1."
        in " ".join(outcome.err.split())
    )
    assert [each["Name"] for each in s3.list_buckets()["Buckets"]] == buckets[1:]

    organization.refusing = {first}
    assert (cli("rollout", "--remove", "--yes").code, len(s3.list_buckets()["Buckets"])) == (1, 1)
    organization.refusing = set()
    assert cli("rollout", "--remove", "--yes").code == 0
    assert (organization.definition, organization.stacks, s3.list_buckets()["Buckets"]) == (None, {}, [])

    organization.definition = {"Description": "Another team's"}
    cli("rollout", "--remove", "--yes").fails_with("not made by this command")


def buckets():
    return sorted(each["Name"] for each in boto3.client("s3").list_buckets()["Buckets"])


def test_a_closed_account_holds_up_neither_an_upgrade_nor_the_removal(world, cli):
    organization, (closed, other) = world.organization, world.accounts
    assert world.roll_out("--yes").code == 0
    organization.closed = {closed}
    outcome = cli("rollout", "--yes")
    assert (outcome.code, "Stacks deployed: 2." in outcome.out, f"{closed} is closed" in outcome.out) == (0, True, True)
    assert cli("rollout", "--remove", "--yes").code == 0
    assert (organization.definition, buckets()) == (None, [])
    functions = boto3.client("lambda", **keys_for(world.server, other)).list_functions()["Functions"]
    assert functions == []


def test_an_inoperable_stack_is_named_and_let_go_only_when_its_deletion_has_failed_twice(world, cli):
    organization, stuck = world.organization, world.accounts[0]
    assert world.roll_out("--yes").code == 0
    organization.stuck = {stuck}
    assert (cli("rollout", "--remove", "--yes").code, len(organization.stacks)) == (1, 2)
    outcome = cli("rollout", "--remove", "--yes")
    assert f"{stuck} in eu-west-1: its stack can't be deleted from here, and may still stop jobs" in outcome.words
    assert "are gone" not in outcome.words
    assert (outcome.code, organization.definition, buckets()) == (1, None, [])


def test_nothing_is_made_without_trusted_access_or_the_central_stack(world, cli):
    organization = world.organization
    organization.trusted = False
    world.roll_out("--yes").fails_with("aws cloudformation activate-organizations-access")
    organization.trusted = True
    for account in (ACCOUNT, world.accounts[0]):
        Path("stallwatch.toml").write_text(f'central_alerts = "{account}/us-west-2"')
        world.roll_out("--yes").fails_with("stallwatch export --central-for")
    assert (organization.definition, buckets()) == (None, [])
    world.server.functions[f"arn:aws:lambda:us-west-2:{account}:function:stallwatch-central"] = print
    assert world.roll_out("--yes").code == 0

    organization.denied = {"Invoke", "DescribeOrganizationsAccess"}
    outcome = cli("rollout", "--yes")
    assert (outcome.code, outcome.err.count("could not be checked")) == (0, 2)


def test_the_template_is_taken_from_the_home_region_even_if_no_stack_goes_there(world, cli):
    for _ in range(2):
        assert cli("rollout", "--ou", world.unit, "--to-region", "eu-west-1", "--yes").code == 0
    assert [name[-9:] for name in buckets()] == ["eu-west-1", "us-east-1"]
    assert (cli("rollout", "--remove", "--yes").code, buckets()) == (0, [])


def test_one_view_reads_and_pauses_every_deployment_and_names_those_it_misses(world, cli, monkeypatch):
    (first, second), regions = world.accounts, ("--region", "eu-west-1", "--region", "us-east-1")
    everywhere = ("--role", "Viewer", "--organization", world.organization.id, *regions)
    assert world.roll_out("--yes").code == 0
    places = {
        (account, region): installation(world, account, region) for account in world.accounts for region in REGIONS
    }
    for place, name in (((first, "eu-west-1"), "bert"), ((second, "us-east-1"), "llama")):
        sagemaker = world.server.services(*place)[0]
        track(places[place], {"TrainingJobName": sagemaker.create(training_request(name)).name})

    outcome = cli("status", "--json", *everywhere)
    jobs = [(each["job"], each["account"], each["region"]) for each in outcome.objects if "job" in each]
    assert (outcome.code, jobs) == (0, [("bert", first, "eu-west-1"), ("llama", second, "us-east-1")])
    # The management account has no watchdog, which is said and is no fault.
    assert [(each["account"], each["not_deployed"]) for each in outcome.objects[2:]] == [(ACCOUNT, True)] * 2

    for (account, region), each in places.items():
        times = dict.fromkeys(("training_since", "stalled_since", "stalled_until", "found_at"), time.time() - 60)
        file_incident(
            each.table, Incident(run="run#a#1", number=1, account=account, region=region, currency="USD", **times)
        )
    report = cli("incidents", "--json", *everywhere).objects[0]
    assert (report["complete"], sorted((each["account"], each["region"]) for each in report["incidents"])) == (
        True,
        [*places],
    )

    profiles = {"one": first, "again": first, "two": second}
    sections = (
        f"[profile {name}]\n" + "".join(f"{k}={v}\n" for k, v in keys_for(world.server, account).items())
        for name, account in profiles.items()
    )
    Path("config").write_text("".join(sections))
    monkeypatch.setenv("AWS_CONFIG_FILE", "config")
    outcome = cli("status", "--profile", "one,again", "--profile", "two", "--profile", "gone", *regions)
    assert (outcome.code, outcome.out.count("bert"), outcome.out.count("llama")) == (1, 1, 1)
    assert outcome.out.splitlines()[-1].startswith("gone: there is no AWS profile 'gone'")
    assert "reached: 4. Missed: 1" in outcome.err

    outcome = cli("incidents", "--html", "part.html", "--json", "--profile", "one,again,gone", *regions)
    assert (outcome.code, outcome.objects[0]["complete"], outcome.objects[0]["totals"]["incidents"]) == (1, False, 2)
    assert "gone: there is no AWS profile" in Path("part.html").read_text("utf-8")

    with monkeypatch.context() as patch:
        refuse_role(patch, second)
        outcome = cli("pause", *everywhere)
    assert (outcome.code, outcome.out.count(second)) == (1, 1)
    assert {place for place, each in places.items() if paused_since(each.table)} == {(first, r) for r in REGIONS}

    by_unit = ("--role", "Viewer", "--organization", world.organization.root, "--region", "eu-west-1")
    outcome = cli("doctor", "--json", *by_unit)
    paused = {each["account"]: "paused" in json.dumps(each["checks"]) for each in outcome.objects if "checks" in each}
    assert (outcome.code, paused) == (3, {first: True, second: False})
    assert cli("resume", *by_unit).code == 0
    assert [place for place, each in places.items() if paused_since(each.table)] == [(first, "us-east-1")]
    assert cli("pause", "--stack", "Mistyped", *by_unit).code == 1


def submit(world, account, region, name):
    return world.server.services(account, region)[0].create(training_request(name))


def refuse_role(monkeypatch, account):
    def refuse(client, operation, params, through=BaseClient._make_api_call):
        if account in params.get("RoleArn", ""):
            raise ClientError({"Error": {"Code": "AccessDenied", "Message": "no\nway"}}, operation)
        return through(client, operation, params)

    monkeypatch.setattr(BaseClient, "_make_api_call", refuse)


def test_a_command_about_one_job_finds_it_among_the_accounts_and_never_guesses(world, cli, monkeypatch):
    first, second = world.accounts
    everywhere = ("--role", "Viewer", "--organization", world.unit, "--region", ",".join(REGIONS))
    for account, region, name in (
        (second, "eu-west-1", "bert"),
        *((each, "us-east-1", "twin") for each in world.accounts),
    ):
        submit(world, account, region, name)

    def snoozed(account, region, name):
        session = boto3.Session(region_name=region, **keys_for(world.server, account))
        return "stallwatch:snooze-until" in find_job(Aws(session), name).tags

    told = cli("explain", "bert", "--json", *everywhere).json
    assert (told["job"], told["account"], told["region"]) == ("bert", second, "eu-west-1")
    assert (cli("snooze", "bert", "2h", *everywhere).code, snoozed(second, "eu-west-1", "bert")) == (0, True)
    cli("snooze", "absent", "2h", *everywhere).fails_with("there is no training job absent")

    arn = f"arn:aws:sagemaker:us-east-1:{second}:training-job/twin"
    cli("snooze", "twin", "2h", *everywhere).fails_with(arn)
    assert cli("snooze", arn, "2h", *everywhere).code == 0
    assert [snoozed(each, "us-east-1", "twin") for each in world.accounts] == [False, True]

    assert world.roll_out("--yes").code == 0
    assert "are now normal" in cli("expect", "bert", "1h", *everywhere).words
    assert "Pauses of 1 h are no longer" in cli("expect", "bert", "--undo", *everywhere).words

    refuse_role(monkeypatch, first)
    outcome = cli("snooze", "bert", "--end", *everywhere)
    assert (outcome.code, first in outcome.err, snoozed(second, "eu-west-1", "bert")) == (1, True, False)


def test_a_backtest_covers_each_account_and_names_those_it_misses(world, cli, monkeypatch):
    first, second = world.accounts
    everywhere = ("--role", "Viewer", "--organization", world.organization.id, "--region", "eu-west-1")
    # The loopback server has no price list.
    monkeypatch.setattr(backtester, "look_up_price", lambda *_: None)
    for account in world.accounts:
        submit(world, account, "eu-west-1", "twin")
    outcome = cli("backtest", "--json", "--keep", "kept", "--html", "all.html", *everywhere)
    tested = {each["account"]: [job["job"] for job in each["jobs"]] for each in outcome.objects}
    assert (outcome.code, tested) == (0, {first: ["twin"], second: ["twin"], ACCOUNT: []})
    assert len(list(Path("kept").glob("*-eu-west-1/twin.jsonl"))) == 2
    assert all(f"twin, {each} in eu-west-1" in Path("all.html").read_text("utf-8") for each in world.accounts)

    refuse_role(monkeypatch, first)
    Path("stallwatch.toml").write_text('policies = [{ name = "slip", match = { job_names = "a_b" } }]')
    outcome = cli("backtest", "--name", "other", *everywhere)
    assert "In policy 'slip': job_names: 'a_b' can match no job" in outcome.err
    assert (outcome.code, f"Every job of {first}" in outcome.words) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["status", "--role", "Viewer"], "give both"),
        (["pause", "--role", "arn:aws:iam::1:role/x", "--organization", "o-1234567890"], "not a role's name"),
        (["doctor", "--role", "Viewer", "--organization", "Research"], "not the id of an organization"),
        (["status", "job", "--watch", "--region", "us-east-1,eu-west-1"], "one profile and region"),
        (["rollout", "--ou", "Research"], "not the id of a unit"),
        (["rollout", "--remove", "--to-region", "us-east-1"], "removes everything"),
    ],
)
def test_a_slip_is_named_before_any_call(cli, arguments, cause):
    cli(*arguments).fails_with(cause, code=2)


def test_export_writes_its_files_and_replaces_only_its_own_old_zip(cli, monkeypatch):
    made = SimpleNamespace(template=b"{}", archives={f"stallwatch-{'1' * 16}.zip": b"code"}, fits_inline=False)
    monkeypatch.setattr(export, "build_export", lambda *_: made)
    cli("export", "--output", "out").fails_with("stallwatch.toml")
    Path("stallwatch.toml").write_text("")
    cli("export", "--output", "stallwatch.toml").fails_with("is a file")
    Path("out").mkdir()
    for name in (f"stallwatch-{'0' * 16}.zip", "stallwatch-mine.zip"):
        Path("out", name).touch()
    assert "too long to pass inline" in cli("export", "--output", "out").words
    assert {path.name for path in Path("out").iterdir()} == {*made.archives, "stallwatch-mine.zip", "template.json"}
