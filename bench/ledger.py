"""What the ledger costs a job, and how soon `muster why` answers for a large one."""

import contextlib
import json
import statistics
import sys
import time

from processes import Setting, next_line, output_of, start, start_coordinator, start_worker
from report import at_most, figure, print_table
from subjects import Task

PAIRS = 61
RANKS, WORKERS, ABSENT = 16384, 2048, 9999


def throughput(setting: Setting, ranks: int, socket: str) -> float:
    # Two reports fall into that time. The median would hide their rounds.
    task = Task(ranks, sizes=[8], seconds=0.2)
    result = output_of(setting.muster, *task.for_muster(), MUSTER_WORKER=socket)[0]
    return 1e6 / float(json.loads(result)["mean_us"])


def cost_row(setting: Setting, ranks: int, sockets: list[str]) -> list[object]:
    rates: dict[str, list[float]] = {socket: [] for socket in sockets}
    for pair in range(PAIRS):
        for socket in sockets[:: 1 if pair % 2 else -1]:
            rates[socket].append(throughput(setting, ranks, socket))
    low, cost, high = statistics.quantiles(
        100 * (1 - ours / bare) for ours, bare in zip(*rates.values(), strict=True)
    )
    medians = (figure(statistics.median(each)) for each in rates.values())
    return [ranks, *medians, at_most(cost, 5), f"{low:.1f} to {high:.1f}"]


def why_row(setting: Setting) -> list[object]:
    with contextlib.ExitStack() as stack:
        _, address = start_coordinator(stack, setting)
        next_line(
            start(stack, setting.bin / "tests/fleet/stuck", address, RANKS, WORKERS, 1, ABSENT)
        )
        times = []
        for _ in range(11):
            time.sleep(0.5)
            begin = time.monotonic()
            lines = output_of(setting.muster, "why", "fleet", "--coordinator", address)
            times.append(time.monotonic() - begin)
            if f"at fault: rank {ABSENT}\n" not in "".join(lines):
                sys.exit(f"the verdict is wrong: {lines}")
    return [f"{RANKS:,}", len(lines), figure(statistics.median(times)), at_most(max(times), 1)]


def run(setting: Setting) -> None:
    with contextlib.ExitStack() as stack:
        _, address = start_coordinator(stack, setting)
        sockets = [
            start_worker(stack, setting, address, *flags)[1] for flags in ([], ["--no-ledger"])
        ]
        head = [
            "Ranks",
            "8 B allreduces a second",
            "Without the ledger",
            "Cost in % (target)",
            "Quartiles",
        ]
        print_table(head, [cost_row(setting, ranks, sockets) for ranks in (2, 4)])
    print_table(
        ["`muster why`: ranks", "Lines", "Median s", "Longest s (target)"], [why_row(setting)]
    )
