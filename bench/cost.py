"""What waiting costs in CPU time, and a large tensor in the worker's memory."""

import contextlib
import time

from processes import (
    PROGRAMS,
    Process,
    Setting,
    cpu_seconds,
    next_line,
    peak_mebibytes,
    prompt,
    start,
    start_coordinator,
    start_worker,
)
from report import at_most, print_table, size_name

WAITS = 5
# Of a rank, as docs/limits.md states it.
STAGING_MEBIBYTES = 15
LARGE = (16 << 20, 256 << 20)


def idle_percent(setting: Setting) -> float:
    """Of a worker with a hundred groups."""
    with contextlib.ExitStack() as stack:
        worker, socket = start_worker(stack, setting, start_coordinator(stack, setting)[1])
        job = {"WORLD_SIZE": "2", "MUSTER_JOB": "idle", "MUSTER_WORKER": socket}
        command = [setting.python, PROGRAMS / "idle_groups.py"]
        for rank in [start(stack, *command, RANK=str(rank), **job) for rank in (0, 1)]:
            next_line(rank)
        # The worker first reports the works.
        time.sleep(1)
        before = cpu_seconds(worker)
        time.sleep(WAITS)
        return 100 * (cpu_seconds(worker) - before) / WAITS


def run(setting: Setting) -> None:
    with contextlib.ExitStack() as stack:
        worker, socket = start_worker(stack, setting, start_coordinator(stack, setting)[1])
        job = {"WORLD_SIZE": "2", "MUSTER_JOB": "cost", "MUSTER_WORKER": socket}
        command = [setting.python, PROGRAMS / "on_prompt.py", 1, *[8] * (1 + WAITS), *LARGE]
        ranks: list[Process] = [start(stack, *command, RANK=str(rank), **job) for rank in (0, 1)]

        def allreduce(lateness: float = 0) -> float:
            """Returns the CPU seconds of rank 0, which waits."""
            prompt(ranks[0])
            time.sleep(lateness)
            prompt(ranks[1])
            return [float(next_line(rank)) for rank in ranks][0]

        allreduce()
        before = cpu_seconds(worker)
        of_rank = sum(allreduce(lateness=1) for _ in range(WAITS))
        rows = [
            ["A rank that waits a second, % of a core", at_most(100 * of_rank / WAITS, 2)],
            ["Its worker, % of a core", at_most(100 * (cpu_seconds(worker) - before) / WAITS, 2)],
            ["An idle worker with 100 groups, % of a core", at_most(idle_percent(setting), 1)],
        ]
        idle = peak_mebibytes(worker)
        for size in LARGE:
            allreduce()
            growth = at_most(peak_mebibytes(worker) - idle, len(ranks) * STAGING_MEBIBYTES)
            rows.append(
                [
                    f"MiB that the worker grows by for two ordinary tensors of {size_name(size)}",
                    growth,
                ]
            )
        print_table(["Cost", "Measured (most allowed)"], rows)
