"""Trains with gloo for a few steps. Then the last rank hangs in the way that `--hang` names, and the others wait.

With "none" it computes instead, and with "pipeline" it receives what the first rank sends. Neither is a hang.
"""

import argparse
import threading
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

STEPS = 12


class Samples(Dataset):
    def __init__(self, hangs):
        self.hangs = hangs

    def __len__(self):
        return 9000

    def __getitem__(self, index):
        if self.hangs and index == STEPS:
            threading.Event().wait()  # loader
        return torch.ones(4)


def main(hang):
    dist.init_process_group("gloo")
    other_group, last = dist.new_group(), dist.get_rank() == dist.get_world_size() - 1
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(DataLoader(Samples(last and hang == "loader"), num_workers=1), 1):
        if last and step > STEPS and hang == "collective":
            dist.all_reduce(torch.ones(1), group=other_group)  # collective
        while last and step > STEPS and hang == "none":
            sum(range(10_000))  # none
        while step > STEPS and hang in ("pipeline", "receive"):
            if last or hang == "receive":
                dist.recv(torch.ones(1), src=1 - dist.get_rank())  # receive
            else:
                time.sleep(0.3)
                dist.send(torch.ones(1), dst=1)
        model(batch).square().mean().backward()
        optimizer.step()
        print(f"step {step}/9000", flush=True)
        time.sleep(0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--hang", choices=["loader", "collective", "receive", "none", "pipeline"])
    main(parser.parse_args().hang)
