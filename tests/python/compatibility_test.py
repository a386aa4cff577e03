"""Programs that work on stock Gloo, and that use more of PyTorch than its collectives."""

import ctypes
import gc
import os
import subprocess
import sys
import textwrap
import time
import weakref
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel
from torch.testing._internal.distributed import fake_pg  # noqa: F401

import muster.torch
from ranks import FORK, PATIENCE, eventually, on_layout, run_ranks, set_timeout, with_torch

CPU = torch.device("cpu")
LAYOUTS = pytest.mark.parametrize("layout", ["00", "01", "a1"])


def same_as_gloo(body):
    expected, actual = (run_ranks(2, with_torch(body, name)) for name in ("gloo", "muster"))
    assert actual == expected
    return actual


def small_model(**options):
    torch.manual_seed(0)
    return DistributedDataParallel(torch.nn.Linear(2, 1), **options)


def three_steps(model, rank):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
    for step in range(3):
        optimizer.zero_grad()
        model(torch.full((4, 2), rank + step + 1.0)).sum().backward()
        optimizer.step()
    return [parameter.tolist() for parameter in model.parameters()]


# Compilers and tracers.


def test_compiled_ddp_trains():
    same_as_gloo(lambda rank: three_steps(torch.compile(small_model(), backend="aot_eager"), rank))


def test_broadcast_and_transfers_work_inside_a_compiled_function():
    def exchange(values, rank):
        values = values * 2
        dist.broadcast(values, 1)
        values = values + rank
        dist.recv(values, 1) if rank == 0 else dist.send(values, 0)
        return values + 1

    def body(rank):
        return torch.compile(exchange, backend="aot_eager")(torch.tensor([rank + 1.0]), rank).item()

    assert same_as_gloo(body) == [6, 6]


def summed(values):
    total = values.clone()
    dist.all_reduce(total)
    return total


def test_make_fx_records_the_collective():
    def body(rank):
        graph = make_fx(summed)(torch.ones(2))
        return "c10d.allreduce_" in graph.code, summed(torch.ones(2)).tolist()

    assert same_as_gloo(body) == [(True, [2, 2])] * 2


def test_collective_runs_under_func_grad():
    def body(rank):
        def loss(weights):
            return (weights * summed(torch.full((2,), rank + 1.0))).sum()

        return torch.func.grad(loss)(torch.ones(2)).tolist()

    assert same_as_gloo(body) == [[3, 3]] * 2


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this version has no jit.trace")
def test_jit_trace_refuses_and_does_not_leave_the_collective_out():
    def body(rank):
        with pytest.raises(RuntimeError, match="Tracing|tracing|Tried to trace"):
            torch.jit.trace(summed, torch.ones(2))

    run_ranks(2, with_torch(body))


def test_comm_debug_mode_counts_collectives():
    def body(rank):
        with CommDebugMode() as mode:
            summed(torch.ones(2))
            functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD).wait()
        return mode.get_total_counts()

    assert same_as_gloo(body) == [2, 2]


def test_meta_tensors_behave_as_on_gloo():
    def body(rank):
        try:
            dist.all_reduce(torch.ones(2, device="meta"))
        except NotImplementedError:
            return "this version has no kernel for them"
        return summed(torch.ones(1)).item()

    same_as_gloo(body)


def test_profiler_shows_a_work_until_its_end_and_not_until_the_wait():
    def body(rank):
        with torch.profiler.profile() as profile:
            if rank == 1:
                assert submitted.wait(PATIENCE)
            work = dist.all_reduce(torch.ones(2), async_op=True)
            with torch.profiler.record_function("while pending"):
                pass
            if rank == 0:
                submitted.set()
            # The later barrier ends after the work, and nobody has looked at the work by then.
            dist.barrier()
            time.sleep(0.5)
            with torch.profiler.record_function("before the wait"):
                pass
            work.wait()
        events = {event.name: event.time_range for event in profile.events()}
        assert "c10d::allreduce_" in events
        assert events["muster:all_reduce"].end < events["before the wait"].start
        assert rank == 1 or events["muster:all_reduce"].end > events["while pending"].end

    submitted = FORK.Event()
    run_ranks(2, with_torch(body))


# Arguments.


@LAYOUTS
def test_split_sizes_may_be_tensors_or_numpy_numbers(cluster, layout):
    def body(rank):
        seen = []
        for sizes in (list(torch.tensor([2, 2])), np.array([2, 2]), (2, 2)):
            memory = torch.zeros(8)
            dist.all_to_all_single(memory[:4], torch.arange(4.0) + 10 * rank, sizes, sizes)
            seen.append(memory.tolist())
        return seen

    expected = [[[0, 1, 10, 11, 0, 0, 0, 0]] * 3, [[2, 3, 12, 13, 0, 0, 0, 0]] * 3]
    assert on_layout(cluster, layout, with_torch(body)) == expected


