"""A member stack's calls to the central alert stack. stallwatch.watch.relay answers them.

People are subscribed there alone, so only it can say who is listening, and that a warning has gone out.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from botocore.exceptions import ClientError

from stallwatch.config.central import CentralAddress
from stallwatch.config.policy import Policy
from stallwatch.model.codec import encode
from stallwatch.model.run import Message
from stallwatch.store.resources import StackResources

# Members and the central stack are upgraded at different times. Keys may be added without raising this.
PROTOCOL = 1
# The most seconds that a member lets the central stack wait for its turn to email.
LONGEST_WAIT = 8


class Ask(StrEnum):
    LISTENERS = "listeners"
    SUBSCRIBE = "subscribe"
    SEND = "send"
    MISSING = "missing"


class SendOutcome(StrEnum):
    SENT = "sent"
    # It was a warning that rested on a text, and no text went out.
    UNHEARD = "unheard"
    BUSY = "busy"


class TransientFailure(Exception):
    """How the central stack tells a member that AWS failed it, and that the request itself is not at fault."""


@dataclass(frozen=True)
class Central:
    """Every failure, even one inside the central stack, is raised as an AWS error."""

    resources: StackResources
    address: CentralAddress

    @classmethod
    def of(cls, resources: StackResources) -> Central | None:
        named = resources.settings.central_alerts
        return cls(resources, CentralAddress.parse(named)) if named else None

    def listeners(self, policy: Policy) -> frozenset[str]:
        return frozenset(self._ask(Ask.LISTENERS, emails=policy.emails, phones=policy.phones))

    def subscribe(self, protocol: str, address: str) -> None:
        self._ask(Ask.SUBSCRIBE, protocol=protocol, address=address)

    def send(self, message: Message, job_name: str, wait: float = LONGEST_WAIT) -> SendOutcome:
        """Asking again is safe: the central stack remembers what it has published."""
        answer = self._ask(Ask.SEND, message=encode(message), job=job_name, wait=min(wait, LONGEST_WAIT))
        return SendOutcome(answer) if answer in list(SendOutcome) else SendOutcome.BUSY

    def missing(self, defaults: Sequence[str], others: Sequence[str]) -> list[str]:
        """Those of the default recipients, and of the jobs' own, that would get nothing."""
        return list(self._ask(Ask.MISSING, defaults=defaults, others=others))

    def _ask(self, ask: Ask, **details: object) -> Any:
        member = self.resources.deployment.topic_arn
        request = {"version": PROTOCOL, "ask": ask, "member": member, **details}
        request["warning_protocols"] = self.resources.settings.warning_protocols
        response = self.resources.aws.lambda_in(self.address.region).invoke(
            FunctionName=self.address.function_arn(member.split(":")[1]), Payload=json.dumps(request)
        )
        answer = json.loads(response["Payload"].read())
        if "FunctionError" in response:
            said = f"the central alert stack failed: {answer.get('errorMessage')}"
            status = 503 if answer.get("errorType") == TransientFailure.__name__ else 400
            failure: Any = {"Error": {"Code": "CentralAlertsFailed", "Message": said}}
            raise ClientError(failure | {"ResponseMetadata": {"HTTPStatusCode": status}}, "Invoke")
        return answer["answer"]
