import csv
import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from stallwatch import Settings
from stallwatch.model.incident import Incident
from stallwatch.model.job import InstanceGroup
from stallwatch.model.units import DAY, HOUR
from stallwatch.store.incidents import file_incident
from stallwatch_sandbox import EMAIL, Sandbox
from tests.faults.fleet import table_of

MANUAL = (Path(__file__).parents[2] / "docs" / "incidents.md").read_text("utf-8")


@pytest.fixture
def world(cli):
    with Sandbox(Settings(email=EMAIL, stop=True)) as sandbox:
        yield sandbox


def file(world, job, ending="stopped", days_ago=1, **changes):
    """Two instances at $10 an hour in all, which trained for 3 hours of their 24 and then stalled for one."""
    at = world.now - days_ago * DAY
    incident = Incident(
        run=f"run#{job}#1",
        number=1,
        account="012345678901",
        region="us-east-1",
        training_since=at - 3 * HOUR,
        stalled_since=at,
        stalled_until=at + HOUR,
        found_at=at,
        alerted_at=at,
        ending=ending,
        instances=(InstanceGroup("ml.g5.2xlarge", 2),),
        hourly_price=10,
        currency="USD",
        max_runtime=DAY,
    )
    file_incident(table_of(world), replace(incident, **changes))


def test_the_manual_shows_the_real_output_and_every_key(world, cli, train):
    limit = {"instance_type": "ml.p5.48xlarge", "StoppingCondition": {"MaxRuntimeInSeconds": 86400}}
    train(world, "bert-base", until=900, tags={"owner": "ada"}, **limit)
    train(world, "resnet-50", until=300, again=1500, tags={"owner": "grace"})
    world.run_until(3600)
    command, _, shown = re.search(r"```console\n(.*?)```", MANUAL, re.S)[1].partition("\n")
    output = cli(*command.split()[2:]).out
    assert [line.rstrip() for line in output.splitlines()][: shown.count("\n")] == shown.splitlines(), output
    for line in re.search(r"```sh\n(.*?)```", MANUAL, re.S)[1].splitlines():
        assert cli(*shlex.split(line)[1:]).code == 0, line
    report = cli("incidents", "--json").json
    assert {*report, *report["totals"], *report["incidents"][0]} <= set(re.findall(r"`(\w+)`", MANUAL))


def test_unknown_prices_and_other_currencies_are_not_added_up(world, cli):
    file(world, "dollars", owner="ada")
    file(world, "yuan", currency="CNY", hourly_price=70)
    file(world, "no-price", hourly_price=None)
    file(world, "spot", spot=True)
    file(world, "prepaid", training_plan=True)
    file(world, "by-hand", "ended_by_person", restarted_as="by-hand-r1")
    report = cli("incidents", "--json").json
    totals = report["totals"]
    assert (totals["spent"], totals["unpriced_incidents"]) == ({"CNY": 70, "USD": 20}, 3)
    assert (totals["instance_hours"], totals["unpriced_instance_hours"]) == (12, 6)
    assert (totals["saved_at_most"], totals["stops_without_bound"]) == ({"CNY": 1400, "USD": 400}, 1)
    assert [(each["owner"], each["spent"]) for each in report["by_owner"]] == [
        (None, {"CNY": 70, "USD": 10}),
        ("ada", {"USD": 10}),
    ]
    words = cli("incidents").words
    assert "Spent while stalled: 70.00 CNY and $20.00." in words
    assert "leaves out 3 incidents with no known price (6.0 instance-hours). The bound leaves out 1 stop" in words


def test_the_share_that_recovered_is_of_alerts_whose_outcome_is_known(world, cli):
    for ending in ("recovered", "stopped", "failed", "of_a_later_release", "open", "unknown"):
        file(world, ending.replace("_", "-"), ending)
    file(world, "never-alerted", "recovered", alerted_at=None)
    assert "recovered after 1 of 4 alerts (25%)" in cli("incidents").words


def test_families_that_share_a_name_stay_apart(world, cli):
    for job, family in (("train-1", "aaaaaaaa"), ("train-2", "aaaaaaaa"), ("train-3", "bbbbbbbb")):
        file(world, job, family=family, family_name="train")
    groups = cli("incidents", "--json").json["by_family"]
    assert [(each["name"], each["incidents"]) for each in groups] == [("train (aaaaaa)", 2), ("train (bbbbbb)", 1)]


