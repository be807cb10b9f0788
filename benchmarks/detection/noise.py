"""What goes on being printed while nothing is achieved. Each takes the last step, with its clock set to now."""

from __future__ import annotations

import json
from collections.abc import Callable
from random import Random

from benchmarks.detection.formats import Step, bar

# The arguments after the step are the number of this repeat, and the seconds since the work ceased.
Noise = Callable[[Step, int, float, Random], str]

MONITORS: dict[str, Noise] = {
    "memory monitor": lambda s, n, waited, rng: (
        f"{s.stamp} [monitor] RAM used: {rng.uniform(21, 22):.2f} GB, GPU memory: {rng.randint(14200, 14260)} MiB"
    ),
    "nvidia-smi": lambda s, n, waited, rng: (
        f"| N/A   {rng.randint(38, 44)}C    P0    {rng.randint(60, 75)}W / 300W |  14210MiB / 23028MiB |   Default |"
    ),
    "JSON heartbeat": lambda s, n, waited, rng: json.dumps(
        {"time": s.clock.timestamp(), "event": "heartbeat", "step": s.number, "uptime_s": round(s.elapsed)}
    ),
    "numbered heartbeat": lambda s, n, waited, rng: f"{s.stamp} INFO heartbeat #{n} ok",
    "credentials": lambda s, n, waited, rng: (
        f"{s.stamp} botocore.credentials INFO Refreshed credentials, request id {rng.getrandbits(64):016x}"
    ),
    "queue statistics": lambda s, n, waited, rng: (
        f"{s.stamp} prefetcher: queue={rng.randint(0, 3)} open_fds={rng.randint(200, 230)} polls={n * 12}"
    ),
}

WAITS: dict[str, Noise] = {
    "still waiting": lambda s, n, waited, rng: f"{s.stamp} INFO (MainThread-71) still waiting for 1 reservations",
    "timed wait": lambda s, n, waited, rng: f"Waiting for the next batch of data ({waited:.0f}s elapsed)",
    "redrawn bar": lambda s, n, waited, rng: f"#015{bar(s.batch, s.per_epoch, s.seconds, elapsed=s.elapsed)}",
}

RETRIES: dict[str, Noise] = {
    "wandb": lambda s, n, waited, rng: "wandb: Network error (ConnectionError), entering retry loop.",
    "counted attempts": lambda s, n, waited, rng: (
        f"{s.stamp} WARNING Read timed out (attempt {n}/100000), sleeping {rng.uniform(5, 60):.1f}s"
    ),
    "urllib3": lambda s, n, waited, rng: (
        f"WARNING:urllib3.connectionpool:Retrying (Retry(total={4 - n % 5}, connect=None)) after connection broken by "
        f"'NewConnectionError(<urllib3.connection.HTTPSConnection object at 0x7f{rng.getrandbits(40):010x}>)'"
    ),
    "a failing batch": lambda s, n, waited, rng: (
        f"ERROR could not fetch batch {s.batch + 1}, failure {n}, trying again"
    ),
    "rendezvous": lambda s, n, waited, rng: (
        f"[W{s.clock:%m%d %H:%M:%S.%f} socket.cpp:469] [c10d] The client socket has failed to connect to "
        f"[algo-1]:{rng.randint(40000, 60000)} (errno: 111 - Connection refused)."
    ),
}

COLLECTIVES: dict[str, Noise] = {
    "ranks on different steps": lambda s, n, waited, rng: "\n".join(
        f"{s.stamp} [rank {rank}] alive, step={s.number + rank % 2}, last loss {s.loss + rank / 100:.4f}"
        for rank in rng.sample(range(4), 4)
    ),
    "Horovod": lambda s, n, waited, rng: (
        f"[1,0]<stderr>:[{s.stamp}: W horovod/common/stall_inspector.cc:105] One or more tensors were submitted to be "
        "reduced by subset of ranks and are waiting for remainder of ranks for more than 60 seconds.\n"
        "[1,0]<stderr>:Stalled ranks:\n[1,0]<stderr>:3: [allreduce.gradient_112]"
    ),
    "barrier": lambda s, n, waited, rng: (
        f"{s.stamp} Waiting in store based barrier to initialize process group for rank: {n % 8}, "
        "key: store_based_barrier_key:1 (world_size=16, worker_count=15, timeout=10:00:00)"
    ),
}

