"""The instance types that a training job can have, as far as the installed botocore knows."""

from __future__ import annotations

from functools import cache
from typing import Any

import botocore.session


@cache
def training_instance_types() -> tuple[str, ...]:
    shape: Any = botocore.session.get_session().get_service_model("sagemaker").shape_for("TrainingInstanceType")
    return tuple(shape.enum)
