"""Every operator that stock Gloo has, on one worker, from 8 B to 256 MiB."""

from functools import partial

from processes import Setting
from report import at_least, plot, print_table, size_name
from subjects import GLOO, MPI, Task, Times, on_gloo, on_mpi, on_muster, take_turns

# 4 MiB of ordinary memory is among the least that passes through the window.
SIZES = (8, 64 << 10, 1 << 20, 4 << 20, 25 << 20, 256 << 20)
BESIDE_MPI = ("broadcast", "allgather", "reduce_scatter", "alltoall")
OPERATORS = ("allreduce", "reduce", *BESIDE_MPI, "gather", "scatter", "send", "barrier")


def measure(setting: Setting, ranks: int, operator: str) -> dict[str, Times]:
    task = Task(ranks, operator, SIZES[:1] if operator == "barrier" else SIZES, seconds=0.12)
    subjects = {
        GLOO: partial(on_gloo, setting, task),
        "shared": partial(on_muster, setting, task),
        "ordinary": partial(on_muster, setting, task, "--memory=heap"),
    }
    if operator in BESIDE_MPI:
        subjects[MPI] = partial(on_mpi, setting, task)
    return take_turns(setting.passes, subjects)


def run(setting: Setting) -> None:
    times = {(name, ranks): measure(setting, ranks, name) for name in OPERATORS for ranks in (2, 4)}

    def ratios(operator: str, ranks: int, peer: str, *kinds: str) -> Times:
        found = times[operator, ranks]
        return {
            size: time / max(found[kind][size] for kind in kinds)
            for size, time in found[peer].items()
        }

    def rows(operators: tuple[str, ...], least: int, peer: str, *kinds: str) -> list[list[str]]:
        def cell(operator: str, size: int) -> str:
            pair = [ratios(operator, ranks, peer, *kinds).get(size) for ranks in (2, 4)]
            return " / ".join(
                at_least(ratio, 1 if size >= least and ratio < 1 else None)
                for ratio in pair
                if ratio
            )

        return [[operator, *(cell(operator, size) for size in SIZES)] for operator in operators]

    sizes = list(map(size_name, SIZES))
    print_table(
        ["The slower kind of memory / stock Gloo", *sizes],
        rows(OPERATORS, 0, GLOO, "shared", "ordinary"),
    )
    print_table(["Shared / Open MPI", *sizes], rows(BESIDE_MPI, 1 << 20, MPI, "shared"))
    panels = {
        f"{ranks} ranks": {
            name: ratios(name, ranks, GLOO, "shared", "ordinary") for name in OPERATORS
        }
        for ranks in (2, 4)
    }
    plot(setting.plots, "operators", "times as fast as stock Gloo", panels)
