"""One PyTorch job on Elastic, on torchft and on DDP: its step time, and what a kill costs it."""

import contextlib
import itertools
import os
import statistics
import sys
from dataclasses import dataclass

from processes import (
    PROGRAMS,
    Process,
    Setting,
    make_folder,
    next_line,
    prompt,
    start,
    start_coordinator,
    start_worker,
)
from report import at_least, at_most, figure, print_table

NAMES = {"muster": "Muster, Elastic", "torchft": "torchft", "ddp": "DDP on Gloo"}
KILLS = {"muster": 4, "torchft": 4, "ddp": 2}
SECONDS_BETWEEN_KILLS = 15
TURNS, STEPS_IN_A_TURN = 10, 10


@dataclass(frozen=True)
class Job:
    ranks: int
    batch: int
    wait: float


# The sleep stands for the work of an accelerator, so that four ranks fit on two cores.
WAITING = Job(ranks=4, batch=32, wait=0.1)
COMPUTING = Job(ranks=2, batch=2048, wait=0)


@dataclass(frozen=True)
class Step:
    process: int
    end: float
    number: int
    size: int
    weight: str

    @staticmethod
    def parse(line: str) -> "Step":
        _, process, end, number, size, weight = line.split()
        return Step(int(process), float(end), int(number), int(size), weight)


def start_job(
    stack: contextlib.ExitStack, setting: Setting, system: str, job: Job, has_kills: bool
) -> Process:
    folder = make_folder(stack)
    python: list[object] = [setting.python]
    flags = [f"--ranks={job.ranks}", f"--batch={job.batch}", f"--wait={job.wait}"]
    flags += [f"--kill-every={SECONDS_BETWEEN_KILLS}" if has_kills else f"--turn={STEPS_IN_A_TURN}"]
    if system == "muster":
        _, address = start_coordinator(stack, setting, "--data", f"{folder}/data")
        flags += ["--workers", *(start_worker(stack, setting, address)[1] for _ in range(2))]
    elif system == "torchft":
        python = [os.environ["TORCHFT_PYTHON"]]
    elif has_kills:
        python = [*setting.torchrun(job.ranks), "--max-restarts=100", "--monitor-interval=0.01"]
    program = [*python, PROGRAMS / "training_job.py", system, folder]
    # By default torchft logs several lines in each step.
    return start(stack, *program, *flags, RUST_LOG="error", GLOO_SOCKET_IFNAME="lo")


def read_turn(process: Process, job: Job) -> list[Step]:
    """Reads until all ranks wait for the next turn, and returns the steps of the first process."""
    steps: list[Step] = []
    last: list[Step] = []
    while len(last) < job.ranks:
        steps.append(Step.parse(next_line(process)))
        if (steps[-1].number + 1) % STEPS_IN_A_TURN == 0:
            last.append(steps[-1])
    if len({step.weight for step in last}) != 1:
        sys.exit(f"the ranks of {process.args!r} have different weights")
    return [step for step in steps if step.process == 0]


def step_times(setting: Setting, job: Job) -> dict[str, float]:
    """Returns the mean step in ms. The three jobs take turns, so that noise affects them alike."""
    times: dict[str, list[float]] = {system: [] for system in NAMES}
    with contextlib.ExitStack() as stack:
        jobs = []
        for system in NAMES:
            jobs.append((system, start_job(stack, setting, system, job, has_kills=False)))
            read_turn(jobs[-1][1], job)
        for turn in range(TURNS):
            for system, process in jobs if turn % 2 else reversed(jobs):
                prompt(process)
                steps = read_turn(process, job)
                times[system] += [b.end - a.end for a, b in itertools.pairwise(steps)]
    return {system: 1000 * statistics.mean(each) for system, each in times.items()}


