"""Policies that are valid, but seem not to say what was meant."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection, Iterator

from stallwatch.config.globs import other_readings
from stallwatch.config.names import setting_name
from stallwatch.config.settings import NAMES, Settings
from stallwatch.config.team_policies import Condition, TeamPolicy
from stallwatch.model.job import Job

_SPARING = {"stop": {"false", "no", "off", "0"}, "watch": {"tagged", "false", "no", "off", "0"}}
# What a glob may consist of, once each [class] is a ?, if it is to match anything that AWS allows.
_POSSIBLE = {
    "job_names": r"(?!-)[a-z0-9*?-]+(?<!-)",
    "roles": r"(?!.*(:sts:|:user/|assumed-role/))(?=arn|[*?]|[^:]*$)[\w+=,.@/:*?-]+",
    "tags": r"[\w\s.:/=+@*?-]*",
}
_GLOBS = "In a glob, * stands for any text and ? for one character"


def slips_in_policies(settings: Settings, instance_types: Collection[str]) -> Iterator[str]:
    """`instance_types` are all that SageMaker offers."""
    types = [spelling for each in instance_types for spelling in (each, each.removeprefix("ml."))]
    for policy in settings.policies:
        where, strays = f"policy {policy.name!r}", _stray_settings(policy)
        for each in strays:
            cure = "If it is meant as a setting, move it above [policies.match] and [policies.match.tags]"
            yield f"{where}: {each.tag} is read as a tag that a job must have. {cure}."
        for each in (each for each in policy.conditions if each not in strays):
            subject = f"tag {each.tag}" if each.tag else each.key
            if not re.fullmatch(r"[\w\s.:/=+@-]*", each.tag):
                yield f"{where}: {subject}: no tag can have this key. A key is not a glob."
            for glob in each.globs:
                if slip := _slip(each.key, glob, types, stops=settings.under(policy).stops_jobs):
                    yield f"{where}: {subject}: '{glob}' {slip}."


def meant_to_spare(policy: TeamPolicy, job: Job) -> bool:
    """It would spare the job, had its `stop = false` not landed in the table of tags."""
    if not any(each.tag in _SPARING and set(each.globs) <= _SPARING[each.tag] for each in policy.conditions):
        return False
    strays = _stray_settings(policy)
    others = [each for each in policy.conditions if each not in strays]
    unheeded = any(each.tag in _SPARING and (each.met_by(job) or not each.values_of(job)) for each in strays)
    return unheeded and bool(others) and all(each.met_by(job) for each in others)


def _stray_settings(policy: TeamPolicy) -> list[Condition]:
    """TOML gives every line below [policies.match.tags] to that table. If the setting is there too, a tag is meant."""
    unset = {*NAMES, "locked"} - policy.as_table().keys()
    return [each for each in policy.conditions if setting_name(each.tag) in unset]


def _slip(key: str, glob: str, types: list[str], *, stops: bool) -> str | None:
    # A whole ARN is sound as it stands.
    readings = () if glob.startswith("arn:") else other_readings(key, glob)
    for each in readings or [glob]:
        if key == "instance_types":
            if not fnmatch.filter(types, each):
                return "matches no instance type that is known here. Write a type or a family, as in ml.g5.xlarge or g5"
        elif not re.fullmatch(_POSSIBLE[key], re.sub(r"\[[^]]+]", "?", each)):
            return f"can match no job, as AWS allows no such value. {_GLOBS}"
        elif re.search(r"(?<!\d)\.[*+]", each):
            return f"matches only a value with a dot in it, as it is no regular expression. {_GLOBS}"
    if readings and stops:
        return f"is read as {' or '.join(map(repr, readings))}, whose jobs can be stopped. If that is right, write it"
    return None
