from itertools import count

import pytest

from stallwatch.signals import logs
from stallwatch_sandbox import AwsError
from tests.signals.world import HOUR, MINUTE, STOP_AFTER_10M, idle, kinds, last_progress, log_steps, write_scalars

NOISE = "NCCL INFO heartbeat"


@pytest.fixture
def job(aws):
    return aws.create_job("job", tags=STOP_AFTER_10M)


@pytest.fixture
def short_reads(monkeypatch):
    """A check reads 30 events."""
    monkeypatch.setattr(logs, "FIRST_PAGE_EVENTS", 5)
    monkeypatch.setattr(logs, "PAGE_EVENTS", 5)


def flood(job, every, **when):
    job.every(every, lambda: job.log(NOISE, "algo-2"), **when)


@pytest.mark.parametrize("page", [10_000, 20])
def test_a_step_delivered_after_another_hosts_later_lines_is_found(aws, job, page):
    aws.logs.page_events = page
    log_steps(job, until=20 * MINUTE)
    flood(job, 10)
    aws.at(27 * MINUTE, lambda: job.set_status("Training"))  # Its event brings a check.
    aws.at(28 * MINUTE, lambda: job.log("step 21/100000 loss 0.5", at=23 * MINUTE))
    aws.run_until(HOUR)
    assert job.stops == [38 * MINUTE]


def test_lines_that_arrive_out_of_order_are_read_once(aws, job):
    log_steps(job, until=20 * MINUTE)
    for step in (23, 21, 22):
        aws.at(24 * MINUTE, lambda step=step: job.log(f"step {step}/100000 loss 0.5", at=step * MINUTE))
    aws.run_until(HOUR)
    assert job.stops == [34 * MINUTE]


def test_lines_stamped_in_the_future_hide_no_steps(aws, job):
    aws.logs.page_events = 3
    for ahead in (9 * HOUR, 10 * HOUR):
        job.log(NOISE, "algo-2", at=ahead)
    log_steps(job, 4 * MINUTE, until=HOUR)
    flood(job, MINUTE)
    aws.run_until(2 * HOUR)
    assert job.stops == [70 * MINUTE]


def test_a_job_whose_name_starts_the_same_lends_no_progress(aws, job):
    log_steps(job, until=20 * MINUTE)
    log_steps(aws.create_job("job-2"))
    aws.run_until(HOUR)
    assert [(stop.job, stop.t) for stop in aws.stops] == [("job", 30 * MINUTE)]


def test_a_deleted_job_of_the_same_name_lends_no_progress(aws, job):
    log_steps(job, until=20 * MINUTE)
    aws.run_until(21 * MINUTE)
    job.set_status("Completed")
    job.delete()
    again = aws.create_job("job", tags=STOP_AFTER_10M)
    aws.run_until(HOUR)
    assert (last_progress(aws, again, "logs"), aws.stops) == (None, [])


def test_hundreds_of_hosts_cost_one_call_a_check_and_their_frozen_steps_hide_no_hang(aws):
    job = aws.create_job("job", hosts=300, tags=STOP_AFTER_10M)

    def report():
        for host in job.hosts:
            job.log(f"step {min(int(aws.t), 30 * MINUTE)}/100000 loss 0.5", host)

    job.every(2 * MINUTE, report)
    aws.run_until(30 * MINUTE)
    assert aws.calls["logs:FilterLogEvents"] <= 6
    aws.run_until(HOUR)
    assert job.stops == [40 * MINUTE]


def test_an_account_with_no_log_group_is_silent_not_unreadable(aws):
    job = aws.create_job("job", tensorboard=True, tags=STOP_AFTER_10M)
    write_scalars(job, until=20 * MINUTE)
    aws.run_until(HOUR)
    assert (job.stops, kinds(job)) == ([30 * MINUTE], ["stopped"])


@pytest.mark.usefixtures("short_reads")
@pytest.mark.parametrize("noise_every", [0.5, 5])
def test_a_flood_that_hides_a_rare_step_never_brings_a_stop(aws, job, noise_every):
    steps = count(1000)
    log_steps(job, until=20 * MINUTE)
    flood(job, noise_every, start=20 * MINUTE)
    job.every(9 * MINUTE + 7, lambda: job.log(f"step {next(steps)}/100000 loss 0.5"), start=21 * MINUTE)
    aws.run_until(2 * HOUR)
    assert job.stops == []


