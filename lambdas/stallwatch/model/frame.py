"""One frame of a Python stack, and whether it is of the user's own code."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass

LONGEST_FILE, LONGEST_FUNCTION = 200, 80

# Installed packages, the standard library, their scripts, code that a tool generated or fetched, and the probe.
_NOT_OWN = re.compile(
    r"^<|^$|(?:^|/)(?:site|dist)-packages/|(?:^|/)lib(?:64)?/python\d[\d.]*+t?/|/bin/[^/.]++$|\.(?:pyx|pxi|so|cc?|cpp|h)$"
    r"|/torchinductor_|/__autograph_generated_|/\.cache/|(?:^|/)stallwatch_probe/"
)
# py-spy cuts a path down to its package, so only the package's name is left to go by.
_PACKAGES = frozenset(
    (  # noqa: SIM905
        "absl accelerate aiobotocore aiohttp apex boto3 botocore click datasets deepspeed filelock fire flash_attn flax"
        " fsspec grpc h5py horovod httpcore httpx huggingface_hub hydra jax jaxlib joblib keras lightgbm lightning"
        " lightning_fabric megatron mlflow mpi4py nemo numpy optuna orbax pandas peft PIL pyarrow pytorch_lightning ray"
        " requests s3fs s3transfer sagemaker sagemaker_training scipy sklearn smdebug smdistributed streaming"
        " tensorboard tensorboardX tensorflow tokenizers torch torch_neuronx torch_xla torchaudio torchdata"
        " torchmetrics torchvision tqdm transformers triton trl urllib3 vllm wandb webdataset xgboost"
    ).split()
)


@dataclass(frozen=True, kw_only=True)
class Frame:
    """It is stored, and it is the `where` of an alert's JSON."""

    file: str
    line: int
    function: str

    @classmethod
    def bounded(cls, file: str, line: int, function: str) -> Frame:
        """For names that come from a job. The end of a path says the most."""
        file = file if len(file) <= LONGEST_FILE else f"...{file[3 - LONGEST_FILE :]}"
        return cls(file=file, line=line, function=function[:LONGEST_FUNCTION])

    @property
    def is_own(self) -> bool:
        if _NOT_OWN.search(self.file):
            return False
        top, in_folder, _ = self.file.partition("/")
        return not (top.removesuffix(".py") in sys.stdlib_module_names or (in_folder and top in _PACKAGES))

    @property
    def file_and_line(self) -> str:
        return f"{self.file.rpartition('/')[2]}:{self.line}"

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


def innermost_own(innermost_first: Iterable[Frame]) -> Frame | None:
    return next((frame for frame in innermost_first if frame.is_own), None)
