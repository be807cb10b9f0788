from itertools import count

import pytest

from stallwatch.signals.event_files import FILES_READ
from stallwatch_sandbox import tfevents
from tests.signals.world import (
    HOUR,
    MINUTE,
    STOP_AFTER_10M,
    kinds,
    last_progress,
    remembered,
    spot_restart,
    write_scalars,
)


@pytest.fixture
def job(aws):
    return aws.create_job("job", tensorboard=True, tags=STOP_AFTER_10M)


@pytest.mark.parametrize("readable", [True, False])
def test_new_files_with_only_a_header_hide_no_hang(aws, job, readable):
    if not readable:
        aws.fail("s3:GetObject", "AccessDenied")
    write_scalars(job, until=25 * MINUTE)
    job.every(MINUTE, lambda: job.scalars({}, uri=f"{job.event_file}.{aws.t}"), start=26 * MINUTE)
    aws.run_until(HOUR)
    assert job.stops == [35 * MINUTE]


def test_an_unreadable_file_is_judged_by_its_growth(aws, job):
    aws.fail("s3:GetObject", "AccessDenied")
    write_scalars(job, until=HOUR)
    aws.run_until(2 * HOUR)
    assert (job.stops, kinds(job)) == ([70 * MINUTE], ["stopped"])


def test_rotation_to_new_files_is_progress(aws, job):
    job.every(MINUTE, lambda: job.scalars({"loss": 1}, uri=f"{job.event_file}.{aws.t // 180}"), until=HOUR)
    aws.run_until(2 * HOUR)
    assert job.stops == [70 * MINUTE]


@pytest.mark.parametrize("readable", [True, False])
def test_a_file_rewritten_at_the_same_size_puts_off_the_stop(aws, job, readable):
    def rewrite():
        records = (tfevents.scalars(aws.now, step, {"loss": 1}) for step in (1, 2, 3))
        aws.s3.put(job.event_file, tfevents.header(aws.now) + b"".join(records))

    write_scalars(job, until=14 * MINUTE)
    if not readable:
        aws.at(15 * MINUTE, lambda: aws.fail("s3:GetObject", "AccessDenied"))
    job.every(MINUTE, rewrite, start=15 * MINUTE, until=HOUR)
    aws.run_until(2 * HOUR)
    # A file that could not be read counts as a source that was out, so the countdown starts again after it.
    assert job.stops == [70 * MINUTE if readable else 80 * MINUTE]


def test_of_many_files_few_are_opened_and_uploading_them_again_hides_no_hang(aws, job):
    files = [f"{job.event_file}.{rank}" for rank in range(100)]
    for uri in files:
        write_scalars(job, 5 * MINUTE, uri, until=30 * MINUTE)
        job.every(MINUTE, lambda uri=uri: aws.s3.touch(uri), start=36 * MINUTE)
    aws.run_until(HOUR)
    assert job.stops == [40 * MINUTE]
    assert aws.calls["s3:GetObject"] <= FILES_READ * aws.calls["s3:ListObjectsV2"]


def test_one_growing_file_is_noticed_among_many_still_ones(aws, job):
    for rank in range(100):
        job.scalars({"loss": 1}, uri=f"{job.event_file}.{rank}")
    write_scalars(job, uri=f"{job.event_file}.0", until=HOUR)
    aws.run_until(2 * HOUR)
    assert job.stops == [70 * MINUTE]


def test_settings_at_step_zero_do_not_start_the_clock(aws, job):
    aws.at(MINUTE, lambda: job.scalars({"hp_metric": -1}, step=0))
    write_scalars(job, start=25 * MINUTE, until=40 * MINUTE)
    aws.run_until(HOUR)
    assert (job.stops, kinds(job)) == ([50 * MINUTE], ["stopped"])


@pytest.mark.parametrize("suffix", ["", ".restored"])
def test_old_records_uploaded_after_a_spot_restart_do_not_start_the_clock(aws, job, suffix):
    def upload_again():
        body = aws.s3.find(job.event_file).body
        aws.s3.put(job.event_file + suffix, body.read(0, body.size), etag="encrypted-anew")

    write_scalars(job, until=15 * MINUTE)
    spot_restart(aws, job, 16 * MINUTE)
    aws.at(18 * MINUTE, upload_again)
    write_scalars(job, start=42 * MINUTE, until=50 * MINUTE)
    aws.run_until(2 * HOUR)
    assert (job.stops, kinds(job)) == ([HOUR], ["stopped"])


def test_when_uploads_come_in_bursts_the_gap_between_them_is_learned(aws):
    job, steps = aws.create_job("job", tensorboard=True), count(1)
    job.scalars({})

    def upload():
        records = (tfevents.scalars(aws.now - age * MINUTE, next(steps), {"loss": 1}) for age in range(24, -1, -1))
        aws.s3.append(job.event_file, b"".join(records))

    job.every(25 * MINUTE, upload)
    aws.run_until(2 * HOUR)
    assert (remembered(aws, job).longest_gap, kinds(job)) == (25 * MINUTE, [])


def test_a_slow_multipart_upload_of_an_event_file_counts_from_its_arrival(aws, job):
    def arrive():
        job.scalars({"loss": 1})
        aws.s3.find(job.event_file).modified -= 8 * MINUTE

    job.scalars({"loss": 1})
    aws.at(5 * MINUTE, lambda: job.set_status("Training"))  # Its event brings a check.
    aws.at(9 * MINUTE, arrive)
    aws.run_until(18 * MINUTE)
    assert last_progress(aws, job, "tensorboard") >= 9 * MINUTE
    assert job.stops == []


@pytest.mark.parametrize("number", [20, 30, 150])
@pytest.mark.parametrize("paged", [False, True])
def test_any_number_of_files_encrypted_anew_hides_no_hang(aws, job, number, paged, request):
    if paged:
        request.getfixturevalue("small_pages")
    files = [f"{job.event_file}.{rank}" for rank in range(number)]

    def upload_again():
        for uri in files:
            body = aws.s3.find(uri).body
            aws.s3.put(uri, body.read(0, body.size), etag=f"encrypted-at-{aws.t}")

    for uri in files:
        write_scalars(job, 5 * MINUTE, uri, until=30 * MINUTE)
    job.every(3 * MINUTE, upload_again, start=36 * MINUTE)
    aws.run_until(HOUR)
    assert len(job.stops) == 1
    # Growth that a listing of the newest keys passed over is found late, and dated by the latest upload.
    assert 40 * MINUTE <= job.stops[0] <= (60 if paged else 40) * MINUTE


@pytest.mark.parametrize("readable", [True, False])
@pytest.mark.parametrize("paged", [False, True])
def test_a_forgotten_file_that_grows_among_many_uploaded_again_is_progress(aws, job, readable, paged, request):
    if paged:
        request.getfixturevalue("small_pages")
    if not readable:
        aws.fail("s3:GetObject", "AccessDenied")
    files = [f"{job.event_file}.{rank}" for rank in range(60)]
    for uri in files:
        write_scalars(job, MINUTE, uri, until=12 * MINUTE)

    def grow_one_and_upload_the_rest():
        job.scalars({"loss": 1}, uri=files[0])
        for uri in files[1:]:
            body = aws.s3.find(uri).body
            aws.s3.put(uri, body.read(0, body.size), etag=f"encrypted-at-{aws.t}")

    job.every(2 * MINUTE, grow_one_and_upload_the_rest, start=13 * MINUTE)
    aws.run_until(HOUR)
    assert (job.stops, kinds(job)) == ([], [])
