"""A lineage is a job and the jobs that restart it. Its count is in their names, which nobody can change."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

RESTARTED_FROM_TAG = "stallwatch:restarted-from"
FIRST_JOB_TAG = "stallwatch:first-job"
# Every restart's name matches this, so IAM can hold the restart function to it.
RESTART_NAMES = "*-restart*-??????"
MOST_TAGS = 50

_LONGEST_NAME = 63
_RESTART = re.compile(r"(.+)-restart([1-9]\d{0,3})-[0-9a-f]{6}")


def restart_number(name: str) -> int:
    """0 for a job that is no restart."""
    return int(found[2]) if (found := _RESTART.fullmatch(name)) else 0


def restart_name(name: str, created_at: float) -> str:
    """CreateTrainingJob has no idempotency token, so every attempt to restart one run asks for the same name."""
    digest = hashlib.blake2s(f"{name} {int(created_at)}".encode(), digest_size=3).hexdigest()
    suffix = f"-restart{restart_number(name) + 1}-{digest}"
    return _cut(_stem(name), len(suffix)) + suffix


def first_name(name: str, tags: Mapping[str, str]) -> str:
    """Of the lineage's first job. The tag is believed only for the end of a name that had to be cut short."""
    tagged = tags.get(FIRST_JOB_TAG, "")
    return tagged if may_descend_from(name, tagged) and re.fullmatch(r"[a-zA-Z0-9-]+", tagged) else _stem(name)


def may_descend_from(name: str, first: str) -> bool:
    """`name` is a restart's, and begins with as much of `first` as there is room for."""
    stem = _stem(name)
    return stem != name and _cut(first, len(name) - len(stem)) == stem


def lineage_tags(name: str, first: str, new_name: str, room: int) -> dict[str, str]:
    """As many as there is room for. A policy or `job_prefixes` may match the part of a name that was cut off."""
    tags = [(RESTARTED_FROM_TAG, name), (FIRST_JOB_TAG, first)]
    return dict((tags if _stem(new_name) == first else tags[::-1])[: max(0, room)])


def _cut(name: str, suffix_length: int) -> str:
    return name[: _LONGEST_NAME - suffix_length].rstrip("-")


def _stem(name: str) -> str:
    return found[1] if (found := _RESTART.fullmatch(name)) else name
