"""`stallwatch explain`"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from stallwatch.alerts.cause import host_table
from stallwatch.client.locate import DEFAULT_STACK
from stallwatch.config.sources import SOURCES
from stallwatch_cli import options, remote_debugging
from stallwatch_cli.account import open_account
from stallwatch_cli.errors import CommandError
from stallwatch_cli.explanation import Explanation, explanation_of
from stallwatch_cli.render.log_rules import rule_label
from stallwatch_cli.render.paragraphs import VERDICT_STYLES, paragraph, verbatim, working
from stallwatch_cli.render.terminal import console, print_json
from stallwatch_cli.snapshot import find_setup, take_snapshot

JSON_VERSION = 1
_INDENT = 17
_JOB_ARN = re.compile(
    rf"arn:aws[a-z-]*:sagemaker:(?P<region>{options.REGION_NAME}):(?P<account>\d{{12}}):training-job/(?P<name>.+)"
)


def explain(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The training job's name or ARN.")],
    settings_file: Annotated[
        Path | None, typer.Option("--settings", metavar="FILE", help="The settings to use if nothing is deployed.")
    ] = None,
    as_json: options.AsJson = False,
    stack: Annotated[
        str | None, typer.Option("--stack", metavar="NAME", help=options.STACK_HELP, show_default=DEFAULT_STACK)
    ] = None,
    profile: options.Profile = None,
    region: options.Region = None,
) -> None:
    """Read one job's evidence now, and say what follows from it. Needs no deployment."""
    arn = _JOB_ARN.fullmatch(job.strip())
    if arn and region and options.region_name(region) != arn["region"]:
        raise CommandError(f"--region is {region}, but the job's ARN is in {arn['region']}")
    if not arn and job.strip().startswith("arn:"):
        raise CommandError(f"{job!r} is not a training job's ARN, which ends in :training-job/NAME")
    aws = open_account(profile, arn["region"] if arn else region)
    with working("Looking for the deployment"):
        setup = find_setup(aws, stack, settings_file)
    snapshot = take_snapshot(aws, setup, arn["name"] if arn else job)
    if arn and (account := snapshot.decision.situation.job.account) != arn["account"]:
        raise CommandError(f"the job's ARN is in account {arn['account']}, but these credentials are for {account}")
    told = explanation_of(snapshot)
    if as_json:
        print_json({"version": JSON_VERSION, **asdict(told)})
    else:
        _print(console(), told)


def _print(out: Console, told: Explanation) -> None:
    verbatim(out, told.job, style="bold")
    style = f"bold {VERDICT_STYLES.get(told.verdict, '')}"
    paragraph(out, f"{told.verdict}: {told.reason}", indent=_INDENT, label="  Verdict", style=style)
    state = ", ".join(dict.fromkeys((told.job_status, told.phase)))
    lines = {
        "SageMaker": state,
        "Stopped for": told.stop_reason,
        "Failure": told.failure_reason,
        "Owner": told.owner,
        "Policy": told.policy_reason,
        "Rule": told.rule,
        "Next": told.next,
    }
    for label, text in lines.items():
        if text:
            paragraph(out, text, indent=_INDENT, label=f"  {label}")
    _lines(out, "Cause", told.diagnosis)
    _section(out, "Findings", [f"{each.kind}: {each.reason}" for each in told.findings])
    _section(out, "Bear in mind", told.caveats)
    _section(out, "Problems", [each for each in told.problems if each not in {found.reason for found in told.findings}])
    if told.evidence:
        _heading(out, "Evidence")
    for each in told.evidence:
        paragraph(out, each.finding, indent=_INDENT, label=f"  {SOURCES[each.source].label}", style="")
        if each.location:
            verbatim(out, each.location, indent=_INDENT, style="dim")
    _lines(out, "Each host (100% is one GPU or core)", host_table(told.hosts))
    _section(out, "Known pauses", told.pauses)
    labels = [rule_label(rule) for rule in told.log_rules]
    graded = [f"{label:{max(map(len, labels))}} | {line}" for label, line in zip(labels, told.log_lines, strict=True)]
    _lines(out, "Last log lines, each with the rule that graded it", graded)
    _section(out, "What to do", told.advice)
    _lines(out, f"For a shell on {told.suspects[0] if told.suspects else 'algo-1'}", told.shell)
    if told.shell:
        paragraph(out, remote_debugging.NEEDS, indent=2)
    _heading(out, "Settings (all others are at their defaults)")
    indent = max(_INDENT, *(len(setting.name) + 4 for setting in told.settings))
    for setting in told.settings:
        paragraph(out, f"{setting.value} ({setting.origin})", indent=indent, label=f"  {setting.name}", style="")
    _section(out, "Cost", told.cost)
    _lines(out, "To see its curves", [told.tensorboard] if told.tensorboard else [])


def _lines(out: Console, title: str, lines: Sequence[str]) -> None:
    """Unwrapped, so that a command or a log line can be copied whole."""
    if lines:
        _heading(out, title)
    for line in lines:
        verbatim(out, line, indent=2)


def _heading(out: Console, title: str) -> None:
    out.print()
    verbatim(out, title, style="bold")


def _section(out: Console, title: str, items: Sequence[str]) -> None:
    if items:
        _heading(out, title)
    for item in items:
        paragraph(out, item, indent=4, label="  -", style="")
