"""What a value under a policy's `match` plainly means where, read as a glob, it could match nothing."""

from __future__ import annotations

import re
from functools import lru_cache

_AS_GLOB = {".*": "*", ".+": "?*", r"\.": ".", r"\-": "-"}
_SIMPLE_REGEX = re.compile(r"(\^?)((?:\.[*+]|\\[.-]|[a-z0-9.-])+)(\$?)")


@lru_cache(maxsize=8192)
def other_readings(key: str, glob: str) -> tuple[str, ...]:
    """`key` is a key of `match`, and `glob` is in lower case."""
    # No tag, name or type can hold these separators. Between brackets they are part of something else.
    parts = [glob] if key == "roles" or re.search(r"[][(){}]", glob) else re.split(r"\s*[,;|]\s*", glob)
    readings = (reading for part in parts if part for reading in _readings(key, part))
    return tuple(each for each in dict.fromkeys(readings) if each != glob)


def _readings(key: str, part: str) -> list[str]:
    if key == "roles":
        return _role_arns(part)
    if key == "instance_types" and re.fullmatch(r"(ml\.)?[a-z]+\d[a-z0-9-]*", part):
        return [f"{part}.*"]
    # A job's name has no dot. An instance type has, so "g5.*" is a glob.
    if key == "job_names" or (key == "instance_types" and re.search(r"[\\^$+]", part)):
        return [_from_regex(part)]
    return [part]


def _from_regex(typed: str) -> str:
    if not (found := _SIMPLE_REGEX.fullmatch(typed)):
        return typed
    start, body, end = found.groups()
    glob = re.sub(r"\.[*+]|\\.", lambda token: _AS_GLOB[token[0]], body)
    return re.sub(r"\*+", "*", "*" * bool(end and not start) + glob + "*" * bool(start and not end))


def _role_arns(typed: str) -> list[str]:
    """The end of an ARN, or an ARN without the role's path. An account has one role of a name, whatever its path."""
    if found := re.fullmatch(r"(arn:.*:role)/([\w+=,.@-]+)", typed):
        return [f"{found[1]}/*/{found[2]}"]
    if "/" not in typed or ":" in typed or typed.startswith("*"):
        return []
    below = typed.lstrip("/").removeprefix("role/")
    return [f"arn:*:role/{below}", f"arn:*:role/*/{below}"]