@LAYOUTS
def test_average_of_integers_is_exact_and_rounds_toward_zero(cluster, layout):
    def body(rank):
        values = torch.tensor([[3, -3, 2**63 - 1, -(2**63)], [4, -4, 2**63 - 3, -(2**63)]][rank])
        dist.all_reduce(values, dist.ReduceOp.AVG)
        return values.tolist()

    assert on_layout(cluster, layout, with_torch(body)) == [[3, -3, 2**63 - 2, -(2**63)]] * 2


@LAYOUTS
def test_expanded_and_repeated_tensors_are_reduced_once(cluster, layout):
    def body(rank):
        for count in (3, 300_000):
            dist.all_reduce(expanded := torch.tensor(rank + 1.0).expand(count))
            assert (expanded == 3).all()
            dist.all_reduce_coalesced([twice := torch.full((count,), rank + 1.0), twice])
            assert (twice == 3).all()
        # Here the ranks' elements differ, so no single value could hold the result.
        values = torch.tensor(1.0).expand(2) if rank == 0 else torch.tensor([1.0, 2.0])
        if rank == 0:
            with pytest.raises(dist.DistBackendError, match="overlap each other"):
                dist.all_reduce(values)
        else:
            dist.all_reduce(values)

    on_layout(cluster, layout, with_torch(body))


# DDP.


def test_built_in_float16_hook_works():
    def body(rank):
        model = small_model()
        model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
        return three_steps(model, rank)

    same_as_gloo(body)


def is_shared(tensor):
    with open("/proc/self/maps") as maps:
        for line in maps:
            first, end = (int(address, 16) for address in line.split()[0].split("-"))
            if first <= tensor.data_ptr() < end:
                return "memfd:muster" in line


def test_plain_ddp_gets_its_buckets_in_shared_memory_but_only_on_muster():
    def body(rank):
        seen = []
        for group in (None, dist.new_group(backend="gloo")):
            model = small_model(process_group=group, gradient_as_bucket_view=True)
            seen.append((three_steps(model, rank), is_shared(model.module.weight.grad)))
        assert seen[0][0] == seen[1][0]
        assert [shared for _, shared in seen] == [True, False]
        # The program may have kept the address of any other tensor.
        values = torch.ones(100)
        view, address = values[:10], values.data_ptr()
        dist.all_reduce(values, async_op=True).wait()
        assert view.data_ptr() == address

    run_ranks(2, with_torch(body))


def test_works_end_while_another_thread_holds_the_gil():
    def body(rank):
        if rank == 1:
            assert holding.wait(PATIENCE)
        values = torch.ones(1, dtype=torch.int32).to_sparse()
        first = dist.all_reduce(values, async_op=True)
        # This one can start only after the first one's result has been copied back.
        second = dist.all_reduce(values, async_op=True)
        if rank == 0:
            holding.set()
            # A PyDLL keeps the GIL during its calls.
            assert ctypes.PyDLL(None).read(reader, ctypes.create_string_buffer(1), 1) == 1
        first.wait(), second.wait()
        os.write(writer, b"x")
        assert values.to_dense().item() == 4

    holding, (reader, writer) = FORK.Event(), os.pipe()
    run_ranks(2, with_torch(body))


# Timeouts.

SHORT = timedelta(seconds=1)


def with_short_timeout(body):
    def main(rank):
        dist.barrier()
        set_timeout(SHORT)
        return body(rank)

    return with_torch(main)


@LAYOUTS
def test_transfers_clock_runs_only_while_someone_waits(cluster, layout):
    sent, received = FORK.Event(), FORK.Event()

    def body(rank):
        early, late = torch.zeros(1), torch.zeros(1)
        if rank == 1:
            time.sleep(1.5)
            dist.isend(torch.ones(1), 0, tag=1).wait(timedelta(seconds=PATIENCE))
            sent.set()
            time.sleep(1.5)
            dist.isend(torch.ones(1), 0, tag=2).wait(timedelta(seconds=PATIENCE))
            return received.wait(PATIENCE)
        work = dist.irecv(early, 1, tag=1)
        assert sent.wait(PATIENCE)
        work.wait(timedelta(seconds=PATIENCE))
        dist.irecv(late, 1, tag=2).wait(timedelta(seconds=PATIENCE))
        received.set()
        assert early.item() == late.item() == 1

    on_layout(cluster, layout, with_short_timeout(body))


