"""The two jobs of the isolation suite: `neighbor.py ROLE`."""

import itertools
import statistics
import sys
import threading
import time
from collections.abc import Callable

import muster

MEASURED_SECONDS = 10
# A real job works between its commits, so they come at any moment.
STEP_SECONDS = 0.25
# One prepares its next request while another waits for the coordinator.
WRITERS = 2


def commit() -> None:
    """Prints the median and the longest time of a commit, in milliseconds."""
    times = []
    with muster.join(job="victim", rank=0, size=1) as group:
        end = time.monotonic() + MEASURED_SECONDS
        for step in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            start = time.perf_counter()
            group.commit(step)
            times.append(1000 * (time.perf_counter() - start))
            time.sleep(STEP_SECONDS)
    print(statistics.median(times), max(times))


def write(load: str) -> None:
    """Prints a line once it has started, and goes on until it is stopped."""
    store = muster.Store(job="greedy")
    large = bytes(7 << 20)
    many = {f"key{i}": b"value" for i in range(100_000)}
    store.set("large", large)
    calls: dict[str, Callable[[], object]] = {
        "idle": lambda: time.sleep(1),
        "append": lambda: store.append("large", b"x"),
        "many": lambda: store.multi_set(many),
        "large": lambda: store.set("large", large),
    }

    def repeat() -> None:
        while True:
            calls[load]()

    for _ in range(WRITERS):
        threading.Thread(target=repeat).start()
    print(flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    if sys.argv[1] == "commit":
        commit()
    else:
        write(sys.argv[1])
