"""A collective that a future's callback starts meets its own counterpart, whatever the timing."""

import contextlib
import copy
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

from ranks import FORK, PATIENCE, on_layout, run_ranks, set_timeout, with_torch


def start_sum(values, group=None):
    return dist.all_reduce(values, group=group, async_op=True).get_future()


@pytest.mark.parametrize("layout", ["000", "01a"])
@pytest.mark.parametrize("seed", range(2))
def test_random_chains_of_equal_collectives_are_not_mixed_up(cluster, layout, seed):
    def body(rank):
        program, timing = random.Random(seed), random.Random(100 * seed + rank)

        def pause():
            time.sleep(timing.choice([0, 0, 0.0005, 0.003]))

        def sum_again(values, style):
            def callback(_):
                pause()
                if style == "blocking":
                    dist.all_reduce(values)
                elif style == "future":
                    start_sum(values).wait()
                else:
                    start_sum(values).then(lambda _: None).wait()

            return callback

        for _ in range(15):
            chains = []
            for number in range(1, 7):
                values = torch.full((8,), number)
                pause()
                future, sums = start_sum(values), program.randint(1, 3)
                for _ in range(sums - 1):
                    pause()
                    style = program.choice(["blocking", "future", "nested"])
                    future = future.then(sum_again(values, style))
                chains.append((future, values, number * 3**sums))
            for future, values, expected in chains:
                future.wait()
                assert values.tolist() == [expected] * 8

    on_layout(cluster, layout, with_torch(body))


@pytest.mark.parametrize("seed", range(3))
def test_callbacks_that_are_added_late_and_in_any_order_are_not_mixed_up(seed):
    def body(rank):
        program, timing = random.Random(seed), random.Random(100 * seed + rank)
        for _ in range(40):
            values = [torch.full((8,), number) for number in (1, 3, 5, 7)]
            futures, sums = [None] * 4, [0] * 4
            for i in program.choices(range(4), k=10):
                time.sleep(timing.choice([0, 0, 0, 0.002]))
                if futures[i] is None:
                    futures[i] = start_sum(values[i])
                else:
                    futures[i] = futures[i].then(lambda _, t=values[i]: dist.all_reduce(t))
                sums[i] += 1
            torch.futures.wait_all([future for future in futures if future is not None])
            assert [t[0].item() for t in values] == [(2 * i + 1) * 2 ** sums[i] for i in range(4)]

    run_ranks(2, with_torch(body))


def test_callback_that_waits_in_one_group_does_not_hold_up_another():
    other_done = FORK.Event()

    def body(rank):
        other = dist.new_group()
        if rank == 1:
            dist.barrier(other)
            other_done.set()
        future = start_sum(values := torch.ones(1)).then(lambda done: done.value()[0] + 1)
        if rank == 0:
            dist.barrier(other)
        assert other_done.wait(PATIENCE)
        assert (future.wait().item(), values.item()) == (3, 2)

    run_ranks(2, with_torch(body))


def in_another_group(future, other, x, y):
    return future.then(lambda _: dist.all_reduce(x, group=other)), start_sum(y, other)


def after_a_later_callback(future, _, x, y):
    chained = future.then(lambda _: None)
    return future.then(lambda _: dist.all_reduce(x)), chained.then(lambda _: dist.all_reduce(y))


def added_by_a_callback(future, other, x, y):
    outer = dist.barrier(other, async_op=True).get_future()
    (inner,) = outer.then(lambda _: [future.then(lambda _: dist.all_reduce(x, group=other))]).wait()
    return inner, start_sum(y, other)


def on_a_combined_future(future, other, x, y):
    return in_another_group(torch.futures.collect_all([future]), other, x, y)


# Each of these sums x in a callback of `future` and then y, in an order that Muster cannot keep.
UNORDERED = [in_another_group, after_a_later_callback, added_by_a_callback, on_a_combined_future]


@pytest.mark.parametrize("layout", ["00", "01", "0a"])
@pytest.mark.parametrize("program", UNORDERED)
def test_ranks_that_differ_in_the_order_get_an_error_and_no_wrong_sum(cluster, layout, program):
    added = FORK.Event()

    def body(rank):
        other = dist.new_group()
        x, y = torch.ones(1), torch.full((1,), 10.0)
        # Rank 0 adds its callbacks while the future is pending, and rank 1 when it is complete.
        if rank == 0:
            future = torch.futures.Future() if program is added_by_a_callback else None
            futures = program(future or start_sum(torch.ones(1)), other, x, y)
            added.set()
            if future is not None:
                future.set_result(None)
        elif program is added_by_a_callback:
            (future := torch.futures.Future()).set_result(None)
        else:
            assert added.wait(PATIENCE)
            (future := start_sum(torch.ones(1))).wait()
        with pytest.raises(RuntimeError, match="disagree on the order of their collectives"):
            torch.futures.wait_all(list(futures if rank == 0 else program(future, other, x, y)))
        assert (x.item(), y.item()) == (1, 10)

    on_layout(cluster, layout, with_torch(body))


@pytest.mark.parametrize("program", UNORDERED)
def test_ranks_that_change_the_order_in_the_same_way_get_the_right_sums(program):
    def body(rank):
        other, future = dist.new_group(), torch.futures.Future()
        if rank == 0:
            torch.futures.Future().then(print)
        dist.barrier(), dist.barrier(other)
        x, y = torch.ones(1), torch.full((1,), 10.0)
        futures = program(future, other, x, y)
        future.set_result(None)
        torch.futures.wait_all(list(futures))
        assert (x.item(), y.item()) == (2, 20)

    run_ranks(2, with_torch(body))


