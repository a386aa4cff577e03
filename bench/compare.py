"""Measures float32 allreduce on Muster, stock Gloo and Open MPI, and prints the ratios."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from processes import ENVIRONMENT

SIZES = {8: "8 B", 64 << 10: "64 KiB", 1 << 20: "1 MiB", 25 << 20: "25 MiB"}
RANKS = (2, 4)
GLOO = "stock Gloo"
MPI = "Open MPI"
SHARED = "Muster, 1 worker, shared"
HEAP = "Muster, 1 worker, heap"
TWO_WORKERS = "Muster, 2 workers, shared"
TORCH_GLOO = "PyTorch on Gloo"
TORCH_MUSTER = "PyTorch on Muster"

# How many times faster than a peer a subject is to be, by size.
TARGETS: dict[tuple[str, str], dict[int, float]] = {
    (SHARED, GLOO): dict.fromkeys(SIZES, 5.0),
    (SHARED, MPI): {1 << 20: 1.5, 25 << 20: 1.5},
    (HEAP, GLOO): {},
    (HEAP, MPI): {},
    (TWO_WORKERS, GLOO): {8: 1.5, 25 << 20: 0.9},
    (TORCH_MUSTER, TORCH_GLOO): {8: 4, 64 << 10: 4, 1 << 20: 2.5, 25 << 20: 1.5},
}

Times = dict[int, float]


def run(*commands: list[str]) -> Times:
    """Runs the commands side by side. Of a size's algorithms, the fastest counts."""
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
        for command in commands
    ]
    times: Times = {}
    for process, command in zip(processes, commands, strict=True):
        output, _ = process.communicate()
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} exited with code {process.returncode}")
        for result in map(json.loads, output.splitlines()):
            size, median = result["bytes"], result["median_us"]
            times[size] = min(median, times.get(size, median))
    return times


def run_muster(binaries: Path, workers: int, memory: str, ranks: int) -> Times:
    flags = [f"--ranks={ranks}", f"--workers={workers}", f"--memory={memory}", "--json"]
    sizes = ",".join(map(str, SIZES))
    return run([str(binaries / "cli/muster"), "bench", "allreduce", f"--bytes={sizes}", *flags])


def run_gloo(binaries: Path, ranks: int) -> Times:
    program = str(binaries / "bench/gloo_allreduce")
    with tempfile.TemporaryDirectory() as folder:
        return run(*([program, str(r), str(ranks), folder, *map(str, SIZES)] for r in range(ranks)))


def run_mpi(binaries: Path, mpirun: str, ranks: int) -> Times:
    # Shared memory only. With more ranks than cores, Open MPI yields as it waits.
    flags = [
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "pml",
        "ob1",
        "--mca",
        "btl",
        "self,sm",
    ]
    program = str(binaries / "bench/mpi_allreduce")
    return run([mpirun, *flags, "-n", str(ranks), program, *map(str, SIZES)])


def run_torch(python: str, backend: str, ranks: int) -> Times:
    torchrun = [python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = str(Path(__file__).with_name("torch_allreduce.py"))
    return run([*torchrun, f"--nproc-per-node={ranks}", script, backend, *map(str, SIZES)])


def print_table(title: str, rows: list[list[str]]) -> None:
    rows = [["Ranks", title, *SIZES.values()], *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print()
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def ratio_cell(ratio: float, target: float | None) -> str:
    if target is None:
        return f"{ratio:.2f}"
    return f"{ratio:.2f} ({'meets' if ratio >= target else 'MISSES'} {target:g})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--mpirun", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--python", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--passes", type=int, default=3, help="take the median of so many (3)")
    options = parser.parse_args()
    if options.passes < 1:
        parser.error("--passes must be at least 1")

    subjects: dict[str, Callable[[int], Times]] = {
        GLOO: partial(run_gloo, options.bin),
        MPI: partial(run_mpi, options.bin, options.mpirun),
        SHARED: partial(run_muster, options.bin, 1, "shared"),
        HEAP: partial(run_muster, options.bin, 1, "heap"),
        TWO_WORKERS: partial(run_muster, options.bin, 2, "shared"),
        TORCH_GLOO: partial(run_torch, options.python, "gloo"),
        TORCH_MUSTER: partial(run_torch, options.python, "muster"),
    }
    # The subjects take turns, so that a noisy minute does not fall on one alone.
    samples: dict[tuple[int, str, int], list[float]] = defaultdict(list)
    for number in range(1, options.passes + 1):
        for ranks in RANKS:
            for name, measure in subjects.items():
                print(f"pass {number} of {options.passes}: {name}, {ranks} ranks", file=sys.stderr)
                for size, time in measure(ranks).items():
                    samples[ranks, name, size].append(time)
    times = {key: statistics.median(values) for key, values in samples.items()}

    print_table(
        "Median µs a call",
        [
            [str(ranks), name, *(f"{times[ranks, name, size]:,.1f}" for size in SIZES)]
            for ranks in RANKS
            for name in subjects
        ],
    )
    print_table(
        "Times faster (target)",
        [
            [str(ranks), f"{name} / {peer}"]
            + [
                ratio_cell(times[ranks, peer, size] / times[ranks, name, size], targets.get(size))
                for size in SIZES
            ]
            for ranks in RANKS
            for (name, peer), targets in TARGETS.items()
        ],
    )


if __name__ == "__main__":
    main()
