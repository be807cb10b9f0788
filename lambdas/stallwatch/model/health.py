"""What a report on the loss, the gradient norm or a skipped step says."""

from enum import StrEnum


class TrainingHealth(StrEnum):
    """Infinity counts as NaN."""

    SOUND = "sound"
    NAN_LOSS = "nan_loss"
    NAN_GRADIENT = "nan_gradient"
    NAN_METRIC = "nan_metric"
    SKIPPED = "skipped"  # the optimizer skipped a step for an overflow or a NaN
