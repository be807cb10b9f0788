"""A healthy job is read cheaply, and that makes nothing later."""

import pytest

from tests.signals.world import HOUR, MINUTE, STOP_AFTER_10M, kinds, log_steps, write_scalars

READS = ("sagemaker:DescribeTrainingJob", "sagemaker:ListTags", "s3:", "logs:", "cloudwatch:")


def test_a_healthy_job_takes_at_most_16_reads_an_hour(aws):
    job = aws.create_job("job", tensorboard=True)
    log_steps(job)
    write_scalars(job)
    aws.run_until(HOUR)
    aws.calls.clear()
    aws.run_for(2 * HOUR)
    assert sum(number for name, number in aws.calls.items() if name.startswith(READS)) <= 2 * 16


def test_a_followed_event_file_is_read_at_every_check(aws):
    job = aws.create_job("job", tensorboard=True)
    log_steps(job)
    write_scalars(job, until=22 * MINUTE)
    job.every(MINUTE, lambda: job.scalars({"loss": "nan"}), start=23 * MINUTE)
    aws.run_until(40 * MINUTE)
    assert (kinds(job), aws.calls["s3:ListObjectsV2"]) == (["diverged"], 2)


@pytest.mark.parametrize("first_goes_on_until", [25 * MINUTE, 35 * MINUTE])
def test_progress_in_a_new_file_holds_a_stop_back_while_another_is_followed(aws, first_goes_on_until):
    job = aws.create_job("job", tensorboard=True, tags=STOP_AFTER_10M)
    write_scalars(job, until=first_goes_on_until)
    write_scalars(job, uri=f"{job.event_file}.2", start=26 * MINUTE, until=HOUR)
    aws.run_until(80 * MINUTE)
    assert (job.stops, kinds(job)) == ([70 * MINUTE], ["stopped"])


def test_a_tag_on_a_healthy_job_is_seen_within_half_an_hour(aws):
    job = aws.create_job("job")
    log_steps(job, until=62 * MINUTE)
    aws.at(31 * MINUTE, lambda: job.tag({**STOP_AFTER_10M, "stallwatch:threshold": "3m"}))
    aws.run_until(70 * MINUTE)
    assert job.stops == [65 * MINUTE]


def test_a_check_that_two_ticks_queue_is_made_once(aws):
    aws.intercept(lambda call, proceed: (aws.sleep(0.1), proceed())[1])
    aws.run_until(2)
    log_steps(aws.create_job("job", status="Training"))
    aws.run_until(5 * MINUTE)
    aws.calls.clear()
    aws.run_until(35 * MINUTE)
    assert aws.calls["logs:FilterLogEvents"] == 3
