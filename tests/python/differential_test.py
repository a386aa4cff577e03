"""Random programs of torch.distributed calls run on stock Gloo, on Muster and on a NumPy model.

Muster must match the model in every call. Stock Gloo must match it too, except where Gloo refuses
a call or is known to be wrong, and so Gloo checks the model. To run other programs, set
DIFFERENTIAL_ROUND to a positive number.
"""

import collections
import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import _muster_plugins
from differential_model import COMBINE, COMPLEX, DTYPES
from differential_programs import KINDS, TRANSFERS, WAITS, Program
from differential_runner import Runner, describe
from ranks import on_layout, run_ranks, with_torch

# A digit is a rank's worker, and a letter is a worker over gRPC. Dots stand for private servers.
LAYOUTS = ["00", "01", "000", "01a", "....", "0110"]
# In these, the program asks for "gloo", and Muster stands in for it.
REPLACING = ["01", "000", "...."]
PROGRAMS_PER_LAYOUT = 8
ROUND = int(os.environ.get("DIFFERENTIAL_ROUND", 0))

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")


def torch_lacks(call):
    if call.kind == "monitored_barrier":
        # Older versions refuse it unless the backend is named "gloo".
        return torch.__version__ < "2.14" and dist.get_backend() != "gloo"
    return call.kind == "gather_single" and not hasattr(dist, "gather_single")


class Muster:
    name = "muster"
    may_refuse = False
    # Works that share memory take effect in order, so a program need not wait between them.
    orders_works = True

    def leaves_out(self, call):
        return torch_lacks(call)

    def can_only_wait(self, call):
        return False


class Gloo:
    name = "gloo"
    may_refuse = True
    orders_works = False

    def leaves_out(self, call):
        """Whether the call could crash Gloo, or hang it because only some ranks refuse."""
        if torch_lacks(call):
            return True
        if call.kind == "barrier":
            # It raises the error of an earlier work, but only on ranks that still have the work.
            return True
        if {"any source", "empty"} <= call.traits:
            return True
        if call.kind in [*TRANSFERS, "all_to_all_single"]:
            return "not contiguous" in call.traits
        if "reduce_scatter_tensor" in call.kind:
            return bool(call.traits & {"scalar", "stacked"})
        return "uneven" in call.traits

    def can_only_wait(self, call):
        """These works have no future, and never say that they have completed."""
        return call.kind in TRANSFERS or "reduce_scatter" in call.kind

    def may_be_wrong(self, call, rank):
        return (
            # Gloo often ignores strides, and overwrites an input that it has not read yet.
            bool(call.traits & {"not contiguous", "aliased"})
            # It leaves partial results on the ranks that are not the root.
            or (call.kind == "reduce" and rank != call.members[call.root])
            # It adds bools as bytes.
            or (call.dtype == "bool" and call.op == "SUM")
            # In older versions, its reduce_scatter sums whatever the operator is.
            or ("reduce_scatter" in call.kind and call.op != "SUM" and torch.__version__ < "2.16")
            # It divides by a complex number, which can round twice.
            or (call.dtype in COMPLEX and call.op == "AVG")
        )


def seeds(layout):
    first = (ROUND * len(LAYOUTS) + LAYOUTS.index(layout)) * PROGRAMS_PER_LAYOUT
    return range(first, first + PROGRAMS_PER_LAYOUT)


def on_backend(backend, programs, replacing=False):
    """Returns the main function of a rank, which returns its verdicts for each program."""
    # Stock Gloo can abort if one of its own threads drops the last reference to a group.
    kept = []

    def body(rank):
        verdicts = []
        for program in programs:
            runner = Runner(program, backend)
            groups = [group for group in runner.groups if isinstance(group, dist.ProcessGroup)]
            assert {g._get_backend(torch.device("cpu")).name() for g in groups} == {backend.name}
            runner.run()
            verdicts.append(runner.verdicts)
            dist.all_reduce(torch.ones(1))
            kept.extend(groups if backend.name == "gloo" else [])
            for group in groups[1:]:
                dist.destroy_process_group(group)
        return verdicts

    name = "gloo" if replacing else backend.name
    in_group = with_torch(body, name, timeout=timedelta(seconds=60))

    def main(rank):
        if replacing:
            # MUSTER_REPLACE_GLOO=1 does this when torch is imported, which was before the fork.
            _muster_plugins._replace_gloo(dist.distributed_c10d)
        return in_group(rank)

    return main


def by_call(programs, verdicts_of_ranks):
    """Yields each call's program and index, and the verdict of each of its ranks."""
    for number, program in enumerate(programs):
        for index, call in enumerate(program.calls):
            yield program, index, {r: verdicts_of_ranks[r][number][index] for r in call.members}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_muster_matches_the_model_and_so_does_gloo(cluster, layout):
    programs = [Program(seed, len(layout)) for seed in seeds(layout)]
    on_gloo = run_ranks(len(layout), on_backend(Gloo(), programs))
    main = on_backend(Muster(), programs, layout in REPLACING)
    on_muster = run_ranks(len(layout), main) if "." in layout else on_layout(cluster, layout, main)

    problems, gloo_counts = [], collections.Counter()
    for program, index, verdicts in by_call(programs, on_muster):
        problems += [
            f"Muster, rank {rank}: {verdict}\n  {describe(program, index)}"
            for rank, verdict in verdicts.items()
            if verdict not in ("right", "left out")
        ]
    for program, index, verdicts in by_call(programs, on_gloo):
        problems += [
            f"Gloo, rank {rank}: {verdict}\n  {describe(program, index)}"
            for rank, verdict in verdicts.items()
            if verdict.startswith("wrong") and not Gloo().may_be_wrong(program.calls[index], rank)
        ]
        others = {verdict.split(":")[0] for verdict in verdicts.values()} - {"right"}
        gloo_counts[min(others, default="right")] += 1
    print("Calls on stock Gloo:", dict(gloo_counts))
    assert not problems, f"{len(problems)} results are wrong:\n" + "\n".join(problems[:5])
    assert gloo_counts["right"] > gloo_counts.total() / 3


def test_the_programs_have_every_kind_of_call():
    programs = (Program(seed, len(layout)) for layout in LAYOUTS for seed in seeds(layout))
    calls = [call for program in programs for call in program.calls]
    assert {call.kind for call in calls} == set(KINDS)
    assert {call.dtype for call in calls} == set(DTYPES)
    assert {call.op for call in calls} == {*COMBINE, "AVG", "PREMUL_SUM", None}
    assert {how for call in calls for how, _ in call.waits} == set(WAITS)
    assert {len(call.members) for call in calls if call.group != 0} == {1, 2, 3, 4}
    assert {trait for call in calls for trait in call.traits} == {
        *("not contiguous", "strided", "padded", "transposed", "expanded", "offset", "aliased"),
        *("scalar", "empty", "above 1 MiB", "uneven", "stacked", "any source"),
    }
