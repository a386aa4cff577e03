"""Allreduce on one worker, beside stock Gloo and Open MPI."""

from functools import partial

from processes import Setting
from report import plot
from subjects import (
    GLOO,
    MPI,
    SIZES,
    Targets,
    Task,
    on_gloo,
    on_mpi,
    on_muster,
    print_comparison,
    take_turns,
)

SHARED = "shared"
HEAP = "ordinary"
NARROW = ("bfloat16", "float16")


def targets_of(case: str) -> Targets:
    tiny = {8: 0.6} if case == "4 ranks" else {}
    return {
        (SHARED, GLOO): {8: 10},
        (HEAP, GLOO): {8: 10},
        (SHARED, MPI): {**tiny, 64 << 10: 1.2, 1 << 20: 2.5, 25 << 20: 2.5},
        (HEAP, MPI): {**tiny, 64 << 10: 0.9, 1 << 20: 0.75, 25 << 20: 0.75},
        **{(dtype, SHARED): dict.fromkeys(SIZES, 0.8) for dtype in NARROW},
    }


def run(setting: Setting) -> None:
    cases = {}
    for task in (Task(2), Task(4)):
        subjects = {
            GLOO: partial(on_gloo, setting, task),
            MPI: partial(on_mpi, setting, task),
            HEAP: partial(on_muster, setting, task, "--memory=heap"),
            SHARED: partial(on_muster, setting, task),
            **{dtype: partial(on_muster, setting, task, f"--dtype={dtype}") for dtype in NARROW},
        }
        cases[f"{task.ranks} ranks"] = take_turns(setting.passes, subjects)
    print_comparison(cases, targets_of)
    labels = {GLOO: GLOO, MPI: MPI, HEAP: "Muster, ordinary", SHARED: "Muster, shared"}
    panels = {
        case: {label: times[name] for name, label in labels.items()}
        for case, times in cases.items()
    }
    plot(setting.plots, "allreduce", "µs a float32 allreduce", panels)
