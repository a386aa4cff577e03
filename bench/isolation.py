"""How long one job's commits take while another job writes much to the store."""

import contextlib

from processes import (
    PROGRAMS,
    Setting,
    make_folder,
    next_line,
    output_of,
    start,
    start_coordinator,
    start_worker,
)
from report import at_most, figure, print_table

LOADS = {
    "idle": "Nothing",
    "append": "Appends a byte at a time to 7 MiB",
    "many": "Sets 100,000 keys at once",
    "large": "Sets a value of 7 MiB",
}


def commit_times(setting: Setting, load: str) -> tuple[float, float]:
    """Returns the median and the longest, in milliseconds."""
    with contextlib.ExitStack() as stack:
        _, address = start_coordinator(stack, setting, "--data", f"{make_folder(stack)}/data")
        _, socket = start_worker(stack, setting, address)
        variables = {"MUSTER_COORDINATOR": address, "MUSTER_WORKER": socket}
        script = [setting.python, PROGRAMS / "neighbor.py"]
        next_line(start(stack, *script, load, **variables))
        median, longest = output_of(*script, "commit", **variables)[0].split()
    return float(median), float(longest)


def run(setting: Setting) -> None:
    times = {
        load: sorted(commit_times(setting, load) for _ in range(setting.passes))[
            setting.passes // 2
        ]
        for load in LOADS
    }
    alone = times["idle"][0]
    print_table(
        ["The other job", "Median ms a commit", "Times its own (target)", "Longest ms"],
        [
            [LOADS[load], figure(median), at_most(median / alone, 10), figure(longest)]
            for load, (median, longest) in times.items()
        ],
    )
