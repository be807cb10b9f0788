"""The deployed stack and its check function, as far as the command line reads them, and Invoke."""

from __future__ import annotations

import io
import json
from collections.abc import Callable

from stallwatch.config.deployment import Deployment
from stallwatch.config.packed_policies import for_template, pack
from stallwatch.config.version import VERSION, VERSION_OUTPUT
from stallwatch_sandbox.services.base import AwsError, Json, Service, clone


class Lambda(Service):
    def __init__(self) -> None:
        self.functions: dict[str, Json] = {}
        self.invokable: dict[str, Callable[[Json], tuple[object, BaseException | None]]] = {}
        """Each gives the function's result, and what ended it if it failed."""

    def api_invoke(self, params: Json) -> Json:
        if params["FunctionName"] not in self.invokable:
            raise AwsError("ResourceNotFoundException", f"Function not found: {params['FunctionName']}", 404)
        result, error = self.invokable[params["FunctionName"]](json.loads(params["Payload"]))
        result = {"errorMessage": str(error)} if error else result
        failed = {"FunctionError": "Unhandled"} if error else {}
        return {"StatusCode": 200, "Payload": io.BytesIO(json.dumps(result).encode()), **failed}

    def api_get_function_configuration(self, params: Json) -> Json:
        if params["FunctionName"] not in self.functions:
            raise AwsError("ResourceNotFoundException", f"Function not found: {params['FunctionName']}", 404)
        configuration: Json = clone(self.functions[params["FunctionName"]])
        return configuration


class CloudFormation(Service):
    def __init__(self, functions: Lambda) -> None:
        self._functions = functions.functions
        self.stacks: dict[str, Json] = {}
        self.templates: dict[str, Json] = {}

    def add(self, deployment: Deployment, function: str = "stallwatch-check") -> None:
        """Put a watchdog into the deployment's stack, which is made if need be. No handler runs for it."""
        new = {"StackName": deployment.stack, "StackStatus": "CREATE_COMPLETE", "Outputs": []}
        outputs = self.stacks.setdefault(deployment.stack, new)["Outputs"]
        key = f"CheckFunction{len(outputs)}"
        outputs.append({"OutputKey": key, "OutputValue": function, "Description": "Stallwatch check function"})
        outputs.append({"OutputKey": f"Version{len(outputs)}", "OutputValue": VERSION, "Description": VERSION_OUTPUT})
        if deployment.settings.policies:
            resources = self.templates.setdefault(deployment.stack, {"Resources": {}})["Resources"]
            resources[key] = {"Metadata": {"Policies": for_template(pack(deployment.settings))}}
        self._functions[function] = {
            "FunctionName": function,
            "Environment": {"Variables": deployment.environment()},
            "LoggingConfig": {"LogGroup": f"/aws/lambda/{function}"},
        }

    def api_get_template(self, params: Json) -> Json:
        self.api_describe_stacks(params)
        return {"TemplateBody": json.dumps(self.templates.get(params["StackName"], {}))}

    def api_describe_stacks(self, params: Json) -> Json:
        name = params.get("StackName")
        if name is not None and name not in self.stacks:
            raise AwsError("ValidationError", f"Stack with id {name} does not exist")
        return {"Stacks": [clone(stack) for key, stack in self.stacks.items() if name in (None, key)]}