TASKS = 16
FAILURE_COUNTERS: dict[str, Noise] = {
    "a tally": lambda s, n, waited, rng: f"{s.stamp} reward client: ok={s.number} failed={n * 16} timeouts={n * 9}",
    "label last": lambda s, n, waited, rng: f"{s.stamp} WARNING {n * 32} samples could not be decoded so far",
    "JSON": lambda s, n, waited, rng: json.dumps({"component": "loader", "read_errors": n * 7, "reconnects": n}),
    "dropped": lambda s, n, waited, rng: f"Dropped {n * 4} rollouts in total because the sandbox was unreachable",
    "numbered tasks": lambda s, n, waited, rng: (
        f"{s.stamp} INFO starting episode {n % TASKS}\n"
        f"{s.stamp} ERROR episode {n % TASKS} aborted: simulator not responding"
    ),
}

# Each of these lines follows a call to a remote service, be it one that fails. The probe knows a tracker's calls, and
# those of a rank that waits to join its group.
AFTER_A_CALL = {"timed wait", *RETRIES, *FAILURE_COUNTERS} - {"wandb", "rendezvous"}

# These are real work, but the trainer that they serve has ceased to step.
SIDE_LOOPS: dict[str, Noise] = {
    "actors": lambda s, n, waited, rng: f"(Actor pid=812) collected episode {n * 3}, length {rng.randint(80, 400)}",
    "an evaluator": lambda s, n, waited, rng: (
        f"{s.stamp} [evaluator] round {n}: scored checkpoint-{s.number}, accuracy 0.7312"
    ),
    "resampling": lambda s, n, waited, rng: f"Too few usable groups (0 of 256); sampling generation batch {n}",
    "a prefetcher": lambda s, n, waited, rng: f"{s.stamp} cache warmer: pass {n // 6 + 1}, shard {n % 6 + 1}/6",
}

# After so many lines, these have reached their furthest count. Until then they gain ground.
FIRST_LAPS = {"numbered tasks": TASKS - 1, "a prefetcher": 5}

# What an attempt prints as it dies, and then as it is started again.
CRASHES = (
    "Traceback (most recent call last):\n"
    '  File "/opt/ml/code/train.py", line 212, in <module>\n'
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.96 GiB.\n"
    "[default] Worker group FAILED. {left}/1000 attempts left; will restart worker group",
    "[rank1]: RuntimeError: CUDA error: an illegal memory access was encountered\n"
    "torch.distributed.elastic.multiprocessing.api: failed (exitcode: -6) local_rank: 1 (pid: {pid})",
    "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n"
    "Restarting the worker group from the latest checkpoint (failure {attempt})",
    "run.sh: line 14: {pid} Segmentation fault      (core dumped) python train.py\nrelaunching, try {attempt}",
    "Traceback (most recent call last):\n"
    '  File "/opt/ml/code/data.py", line 57, in __getitem__\n'
    "OSError: image file is truncated (12 bytes not processed)",
)

# Healthy jobs print these too.
ALARMING = (
    "[deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 65536, reducing to 32768",
    "E tensorflow/core/platform/s3/aws_logging.cc:60] No response body. Response code: 404",
    "UserWarning: Corrupt EXIF data.  Expecting to read 4 bytes but only got 0.",
    "wandb: Network error (ReadTimeout), entering retry loop.",
)

START_UP = (
    "sagemaker-training-toolkit INFO     Imported framework sagemaker_pytorch_container.training",
    "Collecting datasets==2.19.1 (from -r requirements.txt (line 2))",
    "   ━━━━━━━━━━━━━━━━━━━━ 542.0/542.0 kB 31.2 MB/s eta 0:00:00",
    'SM_HPS={"batch_size":64,"epochs":2000,"lr":0.0003,"save_steps":500}',
    "Invoking script with the following command:",
    "/opt/conda/bin/python3.11 train.py --batch_size 64 --epochs 2000 --lr 0.0003",
)