@LAYOUTS
def test_receive_that_is_waited_for_times_out_and_names_the_sender(cluster, layout):
    failed = FORK.Event()

    def body(rank):
        if rank == 1:
            return failed.wait(PATIENCE)
        with pytest.raises(dist.DistBackendError, match="Timed out") as caught:
            dist.recv(torch.zeros(1), 1)
        failed.set()
        assert caught.value.at_fault == [1]

    on_layout(cluster, layout, with_short_timeout(body))


@LAYOUTS
def test_one_ranks_timeout_is_not_the_others(cluster, layout):
    def body(rank):
        if rank == 1:
            set_timeout(SHORT)
        ready.wait(PATIENCE)
        if rank == 1:
            assert waiting.wait(PATIENCE)
            time.sleep(2)
        work = dist.all_reduce(values := torch.ones(1), async_op=True)
        waiting.set()
        work.wait()
        assert values.item() == 2

    ready, waiting = FORK.Barrier(2), FORK.Event()
    on_layout(cluster, layout, with_torch(body))


# Groups.


@pytest.mark.skipif(torch.__version__ < "2.10", reason="split_group needs a GPU in this version")
def test_group_with_two_backends_can_be_split():
    def body(rank):
        world = dist.group.WORLD
        ranks = [0, 2] if rank % 2 == 0 else [1, 3]
        half = world.split_group(ranks, timeout=timedelta(minutes=5), group_name=f"half{rank % 2}")
        half.allreduce(values := torch.tensor([rank])).wait()
        assert (half.size(), values.item()) == (2, sum(ranks))
        assert half._get_backend(CPU).name() == "muster"

    run_ranks(4, with_torch(body, "cpu:muster,cuda:gloo"))


def test_two_dimensional_mesh_has_musters_groups():
    def body(rank):
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("rows", "columns"))
        group = mesh.get_group("columns")
        dist.all_reduce(values := torch.tensor([rank]), group=group)
        return group._get_backend(CPU).name(), values.item()

    expected = [("muster", total) for total in (1, 1, 5, 5)]
    assert run_ranks(4, with_torch(body, "cpu:muster,cuda:gloo")) == expected


@pytest.mark.parametrize(
    ("backend", "words"),
    [("cpu:muster,cuda:fake", "two backends"), ("cpu:gloo,cuda:muster", "only on CPU tensors")],
)
def test_backend_string_works_as_written_or_is_refused(backend, words):
    def body(rank):
        try:
            return main(rank)
        except ValueError as error:
            return words in str(error)

    def as_written(rank):
        names = [dist.group.WORLD._get_backend(torch.device(d)).name() for d in ("cpu", "cuda")]
        return "cpu:{},cuda:{}".format(*names) == backend

    main = with_torch(as_written, backend)
    assert run_ranks(2, body) == [True, True]


def test_call_site_skips_installed_libraries(tmp_path):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "trainer.py").write_text(
        "import torch.distributed as dist\ndef average(values): dist.all_reduce(values)\n"
    )

    def body(rank):
        sys.path.append(str(library))
        import trainer

        with pytest.raises(dist.DistBackendError) as caught:
            trainer.average(torch.ones(2 + rank))
        assert f"compatibility_test.py:{caught.tb.tb_lineno}" in str(caught.value)
        assert "trainer.py" not in str(caught.value)

    run_ranks(2, with_torch(body))


def test_stores_and_their_clones_are_freed_once_torch_has_let_go(cluster):
    def is_freed(reference):
        gc.collect()
        return reference() is None

    def body(rank):
        store = muster.torch.Store()
        clone = weakref.ref(store.clone())
        inner, prefixed = weakref.ref(store), dist.PrefixStore("p", store)
        del store
        eventually(lambda: is_freed(clone))
        prefixed.set("key", "value")
        assert prefixed.get("key") == b"value"
        del prefixed
        eventually(lambda: is_freed(inner))

    on_layout(cluster, "0", body)


@pytest.mark.parametrize("pending", ["nothing", "a future's callback", "a receive"])
def test_program_that_never_destroys_its_group_exits_cleanly(tmp_path, pending):
    (tmp_path / "script.py").write_text(
        textwrap.dedent("""
            import sys, torch, torch.distributed as dist
            dist.init_process_group("muster")
            dist.barrier()
            if sys.argv[1] == "a receive":
                work = dist.irecv(torch.ones(1), 1 - dist.get_rank())
            elif sys.argv[1] != "nothing":
                dist.all_reduce(torch.ones(9), async_op=True).get_future().then(lambda _: None)
        """)
    )
    command = ["muster", "run", "-n2", "--", sys.executable, tmp_path / "script.py", pending]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 0 and "terminate" not in result.stderr, result.stderr
