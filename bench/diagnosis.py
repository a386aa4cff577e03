"""How often and how soon Muster and the Flight Recorder find a fault, and what watching costs."""

import contextlib
import json
import math
import signal
import statistics
import sys
from pathlib import Path
from typing import Any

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
from report import at_most, figure, print_table

SEED = 3
# fault_plan.py has so many ways to fail, and four models.
FAULTS_A_PASS, HEALTHY_A_PASS = 21, 4
SECONDS_TO_ANSWER = 5
MOST_SECONDS, MOST_MICROSECONDS, MOST_PERCENT = 2, 3, 1
ROUNDS_A_PASS = 200
CALLS_A_FLOOD = 500_000


def run_trials(setting: Setting, tool: str) -> list[Any]:
    counts = FAULTS_A_PASS * setting.passes, HEALTHY_A_PASS * setting.passes
    command = [PROGRAMS / "fault_trials.py", tool, SEED, *counts, f"--limit={SECONDS_TO_ANSWER}"]
    trials = list(map(json.loads, output_of(setting.python, *command)))
    for trial in trials:
        if "error" in trial:
            sys.exit(json.dumps(trial, indent=1))
    return trials


def score(trials: list[Any], target: float | None) -> list[str]:
    lines = [trial["right_line"] for trial in trials if trial.get("right_line") is not None]
    times = [trial["seconds"] for trial in trials if trial["right"] and "seconds" in trial]
    cells = [
        f"{sum(trial['right'] for trial in trials)} of {len(trials)}",
        f"{sum(lines)} of {len(lines)}" if lines else "",
    ]
    if not times:
        return [*cells, "", ""]
    longest = figure(max(times)) if target is None else at_most(max(times), target)
    return [*cells, figure(statistics.median(times)), longest]


def by_row(trials: list[Any]) -> dict[str, list[Any]]:
    faults = [trial for trial in trials if trial["kind"] != "healthy"]
    rows: dict[str, list[Any]] = {}
    for trial in faults:
        rows.setdefault(trial["kind"], []).append(trial)
    return rows | {
        "All faults": faults,
        # The Flight Recorder's analyser fails on most records that have Gloo's sends and receives.
        "All but the pipeline's": [trial for trial in faults if trial["model"] != "pipeline"],
        "Healthy jobs": [trial for trial in trials if trial["kind"] == "healthy"],
    }


def print_faults(setting: Setting) -> None:
    ours, theirs = (by_row(run_trials(setting, tool)) for tool in ("muster", "flight-recorder"))
    print_table(
        [
            "Fault",
            *("Muster: right ranks", "Right line", "Median s", "Longest s (target)"),
            *("Flight Recorder: right ranks", "Right line", "Median s", "Longest s"),
        ],
        [
            [name.capitalize(), *score(ours[name], MOST_SECONDS), *score(theirs[name], None)]
            for name in ours
        ],
    )
    failures = sum(trial["verdict"] == "failed" for trial in theirs["All faults"])
    print(f"\nThe Flight Recorder's analyser raised an exception for {failures} of the faults.")


def median_with_margin(values: list[float]) -> tuple[float, float]:
    """The margin is half of the median's 95% confidence interval."""
    ordered, middle, reach = sorted(values), len(values) // 2, round(math.sqrt(len(values)))
    return statistics.median(values), (ordered[middle + reach] - ordered[middle - reach]) / 2


def check_watched(setting: Setting, coordinator: str, job: str) -> None:
    """A rank runs on if watching fails, and watching would then seem to be free."""
    if "allreduce" not in "".join(
        output_of(setting.muster, "works", job, "--coordinator", coordinator)
    ):
        sys.exit(f"Muster saw no calls of the job {job!r}")


def time_turns(setting: Setting, what: str) -> Any:
    with contextlib.ExitStack() as stack:
        _, address = start_coordinator(stack, setting)
        _, socket = start_worker(stack, setting, address)
        command = [PROGRAMS / "watch_cost.py", what, ROUNDS_A_PASS * setting.passes]
        lines = output_of(setting.python, *command, MUSTER_WORKER=socket, MUSTER_JOB=what)
        check_watched(setting, address, what)
        return json.loads(lines[0])


def print_costs(setting: Setting) -> None:
    for what, title, unit, scale, added, target in (
        ("calls", "Call", "µs", 1e6, "µs", MOST_MICROSECONDS),
        ("ddp", "DDP step on two ranks", "ms", 1e3, "%", MOST_PERCENT),
    ):
        rows = []
        for name, (plain, watched) in time_turns(setting, what).items():
            cost, margin = median_with_margin(
                [
                    100 * (after / before - 1) if added == "%" else scale * (after - before)
                    for before, after in zip(plain, watched, strict=True)
                ]
            )
            medians = [figure(scale * statistics.median(each)) for each in (plain, watched)]
            rows.append([name, *medians, at_most(cost, target), f"±{figure(margin)}"])
        head = [f"{unit} unwatched", f"{unit} watched", f"{added} added (target)", "Margin"]
        print_table([title, *head], rows)


def mebibytes(process: Process) -> str:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return f"{int(status.partition('VmRSS:')[2].split()[0]) / 1024:.1f}"


def print_flood(setting: Setting) -> None:
    with contextlib.ExitStack() as stack:
        coordinator, address = start_coordinator(stack, setting)
        worker, socket = start_worker(stack, setting, address)
        stack.callback(worker.send_signal, signal.SIGCONT)
        command = [setting.python, PROGRAMS / "watch_cost.py", "flood", CALLS_A_FLOOD]
        rank = start(stack, *command, MUSTER_WORKER=socket, MUSTER_JOB="flood")
        rows = []
        for number, state in enumerate(["running"] * 6 + ["frozen"] * 2, 1):
            if state == "frozen":
                worker.send_signal(signal.SIGSTOP)
            prompt(rank)
            rate = figure(float(next_line(rank)))
            sizes = map(mebibytes, (rank, worker, coordinator))
            rows.append([f"{number * CALLS_A_FLOOD:,}", state, rate, *sizes])
            if number == 1:
                check_watched(setting, address, "flood")
    print_table(
        ["Calls so far", "The worker is", "Calls/s", "Rank MiB", "Worker MiB", "Coordinator MiB"],
        rows,
    )


def run(setting: Setting) -> None:
    print_faults(setting)
    print_costs(setting)
    print_flood(setting)
