"""The one door through which every boto3 call enters the sandbox."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

from botocore.client import BaseClient
from botocore.exceptions import ParamValidationError
from botocore.handlers import validate_bucket_name
from botocore.validate import ParamValidator

from stallwatch_sandbox.functions import Functions
from stallwatch_sandbox.limits import SMS_THROTTLE, RateLimits
from stallwatch_sandbox.services.base import AwsError, Json, Service


@dataclass(frozen=True, slots=True)
class Call:
    t: float
    handler: str | None
    """track, tick, check or restart. None for a call from outside the handlers."""
    service: str
    operation: str
    params: Json

    @property
    def name(self) -> str:
        return f"{self.service}:{self.operation}"


Interceptor = Callable[[Call, Callable[[], Json]], Json]


class Gateway:
    def __init__(self, services: Mapping[str, Service], functions: Functions, limits: RateLimits) -> None:
        self._services, self._functions, self._limits = services, functions, limits
        # One request at a time, which is what makes conditional writes atomic.
        self._lock = threading.RLock()
        self.calls: Counter[str] = Counter()
        self.interceptors: list[Interceptor] = []
        self.outside_interceptors: list[Interceptor] = []

    @contextmanager
    def installed(self) -> Iterator[None]:
        through_http = BaseClient._make_api_call  # type: ignore[attr-defined]

        def make_api_call(client: BaseClient, operation: str, params: Json) -> Json:
            return self._call(client, operation, params, partial(through_http, client, operation, params))

        with mock.patch.object(BaseClient, "_make_api_call", make_api_call):
            yield

    def _call(self, client: BaseClient, operation: str, params: Json, to_moto: Callable[[], Json]) -> Json:
        invocation = self._functions.running
        service = client.meta.service_model.service_name
        call = Call(self._functions.clock.t, invocation.handler if invocation else None, service, operation, params)
        proceed = to_moto
        if service in self._services:
            _validate(client, call)
            proceed = partial(self._serve, client, call)
        if invocation:
            self.calls[call.name] += 1
        for interceptor in reversed(self.interceptors if invocation else self.outside_interceptors):
            proceed = partial(interceptor, call, proceed)
        try:
            return proceed()
        except AwsError as error:
            raise _client_error(client, operation, error) from None

    def _serve(self, client: BaseClient, call: Call) -> Json:
        if call.name in self._limits.rates:
            self._wait_for_room(client, call)
        # An invoked function makes requests of its own, and may sleep.
        with nullcontext() if call.name == "lambda:Invoke" else self._lock:
            response = self._services[call.service].serve(call.operation, call.params)
        response["ResponseMetadata"] = {"HTTPStatusCode": 200, "HTTPHeaders": {}, "RetryAttempts": 0}
        return response

    def _wait_for_room(self, client: Any, call: Call) -> None:
        retries = client.meta.config.retries or {}
        legacy = retries.get("mode", "legacy") == "legacy"
        attempts = retries.get("total_max_attempts", 5 if legacy else 3)
        for attempt in range(1, attempts):
            try:
                return self._limits.admit(call.name)
            except AwsError as error:
                if error.code == SMS_THROTTLE and not legacy:
                    raise
                time.sleep(self._limits.backoff(attempt))
                self.calls[call.name] += call.handler is not None
        return self._limits.admit(call.name)


def _validate(client: BaseClient, call: Call) -> None:
    shape = client.meta.service_model.operation_model(call.operation).input_shape
    if shape is not None:
        report: Any = ParamValidator().validate(call.params, shape)
        if report.has_errors():
            raise ParamValidationError(report=report.generate_report())
    if call.service == "s3":
        validate_bucket_name(call.params)


def _client_error(client: Any, operation: str, error: AwsError) -> Exception:
    response: Any = {
        "Error": {"Code": error.code, "Message": error.message},
        "ResponseMetadata": {"HTTPStatusCode": error.status, "HTTPHeaders": {}, "RetryAttempts": 0},
    }
    raised: Exception = client.exceptions.from_code(error.code)(response, operation)
    return raised
