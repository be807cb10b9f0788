"""The watchdog lives within AWS's fixed request rates, and leaves room for the account's other callers."""

from collections import Counter
from contextlib import contextmanager

import pytest

from stallwatch import Settings
from stallwatch.store import quotas
from stallwatch_sandbox import DOCUMENTED_RATES, EMAIL, AwsError, Sandbox
from tests.signals.world import HOUR, MINUTE, STOP_AFTER_10M, idle, kinds, log_steps
from tests.story import assert_no_failures

DESCRIBE, STOP = "sagemaker:DescribeTrainingJob", "sagemaker:StopTrainingJob"
NUMBERS, PHONE = "sns:ListSMSSandboxPhoneNumbers", "+12065550100"


@contextmanager
def limited(rates, **settings):
    settings = Settings(**{"email": EMAIL, "stop": True, "max_stops_per_hour": 500, **settings})
    with Sandbox(settings, rate_limits=rates) as aws:
        aws.functions.keep_successes = False
        yield aws


def documented(*names):
    return {name: DOCUMENTED_RATES[name] for name in names}


@pytest.fixture
def a_fiftieth(monkeypatch):
    """Of the quota and of the allowances, so that 60 jobs weigh as much as 3,000."""
    for urgency, allowance in quotas._ALLOWANCES.items():
        scaled = allowance._replace(a_second=allowance.a_second / 50, at_once=max(1, allowance.at_once // 50))
        monkeypatch.setitem(quotas._ALLOWANCES, urgency, scaled)
    return DOCUMENTED_RATES[DESCRIBE] / 50


def test_a_wave_of_new_jobs_is_described_once_each_without_a_failure():
    with limited(documented(DESCRIBE)) as aws:
        jobs = [aws.create_job(f"job-{number}", status="Starting") for number in range(200)]
        calls = aws.record_calls()
        aws.run_until(2 * MINUTE)
        assert_no_failures(aws)
    assert {call.params["ResourceArn"] for call in calls if call.operation == "ListTags"} == {
        job.record.arn for job in jobs
    }
    assert aws.calls[DESCRIBE] < 1.25 * len(jobs)


@pytest.mark.parametrize(("state", "hours"), [("waiting", 3), ("stalled", 0.5)])
def test_a_fleet_in_steady_state_leaves_half_the_describe_quota(a_fiftieth, state, hours):
    with limited(False, stop=False, outage_families=1000) as aws:
        for number in range(60):
            job = aws.create_job(f"job-{number}", status="Starting" if state == "waiting" else "Training")
            if state == "stalled":
                job.tag({"stallwatch:threshold": "10m"})
                log_steps(job, until=12 * MINUTE)
        aws.run_until(65 * MINUTE)
        told, calls = len(aws.messages), aws.record_calls()
        aws.run_for(hours * HOUR)
    described = Counter(call.params["TrainingJobName"] for call in calls if call.name == DESCRIBE)
    assert 0 < described.total() - (len(aws.messages) - told) <= a_fiftieth / 2 * hours * HOUR
    assert len(described) == 60 if state == "waiting" else told == 60


def test_with_no_allowance_to_spare_a_new_tag_is_seen_and_a_stop_is_confirmed(monkeypatch):
    monkeypatch.setitem(quotas._ALLOWANCES, quotas.Urgency.ROUTINE, quotas._Allowance(1, 0))
    with limited(False, stop=False) as aws:
        asks, ends = (aws.create_job(name, tags={"stallwatch:threshold": "10m"}) for name in ("asks", "ends"))
        for job in (asks, ends):
            log_steps(job, until=12 * MINUTE)
        aws.run_until(24 * MINUTE)
        aws.triggers.event_deliveries = lambda event: []
        for job in (asks, ends):
            job.tag(STOP_AFTER_10M)
        aws.at(45 * MINUTE, lambda: ends.set_status("Completed"))
        aws.run_until(2 * HOUR)
    assert [stop.job for stop in aws.stops] == ["asks"]
    assert asks.stops[0] <= 80 * MINUTE


def test_jobs_that_hang_together_are_stopped_in_turn_and_one_that_comes_back_is_spared():
    with limited(documented(DESCRIBE, STOP)) as aws:
        jobs = [aws.create_job(f"job-{number}", tags=STOP_AFTER_10M) for number in range(80)]
        for job in jobs:
            log_steps(job, until=12 * MINUTE)
        calls = aws.record_calls()
        aws.run_until(22 * MINUTE + 50)
        back = next(job for job in jobs if not job.stops)
        back.log("step 13/100000 loss 0.5")
        aws.run_until(29 * MINUTE)
        assert_no_failures(aws)
    assert back.stops == []
    assert [(len(job.stops), kinds(job)) for job in jobs if job is not back] == [(1, ["stopped"])] * 79
    assert max(stop.t for stop in aws.stops) <= 22 * MINUTE + 1.5 * len(jobs) + 15
    assert sum(call.name == STOP for call in calls) < 1.5 * len(jobs)


def test_a_job_that_can_never_be_described_counts_as_a_failure():
    with limited(False) as aws:
        aws.fail(DESCRIBE, "ThrottlingException")
        aws.create_job("job")
        aws.run_until(12 * MINUTE)
    assert any(each.metrics.get("CheckFailures") for each in aws.invocations)


@pytest.mark.parametrize("wrong_by", [-2000, 2000])
def test_an_event_whose_creation_time_differs_still_brings_a_check_at_once(wrong_by):
    def with_another_time(event):
        event["detail"]["CreationTime"] += wrong_by
        return [0]

    with limited(False) as aws:
        aws.run_until(10)
        aws.triggers.event_deliveries = with_another_time
        aws.create_job("job")
        aws.run_for(5)
    # Only a check reads tags.
    assert aws.calls["sagemaker:ListTags"] >= 1


@pytest.mark.parametrize("jobs", [1, 12])
def test_a_deployment_with_only_texts_warns_once_and_stops(jobs):
    with limited(documented(NUMBERS), email=(), sms=PHONE, max_texts_per_hour=100, outage_families=100) as aws:
        aws.sns.in_sms_sandbox, aws.sns.verified_numbers = True, {PHONE}
        hung = [aws.create_job(f"job-{number}") for number in range(jobs)]
        for job in hung:
            log_steps(job, until=20 * MINUTE)
            idle(job, start=21 * MINUTE)
        aws.run_until(HOUR)
    assert [kinds(job) for job in hung] == [["stalled", "stopped"]] * jobs
    assert aws.calls[NUMBERS] <= 6


@pytest.mark.parametrize("call", [NUMBERS, "sns:GetSMSSandboxAccountStatus", "sns:CheckIfPhoneNumberIsOptedOut"])
def test_so_does_one_whose_every_other_question_is_throttled(call):
    def every_other(asked, proceed):
        if asked.name == call and aws.calls[call] % 2:
            raise AwsError("Throttled", "Rate exceeded", 429)
        return proceed()

    with limited(False, email=(), sms=PHONE) as aws:
        aws.sns.in_sms_sandbox, aws.sns.verified_numbers = True, {PHONE}
        aws.intercept(every_other)
        job = aws.create_job("job")
        log_steps(job, until=20 * MINUTE)
        idle(job, start=21 * MINUTE)
        aws.run_until(HOUR)
    assert kinds(job) == ["stalled", "stopped"]
