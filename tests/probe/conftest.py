import shutil
import subprocess
from pathlib import Path

import pytest

from tests.story import watchdog


@pytest.fixture
def aws():
    with watchdog(stop=True) as aws:
        aws.sns.subscribe("sqs", "a-queue")
        yield aws


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("the fake NVML needs a C compiler")
    folder, source = tmp_path_factory.mktemp("nvml"), Path(__file__).with_name("fake_nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return str(folder)
