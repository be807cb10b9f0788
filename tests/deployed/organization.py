"""An organization on the loopback server, and a stand-in for StackSets.

moto's own hides its stacks from their accounts, ignores units when it deletes, and changes nothing on an update.
"""

import uuid
from contextlib import contextmanager
from itertools import count
from unittest import mock
from urllib.parse import urlsplit

import boto3
from botocore.client import BaseClient
from botocore.validate import validate_parameters
from moto.cloudformation.models import cloudformation_backends

from stallwatch_sandbox.services.base import ACCOUNT, AwsError, Service, page
from tests.deployed import cloudformation_gaps


class Organization(Service):
    def __init__(self, server):
        self.client = boto3.client("organizations", endpoint_url=server.url)
        self.id = self.client.create_organization(FeatureSet="ALL")["Organization"]["Id"]
        self.root = self.client.list_roots()["Roots"][0]["Id"]
        self.members, self.numbers = {}, count()
        self.definition, self.targets, self.stacks, self.operations = None, set(), {}, {}
        # Accounts in which every change fails.
        self.refusing = set()
        # Accounts that every operation skips, and those in which a deletion fails and leaves the stack inoperable.
        self.closed, self.stuck = set(), set()
        self.statuses, self.trusted, self.functions = {}, True, server.functions
        # What the caller's own policies do not allow.
        self.denied = set()

    def unit(self, parent=None):
        made = self.client.create_organizational_unit(ParentId=parent or self.root, Name=f"unit{next(self.numbers)}")
        return made["OrganizationalUnit"]["Id"]

    def account(self, unit):
        name = f"account{next(self.numbers)}"
        made = self.client.create_account(AccountName=name, Email=f"{name}@example.com")["CreateAccountStatus"]
        self.client.move_account(AccountId=made["AccountId"], SourceParentId=self.root, DestinationParentId=unit)
        self.members[made["AccountId"]] = unit
        if self.definition and self.definition["AutoDeployment"]["Enabled"]:
            for region in (region for target, region in self.targets if target == unit):
                self._apply(made["AccountId"], region)
        return made["AccountId"]

    @contextmanager
    def serving_stack_sets(self):
        through_http = BaseClient._make_api_call

        def call(client, operation, params):
            of_stack_sets = "StackSet" in operation or "StackInstance" in operation
            if not (of_stack_sets or operation == "DescribeOrganizationsAccess" or "DryRun" in params.values()):
                return through_http(client, operation, params)
            validate_parameters(params, client.meta.service_model.operation_model(operation).input_shape)
            try:
                if operation in self.denied:
                    raise AwsError("AccessDeniedException", "because no identity-based policy allows the action")
                if of_stack_sets and self.definition is None and operation != "CreateStackSet":
                    raise AwsError("StackSetNotFoundException")
                if "TemplateURL" in params and f"-{client.meta.region_name}/" not in params["TemplateURL"]:
                    raise AwsError("ValidationError", "S3 error: The bucket must be addressed using its endpoint")
                return self.serve(operation, params)
            except AwsError as error:
                response = {"Error": {"Code": error.code, "Message": error.message}}
                raise client.exceptions.from_code(error.code)(response, operation) from None

        with mock.patch.object(BaseClient, "_make_api_call", call), cloudformation_gaps.mended():
            yield self

    @property
    def template(self):
        _, bucket, key = urlsplit(self.definition["TemplateURL"]).path.split("/")
        return cloudformation_gaps.code_object(ACCOUNT, "aws", {"S3Bucket": bucket, "S3Key": key}).value.decode()

    def api_invoke(self, params):
        """Another account's function that does not exist is refused like one that does not admit the caller."""
        if params["FunctionName"] in self.functions:
            return {"StatusCode": 204}
        if f":{ACCOUNT}:" in params["FunctionName"]:
            raise AwsError("ResourceNotFoundException", "Function not found")
        raise AwsError("AccessDeniedException", "because no resource-based policy allows the action")

    def api_describe_organizations_access(self, params):
        return {"Status": "ENABLED" if self.trusted else "DISABLED"}

    def api_create_stack_set(self, params):
        if not self.trusted:
            raise AwsError("ValidationError", "You must enable organizations access to operate a service managed set")
        assert self.definition is None
        self.definition = params
        return {}

    def api_describe_stack_set(self, params):
        return {"StackSet": self.definition}

    def api_update_stack_set(self, params):
        self.definition = params
        return self._operate(self._apply, list(self.stacks))

    def api_create_stack_instances(self, params):
        self.targets |= self._targets(params)
        return self._operate(self._apply, self._places(params))

    def api_delete_stack_instances(self, params):
        self.targets -= self._targets(params)
        places, chosen = [place for place in self._places(params) if place in self.stacks], params["DeploymentTargets"]
        if "Accounts" in chosen:
            assert chosen["AccountFilterType"] == "INTERSECTION"
            places = [place for place in places if place[0] in chosen["Accounts"]]
        return self._operate(self._release if params["RetainStacks"] else self._delete, places)

    def api_delete_stack_set(self, params):
        if self.stacks:
            raise AwsError("StackSetNotEmptyException")
        self.definition = None
        return {}

    def api_describe_stack_set_operation(self, params):
        operation = self.operations[params["OperationId"]]
        operation["looks"] += 1
        return {"StackSetOperation": {"Status": "RUNNING" if operation["looks"] == 1 else "SUCCEEDED"}}

    def api_list_stack_set_operation_results(self, params):
        return self._page(self.operations[params["OperationId"]]["results"], params)

    def api_list_stack_set_auto_deployment_targets(self, params):
        return self._page([{"OrganizationalUnitId": u, "Regions": [r]} for u, r in sorted(self.targets)], params)

    def api_list_stack_instances(self, params):
        listed = [
            {
                "Account": account,
                "Region": region,
                "OrganizationalUnitId": self.members[account],
                "StackInstanceStatus": {"DetailedStatus": self.statuses.get((account, region), "SUCCEEDED")},
            }
            for account, region in self.stacks
        ]
        return self._page(listed, params)

    def _page(self, items, params):
        return page(items, params.get("NextToken"), 1, "Summaries")

    def _targets(self, params):
        return {
            (u, region) for u in params["DeploymentTargets"]["OrganizationalUnitIds"] for region in params["Regions"]
        }

    def _places(self, params):
        return [
            (a, region) for u, region in sorted(self._targets(params)) for a in self.members if self.members[a] == u
        ]

    def _operate(self, change, places):
        if any(operation["looks"] < 2 for operation in self.operations.values()):
            raise AwsError("OperationInProgressException")
        results, id = [], str(len(self.operations))
        for account, region in places:
            outcome = {"Status": "FAILED", "StatusReason": "Denied by a policy"}
            if account in self.closed and change != self._release:
                self.statuses[account, region] = "SKIPPED_SUSPENDED_ACCOUNT"
                outcome = {"Status": "CANCELLED", "StatusReason": "The account is suspended"}
            elif account in self.stuck and change == self._delete:
                self.statuses[account, region] = "INOPERABLE"
            elif account not in self.refusing:
                change(account, region)
                outcome = {"Status": "SUCCEEDED"}
            elif change == self._apply:
                self.stacks.setdefault((account, region), None)
            results.append({"Account": account, "Region": region, **outcome})
        self.operations[id] = {"looks": 0, "results": results}
        return {"OperationId": id}

    def _apply(self, account, region):
        backend, parameters = cloudformation_backends[account][region], self.definition["Parameters"]
        if name := self.stacks.get((account, region)):
            backend.update_stack(name, self.template, None, parameters, None)
            return
        name = self.stacks[account, region] = f"StackSet-{self.definition['StackSetName']}-{uuid.uuid4()}"
        backend.create_stack(name, self.template, {each["ParameterKey"]: each["ParameterValue"] for each in parameters})

    def _release(self, account, region):
        del self.stacks[account, region]

    def _delete(self, account, region):
        if name := self.stacks.pop((account, region)):
            cloudformation_backends[account][region].delete_stack(name)
