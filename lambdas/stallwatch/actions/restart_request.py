"""Turns a job's description into the CreateTrainingJob request that restarts it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from botocore.model import ListShape, Shape, StructureShape

from stallwatch.config.deployment import passes_to_restart
from stallwatch.model.job import OWNER_TAG, Job
from stallwatch.model.lineage import MOST_TAGS, lineage_tags
from stallwatch.model.units import DAY

# Describe gives a zero for these where the job set nothing.
_UNSET_IF_ZERO = ("VolumeSizeInGB", "InstanceCount", "KeepAlivePeriodInSeconds")


def restart_request(
    job: Job, described: Mapping[str, Any], tags: Mapping[str, str], shape: Shape, runtime: int
) -> dict[str, Any]:
    """`shape` is botocore's for the request, so a field that AWS adds later is carried over too."""
    request: dict[str, Any] = _selected(described, shape)
    if resources := request.get("ResourceConfig"):
        request["ResourceConfig"] = _as_requested(resources)
    if described.get("ProfilingStatus") == "Disabled" or request.get("ProfilerConfig", {}).get("DisableProfiler"):
        # Describe goes on showing the configuration and rules of a profiler that was switched off.
        request.pop("ProfilerRuleConfigurations", None)
        request["ProfilerConfig"] = {"DisableProfiler": True}
    return request | {
        "TrainingJobName": job.restart_name,
        "StoppingCondition": _limited(request.get("StoppingCondition", {}), runtime),
        "Tags": [{"Key": key, "Value": value} for key, value in _with_lineage(job, tags).items()],
    }


def without_refused_part(job: Job, request: Mapping[str, Any], message: str) -> dict[str, Any] | None:
    """The request less what SageMaker added to the old job and has now refused to be given, if that is the trouble.

    These refusals have no error code of their own.
    """
    smaller, message = copy.deepcopy(dict(request)), message.lower()
    if "metric definitions" in message:
        smaller.get("AlgorithmSpecification", {}).pop("MetricDefinitions", None)
    elif "tag" in message:
        smaller["Tags"] = _without_sagemakers_tags(job, request["Tags"])
    return None if smaller == request else smaller


def _without_sagemakers_tags(job: Job, tags: list[dict[str, str]]) -> list[dict[str, str]]:
    """One of them may name the job's owner, who must hear of the new job too."""
    kept = [tag for tag in tags if not tag["Key"].lower().startswith("sagemaker:")]
    if len(kept) == len(tags) or not job.claimed_owner or any(tag["Key"].strip().lower() == OWNER_TAG for tag in kept):
        return kept
    return [*kept, {"Key": OWNER_TAG, "Value": job.claimed_owner}]


def _selected(value: Any, shape: Shape) -> Any:
    """Maps, which hold the user's hyperparameters and environment, are left exactly as they are."""
    if isinstance(shape, ListShape):
        return [_selected(item, shape.member) for item in value]
    if not isinstance(shape, StructureShape) or shape.is_document_type:
        return value
    return {
        name: _selected(value[name], member)
        for name, member in shape.members.items()
        if name in value and (name in shape.required_members or not _is_unset(name, value[name]))
    }


def _is_unset(name: str, value: object) -> bool:
    return value in ("", []) or (name in _UNSET_IF_ZERO and value == 0)


def _as_requested(resources: Mapping[str, Any]) -> dict[str, Any]:
    chosen_by_sagemaker = ["SelectedInstanceType", "SelectedInstanceCount"]
    if "InstancePreferences" in resources or "InstanceGroups" in resources:
        chosen_by_sagemaker.append("InstanceType")
    if "InstanceGroups" in resources:
        chosen_by_sagemaker.append("InstanceCount")
    # Each of these is given on the preferences or beside them, never both.
    for own, beside in (("InstanceCount", "InstanceCount"), ("TrainingPlanArns", "TrainingPlanArn")):
        if any(own in preference for preference in resources.get("InstancePreferences", ())):
            chosen_by_sagemaker.append(beside)
    return {name: value for name, value in resources.items() if name not in chosen_by_sagemaker}


def _limited(condition: Mapping[str, int], runtime: int) -> dict[str, int]:
    """A spot job keeps its allowance for waiting, which is whatever its MaxWaitTimeInSeconds has beyond the runtime."""
    limited = {**condition, "MaxRuntimeInSeconds": runtime}
    if wait := condition.get("MaxWaitTimeInSeconds"):
        limited["MaxWaitTimeInSeconds"] = runtime + max(0, wait - condition.get("MaxRuntimeInSeconds", int(DAY)))
    return limited


def _with_lineage(job: Job, tags: Mapping[str, str]) -> dict[str, str]:
    """Where a job has no room for both, its own tags come first."""
    kept = {key: value for key, value in tags.items() if passes_to_restart(key)}
    return kept | lineage_tags(job.name, job.first_name, job.restart_name, MOST_TAGS - len(kept))
