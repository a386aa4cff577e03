"""How long a job pauses for a killed rank, on Muster and under torchrun."""

import contextlib
import statistics
import sys

import training
from processes import (
    PROGRAMS,
    Process,
    Setting,
    all_lines,
    make_folder,
    start,
    start_coordinator,
    start_worker,
)
from report import at_most, figure, print_table

RANK = PROGRAMS / "recovery_rank.py"


def collect(launchers: list[Process], kills: int) -> list[float]:
    times = [1000 * float(line) for line in all_lines(*launchers)]
    if len(times) != kills:
        sys.exit(f"the job ended after {len(times)} of {kills} recoveries")
    return times


def on_muster(setting: Setting, kills: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        folder = make_folder(stack)
        _, address = start_coordinator(stack, setting, "--data", f"{folder}/data")
        run = [setting.muster, "run", "-n", 2, "--restarts", kills, "--job", "recovery"]
        script = [setting.python, RANK, "muster", kills, f"{folder}/stamp"]
        sockets = [start_worker(stack, setting, address)[1] for _ in range(2)]
        return collect([start(stack, *run, *script, MUSTER_WORKER=each) for each in sockets], kills)


def under_torchrun(setting: Setting, kills: int) -> list[float]:
    with contextlib.ExitStack() as stack:
        script = [RANK, "torchrun", kills, f"{make_folder(stack)}/stamp"]
        return collect(
            [start(stack, *setting.torchrun(4), f"--max-restarts={kills}", *script)], kills
        )


def run(setting: Setting) -> None:
    ours, theirs = on_muster(setting, 21), under_torchrun(setting, 3)
    print_table(
        ["From SIGKILL to a good allreduce", "Kills", "Median ms (target)", "Longest ms"],
        [
            ["Muster, reform", len(ours), at_most(statistics.median(ours), 100), figure(max(ours))],
            [
                "torchrun, restart",
                len(theirs),
                figure(statistics.median(theirs)),
                figure(max(theirs)),
            ],
        ],
    )
    training.print_step_times(setting)
    training.print_kills(setting)
