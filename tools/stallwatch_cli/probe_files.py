"""The files that go into a job to give it the probe."""

from __future__ import annotations

from importlib import resources

PACKAGE = "stallwatch_probe"
SITECUSTOMIZE = "sitecustomize.py"


def probe_files() -> dict[str, bytes]:
    """By their path in a folder that is to be on PYTHONPATH."""
    sources = sorted((file for file in resources.files(PACKAGE).iterdir() if file.name.endswith(".py")), key=str)
    return {
        SITECUSTOMIZE if file.name == f"_{SITECUSTOMIZE}" else f"{PACKAGE}/{file.name}": file.read_bytes()
        for file in sources
    }
