"""One service-managed stack set. Each change is waited for, and its failures are noted."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stallwatch.aws.clients import Aws
from stallwatch.config.deployment import BUCKET_PARAMETER, PER_REGION_PARAMETER
from stallwatch_cli.errors import CommandError

DESCRIPTION = "Stallwatch, as deployed by stallwatch rollout"
POLL_EVERY = 10
# One account's refusal must not keep the watchdog from the others. CloudFormation then calls the operation a success
# whatever happened, so each account's result is read.
_PREFERENCES = {"RegionConcurrencyType": "PARALLEL", "MaxConcurrentPercentage": 100, "FailureTolerancePercentage": 100}
# CloudFormation lets go of an instance in either state only if it may leave the stack where it is.
_CLOSED, _INOPERABLE = "SKIPPED_SUSPENDED_ACCOUNT", "INOPERABLE"


class Target(NamedTuple):
    unit: str
    region: str


class StackSet:
    def __init__(self, aws: Aws, name: str, *, delegated: bool) -> None:
        self._client: Any = aws.session.client("cloudformation")
        self._which = {"StackSetName": name, "CallAs": "DELEGATED_ADMIN" if delegated else "SELF"}
        self._failures: list[tuple[tuple[str, str] | None, str]] = []
        self._closed: set[str] = set()
        # The account and region of each stack that was left behind in an account that is still open.
        self.abandoned: set[tuple[str, str]] = set()

    @property
    def failures(self) -> list[str]:
        """Those that another try may mend."""
        return [
            f"{place[0]} in {place[1]}: {why}" if place else why
            for place, why in self._failures
            if not (place and (place[0] in self._closed or place in self.abandoned))
        ]

    @property
    def closed_accounts(self) -> list[str]:
        return sorted(self._closed)

    def has_trusted_access(self) -> bool:
        return bool(self._client.describe_organizations_access(CallAs=self._which["CallAs"])["Status"] == "ENABLED")

    def targets(self) -> set[Target] | None:
        """None if there is no such stack set."""
        try:
            described = self._client.describe_stack_set(**self._which)["StackSet"]
        except self._client.exceptions.StackSetNotFoundException:
            return None
        if described.get("Description") != DESCRIPTION:
            name = self._which["StackSetName"]
            raise CommandError(f"the stack set {name} was not made by this command; choose another --stack")
        listed = self._summaries(self._client.list_stack_set_auto_deployment_targets)
        targets = {Target(each["OrganizationalUnitId"], region) for each in listed for region in each["Regions"]}
        # A stack whose deletion failed may outlive its target.
        return targets | {Target(each["OrganizationalUnitId"], each["Region"]) for each in self.instances()}

    def define(self, template_url: str, bucket_stem: str, tags: Sequence[Mapping[str, str]], *, exists: bool) -> None:
        parameters = {BUCKET_PARAMETER: bucket_stem, PER_REGION_PARAMETER: "true"}
        definition = {
            "Description": DESCRIPTION,
            "TemplateURL": template_url,
            "Parameters": [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
            "Capabilities": ["CAPABILITY_IAM"],
            "Tags": tags,
            "PermissionModel": "SERVICE_MANAGED",
            "AutoDeployment": {"Enabled": True, "RetainStacksOnAccountRemoval": False},
        }
        if exists:
            self._operate(self._client.update_stack_set, **definition)
        else:
            self._client.create_stack_set(**self._which, **definition)

    def add(self, targets: set[Target]) -> None:
        for batch in _batches(targets):
            self._operate(self._client.create_stack_instances, **batch)

    def withdraw(self, targets: set[Target]) -> None:
        if not targets:
            return
        failed_before = {_place(each) for each in self.instances() if _status(each) == _INOPERABLE}
        for batch in _batches(targets):
            self._operate(self._client.delete_stack_instances, **batch, RetainStacks=False)
        kept: defaultdict[Target, list[str]] = defaultdict(list)
        for each in self.instances():
            target = Target(each["OrganizationalUnitId"], each["Region"])
            hopeless = _status(each) == _INOPERABLE and _place(each) in failed_before
            if target in targets and (hopeless or _status(each) == _CLOSED):
                kept[target].append(each["Account"])
                self.abandoned |= {_place(each)} if hopeless else set()
        for (unit, region), accounts in kept.items():
            chosen = {"OrganizationalUnitIds": [unit], "Accounts": accounts, "AccountFilterType": "INTERSECTION"}
            self._operate(
                self._client.delete_stack_instances, DeploymentTargets=chosen, Regions=[region], RetainStacks=True
            )

    def instances(self) -> list[dict[str, Any]]:
        return list(self._summaries(self._client.list_stack_instances))

    def delete(self) -> None:
        self._client.delete_stack_set(**self._which)

    def _operate(self, start: Any, **arguments: object) -> None:
        which = {"OperationId": start(**self._which, **arguments, OperationPreferences=_PREFERENCES)["OperationId"]}
        while True:
            operation = self._client.describe_stack_set_operation(**self._which, **which)["StackSetOperation"]
            if operation["Status"] not in ("QUEUED", "RUNNING", "STOPPING"):
                break
            time.sleep(POLL_EVERY)
        self._closed |= {each["Account"] for each in self.instances() if _status(each) == _CLOSED}
        self._failures += [
            (_place(each), each.get("StatusReason") or each["Status"])
            for each in self._summaries(self._client.list_stack_set_operation_results, **which)
            if each["Status"] != "SUCCEEDED"
        ]
        if operation["Status"] != "SUCCEEDED":
            why = operation.get("StatusReason") or "no reason was given"
            self._failures.append((None, f"The operation {which['OperationId']} ended as {operation['Status']}: {why}"))

    def _summaries(self, call: Any, **arguments: str) -> Iterator[dict[str, Any]]:
        # botocore has no paginator for the targets.
        while True:
            page = call(**self._which, **arguments)
            yield from page["Summaries"]
            if not page.get("NextToken"):
                return
            arguments["NextToken"] = page["NextToken"]


def _place(summary: Mapping[str, Any]) -> tuple[str, str]:
    return summary["Account"], summary["Region"]


def _status(instance: Mapping[str, Any]) -> str:
    return str(instance.get("StackInstanceStatus", {}).get("DetailedStatus") or instance.get("Status"))


def _batches(targets: set[Target]) -> Iterator[dict[str, object]]:
    """A call covers each of its units in each of its regions."""
    units_by_regions: dict[tuple[str, ...], list[str]] = {}
    for unit in sorted({target.unit for target in targets}):
        regions = tuple(sorted(target.region for target in targets if target.unit == unit))
        units_by_regions.setdefault(regions, []).append(unit)
    for regions, units in units_by_regions.items():
        yield {"DeploymentTargets": {"OrganizationalUnitIds": units}, "Regions": list(regions)}
