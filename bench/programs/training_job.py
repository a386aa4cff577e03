"""One training job on Elastic, on torchft or on DDP, with or without failures.

This process imports PyTorch and forks the ranks. It replaces a dead rank after as much time as the
import took. So the new rank comes as late as a real one would, but its import does not take a core
from the others. Under torchrun, this process is itself a rank, and torchrun replaces it.

It prints these lines, in which the times are those of the monotonic clock:

    step PROCESS TIME NUMBER SIZE WEIGHT    a step has counted
    kill TIME                               the last process kills itself
    start TIME SECONDS                      under torchrun, the import waited so long for a core
"""

import argparse
import contextlib
import importlib
import itertools
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

WIDTH, LAYERS = 512, 4
STEPS_BEFORE_A_KILL = 10
FORK = multiprocessing.get_context("fork")
# A run takes less than half of this.
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class TorchftTimes:
    """In ms. The defaults are torchft's own, and the runs without kills use them."""

    heartbeat_interval: int = 100
    heartbeat_timeout: int = 5000
    quorum_tick: int = 100
    gloo_timeout: int = 60_000


# The join timeout stays long. A dead replica's heartbeat expires first, and with a short join
# timeout the lighthouse leaves out live replicas over and over. Gloo's timeout decides the pause,
# because a survivor whose neighbors in the ring are alive gets no other error.
QUICK_RECOVERY = TorchftTimes(
    heartbeat_interval=20,
    heartbeat_timeout=100,
    quorum_tick=10,
    gloo_timeout=int(os.environ.get("TORCHFT_GLOO_TIMEOUT_MS", 100)),
)


def say(*words: object) -> None:
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


class Rank:
    """The part of the job that is the same on all three."""

    def __init__(self, options: argparse.Namespace, number: int, turn: Any = None) -> None:
        import torch

        torch.manual_seed(0)
        layers = [(torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()) for _ in range(LAYERS)]
        self.net = torch.nn.Sequential(*itertools.chain(*layers))
        self.optimizer = torch.optim.AdamW(self.net.parameters(), 1e-4)
        torch.manual_seed(1 + number)
        self.inputs, self.targets = torch.randn(2, options.batch, WIDTH)
        self.options, self.number, self._turn = options, number, turn
        self._full_steps = 0
        # A real script also warms up before it joins.
        self.net(self.inputs).sum().backward()

    def step(self, model: Any, optimizer: Any) -> None:
        optimizer.zero_grad()
        time.sleep(self.options.wait)
        loss = (model(self.inputs) - self.targets).square().mean()
        self._die_if_due()
        loss.backward()
        optimizer.step()

    def count(self, step: int, size: int) -> None:
        say("step", self.number, time.monotonic(), step, size, self.net[0].bias[0].item())
        self._full_steps += size == self.options.ranks
        if self.options.turn and (step + 1) % self.options.turn == 0:
            self._turn.acquire()

    def _die_if_due(self) -> None:
        is_last = self.number == self.options.ranks - 1
        if self.options.kill_every and is_last and self._full_steps >= STEPS_BEFORE_A_KILL:
            file, now = self.options.folder / "next kill", time.monotonic()
            due = float(file.read_text()) if file.exists() else now
            if now >= due:
                file.write_text(repr(due + self.options.kill_every))
                say("kill", time.monotonic())
                os.kill(os.getpid(), signal.SIGKILL)


