"""all_reduce and a DDP step through torch.distributed, beside the Gloo backend."""

import json
from functools import partial

from processes import PROGRAMS, Setting, output_of
from report import at_least, figure, print_table
from subjects import GLOO, SIZES, Times, print_comparison, take_turns, times_in

MUSTER = "Muster"
ALLREDUCE_TARGETS = {(MUSTER, GLOO): {8: 6, 64 << 10: 6, 1 << 20: 3, 25 << 20: 1.8}}
# The program's name for each, and the target.
DDP = {
    GLOO: ("gloo", None),
    MUSTER: ("plain", 1.25),
    "Muster with its hook": ("hook", 1.6),
    "No communication": ("alone", None),
}
STEPS_A_PASS = 8


def time_allreduce(setting: Setting, ranks: int, backend: str) -> Times:
    return times_in(
        output_of(*setting.torchrun(ranks), PROGRAMS / "torch_allreduce.py", backend, *SIZES)
    )


def print_ddp(setting: Setting) -> None:
    rows = [[name] for name in DDP]
    for gradients in ("copies", "views"):
        command = [PROGRAMS / "torch_ddp.py", gradients, STEPS_A_PASS * setting.passes]
        times = json.loads(output_of(*setting.torchrun(2), *command)[0])
        for row, (way, target) in zip(rows, DDP.values(), strict=True):
            row += [figure(times[way]), at_least(times["gloo"] / times[way], target)]
    ratio = "Times as fast (target)"
    print_table(["DDP step", "ms", ratio, "ms with `gradient_as_bucket_view`", ratio], rows)


def run(setting: Setting) -> None:
    cases = {}
    for ranks in (2, 4):
        measure = partial(time_allreduce, setting, ranks)
        subjects = {GLOO: partial(measure, "gloo"), MUSTER: partial(measure, "muster")}
        cases[f"{ranks} ranks"] = take_turns(setting.passes, subjects)
    print_comparison(cases, lambda _: ALLREDUCE_TARGETS)
    print_ddp(setting)
