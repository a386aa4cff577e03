"""Runs elastic_torch.py while it kills, freezes and adds ranks, and then checks the weights.

    muster run -n 1 -- python elastic_chaos.py [--small] [--seed N]

`muster run` only provides the servers. This program forks the ranks itself.

The job runs in rounds of three steps. In the first step of a round, new ranks join and frozen ones
wake up. In the second step, one rank is killed or frozen. In the third step, nothing happens.
"""

import argparse
import dataclasses
import itertools
import multiprocessing
import os
import random
import signal
import tempfile
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import elastic_torch
import torch

import muster
from muster.torch import Elastic, ElasticSampler

FORK = multiprocessing.get_context("fork")
MIN_SIZE, MAX_SIZE = 2, 4
ROUND = 3
# "commit" is just before a rank votes, and "decision" is just after it has learned the result.
PLACES = ("forward", "backward", "commit", "decision", "transfer")


@dataclasses.dataclass
class Fault:
    # The number of replicas to which the job grows before the fault.
    size: int
    signal: signal.Signals
    place: str
    rank: int
    shard: int


def make_plan(seed: int, shards: int) -> list[Fault]:
    """Returns a kill and a freeze for each place, in random order. One of the two hits rank 0."""
    dice = random.Random(seed)
    kinds = [
        (each, place, hits_first)
        for place in PLACES
        for each, hits_first in zip(
            dice.sample([signal.SIGKILL, signal.SIGSTOP], 2), (True, False), strict=True
        )
    ]
    dice.shuffle(kinds)
    plan, survivors = [], MIN_SIZE
    for each, place, hits_first in kinds:
        size = dice.randint(survivors + 1, MAX_SIZE)
        # Rank 0 sends the state, and the last ranks receive it. Only a replica's first shard votes.
        rank = 0 if hits_first else dice.randrange(survivors if place == "transfer" else 1, size)
        shard = 0 if place in ("commit", "decision") else dice.randrange(shards)
        plan.append(Fault(size, each, place, rank, shard))
        survivors = size - 1
    return plan


class Chaos:
    """Runs a job whose replicas have `shards` processes each, and disturbs it as `seed` says."""

    def __init__(self, seed: int, shards: int = 1) -> None:
        self._plan, self._shards = make_plan(seed, shards), shards
        # The last round has no fault. It brings all ranks back, so that they can be compared.
        self._sizes = [fault.size for fault in self._plan] + [MAX_SIZE]
        self.steps = ROUND * len(self._sizes)
        # For each round, in shared memory: whether the job waits for more replicas, whether the
        # fault is due, and the process that it has hit.
        self._wants_more, self._is_due, self._victims = (
            FORK.RawArray("i", len(self._sizes)) for _ in range(3)
        )
        self._replicas: list[list[Any]] = []

    # These methods run in the driver.

    def run(self, train: Callable[[int, int], Any]) -> list[Any]:
        """Calls train(replica, shard) in each process, and returns the last processes' results."""
        numbers = itertools.count()
        with tempfile.TemporaryDirectory() as folder:

            def main(replica: int, shard: int) -> None:
                self._install(shard)
                torch.save(train(replica, shard), f"{folder}/{replica:03}-{shard}")

            def grow_to(size: int) -> None:
                while len(self._replicas) < size:
                    number = next(numbers)
                    self._replicas.append([])
                    for shard in range(self._shards):
                        (process := FORK.Process(target=main, args=(number, shard))).start()
                        self._replicas[-1].append(process)

            try:
                grow_to(MIN_SIZE)
                for index, size in enumerate(self._sizes):
                    self._wait_for(self._wants_more, index)
                    if index > 0:
                        self._end_fault(index - 1)
                    grow_to(size)
                for process in itertools.chain(*self._replicas):
                    process.join()
                    assert process.exitcode == 0, f"a rank ended with the status {process.exitcode}"
            finally:
                for process in itertools.chain(*self._replicas):
                    process.kill()
                    process.join()
            return [torch.load(path) for path in sorted(Path(folder).iterdir())]

    def _wait_for(self, flags: Any, index: int) -> None:
        while not flags[index]:
            for replica in self._replicas:
                has_ended = any(process.exitcode is not None for process in replica)
                was_hit = index > 0 and self._victims[index - 1] in [each.pid for each in replica]
                assert was_hit or not has_ended, "a rank has ended although it was not killed"
            time.sleep(0.005)

    def _end_fault(self, index: int) -> None:
        fault, victim = self._plan[index], self._victims[index]
        assert victim, f"{fault} did not happen"
        if fault.signal == signal.SIGSTOP:
            os.kill(victim, signal.SIGCONT)
            return
        (replica,) = [each for each in self._replicas if victim in [p.pid for p in each]]
        self._replicas.remove(replica)
        for process in replica:
            process.kill()
            process.join()

    # These methods run in the ranks.

    def _install(self, shard: int) -> None:
        """Wraps some of Muster's methods, so that the training code needs no change."""
        steps, commit, broadcast = Elastic.steps, muster.Group.commit, muster.Group.broadcast

        def disturbed_steps(job: Elastic, total: int) -> Iterator[int]:
            self._job, self._shard = job, shard
            job.model.register_forward_hook(lambda *_: self._strike("forward"))
            # Its gradient comes last, when the other buckets are already on their way.
            first: Any = next(each for each in job.model.parameters() if each.requires_grad)
            first.register_post_accumulate_grad_hook(lambda _: self._strike("backward"))
            return steps(job, total)

        def disturbed_commit(group: muster.Group, step: int) -> bool:
            index, position = divmod(step, ROUND)
            if position == 0:
                self._wants_more[index] = True
                while group.size + group.waiting() < self._sizes[index]:
                    time.sleep(0.005)
            self._strike("commit")
            if counts := commit(group, step):
                if position == 0:
                    self._is_due[index] = True
                else:
                    self._strike("decision")
            return counts

        def disturbed_broadcast(group: muster.Group, data: Any, **options: Any) -> muster.Work:
            work = broadcast(group, data, **options)
            if options.get("name") == "state" and isinstance(data, list):
                self._strike("transfer")
            return work

        for owner, name, method in [
            (Elastic, "steps", disturbed_steps),
            (muster.Group, "commit", disturbed_commit),
            (muster.Group, "broadcast", disturbed_broadcast),
        ]:
            setattr(owner, name, method)

    def _strike(self, place: str) -> None:
        for index, fault in enumerate(self._plan):
            here = place, self._job.rank, self._shard
            is_pending = self._is_due[index] and not self._victims[index]
            if is_pending and here == (fault.place, fault.rank, fault.shard):
                print(f"{fault.signal.name} for rank {fault.rank} in {place}", flush=True)
                self._victims[index] = os.getpid()
                signal.raise_signal(fault.signal)


