"""A program that is bound by Python. It prints how fast it ran, and what kept its main thread from running."""

import json
import sys
import time
import timeit
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

# By then the probe has loaded, which it does once.
WARM_UP = 4


def plain_step() -> None:
    sum({str(number): number for number in range(500)}.values())


def torch_step() -> Callable[[], None]:
    torch = import_module("torch")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = torch.nn.Linear(4, 1)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-3), torch.ones(4)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().sum().backward()
        optimizer.step()

    return step


def run(step: Callable[[], None], seconds: float) -> int:
    steps, until = 0, time.monotonic() + seconds
    while time.monotonic() < until:
        step()
        steps += 1
    return steps


def clocks() -> tuple[float, float, float, float]:
    """The wall's, this thread's CPU, its wait for a free core, and the whole process's CPU."""
    queued = int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    return time.monotonic(), time.thread_time(), queued, time.process_time()


if __name__ == "__main__":
    step = torch_step() if sys.argv[1] == "torch" else plain_step
    run(step, WARM_UP)
    before = clocks()
    steps = run(step, float(sys.argv[2]))
    wall, own, queued, process = (after - then for then, after in zip(before, clocks(), strict=True))
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
    # The hook is all that the probe does in this thread.
    hooks = getattr(sys.modules.get("torch.optim.optimizer"), "_global_optimizer_post_hooks", {}).values()
    a_call = timeit.timeit(lambda: [hook(1, 2, 3) for hook in hooks], timer=time.thread_time) / 1e6 if hooks else 0
    shares = {"blocked": (wall - own - queued) / wall, "cpu": (process - own) / wall + a_call * steps / own}
    print(json.dumps({"pace": steps / wall, "memory": peak, **shares}))
