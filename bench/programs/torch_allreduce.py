"""Measures torch.distributed.all_reduce as bench/method.h describes, under torchrun.

torch_allreduce.py BACKEND BYTES...
"""

import json
import statistics
import sys
import time

import torch
import torch.distributed as dist

CALLS = 16
WARM_UP_SECONDS = 0.1
MEASURED_SECONDS = 0.3
LEAST_ROUNDS = 3


def run_round(values: torch.Tensor, pattern: torch.Tensor) -> float:
    """Each call sums the last one's result, so checking the last checks all."""
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.mul(pattern, rank + 1, out=values)
    dist.barrier()
    start = time.perf_counter()
    for _ in range(CALLS):
        dist.all_reduce(values)
    elapsed = time.perf_counter() - start
    dist.barrier()
    if not torch.equal(values, pattern * float(size * (size + 1) // 2 * size ** (CALLS - 1))):
        sys.exit(f"rank {rank} has a wrong sum")
    return elapsed / CALLS


def run_for(seconds: float, least: int, values: torch.Tensor, pattern: torch.Tensor) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    more = True
    while more:
        elapsed = run_round(values, pattern)
        shared = torch.tensor([elapsed, len(times) + 1 < least or time.perf_counter() < end])
        dist.all_reduce(shared, dist.ReduceOp.MAX)
        slowest, more = shared.tolist()
        times.append(slowest)
    return times


def main() -> None:
    dist.init_process_group(sys.argv[1])
    for size in map(int, sys.argv[2:]):
        pattern = (torch.arange(size // 4) % 7 + 1).float()
        values = torch.empty_like(pattern)
        run_for(WARM_UP_SECONDS, 1, values, pattern)
        times = run_for(MEASURED_SECONDS, LEAST_ROUNDS, values, pattern)
        if dist.get_rank() == 0:
            print(json.dumps({"bytes": size, "median_us": 1e6 * statistics.median(times)}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
