"""Times the training steps of four 2048×2048 linear layers on batches of 16, under torchrun.

torch_ddp.py copies|views STEPS

A model for each way of averaging takes a step in turn, so that all meet the same noise.
"""

import contextlib
import json
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook

from muster.torch import allreduce_hook

WARM_UP_STEPS = 3


class Trainer:
    def __init__(self, backend: str, views: bool, synchronizes: bool = True) -> None:
        torch.manual_seed(0)
        self.model = nn.parallel.DistributedDataParallel(
            nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(4))),
            process_group=dist.new_group(backend=backend),
            gradient_as_bucket_view=views,
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
        self.synchronizes = synchronizes
        self.times: list[float] = []

    def step(self, batch: torch.Tensor) -> None:
        dist.barrier()
        start = time.perf_counter()
        with contextlib.nullcontext() if self.synchronizes else self.model.no_sync():
            self.optimizer.zero_grad()
            self.model(batch).square().mean().backward()
            self.optimizer.step()
        self.times.append(time.perf_counter() - start)


def main() -> None:
    views, steps = sys.argv[1] == "views", int(sys.argv[2])
    dist.init_process_group("muster")
    trainers = {
        "gloo": Trainer("gloo", views),
        "plain": Trainer("muster", views),
        "hook": Trainer("muster", views),
        "noop": Trainer("gloo", views),
        "alone": Trainer("gloo", views, synchronizes=False),
    }
    hooked = trainers["hook"].model
    hooked.register_comm_hook(hooked.process_group, allreduce_hook)
    trainers["noop"].model.register_comm_hook(None, noop_hook)
    torch.manual_seed(1 + dist.get_rank())
    for _ in range(WARM_UP_STEPS + steps):
        batch = torch.randn(16, 2048)
        for trainer in trainers.values():
            trainer.step(batch)

    for way in ("plain", "hook"):
        torch.testing.assert_close(
            *([each.grad for each in trainers[name].model.parameters()] for name in (way, "gloo")),
            rtol=1e-4,
            atol=1e-9,
        )
    if dist.get_rank() == 0:
        times = {way: each.times[WARM_UP_STEPS:] for way, each in trainers.items()}
        print(json.dumps({way: 1000 * statistics.median(each) for way, each in times.items()}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