@pytest.mark.usefixtures("short_reads")
@pytest.mark.parametrize(("noise_every", "expected"), [(5, ["stalled", "stalled", "stopped"]), (1, ["stalled"])])
def test_a_hung_job_that_floods_is_stopped_only_if_a_check_a_minute_can_read_it_all(aws, noise_every, expected):
    job = aws.create_job("job")
    log_steps(job, until=20 * MINUTE)
    flood(job, noise_every, start=25 * MINUTE)
    idle(job, start=21 * MINUTE)
    aws.run_until(2 * HOUR)
    assert kinds(job) == expected


def test_a_slow_log_leaves_time_for_the_other_sources(aws):
    job = aws.create_job("job", tensorboard=True, tags=STOP_AFTER_10M)
    aws.logs.page_events = 300
    aws.intercept(lambda call, proceed: (aws.sleep(7 * (call.service == "logs")), proceed())[1])
    flood(job, 0.25)
    write_scalars(job)
    aws.run_until(40 * MINUTE)
    assert kinds(job) == []
    assert last_progress(aws, job, "tensorboard") >= 29 * MINUTE
    assert aws.calls["logs:FilterLogEvents"] <= 4 * (aws.calls["s3:GetObject"] + 1)


def test_a_long_silent_phase_that_takes_too_many_pages_to_search_is_read_from_its_end(aws):
    def search_slowly(call, proceed):
        far_back = call.service == "logs" and call.params["startTime"] / 1000 < aws.now - HOUR
        return {"events": [], "nextToken": "more"} if far_back else proceed()

    aws.intercept(search_slowly)
    job = aws.add_past_job("job", created=-100 * HOUR)
    idle(job)
    aws.run_until(HOUR)
    assert kinds(job)[-2:] == ["stalled", "stopped"]
    assert job.stops[0] >= 31 * MINUTE


@pytest.mark.parametrize(("tags", "stopped_by"), [(STOP_AFTER_10M, 31 * MINUTE), ({}, 56 * MINUTE)])
def test_a_search_that_takes_many_empty_pages_goes_on_from_its_token(aws, tags, stopped_by):
    aws.logs.empty_pages = 60
    job = aws.create_job("job", tags=tags)
    log_steps(job, until=20 * MINUTE)
    idle(job, start=21 * MINUTE)
    aws.run_until(stopped_by)
    assert kinds(job) == ["stalled", "stopped"][bool(tags) :]
    assert job.stops[0] >= 30 * MINUTE


def test_a_search_that_never_ends_is_reported_and_backs_off(aws, job):
    log_steps(job)
    aws.run_until(15 * MINUTE)
    aws.logs.empty_pages = 10**9
    aws.run_until(3 * HOUR)
    assert (kinds(job), job.stops) == (["blind"], [])
    assert aws.calls["logs:FilterLogEvents"] < logs.HURRIED_PAGES + 500


def test_a_token_that_is_refused_starts_a_new_search(aws, job):
    aws.logs.empty_pages = 30
    log_steps(job, until=20 * MINUTE)
    aws.run_until(30 * MINUTE + 1)
    issued_before = f"/{(aws.now - 1) * 1000 + 1:.0f}/"

    def refuse_old_tokens(call, proceed):
        if issued_before in call.params.get("nextToken", ""):
            raise AwsError("InvalidParameterException", "The specified nextToken is invalid.")
        return proceed()

    aws.intercept(refuse_old_tokens)
    aws.run_until(32 * MINUTE)
    assert job.stops == [30 * MINUTE + 10]


@pytest.mark.parametrize(("noise_every", "stopped_at"), [(30, 39 * MINUTE), (1, 40 * MINUTE)])
def test_a_step_that_becomes_searchable_after_later_lines_is_not_lost(aws, job, noise_every, stopped_at):
    """Among too many lines to remember it can't be picked out, so the quiet time starts after them all."""
    log_steps(job, until=25 * MINUTE)
    flood(job, noise_every, start=26 * MINUTE)
    aws.at(29 * MINUTE, lambda: job.log("step 26/100000 loss 0.5", hidden_for=2 * MINUTE))
    aws.at(30 * MINUTE, lambda: job.set_status("Training"))  # Its event brings a check.
    aws.run_until(HOUR)
    assert 39 * MINUTE <= job.stops[0] <= stopped_at


