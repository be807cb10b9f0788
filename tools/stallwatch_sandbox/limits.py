"""AWS's request rates, with the retries that botocore would make."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Mapping

from stallwatch_sandbox.clock import Clock
from stallwatch_sandbox.services.base import AwsError

# Requests a second. FilterLogEvents is at its lowest regional quota; us-east-1 allows 25.
DOCUMENTED_RATES: Mapping[str, float] = {
    "sagemaker:ListTrainingJobs": 2,
    "sagemaker:DescribeTrainingJob": 5,
    "sagemaker:StopTrainingJob": 1,
    "sagemaker:UpdateTrainingJob": 1,
    "logs:FilterLogEvents": 5,
    "logs:DescribeLogStreams": 25,
    "cloudwatch:GetMetricData": 50,
    "sns:ListSMSSandboxPhoneNumbers": 1,
    "sns:GetSMSSandboxAccountStatus": 10,
    "sns:GetSMSAttributes": 20,
    "sns:ListSubscriptionsByTopic": 30,
    "sns:CheckIfPhoneNumberIsOptedOut": 50,
    "sns:Subscribe": 100,
}
# SNS's calls about texts have an error of their own, which botocore retries only in its legacy mode.
SMS_THROTTLE = "Throttled"
_MAX_BACKOFF = 20


class RateLimits:
    """A token bucket for each operation, holding one second's requests."""

    def __init__(self, clock: Clock, rates: Mapping[str, float]) -> None:
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}
        self._random = random.Random(0)
        self.rates = dict(rates)
        self.throttled: Counter[str] = Counter()

    def admit(self, name: str) -> None:
        rate = self.rates.get(name)
        if rate is None:
            return
        full = max(1, rate)
        tokens, then = self._buckets.get(name, (full, self._clock.t))
        tokens = min(full, tokens + (self._clock.t - then) * rate)
        if tokens < 1 - 1e-6:
            self.throttled[name] += 1
            if name.startswith("sns:") and ("SMS" in name or "PhoneNumber" in name):
                raise AwsError(SMS_THROTTLE, "Rate exceeded", 429)
            raise AwsError("ThrottlingException", "Rate exceeded")
        self._buckets[name] = (tokens - 1, self._clock.t)

    def backoff(self, attempt: int) -> float:
        return min(self._random.random() * 2.0 ** (attempt - 1), _MAX_BACKOFF)