def test_a_period_reads_its_own_rows_and_no_others(world, cli):
    for day in range(390):
        file(world, f"day-{day}", days_ago=day + 0.375)
    calls = world.record_calls(outside=True)
    february = cli("incidents", "--since", "2026-02-01", "--until", "2026-03-01", "--json").json["incidents"]
    assert (february[0]["found_at"], february[-1]["found_at"]) == ("2026-02-28T00:00:00Z", "2026-02-01T00:00:00Z")
    query, batch = (call for call in calls if call.name.startswith("dynamodb:"))
    assert (query.name, len(batch.params["RequestItems"][world.deployment.table]["Keys"])) == ("dynamodb:Query", 28)
    assert cli("incidents", "--since", "397d", "--json").json["totals"]["incidents"] == 390
    assert "380 older ones are not shown" in cli("incidents", "--since", "397 days").words


def test_users_text_stays_text(world, cli):
    converted = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "1e5", "2026-03-02", "mar-1", "TRUE", "\uff1d1"]
    others = {"marketing-1": "marketing-1", 'é,"x"': 'é,"x"', "a;=1\r\n=2": "a;'=1\\r =2"}
    markup = "<script>x</script>[red]\x1b[2J"
    for number, text in enumerate([*converted, *others]):
        file(world, f"job-{number}", days_ago=number + 1, policy=text, owner=markup, family="f", family_name=markup)
    outcome = cli("incidents", "--csv", "out.csv", "--html", "out.html")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    with open("out.csv", encoding="utf-8-sig", newline="") as saved:
        rows = list(csv.DictReader(saved))
    assert [row["policy"] for row in rows] == [*(f"'{text}".replace("\t", " ") for text in converted), *others.values()]
    assert (rows[0]["account"], rows[0]["spent"], rows[0]["ended_at"]) == ("'012345678901", "10.0", "")
    page = Path("out.html").read_text("utf-8")
    assert ("<script" in page, "&lt;script&gt;x" in page, "\x1b" in page + outcome.out) == (False, True, False)


def test_an_empty_record_says_so_in_every_form(world, cli):
    assert "No incident was recorded." in cli("incidents", "--csv", "out.csv", "--html", "out.html").out
    assert len(Path("out.csv").read_text("utf-8").splitlines()) == 1
    assert "No incident was recorded." in Path("out.html").read_text("utf-8")
    assert cli("incidents", "--json").json["totals"]["recovered_share"] is None


@pytest.mark.parametrize(
    ("arguments", "cause", "code"),
    [
        (["--since", "30"], "neither a duration", 2),
        (["--since", "last month"], "neither a duration", 2),
        (["--since", "500d"], "kept for 13 months", 2),
        (["--since", "2999-01-01"], "not before now", 2),
        (["--since", "2d", "--until", "3d"], "not before '3d'", 2),
        (["--csv", "same", "--html", "./same"], "its own file", 2),
        (["--csv", "nowhere/out.csv"], "there is no folder", 1),
    ],
)
def test_a_slip_is_named_before_any_call(cli, arguments, cause, code):
    cli("incidents", *arguments).fails_with(cause, code)


def test_totals_go_by_account_and_policy_too_and_count_the_mistakes(world, cli):
    file(world, "a", policy="vision", mistake=True)
    file(world, "b", policy="vision")
    file(world, "c", account="111122223333", ending="recovered")
    report = cli("incidents", "--json", "--html", "all.html").json
    for title, first, second in (("account", "012345678901", "111122223333"), ("policy", "vision", None)):
        found = [(each[title], each["incidents"], each["mistakes"], each["spent"]) for each in report[f"by_{title}"]]
        assert found == [(first, 2, 1, {"USD": 20}), (second, 1, 0, {"USD": 10})]
    assert report["totals"]["mistakes"] == 1
    shown, page = cli("incidents").words, Path("all.html").read_text("utf-8")
    assert all(each in shown for each in ("1 stop was marked as a mistake", "ACCOUNT INCIDENTS", "POLICY", "MISTAKES"))
    assert all(each in page for each in ("1 stop was marked as a mistake", "By account", "By policy", "(a mistake)"))
    # A phone shows no row of headings, so each figure must bear its own.
    assert 'data-label="Spent">$20.00<' in page