def test_the_agent_of_remote_debugging_lends_no_progress(aws, job):
    log_steps(job, until=20 * MINUTE)
    steps = count(100)
    aws.every(MINUTE, lambda: aws.logs.put("job/algo-1-1772442000/ssm", f"step {next(steps)}/500 of the session"))
    aws.run_until(HOUR)
    assert job.stops == [30 * MINUTE]


def test_a_search_that_ends_long_after_it_began_shows_no_stall(aws, job):
    log_steps(job)
    aws.run_until(15 * MINUTE)
    aws.logs.empty_pages = 10**9
    aws.run_until(HOUR)
    aws.logs.empty_pages = 60
    aws.run_until(90 * MINUTE)
    assert (kinds(job), job.stops) == (["blind"], [])
    assert last_progress(aws, job, "logs") > 75 * MINUTE


@pytest.mark.parametrize("pages", [300, 1000])
def test_a_hang_is_alerted_and_stopped_however_many_empty_pages_each_search_takes(aws, pages):
    job = aws.create_job("job")
    log_steps(job, until=20 * MINUTE)
    idle(job, start=21 * MINUTE)
    aws.run_until(15 * MINUTE)
    aws.logs.empty_pages = pages
    aws.run_until(HOUR if pages < logs.HURRIED_PAGES else 5 * HOUR)
    assert "recovered" not in kinds(job)
    assert kinds(job)[-2:] == ["stalled", "stopped"]


def test_progress_that_a_slow_search_finds_long_after_is_no_recovery(aws):
    job = aws.create_job("job", tags={"stallwatch:action": "alert"})
    log_steps(job, until=20 * MINUTE)
    idle(job, start=21 * MINUTE)
    aws.at(35 * MINUTE, lambda: job.log("step 21/100000 loss 0.5"))
    aws.run_until(35 * MINUTE)
    aws.logs.empty_pages = 10**9
    aws.run_until(2 * HOUR)
    aws.logs.empty_pages = 0
    aws.run_until(3 * HOUR)
    assert last_progress(aws, job, "logs") == 35 * MINUTE
    assert "recovered" not in kinds(job)
    assert kinds(job)[-1] == "stalled"


@pytest.mark.usefixtures("short_reads")
def test_a_flood_too_fast_to_read_is_checked_rarely_until_it_slows_and_then_the_job_is_stopped(aws):
    job = aws.create_job("job")
    log_steps(job, until=20 * MINUTE)
    flood(job, 1, start=21 * MINUTE, until=100 * MINUTE)
    flood(job, 5, start=100 * MINUTE)
    idle(job, start=21 * MINUTE)
    aws.run_until(40 * MINUTE)
    calls = aws.record_calls()
    aws.run_for(HOUR)
    assert len({call.t for call in calls if call.service == "logs"}) <= 7
    aws.run_for(50 * MINUTE)
    assert 129 * MINUTE <= job.stops[0] <= 142 * MINUTE


def test_of_a_flood_too_fast_to_read_few_lines_are_parsed_and_a_buried_step_is_one(aws, job, monkeypatch):
    monkeypatch.setattr(logs, "PAGE_EVENTS", 1000)
    parsed, read = [], logs.LogParser.read
    monkeypatch.setattr(logs.LogParser, "read", lambda *given: (parsed.append(given[1]), read(*given))[1])
    log_steps(job, until=15 * MINUTE)
    aws.run_until(20 * MINUTE)
    for number in range(7000):
        job.log(f"[rank{number % 8}] {number:x} WARNING: the cache was reset", "algo-2", at=aws.t - 35 + number / 200)
    job.log("step 16/100000 loss 0.5", at=aws.t - 15)
    parsed.clear()
    aws.run_for(1)
    assert last_progress(aws, job, "logs") == 20 * MINUTE - 15
    assert len(parsed) < 4000
