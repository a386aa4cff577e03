"""Measures how long a job pauses for a killed rank, on Muster and under torchrun."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import first_line, start

RANK = str(Path(__file__).with_name("recovery_rank.py"))


def collect(launchers: list[subprocess.Popen[str]], kills: int) -> list[float]:
    times = [float(line) for each in launchers for line in each.stdout or ()]
    if any(each.wait() != 0 for each in launchers) or len(times) != kills:
        sys.exit(f"the job failed after {len(times)} of {kills} recoveries")
    return times


def on_muster(muster: str, python: str, kills: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        flags = ["--listen", "127.0.0.1:0", "--data", f"{folder}/data"]
        address = first_line(start(stack, muster, "coordinator", *flags)).split()[-1]
        launchers = []
        for socket in (f"{folder}/0", f"{folder}/1"):
            start(stack, muster, "worker", "--coordinator", address, "--socket", socket)
            flags = ["-n", "2", "--restarts", str(kills), "--job", "recovery"]
            command = [python, RANK, "muster", str(kills), f"{folder}/stamp"]
            launchers.append(start(stack, muster, "run", *flags, *command, MUSTER_WORKER=socket))
        return collect(launchers, kills)


def under_torchrun(python: str, kills: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        torchrun = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        flags = ["--nproc-per-node=4", f"--max-restarts={kills}"]
        script = [RANK, "torchrun", str(kills), f"{folder}/stamp"]
        return collect([start(stack, *torchrun, *flags, *script)], kills)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("muster")
    parser.add_argument("python")
    options = parser.parse_args()
    ours = on_muster(options.muster, options.python, 21)
    theirs = under_torchrun(options.python, 3)
    print("\n| From SIGKILL to a good allreduce | Kills | Median ms | Longest ms |")
    print("| --- | --- | --- | --- |")
    for name, times in (("Muster, reform", ours), ("torchrun, restart", theirs)):
        median, longest = 1000 * statistics.median(times), 1000 * max(times)
        print(f"| {name} | {len(times)} | {median:,.1f} | {longest:,.1f} |")
    verdict = "meets" if statistics.median(ours) < 0.1 else "MISSES"
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"\nMuster is {ratio:.0f} times as fast, and {verdict} its target of 100 ms.")


if __name__ == "__main__":
    main()
