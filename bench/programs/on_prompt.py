"""At each line of input, makes CALLS allreduces of the next size and prints their CPU seconds.

on_prompt.py CALLS BYTES...
"""

import sys
import time
from array import array

import muster


def main() -> None:
    calls, *sizes = map(int, sys.argv[1:])
    group = muster.join("bench")
    for size in sizes:
        values = array("f", [group.rank]) * (size // 4)
        sys.stdin.readline()
        start = time.process_time()
        for _ in range(calls):
            group.allreduce(values, op="max").wait()
        used = time.process_time() - start
        if values != array("f", [group.size - 1]) * (size // 4):
            sys.exit(f"rank {group.rank} has a wrong result")
        print(used, flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    main()
