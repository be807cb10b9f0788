"""Reads values as people type them. Each reader returns the value or raises a ValueError that says what is wanted."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import resources
from typing import TypeVar

from stallwatch.config.patterns import usable_pattern
from stallwatch.model.phrases import on_calendar
from stallwatch.model.units import DAY, HOUR, MINUTE

T = TypeVar("T")

# All the settings together must fit in the 4 KB of a Lambda's environment.
LONGEST_PATTERN = 4096

_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})"
_AMOUNT = rf"({_NUMBER})\s*([a-z]+)\s*"
_SWITCHES = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_DOMAIN = r"(?:[a-z0-9-]{1,63}\.)+[a-z0-9-]{2,63}"


def text(value: object) -> str:
    """Drops the quotes that the SageMaker SDK and some shells leave round a value."""
    plain = str(value).strip()
    if len(plain) > 1 and plain[0] == plain[-1] and plain[0] in "'\"":
        return plain[1:-1].strip()
    return plain


def number(value: object) -> float:
    if isinstance(value, float) and 0 <= value < math.inf:
        return value
    if not re.fullmatch(_NUMBER, text(value)):
        raise ValueError(f"{value!r} is not a number such as 3 or 0.5")
    return float(text(value))


def whole_number(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,12}(\.0*)?", text(value)):
        raise ValueError(f"{value!r} is not a whole number such as 10")
    return int(float(text(value)))


def duration(value: object) -> float:
    """Seconds, from `600`, `10m`, `10 min`, `1.5h` or `1h30m`."""
    if not 1 <= (seconds := seconds_in(value)) <= 366 * DAY:
        raise ValueError(f"{value!r} is not a duration between a second and a year, such as 600, 10m, 1.5h or 1h30m")
    return seconds


def seconds_in(value: object) -> float:
    """Of a duration of any length, or NaN."""
    typed = text(value.total_seconds() if isinstance(value, timedelta) else value).lower()
    seconds = math.nan
    if re.fullmatch(_NUMBER, typed):
        seconds = float(typed)
    elif re.fullmatch(f"(?:{_AMOUNT})+", typed):
        seconds = sum(float(amount) * _UNITS.get(unit, math.nan) for amount, unit in re.findall(_AMOUNT, typed))
    return seconds


def switch(value: object) -> bool:
    return choice(_SWITCHES, "true or false")(value)


def choice(meanings: Mapping[str, T], wanted: str) -> Callable[[object], T]:
    def read(value: object) -> T:
        if (word := text(value).lower()) not in meanings:
            raise ValueError(f"{value!r} is not {wanted}")
        return meanings[word]

    return read


def moment(value: object) -> float:
    """Epoch seconds, from ISO 8601. A time without a zone is UTC."""
    try:
        parsed = datetime.fromisoformat(re.sub(r"\s*UTC$", "Z", text(value).upper()))
        return on_calendar(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(f"{value!r} is not an ISO 8601 time such as 2027-01-31T18:00:00Z") from None


def timezone(value: object) -> str:
    """A name from the tzdata package, which the Lambda bundle holds too, so that no deployed name is unknown there."""
    typed = text(value).lower().replace(" ", "_")
    if typed == "utc":
        return "UTC"
    if typed not in _timezones():
        close = [name for key, name in _timezones().items() if key.endswith(f"/{typed}")]
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        raise ValueError(f"{value!r} is not a time zone such as UTC, Europe/Berlin or America/New_York{hint}")
    return _timezones()[typed]


@cache
def _timezones() -> dict[str, str]:
    return {name.lower(): name for name in resources.files("tzdata").joinpath("zones").read_text().split()}


def words(value: object, separators: str = r"[\s,;]+") -> tuple[str, ...]:
    """A list, or one string of several items."""
    if isinstance(value, bool | Mapping):
        raise ValueError(f"{value!r} is not text or a list")
    items = value if isinstance(value, list | tuple) else [value]
    found = (word.strip() for item in items for word in re.split(separators, text(item)))
    return tuple(dict.fromkeys(word for word in found if word))


def _each(items: tuple[str, ...], pattern: str, wanted: str, tidy: Callable[[str], str]) -> tuple[str, ...]:
    for item in items:
        if len(item) > 256 or not re.fullmatch(pattern, tidy(item), re.ASCII):
            raise ValueError(f"{item!r} is not {wanted}")
    return tuple(dict.fromkeys(map(tidy, items)))


def emails(value: object) -> tuple[str, ...]:
    return _each(words(value), rf"[\w.%+='/-]+@{_DOMAIN}", "an email address", str.lower)


def domains(value: object) -> tuple[str, ...]:
    return _each(words(value), _DOMAIN, "a domain such as example.com", lambda item: item.lower().removeprefix("@"))


def _dialled(value: object, digits: str, wanted: str) -> tuple[str, ...]:
    # Spaces may sit inside a number, so only a plus sign or a comma starts the next one.
    items = words(value, r"[,;]|(?=\+)")
    return _each(items, rf"\+[1-9]\d{digits}", wanted, lambda item: re.sub(r"\(0\)|[\s().\u2010-\u2015-]", "", item))


def phones(value: object) -> tuple[str, ...]:
    return _dialled(value, "{6,14}", "a phone number with its country code, such as +1 555 555 0100")


def phone_prefixes(value: object) -> tuple[str, ...]:
    return _dialled(value, "{0,14}", "the start of a phone number, such as +1 or +44 7")


def buckets(value: object) -> tuple[str, ...]:
    wanted = "a bucket name, in which * may stand for anything"
    return _each(
        words(value), r"[a-z0-9.*_-]{1,63}", wanted, lambda item: item.lower().removeprefix("s3://").rstrip("/")
    )


def key_arns(value: object) -> tuple[str, ...]:
    wanted = "a KMS key ARN such as arn:aws:kms:us-east-1:111122223333:key/1234abcd"
    return _each(words(value), r"arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/[\w-]+", wanted, str)


def role_arns(value: object) -> tuple[str, ...]:
    wanted = "a role's whole ARN, such as arn:aws:iam::111122223333:role/training. Only the account may be *"
    # A role's name may hold a comma.
    items = words(value, r"[\s;]+|,(?=\s|arn:|$)")
    return _each(items, r"arn:aws[a-z-]*:iam::(\d{12}|\*):role/[\w+=,.@/-]+", wanted, str)


def name_prefixes(value: object) -> tuple[str, ...]:
    return _each(words(value), r"[a-z0-9][a-z0-9-]{0,62}", "the start of a training job's name", str.lower)


def patterns(value: object) -> tuple[str, ...]:
    found = tuple(value) if isinstance(value, list | tuple) else (value,)
    for pattern in found:
        if not isinstance(pattern, str):
            raise ValueError(f"{pattern!r} is not a regular expression in quotes")
        if len(pattern) > LONGEST_PATTERN:
            raise ValueError(f"{pattern[:40]!r}... is longer than {LONGEST_PATTERN:,} characters")
        usable_pattern(pattern)
    return found


def s3_uri(value: object) -> str:
    """`s3://bucket/key`, from that or from either of the https forms that SageMaker accepts."""
    typed = text(value)
    for form in (
        r"s3://([^/]+)/?(.*)",
        r"https://s3(?:[.-][\w.-]+)?\.amazonaws\.com(?:\.cn)?/([^/]+)/?(.*)",
        r"https://([^/]+?)\.s3(?:[.-][\w.-]+)?\.amazonaws\.com(?:\.cn)?(?:/|$)(.*)",
    ):
        if (found := re.fullmatch(form, typed, re.IGNORECASE)) and re.fullmatch(r"[\w.-]{3,255}", found[1], re.ASCII):
            return f"s3://{found[1]}/{found[2]}"
    raise ValueError(f"{value!r} is not an S3 address such as s3://bucket/folder/")
