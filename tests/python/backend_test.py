"""torch.distributed on Muster. Stock Gloo gives the expected values."""

import os
import signal
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.nn.parallel import DistributedDataParallel

from ranks import (
    FORK,
    PATIENCE,
    collectives_started,
    eventually,
    on_layout,
    run_ranks,
    set_timeout,
    with_torch,
)


def data(seed, *shape):
    return torch.randint(-99, 99, shape, generator=torch.Generator().manual_seed(seed)).float()


def every_call(rank):
    size, seen = dist.get_world_size(), {}
    mine = data(rank, 6, 2)

    def note(name, call, *tensors):
        call(*tensors)
        seen[name] = str(
            [
                tensor if isinstance(tensor, torch.Tensor) else list(tensor or ())
                for tensor in tensors
            ]
        )

    def blanks(*shape):
        return [torch.zeros(shape) for _ in range(size)]

    for op in (dist.ReduceOp.SUM, dist.ReduceOp.PRODUCT, dist.ReduceOp.MIN, dist.ReduceOp.MAX):
        note(f"all_reduce {op}", lambda t, op=op: dist.all_reduce(t, op), mine.clone())
    for dtype in (torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.complex64):
        note(f"all_reduce {dtype}", dist.all_reduce, (mine % 3).to(dtype))
    note("sparse", lambda t: dist.all_reduce(t), mine.where(mine > 50, 0).to_sparse(1))
    note("broadcast", lambda t: dist.broadcast(t, 1), torch.tensor([7.0] if rank == 1 else 0.0))
    note("empty", dist.all_reduce, torch.empty((0, 3) if rank == 1 else 0))
    work = dist.gather(mine, blanks(6, 2) if rank == 2 else None, 2, async_op=True)
    seen["gather's future"] = str(work.get_future().wait())
    note("all_gather", dist.all_gather, blanks(6, 2), mine)
    note("all_gather into one", dist.all_gather, [torch.zeros(6, 2)] * size, mine)
    note("all_gather_single", dist.all_gather_into_tensor, torch.zeros(6 * size, 2), mine)
    note("gather", lambda t, out: dist.gather(t, out, 2), mine, blanks(6, 2) if rank == 2 else None)
    note(
        "scatter",
        lambda t, parts: dist.scatter(t, parts, 2),
        torch.zeros(2, 2),
        list(mine.chunk(3)) if rank == 2 else None,
    )
    note("reduce_scatter_single", dist.reduce_scatter_tensor, torch.zeros(2, 2), mine)
    note("all_to_all_single", dist.all_to_all_single, torch.zeros(6, 2), mine)
    note(
        "uneven",
        lambda out, t: dist.all_to_all_single(out, t, [rank + 1] * 3, [1, 2, 3]),
        torch.zeros(3 * rank + 3, 2),
        mine,
    )
    with dist._coalescing_manager():
        both = [mine.clone(), mine[0].clone()]
        for tensor in both:
            dist.all_reduce(tensor)
    seen["coalesced"] = str(both)

    objects = [None] * size
    dist.all_gather_object(objects, {"rank": "x" * rank})
    dist.broadcast_object_list(told := [rank, "text"], src=1)
    seen["objects"] = objects, told

    got = torch.zeros(6, 2)
    batch = [
        dist.P2POp(dist.isend, mine, (rank + 1) % 3),
        dist.P2POp(dist.irecv, got, (rank + 2) % 3),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    seen["batch"] = str(got)
    seen["any source"] = (
        dist.recv(got, tag=4) if rank == 0 else dist.send(mine, 0, tag=4) if rank == 2 else None
    )

    pair = dist.new_group([0, 2])
    if rank != 1:
        note("subgroup", lambda t: dist.broadcast(t, 2, pair), mine.clone())
    world = dist.group.WORLD
    note("overload", lambda t: world.allreduce(t).wait(), mine.clone())
    note("future", lambda t: dist.all_reduce(t, async_op=True).get_future().wait(), mine.clone())
    lazy = functional.all_reduce(mine, "sum", world)
    note("subclass", dist.all_reduce, lazy)
    seen["functional"] = str(functional.all_to_all_single(mine, None, None, world) + 0)
    # Older versions refuse it unless the backend is named "gloo".
    if torch.__version__ >= "2.14":
        dist.monitored_barrier()
    return seen


def test_every_call_gives_what_gloo_gives(cluster):
    expected = run_ranks(3, with_torch(every_call, "gloo"))
    for seen in (
        run_ranks(3, with_torch(every_call)),
        on_layout(cluster, "01a", with_torch(every_call)),
    ):
        for ours, theirs in zip(seen, expected, strict=True):
            assert ours == theirs


def test_one_line_reduces_any_tensor_each_time_it_runs(cluster):
    def body(rank):
        tensors = [torch.full((2,), rank + i) for i in (1, 2, 3.0)]
        tensors += [torch.full((3,), rank), torch.full((3, 2), rank)[:, 0], torch.tensor(rank)]
        for op in (dist.ReduceOp.SUM, dist.ReduceOp.MAX, dist.ReduceOp.SUM):
            for tensor in tensors:
                dist.all_reduce(tensor, op)
        assert collectives_started() == 18
        with pytest.raises(dist.DistBackendError, match="not submitted"):
            dist.all_reduce(tensors[2], dist.ReduceOp.BOR)
        return [tensor.tolist() for tensor in tensors]

    expected = [[6, 6], [10, 10], [14.0, 14.0], [2, 2, 2], [2, 2, 2], 2]
    assert on_layout(cluster, "01", with_torch(body)) == [expected] * 2


def test_what_gloo_lacks_or_gets_wrong():
    def body(rank):
        matrix = torch.arange(12.0).view(3, 4)
        dist.all_reduce(matrix[:, 1], dist.ReduceOp.AVG)
        dist.all_reduce(matrix[:, 2], dist._make_nccl_premul_sum(1.5))
        assert matrix[1].tolist() == [4, 5, 18, 7]
        dist.reduce(values := torch.ones(3), 0)
        assert values.tolist() == [2 - rank] * 3
        parts = [torch.zeros(1), torch.zeros(2)]
        dist.all_gather(parts, torch.ones(rank + 1))
        dist.all_to_all(parts, [torch.full((rank + 1,), 5.0)] * 2)
        assert [part.tolist() for part in parts] == [[5], [5, 5]]
        if hasattr(dist, "gather_single"):
            dist.gather_single(values, whole := torch.zeros(6) if rank == 0 else None, 0)
            assert rank == 1 or whole.tolist() == [2, 2, 2, 1, 1, 1]
        dist.broadcast(odd := torch.full((2,), rank + 1.0).to(torch.float8_e4m3fnuz), 1)
        assert odd.float().tolist() == [2, 2]

        work = dist.irecv(values) if rank == 0 else dist.isend(values, 0)
        eventually(work.is_completed)
        assert work.is_success() and (rank == 1 or work._source_rank() == 1)
        before = collectives_started()
        dist.barrier()
        assert collectives_started() == before + 1
        assert dist.get_backend() == "muster"

    run_ranks(2, with_torch(body))


def test_later_collective_sees_results_that_are_copied_at_the_end():
    def body(rank):
        for _ in range(40):
            sparse = torch.ones(3).to_sparse()
            for _ in range(2):
                dist.all_reduce(sparse, async_op=True)
            dist.barrier()
            assert sparse.to_dense().tolist() == [4, 4, 4]
            values = torch.tensor([1.0, 2.0]) * 10**rank
            dist.all_to_all_single(values, values, async_op=True)
            dist.all_reduce(values)
            assert values.tolist() == [3, 30]
        with torch.inference_mode():
            last, mine = torch.zeros(1), torch.tensor([rank + 1.0])
            dist.all_gather([last] * 2, mine, async_op=True).get_future().wait()
            assert last.item() == 2

    run_ranks(2, with_torch(body))


def test_future_does_not_wait_for_a_later_work():
    asked, ended = FORK.Event(), FORK.Event()

    def body(rank):
        assert rank == 0 or asked.wait(PATIENCE)
        first = dist.barrier(async_op=True)
        assert rank == 0 or ended.wait(PATIENCE)
        futures = [work.get_future() for work in (dist.barrier(async_op=True), first)]
        asked.set()
        futures[1].wait()
        ended.set()
        futures[0].wait()

    run_ranks(2, with_torch(body))


def test_lazily_negated_and_conjugated_views_are_read_and_written():
    def body(rank):
        numbers = torch.tensor([1 + 1j, 2j])
        dist.all_gather(parts := [torch.zeros(2), torch.zeros(2)], numbers.conj().imag)
        assert [part.tolist() for part in parts] == [[-1, -2]] * 2
        dist.all_reduce(numbers.conj().imag)
        assert numbers.tolist() == [1 + 2j, 4j]
        dist.broadcast((numbers * (rank + 1)).conj().imag if rank else numbers.imag, 1)
        assert rank == 1 or numbers.tolist() == [1 - 4j, -8j]

    run_ranks(2, with_torch(body))


def test_negated_view_can_be_sent_twice_and_then_received_into():
    def body(rank):
        view, other = torch.full((100_000,), (rank + 1) * 1j).conj().imag, torch.zeros(100_000)
        works = [dist.isend(view, 1 - rank) for _ in range(2)]
        for work in works + [dist.irecv(tensor, 1 - rank) for tensor in (view, other)]:
            work.wait()
        assert (view == rank - 2).all() and (other == rank - 2).all()

    run_ranks(2, with_torch(body))


def test_call_that_is_copied_fails_if_the_call_that_writes_its_input_fails():
    started = FORK.Event()

    def body(rank):
        first, second = dist.new_group(), dist.new_group()
        values = torch.ones(1 + rank, dtype=torch.complex64)
        assert rank == 0 or started.wait(PATIENCE)
        dist.all_reduce(values, group=first, async_op=True)
        work = dist.all_reduce(values[:1].conj().imag, group=second, async_op=True)
        started.set()
        with pytest.raises(dist.DistBackendError, match="earlier allreduce that has failed"):
            work.wait()

    run_ranks(2, with_torch(body))


def test_bad_arguments_are_refused_and_leave_the_group_usable():
    def body(rank):
        with pytest.raises(ValueError, match="3 rows cannot be split into 2 equal parts"):
            dist.all_to_all_single(torch.zeros(3, 4), torch.zeros(3, 4))
        for sizes in ([3, 2], [5, -1], [4]):
            with pytest.raises(ValueError, match="split sizes"):
                dist.all_to_all_single(torch.zeros(4), torch.zeros(4), sizes, [2, 2])
        freed = torch.ones(100)
        freed.untyped_storage().resize_(0)
        with pytest.raises(ValueError, match="storage of only 0 bytes"):
            dist.all_reduce(freed)
        dist.all_reduce(values := torch.ones(1))
        assert values.item() == 2

    run_ranks(2, with_torch(body))


def test_it_serves_the_cpu_beside_another_devices_backend():
    def body(rank):
        world = dist.group.WORLD
        assert [world._get_backend(torch.device(kind)).name() for kind in ("cpu", "cuda")] == [
            "muster",
            "gloo",
        ]
        dist.all_reduce(values := torch.ones(2))
        assert values.tolist() == [2, 2]
        work = dist.irecv(values) if rank == 0 else dist.isend(values, 0)
        eventually(work.is_completed)
        assert (dist.recv(values) if rank == 0 else dist.send(values, 0) or 1) == 1

    run_ranks(2, with_torch(body, "cpu:muster,cuda:gloo"))


def test_new_group_on_muster_in_a_world_on_gloo_and_a_second_world():
    def body(rank):
        pair = dist.new_group([1, 2], backend="muster")
        if rank != 0:
            dist.all_reduce(values := torch.ones(2), group=pair)
            assert values.tolist() == [2, 2]

    run_ranks(3, with_torch(body, "gloo"))
    first, second = (with_torch(lambda rank: dist.barrier()) for _ in range(2))
    run_ranks(2, lambda rank: (first(rank), second(rank)))


def expect_blame(call, words):
    with pytest.raises(RuntimeError, match=r"at fault: rank 1\b") as caught:
        call()
    assert words in str(caught.value)
    return caught.value


MISTAKES = {
    "dtype of equal size": lambda: dist.all_reduce(torch.ones(4, dtype=torch.int32)),
    "reduce op": lambda: dist.all_reduce(torch.ones(4), dist.ReduceOp.MAX),
    "larger tensor": lambda: dist.all_reduce(torch.ones(4_000_000)),
    "collective": lambda: dist.barrier(),
}


# The group's timeout is 30 minutes, so a test that ends has not waited for it.
@pytest.mark.parametrize("mistake", [*MISTAKES, "root"])
def test_mistake_is_named_on_every_rank(cluster, mistake):
    def body(rank):
        if mistake == "root":
            error = expect_blame(lambda: dist.broadcast(torch.ones(4), int(rank == 1)), "root 1")
        else:
            call = MISTAKES[mistake] if rank == 1 else lambda: dist.all_reduce(torch.ones(4))
            error = expect_blame(call, "the ranks disagree")
        assert isinstance(error, dist.DistBackendError) and error.at_fault == [1]
        assert "backend_test.py:" in str(error)

    on_layout(cluster, "001", with_torch(body))


@pytest.mark.parametrize("fault", ["killed", "stopped", "aborted", "another collective"])
@pytest.mark.parametrize("in_backward", [False, True])
def test_fault_is_named_also_in_the_backward_pass(fault, in_backward):
    words = {
        "killed": "died",
        "stopped": "Timed out waiting 1s: ",
        "aborted": "aborted",
        "another collective": "disagree",
    }
    ready = FORK.Barrier(3)

    def body(rank):
        model = DistributedDataParallel(torch.nn.Linear(4, 4))
        for _ in range(2):
            model(torch.ones(4)).sum().backward()
        loss = model(torch.ones(4)).sum()
        ready.wait(PATIENCE)
        if rank != 1:
            if fault == "stopped":
                set_timeout(timedelta(seconds=1))
            expect_blame(
                loss.backward if in_backward else lambda: dist.all_reduce(torch.ones(1)),
                words[fault],
            )
        elif fault == "aborted":
            dist.distributed_c10d._abort_process_group()
        elif fault == "another collective":
            expect_blame(dist.barrier, "disagree")
        else:
            os.kill(os.getpid(), signal.SIGKILL if fault == "killed" else signal.SIGSTOP)

    run_ranks(3, with_torch(body), may_die=[1] if fault in ("killed", "stopped") else [])


def test_rank_that_never_starts_is_named():
    main = with_torch(lambda rank: None, timeout=timedelta(seconds=2))
    done = FORK.Barrier(3)

    def body(rank):
        if rank != 1:
            expect_blame(lambda: main(rank), "init_process_group")
        done.wait(PATIENCE)

    run_ranks(3, body)
