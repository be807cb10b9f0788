"""Errors that end training, and errors that look as grave and do not. Each is printed once, as a whole."""

from __future__ import annotations

_SCRIPT = '  File "/opt/ml/code/train.py", line 318, in <module>\n    main()'
_STEP = '  File "/opt/ml/code/engine.py", line 94, in train_step\n    loss.backward()'
_THREAD = '  File "/opt/conda/lib/python3.11/threading.py", line 1045, in _bootstrap_inner\n    self.run()'
_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.06 GiB. GPU 2 has a total capacity of 39.39 GiB"
_ASSERT = "RuntimeError: CUDA error: device-side assert triggered"
_ELASTIC = "0302 11:02:44.518000 58 site-packages/torch/distributed/elastic"
_DIED = f"E{_ELASTIC}/multiprocessing/api.py:869] failed (exitcode: -11) local_rank: 2 (pid: 233) of binary: python"
_TIMED_OUT = (
    "[rank2]:[E302 11:02:41.907 ProcessGroupNCCL.cpp:632] [Rank 2] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=90412, OpType=_REDUCE_SCATTER_BASE, Timeout(ms)=600000) ran for 600031 milliseconds before timing"
    " out."
)


def _traceback(error: str, *frames: str, prefix: str = "") -> str:
    lines = "\n".join(("Traceback (most recent call last):", *frames, error)).split("\n")
    return "\n".join(prefix + line for line in lines)


# The other ranks have waited for the collective's whole timeout when these come.
TIMEOUTS = (
    _TIMED_OUT,
    _traceback(
        "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:133] Timed out waiting 600000ms for send operation",
        _SCRIPT,
        _STEP,
        prefix="[rank1]: ",
    ),
    _traceback("jax.errors.JaxRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: save:1", _SCRIPT, _STEP),
    _traceback(
        "tensorflow.python.framework.errors_impl.DeadlineExceededError: Collective has timed out during execution.",
        _SCRIPT,
        _STEP,
    ),
    "[1,0]<stderr>:[2026-03-02 11:02:41.9: E horovod/common/stall_inspector.cc:103] One or more rank (marked by "
    '"!") is stalled for longer than 600 seconds. Will shutdown.',
)

DEATHS = (
    _traceback(_OOM, _SCRIPT, _STEP, prefix="[rank2]: "),
    _traceback("IndexError: list index out of range", _SCRIPT, _STEP, prefix="[rank0]: "),
    _traceback(_ASSERT, _SCRIPT, _STEP, prefix="[1,3]<stderr>:"),
    "[rank3]: RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
    f"W{_ELASTIC}/multiprocessing/api.py:897] Sending process 231 closing signal SIGTERM\n{_DIED}",
    "[2026-03-02 11:02:44,518] [ERROR] [launch.py:325:sigkill_handler] ['python', 'run.py'] exits with return code = 1",
    "mpirun noticed that process rank 3 with PID 233 on node algo-1 exited on signal 11 (Segmentation fault).",
    # Nothing shows that this one was not caught, so it is no proof.
    _traceback("ValueError: cannot reshape array of size 0", _SCRIPT, _STEP),
)

NEURON_DEATHS = (
    "2026-Mar-02 11:02:41.0907 233:412 ERROR  NRT:nrt_infodump  Failure: NRT_EXEC_HW_ERR_COLLECTIVES in nrt_execute()",
    _DIED,
)

SURVIVED = (
    f"2026-03-02 11:02:41 ERROR Could not log the samples\n{_traceback('TypeError: not JSON serializable', _STEP)}",
    f"{_traceback(_OOM, _STEP)}\nOut of memory: halving the micro-batch",
    f"Exception in thread Thread-7 (_upload):\n{_traceback('TimeoutError: The write operation timed out', _THREAD)}",
    f"wandb: ERROR Internal error\n{_traceback('BrokenPipeError: [Errno 32] Broken pipe', _THREAD)}",
    "ERROR: Unexpected bus error encountered in worker.\nLoader worker 3 died, and has been replaced",
    f"{_traceback(_ASSERT, _STEP)}\n[W 2026-03-02 11:02:41,907] Trial 12 failed with value None.",
    f"{_TIMED_OUT}\n{_DIED}\nI{_ELASTIC}/agent/api.py:895] Worker group FAILED. 1/3 attempts left; will restart",
    f"{_traceback(_OOM, _SCRIPT, _STEP, prefix='[rank2]: ')}\n{_DIED}\nrun.sh: exit code 1, resuming from a save",
    "WARNING: a slow save can end in 'Watchdog caught collective operation timeout', so ddp_timeout is now 7200",
)
