"""The parts of a job's description that replay needs. The environment, image and the rest are left behind."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from stallwatch.config.deployment import STOP_TAGS
from stallwatch.config.team_policies import TeamPolicy, without_unused_tags
from stallwatch.model.job import Job
from stallwatch.parsers.masking import MASK, mask_secrets


def mask_name(text: str, job: Job) -> str:
    """For S3 addresses, tags and metric names.

    Each part of a path is masked alone, so that keys stay under their prefix, and with a word, as tags can't hold a *.
    """
    if "://" in text and not text.lower().startswith("s3://"):
        text = mask_secrets(text)
    return "/".join(part if part == job.name else mask_secrets(part) for part in text.split("/")).replace(
        MASK, "masked"
    )


def stop_tags(job: Job) -> dict[str, str]:
    return {key: mask_name(job.tags[key], job) for key in STOP_TAGS if key in job.tags}


def request_for(job: Job, described: Mapping[str, Any], policies: Sequence[TeamPolicy] = ()) -> dict[str, Any]:
    """A request from which the watchdog would make the same `Job`, and put the same jobs in one family."""

    def above(uri: str | None, folder: str) -> dict[str, str] | None:
        return {"S3OutputPath": mask_name(uri.removesuffix(f"/{job.name}/{folder}/"), job)} if uri else None

    tags = {key: value for key, value in job.tags.items() if key not in stop_tags(job)}
    tags |= without_unused_tags(job, policies).other_tags
    program = described.get("HyperParameters", {}).get("sagemaker_program")
    entrypoint = described.get("AlgorithmSpecification", {}).get("ContainerEntrypoint")
    request = {
        "TrainingJobName": job.name,
        "RoleArn": _role(described.get("RoleArn", ""), policies),
        "AlgorithmSpecification": {
            "TrainingInputMode": "Pipe" if job.pipe_mode else "File",
            "MetricDefinitions": [{"Name": mask_name(name, job)} for name in job.metric_names],
            **({"ContainerEntrypoint": _masked_command(entrypoint)} if entrypoint else {}),
        },
        "InputDataConfig": [{"ChannelName": mask_name(name, job)} for name in job.channels],
        "ResourceConfig": _resources(job),
        "TensorBoardOutputConfig": above(job.tensorboard_uri, "tensorboard-output"),
        "DebugHookConfig": above(job.debugger_uri, "debug-output"),
        "CheckpointConfig": job.checkpoint_uri and {"S3Uri": mask_name(job.checkpoint_uri, job)},
        "HyperParameters": {
            **({"model_dir": mask_name(job.model_dir, job)} if job.model_dir else {}),
            **({"sagemaker_program": mask_secrets(program)} if program else {}),
        },
        "StoppingCondition": described.get("StoppingCondition"),
        "DebugRuleConfigurations": _rules(job),
        "RemoteDebugConfig": job.remote_debugging and {"EnableRemoteDebug": True},
        "EnableManagedSpotTraining": job.spot,
        "TuningJobArn": job.tuning_job and f"arn:aws:sagemaker:::hyper-parameter-tuning-job/{job.tuning_job}",
        "Tags": [{"Key": mask_name(k, job)[:128], "Value": mask_name(v, job)[:256]} for k, v in tags.items()],
    }
    kept: dict[str, Any] = {key: value for key, value in request.items() if value}
    return kept | ({"ServerlessJobConfig": {}} if job.serverless else {})


def _role(arn: str, policies: Sequence[TeamPolicy]) -> str:
    """Without the account's number, unless a policy needs that to match."""
    globs = (glob for policy in policies for each in policy.conditions if each.key == "roles" for glob in each.globs)
    return arn if any(re.search(r"\d{12}", glob) for glob in globs) else re.sub(r":\d{12}:", f":{'0' * 12}:", arn)


def _masked_command(words: list[str]) -> list[str]:
    """Masked as one line, since a secret is often known only by the flag before it."""
    line = " ".join(words)
    masked = mask_secrets(line)
    return words if masked == line else masked.split(" ")


def _resources(job: Job) -> dict[str, Any]:
    groups = [{"InstanceType": group.type, "InstanceCount": group.count} for group in job.instances]
    resources: dict[str, Any] = {"InstanceGroups": groups} if len(groups) > 1 else dict(*groups)
    if job.volume_key:
        resources["VolumeKmsKeyId"] = job.volume_key
    # Only whether these two are set matters.
    if job.training_plan:
        resources["TrainingPlanArn"] = "arn:aws:sagemaker:::training-plan/masked"
    if job.warm_pool:
        resources["KeepAlivePeriodInSeconds"] = 1
    return resources


def _rules(job: Job) -> list[dict[str, Any]]:
    if job.rule_parameters is None:
        return []
    parameters = {name: mask_secrets(value) for name, value in job.rule_parameters.items()}
    return [{"RuleConfigurationName": "StalledTrainingRule", "RuleParameters": parameters}]
