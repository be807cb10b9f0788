"""What trainers print as they progress, as CloudWatch shows it: a control character is # and three octal digits."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Step:
    number: int
    per_epoch: int
    loss: float
    seconds: float
    elapsed: float
    clock: datetime
    # How many steps lie between two lines.
    stride: int
    # Some of its figures read NaN, although it learns.
    is_odd: bool = False

    @property
    def first(self) -> bool:
        return self.number <= self.stride

    @property
    def epoch(self) -> int:
        return (self.number - 1) // self.per_epoch + 1

    @property
    def batch(self) -> int:
        return (self.number - 1) % self.per_epoch + 1

    @property
    def total(self) -> int:
        return self.per_epoch * 2000

    @property
    def stamp(self) -> str:
        return self.clock.strftime("%Y-%m-%d %H:%M:%S,%f")[:-3]


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes:02}:{rest:02}"


def bar(done: int, total: int, each: float, suffix: str = "", elapsed: float | None = None) -> str:
    rate = f"{each:.2f}s/it" if each > 1 else f"{1 / each:.2f}it/s"
    times = f"{duration(elapsed or done * each)}<{duration((total - done) * each)}"
    return f"{100 * done // total:3}%|{'█' * (10 * done // total):10}| {done}/{total} [{times}, {rate}{suffix}]"


def _epoch_bar(s: Step, suffix: str = "") -> str:
    return bar(s.batch, s.per_epoch, s.seconds, suffix)


def _keras(s: Step) -> str:
    arrow = ("=" * (29 * s.batch // s.per_epoch) + ">").ljust(30, ".")
    eta = duration((s.per_epoch - s.batch) * s.seconds)
    return f"{'#010' * 20}#015{s.batch:4}/{s.per_epoch} [{arrow}] - ETA: {eta} - loss: {s.loss:.4f}"


def _built_in(s: Step) -> str:
    metrics = {"epoch.time": {"sum": s.seconds * 1000, "count": 1}}
    times = {"StartTime": s.clock.timestamp() - s.seconds, "EndTime": s.clock.timestamp()}
    return (
        f"[{s.clock:%m/%d/%Y %H:%M:%S} INFO 140213] #quality_metric: host=algo-1, epoch={s.number}, "
        f"train mse <loss>={s.loss}\n#metrics {json.dumps({**times, 'Metrics': metrics})}"
    )


def _table(s: Step) -> str:
    rows = {"fps": int(2048 / s.seconds), "time_elapsed": int(s.elapsed), "total_timesteps": s.number * 2048}
    return "\n".join(["-" * 34, *(f"|    {name:16}| {value:<10} |" for name, value in rows.items()), "-" * 34])


Format = Callable[[Step], str]

# One line is printed for many steps.
BY_STEP: dict[str, Format] = {
    "tqdm": lambda s: f"#015{_epoch_bar(s)}",
    "tqdm without a total": lambda s: f"#015{s.number}it [{duration(s.elapsed)}, {1 / s.seconds:5.2f}it/s]",
    "Keras 2": _keras,
    "Keras 3": lambda s: (
        f"#033[1m{s.batch}/{s.per_epoch}#033[0m #033[32m━━━━━#033[0m#033[37m━━━━━━━#033[0m "
        f"#033[1m{duration((s.per_epoch - s.batch) * s.seconds)}#033[0m {s.seconds * 1000:.0f}ms/step - "
        f"loss: {s.loss:.4f}"
    ),
    "Hugging Face": lambda s: str(
        {"loss": round(s.loss, 4), "learning_rate": 5e-5 / s.epoch, "epoch": round(s.number / s.per_epoch, 2)}
    ),
    "Lightning": lambda s: f"#015Epoch {s.epoch - 1}: {_epoch_bar(s, f', v_num=0, train_loss={s.loss:.3f}')}",
    "Megatron": lambda s: (
        f" [{s.stamp[:-4]}] iteration {s.number:8}/{s.total:8} | consumed samples: {s.number * 512:12} | "
        f"elapsed time per iteration (ms): {s.seconds * 1000:.1f} | lm loss: {s.loss:.6E} | "
        "loss scale: 1.0 | number of skipped iterations:   0 | number of nan iterations:   0 |"
    ),
    "DeepSpeed": lambda s: (
        f"[{s.stamp}] [INFO] [logging.py:96:log_dist] [Rank 0] step={s.number}, skipped=0, lr=[0.0001], "
        "mom=[(0.9, 0.999)]"
    ),
    "NeMo": lambda s: (
        f"Training epoch 0, iteration {s.number}/{s.total} | lr: 0.0003 | global_batch_size: 512 | "
        f"global_step: {s.number} | reduced_train_loss: {s.loss:.3f} | train_step_timing in s: {s.seconds:.3f}"
    ),
    "torchtune": lambda s: f"#015{s.epoch}|{s.number}|Loss: {s.loss}: {_epoch_bar(s)}",
    "Detectron2": lambda s: (
        f"#033[32m[{s.clock:%m/%d %H:%M:%S} d2.utils.events]: #033[0m eta: {duration(9e4)}  iter: {s.number - 1}  "
        f"total_loss: {s.loss:.3f}  time: {s.seconds:.4f}  lr: 0.02  max_mem: 7421M"
    ),
    "MMEngine": lambda s: (
        f"{s.clock:%m/%d %H:%M:%S} - mmengine - INFO - Epoch(train) [{s.epoch}][{s.batch:4}/{s.per_epoch}]  "
        f"lr: 1.0000e-02  time: {s.seconds:.4f}  memory: 5312  loss: {s.loss:.4f}"
    ),
    "Horovod": lambda s: (
        f"[1,mpirank:0,algo-1]<stdout>:Train Epoch: {s.epoch} [{s.batch * 64}/{s.per_epoch * 64} "
        f"({100 * s.batch // s.per_epoch}%)]#011Loss: {s.loss:.6f}"
    ),
    "TensorFlow Estimator": lambda s: f"INFO:tensorflow:loss = {s.loss:.7f}, step = {s.number} ({s.seconds:.3f} sec)",
    "JSON lines": lambda s: json.dumps({"ts": s.clock.isoformat(), "num_updates": s.number, "nll": round(s.loss, 3)}),
    "print, with a loss": lambda s: f"[{s.epoch}, {s.batch:5}] loss: {s.loss:.3f}",
    "print, a count of rows": lambda s: f"{s.stamp} INFO processed {s.number * 256:,} rows",
    "print, bare numbers": lambda s: f"{s.number} {s.loss:.5f}",
    "print, in Spanish": lambda s: f"Época {s.epoch}, lote {s.batch}: pérdida {s.loss:.4f}",
    "print, in Chinese": lambda s: f"第{s.epoch}轮 第{s.batch}批 损失 {s.loss:.4f}",
}

# One line is printed for each epoch or round, which `number` counts.
BY_ROUND: dict[str, Format] = {
    "Keras, a line an epoch": lambda s: (
        f"782/782 - {s.seconds:.0f}s - loss: {s.loss:.4f} - val_loss: {s.loss * 1.1:.4f}\nEpoch {s.number + 1}/2000"
    ),
    "a whole bar in one line": lambda s: "".join(f"#015{bar(done, 50, s.seconds / 50)}" for done in range(0, 51, 5)),
    "XGBoost": lambda s: f"[{s.number - 1}]#011train-rmse:{s.loss:.5f}#011validation-rmse:{s.loss * 1.1:.5f}",
    "LightGBM": lambda s: f"[{s.number * 10}]#011valid_0's auc: {1 - s.loss / 10:.6f}",
    "CatBoost": lambda s: f"{s.number - 1}:#011learn: {s.loss:.7f}#011total: {s.elapsed:.0f}s#011remaining: 9h 4m",
    "scikit-learn search": lambda s: (
        f"[CV {s.number % 5 + 1}/5] END max_depth={s.number // 5 + 2};, score={1 - s.loss / 10:.3f} "
        f"total time={s.seconds / 60:4.1f}min"
    ),
    "a built-in algorithm": _built_in,
    "Stable-Baselines3": _table,
    "Optuna": lambda s: f"[I {s.stamp}] Trial {s.number} finished with value: {s.loss} and parameters: {{'depth': 6}}.",
    "print, an epoch": lambda s: f"finished epoch {s.number} in {s.seconds:.1f}s",
}

FORMATS = BY_STEP | BY_ROUND

# A named step counter and a loss are on the same line.
WITH_A_LOSS = {
    name: FORMATS[name]
    for name in ("Keras 2", "Lightning", "Megatron", "NeMo", "Detectron2", "MMEngine", "TensorFlow Estimator")
}

# A person sees work in these, but a rising amount, or a count among words in another language, is only a sign of life.
SIGNS_OF_LIFE = {"print, a count of rows", "print, in Spanish", "print, in Chinese"}

# These also print an evaluation's result, which follows the loss.
WITH_AN_EVALUATION = {"Keras, a line an epoch", "XGBoost", "LightGBM"}

# These print a score or a trial's value, which is no loss.
WITH_ONLY_A_SCORE = {"LightGBM", "scikit-learn search", "Optuna"}

# Nothing in these says that a number counts work.
UNKNOWN: dict[str, Format] = {
    "print, bare numbers": FORMATS["print, bare numbers"],
    "a solver": lambda s: f"  T={s.number * 0.002:.3f}  E={-412 - s.loss:.5f}  dE={s.loss / 900:.2e}",
    "German": lambda s: f"Durchlauf {s.number}: Abweichung {s.loss:.4f}",
    "a sampler": lambda s: f"chain a | lp__ {-1800 * s.loss:.1f} | accept {0.9 - s.loss / 40:.3f}",
}
