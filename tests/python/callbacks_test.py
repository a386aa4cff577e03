"""A collective that a callback starts meets its own counterpart, whatever the timing."""

import asyncio
import random
import threading

import numpy as np
import pytest

import muster
from ranks import PATIENCE, eventually, on_layout

LAYOUTS = ["000", "a01"]


def own(rank, index):
    """Sums of different indices differ, so a wrong match shows in the result."""
    return np.array([(rank + 1) * 1000**2 + index])


def total(size, index):
    return [sum(int(own(rank, index)[0]) for rank in range(size))]


def reduce_into(results, group, index):
    results[index] = group.allreduce(own(group.rank, index)).result()[0].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_callbacks_that_run_in_a_different_order_on_each_rank_match(cluster, layout):
    count = 12

    def body(rank):
        group = muster.join(timeout=PATIENCE)
        order = random.Random(rank).sample(range(count), count)
        may_go = [threading.Event() for _ in range(count)]
        results = {}

        def callback(index):
            may_go[index].wait(PATIENCE)
            reduce_into(results, group, index)

        for index in range(count):
            group.barrier().add_done_callback(lambda _, index=index: callback(index))
        # The program's own collectives look just like those of the callbacks.
        for position, index in enumerate(order):
            may_go[index].set()
            reduce_into(results, group, count + position)
        eventually(lambda: len(results) == 2 * count)
        assert results == {index: total(group.size, index) for index in range(2 * count)}

    on_layout(cluster, layout, body)


def test_more_callbacks_than_threads_may_wait_for_one_that_is_ready_last(cluster):
    count = 400

    def body(rank):
        group = muster.join(timeout=PATIENCE)
        started, results = [], {}

        def callback(index):
            started.append(index)
            reduce_into(results, group, index)

        for index in range(count):
            group.recv(source=rank, tag=index).add_done_callback(lambda _, i=index: callback(i))
        for index in reversed(range(1, count)):
            group.send(b"x", rank, index).wait()
        eventually(lambda: len(started) == 256)
        assert not results
        group.send(b"x", rank, 0).wait()
        eventually(lambda: len(results) == count)
        assert results == {index: total(2, index) for index in range(count)}

    on_layout(cluster, "00", body)


@pytest.mark.parametrize("count", [5, 300])
def test_callback_may_add_a_callback_and_wait_for_it(cluster, count):
    def body(rank):
        group = muster.join(timeout=PATIENCE)
        results = {}

        def outer(index):
            inner_ended = threading.Event()

            def inner(_):
                reduce_into(results, group, 2 * index)
                inner_ended.set()

            group.barrier().add_done_callback(inner)
            if rank == 0:
                inner_ended.wait(PATIENCE)
            reduce_into(results, group, 2 * index + 1)

        for index in range(count):
            group.barrier().add_done_callback(lambda _, index=index: outer(index))
        eventually(lambda: len(results) == 2 * count)
        assert results == {index: total(2, index) for index in range(2 * count)}

    on_layout(cluster, "01", body)


def test_callbacks_that_start_nothing_need_no_counterpart_and_no_subgroup(cluster):
    def body(rank):
        group = muster.join(timeout=PATIENCE)
        ended = []
        for _ in range(5):
            work = group.barrier()
            if rank == 0:
                work.add_done_callback(ended.append)
        eventually(lambda: len(ended) == (5 if rank == 0 else 0))
        assert "/callbacks" not in cluster.cli("status", "--json", "--job", "job")
        group.barrier().wait()

        results = {}
        if rank == 0:
            group.barrier().add_done_callback(lambda _: 1 / 0)
        else:
            group.barrier()
        group.barrier().add_done_callback(lambda _: reduce_into(results, group, 7))
        assert eventually(lambda: results) == {7: total(2, 7)}
        assert "default/callbacks" in cluster.cli("status", "--json", "--job", "job")
        group.barrier().wait()

    on_layout(cluster, "00", body)


def test_await_holds_up_no_callback_and_its_collectives_are_the_programs_own(cluster):
    async def main(group):
        results = {}
        pending = asyncio.ensure_future(group.recv(source=group.rank, tag=0))
        await asyncio.sleep(0)
        group.recv(source=group.rank, tag=1).add_done_callback(
            lambda _: reduce_into(results, group, 1)
        )
        await group.send(b"x", group.rank, 1)
        assert eventually(lambda: results) == {1: total(2, 1)}
        await group.send(b"x", group.rank, 0)
        await pending
        if group.rank == 0:
            return (await group.allreduce(own(0, 2)))[0].tolist()
        return group.allreduce(own(1, 2)).result()[0].tolist()

    results = on_layout(cluster, "00", lambda _: asyncio.run(main(muster.join(timeout=PATIENCE))))
    assert results == [total(2, 2)] * 2


def test_interrupted_add_done_callback_holds_up_no_later_callback(cluster):
    def body(rank):
        group = muster.join(timeout=PATIENCE)
        work = group.barrier()
        library = muster._library.lib

        def interrupt(*_):
            raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept:
            patch.setattr(library, "completions_add", interrupt)
            work.add_done_callback(print)
        results = {}
        work.add_done_callback(lambda _: reduce_into(results, group, 1))
        assert eventually(lambda: results) == {1: total(2, 1)}
        assert kept.traceback

    on_layout(cluster, "00", body)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_mistake_in_a_callback_names_its_rank_and_ends_the_group(cluster, layout):
    def body(rank):
        group = muster.join(timeout=PATIENCE)
        works = []
        wrong = np.zeros(3 if rank == 1 else 2)
        group.barrier().add_done_callback(lambda _: works.append(group.allreduce(wrong)))
        for failing in (lambda: eventually(lambda: works)[0], group.recv):
            with pytest.raises(muster.Error, match="at fault: rank 1"):
                failing().wait()

    on_layout(cluster, layout, body)
