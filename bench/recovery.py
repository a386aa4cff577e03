"""Measures how long a job pauses for a killed rank, on Muster and under torchrun."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

RANK = str(Path(__file__).with_name("recovery_rank.py"))
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith("MUSTER_")}


def start(stack: contextlib.ExitStack, *command: str, **variables: str) -> subprocess.Popen[str]:
    # The kills fill standard error, which is shown only after a failure.
    errors = stack.enter_context(tempfile.TemporaryFile("w+"))
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=errors, text=True, env={**ENVIRONMENT, **variables}
    )

    def stop(kind: object, *_: object) -> None:
        process.terminate()
        process.communicate()
        if kind is not None:
            errors.seek(0)
            sys.stderr.write(errors.read())

    stack.push(stop)
    return process


def collect(launchers: list[subprocess.Popen[str]], kills: int) -> list[float]:
    times = [float(line) for each in launchers for line in each.stdout or ()]
    if any(each.wait() != 0 for each in launchers) or len(times) != kills:
        sys.exit(f"the job failed after {len(times)} of {kills} recoveries")
    return times


def on_muster(muster: str, python: str, kills: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        flags = ["--listen", "127.0.0.1:0", "--data", f"{folder}/data"]
        output = start(stack, muster, "coordinator", *flags).stdout
        assert output is not None
        address = output.readline().split()[-1]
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