def test_swapped_callbacks_are_noticed_after_a_collective_of_another_thread():
    def body(rank):
        with ThreadPoolExecutor() as pool:
            pool.submit(dist.barrier).result()
        values = [torch.ones(1), torch.full((1,), 10.0)]
        futures = [torch.futures.Future() for _ in values]
        sums = [
            f.then(lambda _, t=t: dist.all_reduce(t)) for f, t in zip(futures, values, strict=True)
        ]
        futures[rank].set_result(None)
        with pytest.raises(RuntimeError, match="disagree on the order of their collectives"):
            sums[rank].wait()
        assert [t.item() for t in values] == [1, 10]

    run_ranks(2, with_torch(body))


def test_collective_of_a_callback_meets_one_that_another_rank_starts_itself():
    def body(rank):
        values = torch.ones(1)
        for _ in range(20):
            if rank == 0:
                start_sum(torch.ones(1)).then(lambda _: dist.all_reduce(values)).wait()
            else:
                dist.all_reduce(torch.ones(1))
                dist.all_reduce(values)
        assert values.item() == 2**20

    run_ranks(2, with_torch(body))


def test_callback_that_completes_another_future_keeps_its_own_place():
    went_on = FORK.Event()

    def body(rank):
        done, x, y = torch.futures.Future(), torch.ones(1), torch.full((1,), 10.0)

        def callback(_):
            done.set_result(None)
            dist.all_reduce(x)

        assert rank == 0 or went_on.wait(PATIENCE)
        first = start_sum(torch.ones(1))
        if rank == 1:
            first.wait()
        first.then(callback)
        later = dist.all_reduce(y, async_op=True)
        done.then(lambda _: None)
        went_on.set()
        later.wait()
        assert (x.item(), y.item()) == (2, 20)

    run_ranks(2, with_torch(body))


@pytest.mark.parametrize("ending", ["could not start", "was aborted"])
def test_collective_behind_a_callback_that_never_returns_fails(ending):
    held, failed = FORK.Event(), FORK.Event()

    def body(rank):
        if rank == 1:
            assert held.wait(PATIENCE)
            # Rank 0's abort may come first.
            with contextlib.suppress(dist.DistBackendError):
                dist.barrier()
            return failed.wait(PATIENCE)
        dist.barrier(async_op=True).get_future().then(lambda _: failed.wait(PATIENCE))
        work = dist.barrier(async_op=True)
        held.set()
        set_timeout(timedelta(seconds=1))
        if ending == "was aborted":
            dist.group.WORLD.abort()
        with pytest.raises(dist.DistBackendError, match=ending):
            work.wait()
        failed.set()

    run_ranks(2, with_torch(body))


def equal_buckets():
    torch.manual_seed(0)
    return torch.nn.Sequential(*(torch.nn.Linear(128, 128, bias=False) for _ in range(8)))


@pytest.mark.parametrize("layout", ["00", "01"])
def test_hook_that_starts_a_second_collective_gets_the_right_gradients(cluster, layout):
    def twice(_, bucket):
        def again(done):
            work = dist.all_reduce(done.value()[0], op=dist.ReduceOp.AVG, async_op=True)
            return work.get_future().wait()[0]

        # Each rank is late at other buckets, so their callbacks come at different points.
        time.sleep(0.003 * ((bucket.index() + dist.get_rank()) % 2))
        work = dist.all_reduce(bucket.buffer(), op=dist.ReduceOp.AVG, async_op=True)
        return work.get_future().then(again)

    def body(rank):
        alone = copy.deepcopy(layers := equal_buckets())
        model = DistributedDataParallel(layers, bucket_cap_mb=0.05)
        model.register_comm_hook(None, twice)
        for _ in range(10):
            inputs = torch.randn(2, 4, 128)
            for each, batch in ((model, inputs[rank]), (alone, inputs)):
                each.zero_grad()
                each(batch).square().mean().backward()
            for actual, expected in zip(layers.parameters(), alone.parameters(), strict=True):
                torch.testing.assert_close(actual.grad, expected.grad, rtol=1e-3, atol=1e-9)

    on_layout(cluster, layout, with_torch(body))


def test_copy_of_power_sgds_hook_gives_what_it_gives_one_bucket_at_a_time():
    def gradients(rank, in_turn):
        def hook(state, bucket):
            time.sleep(0.002 * ((bucket.index() + rank) % 2))
            future = powerSGD_hook.powerSGD_hook(state, bucket)
            if in_turn:
                future.wait()
            return future

        model = DistributedDataParallel(equal_buckets(), bucket_cap_mb=0.05)
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
        model.register_comm_hook(state, hook)
        for _ in range(8):
            model(torch.full((2, 128), rank + 1.0)).sum().backward()
        assert len(state.q_memory_dict) > 2
        return [parameter.grad.numpy() for parameter in model.parameters()]

    expected = run_ranks(2, with_torch(lambda rank: gradients(rank, True), "gloo"))
    actual = run_ranks(2, with_torch(lambda rank: gradients(rank, False)))
    torch.testing.assert_close(actual, expected)
