"""What a small allreduce costs a worker in messages and connections, as the kernel counts them."""

import contextlib
import re

from processes import (
    PROGRAMS,
    Process,
    Setting,
    next_line,
    output_of,
    prompt,
    start,
    start_coordinator,
    start_worker,
)
from report import figure, print_table

CALLS = 50
# The first rides in the envelope, and with 16 or more workers the second does not.
SIZES = (8, 16 << 10)


def count_segments(workers: list[Process], coordinator: str) -> list[list[int]]:
    """For each worker, how many segments with data it has sent on each connection to another."""
    sockets = output_of(
        "ss", "-OHtinp", "state", "established", f"not dport = :{coordinator.split(':')[1]}"
    )
    return [
        [
            sum(map(int, re.findall(r"data_segs_out:(\d+)", socket)))
            for socket in sockets
            if f"pid={worker.pid}," in socket
        ]
        for worker in workers
    ]


def measure(setting: Setting, count: int) -> list[object]:
    with contextlib.ExitStack() as stack:
        _, address = start_coordinator(stack, setting)
        workers, sockets = zip(
            *(start_worker(stack, setting, address) for _ in range(count)), strict=True
        )
        job = {"WORLD_SIZE": str(count), "MUSTER_JOB": "growth"}
        command = [setting.python, PROGRAMS / "on_prompt.py", CALLS, *(SIZES * 2)]
        ranks = [
            start(stack, *command, RANK=str(rank), MUSTER_WORKER=socket, **job)
            for rank, socket in enumerate(sockets)
        ]

        def run_next_size() -> list[list[int]]:
            for rank in ranks:
                prompt(rank)
            for rank in ranks:
                next_line(rank)
            return count_segments(list(workers), address)

        # The first turn of each size makes its connections.
        connections = [max(map(len, run_next_size())) for _ in SIZES]
        sent = [count_segments(list(workers), address), *(run_next_size() for _ in SIZES)]
        row: list[object] = [count]
        for turn, made in enumerate(connections):
            added = (
                sum(after) - sum(before)
                for before, after in zip(*sent[turn : turn + 2], strict=True)
            )
            row += [figure(max(added) / CALLS), made]
        return row


def run(setting: Setting) -> None:
    head = ["Workers", "8 B: messages", "connections", "16 KiB: messages", "connections"]
    print_table(head, [measure(setting, count) for count in (2, 4, 8, 16, 24, 32)])
