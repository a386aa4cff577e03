"""Times the same work in a watched job and in a job that is not watched, and prints JSON.

watch_cost.py calls|ddp|flood ROUNDS

The two jobs are forked from one process and take short turns, so that both meet the same noise.
A flood has one job. For each line of input, it makes ROUNDS calls and prints their rate.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
import torch._dynamo  # DDP imports it. That takes seconds, so it is done before ranks are forked.
import torch.distributed as dist
from torch import nn
from torch.testing._internal.distributed.fake_pg import FakeStore  # noqa: F401

import muster.torch

FORK = multiprocessing.get_context("fork")
WARM_UP_ROUNDS = 5
# The calls in a turn. They fit into a rank's log, so the worker sees every one of them.
CALLS = 200

# By name, each with the number of times to run it in a turn.
Tasks = dict[str, tuple[Callable[[], object], int]]


def calls() -> Tasks:
    """torch's backend "fake" does nothing, so it leaves the cost of watching easy to see."""
    tensor, fake = torch.ones(8), dist.new_group(backend="fake")
    return {
        "`all_reduce` on a backend that does nothing": (
            lambda: dist.all_reduce(tensor, group=fake),
            CALLS,
        ),
        "`all_reduce` on Gloo with one rank": (lambda: dist.all_reduce(tensor), CALLS),
    }


def ddp_step(width: int) -> Callable[[], None]:
    layers = nn.Sequential(*(nn.Linear(width, width) for _ in range(4)))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.01), torch.randn(16, width)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def ddp() -> Tasks:
    return {f"Four {width}×{width} layers": (ddp_step(width), 1) for width in (256, 1024)}


def join(is_watched: bool, store: str, rank: int, size: int) -> None:
    if is_watched:
        muster.torch.watch()
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=size)


def take_turns(
    make_tasks: Callable[[], Tasks], place: tuple[bool, str, int, int], turns: Connection
) -> None:
    if place[-1] == 1:
        # A call takes much longer whenever Gloo's thread runs on another core.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    join(*place)
    tasks = make_tasks()
    turns.send(list(tasks))
    while True:
        task, count = tasks[turns.recv()]
        dist.barrier()
        start = time.perf_counter()
        for _ in range(count):
            task()
        turns.send((time.perf_counter() - start) / count)


def compare(make_tasks: Callable[[], Tasks], size: int, rounds: int, folder: str) -> None:
    """Prints the seconds of each turn, by task and by whether the job was watched."""
    jobs: dict[bool, list[Connection]] = {False: [], True: []}
    for is_watched, ranks in jobs.items():
        for rank in range(size):
            ours, theirs = FORK.Pipe()
            place = is_watched, f"{folder}/{is_watched}", rank, size
            FORK.Process(target=take_turns, args=(make_tasks, place, theirs), daemon=True).start()
            theirs.close()
            ranks.append(ours)
    names = [rank.recv() for ranks in jobs.values() for rank in ranks][0]
    times: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in names}
    for name in names:
        for number in range(-WARM_UP_ROUNDS, rounds):
            for is_watched in (False, True) if number % 2 else (True, False):
                for each in jobs[is_watched]:
                    each.send(name)
                seconds = max(each.recv() for each in jobs[is_watched])
                if number >= 0:
                    times[name][is_watched].append(seconds)
    print(json.dumps(times))


def flood(count: int, folder: str) -> None:
    join(True, f"{folder}/store", 0, 1)
    tensor, fake = torch.ones(4096), dist.new_group(backend="fake")
    # The signatures differ, so that a table of signatures would grow too.
    views = [tensor[:length] for length in range(1, len(tensor) + 1)]
    for _ in sys.stdin:
        start = time.perf_counter()
        for number in range(count):
            dist.all_reduce(views[number % len(views)], group=fake if number % 16 else None)
        print(count / (time.perf_counter() - start), flush=True)


def main() -> None:
    what, rounds = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        if what == "flood":
            flood(rounds, folder)
        else:
            compare(*((calls, 1) if what == "calls" else (ddp, 2)), rounds, folder)


if __name__ == "__main__":
    main()