def train_alone(net: torch.nn.Module, data: torch.Tensor, steps: int) -> None:
    """The same training in one process, without Elastic."""
    optimizer, scheduler = elastic_torch.make_optimizer(net, steps)
    only_rank: Any = types.SimpleNamespace(rank=0, size=1)
    sampler = ElasticSampler(only_rank, data, elastic_torch.BATCH)
    for step in range(steps):
        optimizer.zero_grad()
        elastic_torch.loss_of(net, data[sampler.indices(step)]).backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        scheduler.step()


def weights_of(net: torch.nn.Module) -> torch.Tensor:
    return torch.cat([each.detach().flatten() for each in net.parameters()])


def main() -> None:
    parser = argparse.ArgumentParser(description="Disturbs elastic_torch.py and checks its result")
    parser.add_argument("--small", action="store_true", help="train a small built-in model instead")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=20, help="seconds to wait for a rank")
    args = parser.parse_args()
    # A process that has used a pool of threads cannot fork safely.
    torch.set_num_threads(1)
    net, data = elastic_torch.load(args.small)
    chaos = Chaos(args.seed)

    def train(_replica: int, _shard: int) -> torch.Tensor:
        sizes = {"min_size": MIN_SIZE, "max_size": MAX_SIZE}
        # Without the check of the weights, no healing can hide a difference.
        elastic_torch.train(net, data, chaos.steps, timeout=args.timeout, check_every=None, **sizes)
        return weights_of(net)

    first, *others = chaos.run(train)
    assert len(others) == MAX_SIZE - 1, "some ranks have not finished"
    assert all(torch.equal(each.view(torch.int32), first.view(torch.int32)) for each in others)
    print(f"All {MAX_SIZE} replicas are bit-identical.")

    initial = weights_of(net)
    train_alone(net, data, chaos.steps)
    expected = weights_of(net)
    change, error = ((each - expected).norm() for each in (initial, first))
    print(f"Training has moved the weights by {change:.3g}.")
    print(f"They differ from those of one undisturbed process by {error:.3g}.")
    assert error < change / 1000, "that is more than rounding explains"


if __name__ == "__main__":
    main()