class Timeline:
    """What the processes that are never killed did, from the first kill until the last one."""

    def __init__(self, process: Process, kills: int) -> None:
        self.kills: list[float] = []
        self._starts: list[tuple[float, float]] = []
        self._survivors: list[list[Step]] = [[] for _ in range(WAITING.ranks - 1)]
        while len(self.kills) <= kills:
            line = next_line(process)
            kind, *numbers = line.split()
            if kind == "kill":
                self.kills.append(float(numbers[0]))
            elif kind == "start":
                self._starts.append((float(numbers[0]), float(numbers[1])))
            elif (step := Step.parse(line)).process < len(self._survivors):
                self._survivors[step.process].append(step)
        self._usual = self._usual_steps()

    def _usual_steps(self) -> dict[int, float]:
        """The mean step for each number of ranks, leaving out the steps next to a change."""
        times: dict[int, list[float]] = {}
        for steps in self._survivors:
            for first in range(len(steps) - 4):
                near = steps[first : first + 5]
                if all(
                    (b.number, b.size) == (a.number + 1, a.size)
                    for a, b in itertools.pairwise(near)
                ):
                    times.setdefault(near[0].size, []).append(near[3].end - near[2].end)
        return {size: statistics.mean(each) for size, each in times.items()}

    def _worth(self, step: Step) -> float:
        return self._usual.get(step.size, self._usual[WAITING.ranks])

    def _waited_for_a_core(self, since: float, until: float) -> float:
        """torchrun's ranks import PyTorch all at once. A larger machine would not delay them."""
        return max((seconds for at, seconds in self._starts if since < at < until), default=0)

    def _first_after(self, steps: list[Step], kill: float) -> int:
        """Returns the index of the first step that counted without the killed process."""
        for index, (before, step) in enumerate(itertools.pairwise(steps), 1):
            if step.end > kill and (step.size < WAITING.ranks or step.number <= before.number):
                return index
        sys.exit("the job did not go on after a kill")

    def pauses(self) -> list[float]:
        """For each kill, the ms until all survivors have finished a step, less a usual step."""
        pauses = []
        for kill in self.kills[:-1]:
            firsts = [steps[self._first_after(steps, kill)] for steps in self._survivors]
            end = max(step.end - self._worth(step) for step in firsts)
            pauses.append(1000 * (end - kill - self._waited_for_a_core(kill, end)))
        return pauses

    def useful_percent(self) -> float:
        """Each step that counted is worth a usual step. The rest of the time is lost."""
        useful = total = 0.0
        waited = sum(itertools.starmap(self._waited_for_a_core, itertools.pairwise(self.kills)))
        for steps in self._survivors:
            first = self._first_after(steps, self.kills[0])
            useful += sum(map(self._worth, steps[first:]))
            total += steps[-1].end - steps[first - 1].end - waited
        return 100 * useful / total


def with_kills(setting: Setting, system: str) -> Timeline:
    with contextlib.ExitStack() as stack:
        return Timeline(start_job(stack, setting, system, WAITING, has_kills=True), KILLS[system])


def print_step_times(setting: Setting) -> None:
    rows = []
    for title, job in (("4 ranks that mostly wait", WAITING), ("2 ranks that compute", COMPUTING)):
        passes = [step_times(setting, job) for _ in range(setting.passes)]
        times = [figure(statistics.median(each[system] for each in passes)) for system in NAMES]
        longer = statistics.median(100 * (each["muster"] / each["ddp"] - 1) for each in passes)
        rows.append([title, *times, at_most(longer, 3)])
    head = ["Mean step without failures, ms", *NAMES.values(), "Elastic over DDP, % (target)"]
    print_table(head, rows)


def print_kills(setting: Setting) -> None:
    passes = [{name: with_kills(setting, name) for name in NAMES} for _ in range(setting.passes)]
    rows, medians = [], {}
    for system, name in {**NAMES, "ddp": "DDP on Gloo, restarted by torchrun"}.items():
        pauses = [pause for each in passes for pause in each[system].pauses()]
        useful = statistics.median(each[system].useful_percent() for each in passes)
        median = medians[system] = statistics.median(pauses)
        is_ours = system == "muster"
        pause = at_most(median, 100) if is_ours else figure(median)
        share = at_least(useful, 95 if is_ours else None)
        rows.append([name, len(pauses), pause, figure(max(pauses)), share])
    head = [f"A kill every {SECONDS_BETWEEN_KILLS} s", "Kills", "Median pause, ms (target)"]
    print_table([*head, "Longest pause, ms", "Time in steps that count, % (target)"], rows)
    ratio = at_least(medians["torchft"] / medians["muster"], 10)
    print(f"\ntorchft's pause divided by Elastic's (target): {ratio}", flush=True)
