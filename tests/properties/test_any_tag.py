"""No tag and no time zone makes a check fail, or keeps a hang from being reported."""

from datetime import datetime

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stallwatch import job_status
from stallwatch.config import values
from stallwatch.config.policy import TAG_NAMES
from stallwatch.model.phrases import iso, when
from tests.story import Story, watchdog

ZONES = sorted(values._timezones().values())
LAST = "9999-12-31T23:59:59"

offsets = st.sampled_from(["", "Z", " UTC", ".999999Z", "+14:00", "-12:00", "+23:59", "-23:59"])
days = st.sampled_from([LAST, "0001-01-01T00:00:00", "1969-12-31T23:59:59"]) | st.datetimes().map(datetime.isoformat)
times = st.builds("{}{}".format, days, offsets)
amounts = st.sampled_from(["0", "1", ".000000000001", "366", "999999999999", "nan", "inf", "1e999", "\u0663"])
# What SageMaker allows in a tag.
text = st.text(st.characters(categories=("L", "Z", "N"), include_characters="_.:/=+-@"), max_size=40)
typed = st.one_of(
    times,
    st.builds("{}{}".format, amounts, st.sampled_from(["", "s", "d", "w"])),
    st.builds("{}{}".format, st.sampled_from(["", "s3://", "s3://abc/", "s3://.../", "+1", "a@"]), text),
    st.sampled_from(["stop", "restart", "a@example.com", "+15555550100", "x" * 256]),
)
keys = st.sampled_from([f"stallwatch:{name}" for name in TAG_NAMES] + ["owner"]) | text.map("stallwatch{}".format)


@given(times, st.sampled_from(ZONES), st.sampled_from([0, -1e9, 1e9]))
def test_any_time_that_is_accepted_can_be_shown_in_any_zone(time, zone, later):
    moment = values.moment(time) + later
    assert when(moment, zone)
    assert iso(moment)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Etc/GMT+12", "UTC"])
def test_the_last_moment_is_shown_as_itself(zone):
    assert when(values.moment(f"{LAST}Z"), zone).startswith("9999-12-31")


@settings(max_examples=20)
@given(st.dictionaries(keys, typed, min_size=1, max_size=3), st.sampled_from(ZONES), st.booleans())
@example({"stallwatch:snooze-until": f"{LAST}Z"}, "Asia/Tokyo", False)
@example({"stallwatch:snooze-until": f"{LAST}.999999Z"}, "Europe/Berlin", True)
def test_a_hung_job_is_checked_and_reported_whatever_its_tags(tags, zone, fixed):
    with watchdog(stop=True, timezone=zone, job_email_domains="example.com", job_sms_prefixes="+1") as aws:
        story = Story(aws, tags={"threshold": "5m", "action": "stop"} if fixed else {})
        story.job.tag(tags)
        story.train(11).run(20, "idle")
        status = job_status("job")
    assert story.kinds or status.verdict == "unwatched" or "stallwatch:threshold" in tags
    if status.snoozed_until:
        assert story.stops == []