def on_muster(rank: Rank) -> None:
    import muster.torch

    size, workers = rank.options.ranks, rank.options.workers
    job = muster.torch.Elastic(
        rank.net,
        rank.optimizer,
        min_size=max(2, size - 1),
        max_size=size,
        last_call=60,
        job="training",
        worker=workers[rank.number * len(workers) // size],
    )
    for step in job.steps(sys.maxsize):
        rank.step(job.model, rank.optimizer)
        if job.committed:
            rank.count(step, job.size)


def on_torchft(rank: Rank) -> None:
    import torch
    import torch.distributed as dist
    import torchft

    class Model(torchft.DistributedDataParallel):
        @staticmethod
        def _comm_hook(state: Any, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
            """Does what torchft's own hook does, which fails an assertion when a peer dies."""
            state.allreduce(bucket.buffer()).wait()
            done: torch.futures.Future[torch.Tensor] = torch.futures.Future()
            done.set_result(bucket.buffer())
            return done

    def load(state: list[Any]) -> None:
        rank.net.load_state_dict(state[0])
        rank.optimizer.load_state_dict(state[1])

    times = rank.options.torchft_times
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        pg=torchft.ProcessGroupGloo(timedelta(milliseconds=times.gloo_timeout)),
        load_state_dict=load,
        state_dict=lambda: [rank.net.state_dict(), rank.optimizer.state_dict()],
        min_replica_size=max(2, rank.options.ranks - 1),
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=store.port,
        lighthouse_addr=rank.options.lighthouse,
        replica_id=f"replica{rank.number}",
        hostname="127.0.0.1",
        heartbeat_interval=timedelta(milliseconds=times.heartbeat_interval),
        # All ranks start with the same weights.
        init_sync=False,
    )
    model = Model(manager, rank.net, gradient_as_bucket_view=True)
    optimizer = torchft.Optimizer(manager, rank.optimizer)
    while True:
        before = manager.current_step()
        rank.step(model, optimizer)
        if manager.current_step() > before and not manager.errored():
            rank.count(manager.current_step() - 1, manager.num_participants())


def on_ddp(rank: Rank) -> None:
    """It neither writes nor loads a checkpoint, and is treated as if it lost no earlier step."""
    import torch
    import torch.distributed as dist

    # torchrun's own store would still hold the addresses of the attempt before.
    store = rank.options.folder / f"store{os.environ.get('TORCHELASTIC_RESTART_COUNT', '')}"
    size = rank.options.ranks
    dist.init_process_group("gloo", f"file://{store}", rank=rank.number, world_size=size)
    model = torch.nn.parallel.DistributedDataParallel(rank.net, gradient_as_bucket_view=True)
    for step in itertools.count():
        rank.step(model, rank.optimizer)
        rank.count(step, size)


SYSTEMS = {"muster": on_muster, "torchft": on_torchft, "ddp": on_ddp}
MODULES = {"muster": ["muster.torch._elastic.training"], "torchft": ["torchft"], "ddp": []}


@contextlib.contextmanager
def forked(body: Callable[..., None], *arguments: object) -> Iterator[Any]:
    process = FORK.Process(target=body, args=arguments)
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def serve_lighthouse(min_replicas: int, times: TorchftTimes, addresses: Any) -> None:
    from torchft.coordination import LighthouseServer

    server = LighthouseServer(
        bind="127.0.0.1:0",
        min_replicas=min_replicas,
        join_timeout_ms=10_000,
        quorum_tick_ms=times.quorum_tick,
        heartbeat_timeout_ms=times.heartbeat_timeout,
    )
    addresses.put(f"http://127.0.0.1:{server.address().rpartition(':')[2]}")
    signal.pause()


def supervise(options: argparse.Namespace, import_seconds: float) -> None:
    turns = [FORK.Semaphore(0) for _ in range(options.ranks)]
    ready = FORK.Barrier(options.ranks)

    def train(number: int, is_replacement: bool = False) -> None:
        rank = Rank(options, number, turns[number])
        if not is_replacement:
            ready.wait()
        try:
            SYSTEMS[options.system](rank)
        except Exception:
            traceback.print_exc()
            os.kill(os.getppid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("the job makes too little progress"))
    signal.alarm(PATIENCE_SECONDS)
    with contextlib.ExitStack() as stack:
        if options.system == "torchft":
            addresses = FORK.SimpleQueue()
            least = options.ranks - bool(options.kill_every)
            options.torchft_times = QUICK_RECOVERY if options.kill_every else TorchftTimes()
            stack.enter_context(forked(serve_lighthouse, least, options.torchft_times, addresses))
            options.lighthouse = addresses.get()
        *_, last = [stack.enter_context(forked(train, n)) for n in range(options.ranks)]
        if options.turn:
            for _ in sys.stdin:
                for turn in turns:
                    turn.release()
            return
        while True:
            last.join()
            if last.exitcode != -signal.SIGKILL:
                sys.exit(f"the last rank exited with code {last.exitcode}")
            time.sleep(import_seconds)
            last = stack.enter_context(forked(train, options.ranks - 1, True))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ranks", type=int, required=True)
    parser.add_argument("--batch", type=int, required=True, help="the samples of each rank")
    parser.add_argument("--wait", type=float, required=True, help="seconds of sleep in each step")
    parser.add_argument("--kill-every", type=float, help="seconds between kills")
    parser.add_argument("--turn", type=int, help="after so many steps, wait for a line of input")
    parser.add_argument("--workers", nargs="*", help="the sockets of Muster's workers")
    options = parser.parse_args()
    began, used = time.monotonic(), time.thread_time()
    # DDP and the optimizers import the compiler when they are first used.
    for module in ("torch", "torch._dynamo", *MODULES[options.system]):
        importlib.import_module(module)
    now, used = time.monotonic(), time.thread_time() - used
    if "TORCHELASTIC_RUN_ID" in os.environ:
        say("start", now, now - began - used)
        on_ddp(Rank(options, int(os.environ["RANK"])))
    else:
        supervise(options, used)


if __name__ == "__main__":
    main()
