"""Real servers, and a forked process for each rank. The test's own process never uses Muster."""

import contextlib
import multiprocessing
import os
import re
import signal
import subprocess
import tempfile
import time
import traceback
from pathlib import Path

FORK = multiprocessing.get_context("fork")
# Far beyond what any test needs, and short of a hang.
PATIENCE = 90


class Cluster:
    def __init__(self, workers):
        self._folder = tempfile.TemporaryDirectory(dir="/tmp")
        self._servers = []
        flags = "--listen", "127.0.0.1:0", "--data", f"{self._folder.name}/data"
        self.address = self._start("coordinator", *flags).split()[-1]
        self.sockets = [f"{self._folder.name}/w{i}" for i in range(workers)]
        lines = [
            self._start("worker", "--coordinator", self.address, "--socket", socket)
            for socket in self.sockets
        ]
        self.worker_addresses = [re.search(r"listening on ([^,]+),", line)[1] for line in lines]

    def _start(self, *arguments):
        server = subprocess.Popen(
            ["muster", *arguments, "--log-level", "error"], stdout=subprocess.PIPE, text=True
        )
        self._servers.append(server)
        with server.stdout:
            return server.stdout.readline()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.kill()
            server.wait()
        self._folder.cleanup()

    def variables(self, worker):
        """For a digit of a layout, or for a letter, which stands for gRPC."""
        address = (
            self.sockets[int(worker)]
            if worker.isdigit()
            else self.worker_addresses[ord(worker) - ord("a")]
        )
        return {"MUSTER_WORKER": address, "MUSTER_JOB": "job", "MUSTER_COORDINATOR": self.address}

    def freeze_worker(self, worker):
        pid = self._servers[1 + worker].pid
        os.kill(pid, signal.SIGSTOP)
        threads = Path(f"/proc/{pid}/task")
        eventually(lambda: all("(stopped)" in p.read_text() for p in threads.glob("*/status")))

    def cli(self, *arguments):
        command = ["muster", *arguments, "--coordinator", self.address]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def run_ranks(size, body, variables=lambda rank: {}, may_die=()):
    """Returns what `body(rank)` returns in each rank. Fails if it raises, or the rank dies."""

    def main(rank, pipe):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), **variables(rank))
        try:
            pipe.send((True, body(rank)))
        except BaseException:
            pipe.send((False, traceback.format_exc()))

    ranks = []
    for rank in range(size):
        reader, writer = FORK.Pipe(duplex=False)
        ranks.append((FORK.Process(target=main, args=(rank, writer)), reader))
        ranks[-1][0].start()
        writer.close()
    deadline = time.monotonic() + PATIENCE
    results = []
    for rank, (_, reader) in enumerate(ranks):
        try:
            arrived = rank not in may_die and reader.poll(max(0, deadline - time.monotonic()))
            results.append(reader.recv() if arrived else (rank in may_die, "no result in time"))
        except EOFError:
            results.append((False, "it died"))
    for process, _ in ranks:
        process.kill()
        process.join()
    failures = [f"rank {rank}: {result}" for rank, (ok, result) in enumerate(results) if not ok]
    assert not failures, "\n".join(failures)
    return [result for _, result in results]


def on_layout(cluster, layout, body, **options):
    return run_ranks(len(layout), body, lambda rank: cluster.variables(layout[rank]), **options)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def processes_with(variable):
    """The words of each process that was started with this NAME=VALUE, by its id."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if variable in (folder / "environ").read_text(errors="replace").split("\0"):
                found[int(folder.name)] = (
                    (folder / "cmdline").read_text(errors="replace").split("\0")
                )
    return found


def servers_with(variable):
    """The subcommand of each of Muster's servers among those."""
    kinds = {"coordinator", "worker", "private-servers"}
    return {
        pid: words[1] for pid, words in processes_with(variable).items() if kinds & set(words[1:2])
    }


def with_torch(body, backend="muster", **options):
    """Makes `body` run in a default process group. Call it once for each run."""
    # DDP and the optimizers import the compiler. That takes seconds, so it is done before the fork.
    import torch._dynamo  # noqa: F401
    import torch.distributed as dist

    path = os.path.join(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]), "store")

    def main(rank):
        size = int(os.environ["WORLD_SIZE"])
        dist.init_process_group(backend, f"file://{path}", rank=rank, world_size=size, **options)
        # Stock Gloo aborts if a callback on one of its threads drops the group's last reference.
        main.kept = dist.group.WORLD if backend == "gloo" else None
        result = body(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
        return result

    return main


def set_timeout(timeout):
    """Sets this rank's timeout in the default process group, in any version of PyTorch."""
    import torch.distributed as dist

    (getattr(dist, "set_timeout", None) or dist.distributed_c10d._set_pg_timeout)(timeout)


def collectives_started():
    import torch

    backend = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
    return backend._get_sequence_number_for_group()
