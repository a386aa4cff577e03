"""Measures what the ledger costs a job, and how soon `muster why` answers for a large one."""

import argparse
import contextlib
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time

from processes import ENVIRONMENT, first_line, start

PAIRS = 61
RANKS, WORKERS, ABSENT = 16384, 2048, 9999


def start_coordinator(stack: contextlib.ExitStack, muster: str) -> str:
    flags = ["--listen", "127.0.0.1:0", "--lease", "10m"]
    return first_line(start(stack, muster, "coordinator", *flags)).split()[-1]


def throughput(muster: str, ranks: int, socket: str) -> float:
    command = [muster, "bench", "allreduce", f"--ranks={ranks}", "--bytes=8", "--json"]
    output = subprocess.check_output(command, env={**ENVIRONMENT, "MUSTER_WORKER": socket})
    # The median would hide the rounds that a report falls into.
    return 1e6 / float(json.loads(output)["mean_us"])


def print_cost(muster: str) -> None:
    print("\n| Ranks | 8 B allreduces a second | Without the ledger | Cost, and its quartiles |")
    print("| --- | --- | --- | --- |")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        address = start_coordinator(stack, muster)
        sockets = [f"{folder}/with", f"{folder}/without"]
        for socket, flags in zip(sockets, ([], ["--no-ledger"]), strict=True):
            first_line(
                start(stack, muster, "worker", "--coordinator", address, "--socket", socket, *flags)
            )
        for ranks in (2, 4):
            rates: dict[str, list[float]] = {socket: [] for socket in sockets}
            for pair in range(PAIRS):
                for socket in sockets[:: 1 if pair % 2 else -1]:
                    rates[socket].append(throughput(muster, ranks, socket))
            low, cost, high = statistics.quantiles(
                1 - ours / bare for ours, bare in zip(*rates.values(), strict=True)
            )
            ours, bare = map(statistics.median, rates.values())
            verdict = "meets" if cost < 0.05 else "MISSES"
            share = f"{cost:.1%} ({verdict} 5%), {low:.1%} to {high:.1%}"
            print(f"| {ranks} | {ours:,.0f} | {bare:,.0f} | {share} |")


def print_why(muster: str, fleet: str) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        address = start_coordinator(stack, muster)
        first_line(start(stack, fleet, address, *map(str, (RANKS, WORKERS, 1, ABSENT))))
        times = []
        for _ in range(11):
            time.sleep(0.5)
            begin = time.monotonic()
            text = subprocess.check_output(
                [muster, "why", "fleet", "--coordinator", address], env=ENVIRONMENT, text=True
            )
            times.append(time.monotonic() - begin)
            if f"at fault: rank {ABSENT}\n" not in text:
                sys.exit(f"the verdict is wrong: {text}")
    print(
        f"\nFor {RANKS:,} ranks on {WORKERS:,} simulated workers, `muster why` "
        f"printed {len(text.splitlines())} lines "
        f"in a median of {statistics.median(times):.2f} s and at most {max(times):.2f} s, "
        f"which {'meets' if max(times) < 1 else 'MISSES'} its target of 1 s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("muster")
    parser.add_argument("fleet")
    options = parser.parse_args()
    print_cost(options.muster)
    print_why(options.muster, options.fleet)


if __name__ == "__main__":
    main()
