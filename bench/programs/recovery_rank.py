"""A rank that measures the time from a SIGKILL to the next good allreduce on all ranks.

recovery_rank.py muster|torchrun KILLS STAMP

The last of four ranks writes the time into the file STAMP and kills itself, while the others are
amid allreduces. Rank 0 prints each recovery in seconds.
"""

import os
import signal
import sys
import time
from pathlib import Path

SIZE = 4
STEPS_BETWEEN_KILLS = 50


def die(stamp: Path) -> None:
    stamp.write_text(repr(time.monotonic()))
    os.kill(os.getpid(), signal.SIGKILL)


def report(stamp: Path, recovered: float) -> None:
    os.write(1, f"{recovered - float(stamp.read_text())}\n".encode())


def with_muster(kills: int, stamp: Path) -> None:
    import numpy

    import muster

    def allreduce() -> None:
        values = group.allreduce(numpy.ones(2, numpy.float32)).result()[0]
        if list(values) != [group.size] * 2:
            sys.exit("the sum is wrong")

    # The launcher replaces the dead rank, so generations of four and of three take turns.
    group = muster.join(min_size=SIZE - 1, max_size=SIZE, last_call=60)
    while True:
        allreduce()
        recovered = group.allreduce(numpy.array(time.monotonic()), "max").result()[0]
        if group.size < SIZE:
            if group.rank == 0:
                report(stamp, float(recovered))
            step = 0
            while group.commit(step) and not group.should_grow:
                step += 1
                time.sleep(0.05)
        elif group.generation > 2 * kills:
            return
        else:
            try:
                for _ in range(STEPS_BETWEEN_KILLS):
                    allreduce()
                if group.rank == SIZE - 1:
                    die(stamp)
                allreduce()
            except muster.Error:
                pass
        group = group.reform()


def with_torchrun(kills: int, stamp: Path) -> None:
    import torch
    import torch.distributed as dist

    attempt = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    rank = int(os.environ["RANK"])
    # torchrun's own store would still hold the addresses of the attempt before.
    dist.init_process_group("gloo", f"file://{stamp}.{attempt}", rank=rank, world_size=SIZE)
    dist.all_reduce(torch.ones(2))
    recovered = torch.tensor(time.monotonic(), dtype=torch.float64)
    dist.all_reduce(recovered, dist.ReduceOp.MAX)
    if attempt > 0 and rank == 0:
        report(stamp, recovered.item())
    for _ in range(STEPS_BETWEEN_KILLS):
        dist.all_reduce(torch.ones(2))
    if attempt < kills and rank == SIZE - 1:
        die(stamp)
    dist.all_reduce(torch.ones(2))
    dist.destroy_process_group()


if __name__ == "__main__":
    {"muster": with_muster, "torchrun": with_torchrun}[sys.argv[1]](
        int(sys.argv[2]), Path(sys.argv[3])
    )
