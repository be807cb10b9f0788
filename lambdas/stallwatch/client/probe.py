"""The files that give a job the probe, and the arguments that make the SageMaker SDK upload them with its code."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module, resources
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

PACKAGE = "stallwatch_probe"
SITECUSTOMIZE = "sitecustomize.py"
_CHANNEL = "stallwatch"


def probe_files() -> dict[str, bytes]:
    """By their path in a folder that is to be on PYTHONPATH."""
    sources = sorted((file for file in resources.files(PACKAGE).iterdir() if file.name.endswith(".py")), key=str)
    return {
        SITECUSTOMIZE if file.name == f"_{SITECUSTOMIZE}" else f"{PACKAGE}/{file.name}": file.read_bytes()
        for file in sources
    }


def write_probe(folder: Path) -> Path:
    (folder / PACKAGE).mkdir(parents=True, exist_ok=True)
    for name, content in probe_files().items():
        (folder / name).write_bytes(content)
    return folder


def probe_dependencies() -> list[str]:
    """For `dependencies` of an Estimator in version 2 of the SDK.

    They land beside the script, in a folder that the training toolkit puts on PYTHONPATH.
    """
    return [os.path.join(_staged().name, name) for name in (SITECUSTOMIZE, PACKAGE)]


def probe_arguments(
    *, environment: Mapping[str, Any] | None = None, input_data_config: Iterable[Any] | None = None
) -> dict[str, Any]:
    """For a ModelTrainer in version 3 of the SDK, as `**probe_arguments()`. Give these two arguments here instead."""
    # The SDK applies an administrator's default environment only where it is given none.
    defaults = import_module("sagemaker.core.config").load_sagemaker_config()
    environment = environment or defaults.get("SageMaker", {}).get("TrainingJob", {}).get("Environment") or {}
    channel = import_module("sagemaker.train.configs").InputData(channel_name=_CHANNEL, data_source=_staged().name)
    path = ":".join(filter(None, [f"/opt/ml/input/data/{_CHANNEL}", environment.get("PYTHONPATH")]))
    return {
        "environment": {**environment, "PYTHONPATH": path},
        "input_data_config": [*(input_data_config or ()), channel],
    }


@cache
def _staged() -> TemporaryDirectory[str]:
    """Kept until the process ends, because the SDK reads it only when a job starts."""
    folder = TemporaryDirectory(prefix="stallwatch-probe-")
    write_probe(Path(folder.name))
    return folder
