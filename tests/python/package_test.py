"""The package without torch. NumPy gives the expected values."""

import array
import asyncio
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import muster
from muster._views import to_numpy
from ranks import FORK, PATIENCE, eventually, on_layout

LAYOUTS = ["000", "01a"]


def data(rank, *shape):
    return np.random.default_rng(rank).integers(-99, 99, shape).astype(np.float32)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_collective_agrees_with_numpy(cluster, layout):
    def body(rank):
        group = muster.join("train")
        assert (group.rank, group.size, group.generation) == (rank, 3, 1)
        every = np.stack([data(r, 6, 4) for r in range(3)])
        same = np.testing.assert_array_equal

        for op, expected in {
            "sum": every.sum(0),
            "MAX": every.max(0),
            "avg": every.sum(0) / 3,
        }.items():
            values = every[rank].copy()
            assert group.allreduce(values, op=op).result()[0] is values
            same(values, expected)
        values, flags = every[rank].copy(), np.array([rank == 1, False])
        group.allreduce([values[::-2, 1], flags]).wait()
        same(values[::-2, 1], every.sum(0)[::-2, 1])
        same(values[:, 0], every[rank, :, 0])
        same(flags, [True, False])

        values = every[rank].copy()
        group.reduce(values, root=2, op="premul_sum", factor=0.5).wait()
        same(values, every.sum(0) / 2 if rank == 2 else every[rank])
        group.broadcast(values, root=2).wait()
        same(values, every.sum(0) / 2)

        same(group.reduce_scatter(every[rank]).result(), [every.sum(0)[2 * rank : 2 * rank + 2]])
        out = np.empty_like(every)
        group.allgather(every[rank], out).wait()
        same(out, every)
        assert [len(part) for part in group.allgather(np.arange(rank)).result()] == [0, 1, 2]
        same(group.gather(every[rank], root=1).result(), every if rank == 1 else [])
        same(group.scatter(list(every), root=1).result()[0], every[rank])
        same(group.alltoall(every[rank]).result(), every[:, 2 * rank : 2 * rank + 2])

        indices, values = group.sparse_allreduce(np.array([rank, 4]), np.ones(2), [5]).result()
        assert (indices.tolist(), values.tolist()) == ([[0, 1, 2, 4]], [1, 1, 1, 3])
        same(
            group.call("topk", every[rank].ravel(), k=5).result()[0], np.sort(every.ravel())[:-6:-1]
        )

        receive = group.recv(tag=7)
        group.send(b"from %d" % rank, (rank + 1) % 3, tag=7).wait()
        assert receive.result()[0].tobytes() == b"from %d" % receive.source_rank
        if rank != 1:
            pair = group.subgroup([2, 0])
            assert pair.allgather(np.array(rank)).result() == [2, 0]
        group.barrier().wait()

    on_layout(cluster, layout, body)


def test_buffers_dlpack_and_shared_arrays_are_used_in_place(cluster):
    def body(rank):
        group = muster.join()
        plain, raw = array.array("h", [rank, 5]), bytearray([1, rank])
        exported = np.full((4, 3), 1 + 2j, np.complex64)
        shared = muster.shared_array((1000, 1000), np.float16)
        shared += 1.5
        for work in [
            group.allreduce(each) for each in (plain, raw, OnlyDLPack(exported.T[1:]), shared[2:])
        ]:
            work.wait()
        assert (list(plain), list(raw)) == ([1, 10], [2, 1])
        assert exported[0].tolist() == [1 + 2j, 2 + 4j, 2 + 4j]
        assert (shared[:2] == 1.5).all() and (shared[2:] == 3).all()

    on_layout(cluster, "01", body)


class Exporter:
    """Exports with the given keywords, whatever its consumer asks for."""

    def __init__(self, array, **keywords):
        self.__dlpack__ = lambda **_: array.__dlpack__(**keywords)
        self.__dlpack_device__ = array.__dlpack_device__


class OldExporter:
    """It has only the DLPack before version 1, which cannot say that an array is read-only."""

    def __init__(self, array):
        self._array = array
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = array.__dlpack_device__


class MutableOldExporter(OldExporter):
    def __setitem__(self, index, value):
        self._array[index] = value


@pytest.mark.parametrize("kind", ["flagged", "copied", "old"])
def test_read_only_dlpack_array_is_read_but_never_written(cluster, kind):
    def body(rank):
        group = muster.join()
        values = np.ones(2)
        frozen = values.view()
        frozen.flags.writeable = False
        exported, words = {
            "flagged": (OnlyDLPack(frozen), "is read-only"),
            "copied": (Exporter(values, max_version=(1, 0), copy=True), "exports a copy"),
            "old": (OldExporter(values), "may be read-only"),
        }[kind]
        with pytest.raises(ValueError, match=words):
            group.allreduce(exported).wait()
        with pytest.raises(ValueError, match=words):
            group.recv(exported)
        assert np.sum(group.allgather(exported).result()) == 4
        group.allreduce(MutableOldExporter(values)).wait()
        assert values.tolist() == [2, 2]

    on_layout(cluster, "00", body)


def test_lazily_negated_or_conjugated_tensor_is_refused(cluster):
    def body(rank):
        import torch

        group = muster.join()
        conjugated = torch.tensor([1 + 2j]).conj()
        for lazy in (conjugated.imag, conjugated):
            for call in (group.allgather, group.allreduce):
                with pytest.raises(ValueError, match="resolve_neg"):
                    call(lazy).wait()
        assert group.allgather(conjugated.imag.resolve_neg()).result() == [-2, -2]

    on_layout(cluster, "00", body)


@pytest.mark.parametrize("way", ["callback", "await"])
def test_pending_receives_take_no_thread_each(cluster, way):
    count = 1000

    def count_threads():
        return len(os.listdir("/proc/self/task"))

    def send_all(group, threads_before):
        assert count_threads() <= threads_before + 1
        for tag in reversed(range(count)):
            group.send(np.array(tag), 0, tag).wait()

    async def await_all(group, works, threads_before):
        tasks = [asyncio.ensure_future(work) for work in works]
        await asyncio.sleep(0)
        send_all(group, threads_before)
        return await asyncio.gather(*tasks)

    def body(rank):
        group = muster.join()
        threads_before = count_threads()
        works = [group.recv(tag=tag) for tag in range(count)]
        if way == "await":
            results = asyncio.run(await_all(group, works, threads_before))
        else:
            results = []
            for work in works:
                work.add_done_callback(lambda work: results.append(work.result()))
            send_all(group, threads_before)
            eventually(lambda: len(results) == count)
        assert sorted(int(result[0]) for result in results) == list(range(count))

    on_layout(cluster, "0", body)


def test_callbacks_may_wait_for_later_callbacks_and_works(cluster):
    def body(rank):
        group = muster.join()
        all_running = threading.Barrier(40)
        ended = []

        def callback(work):
            all_running.wait(PATIENCE)
            group.send(b"x", 0, work.sequence_number).wait()
            ended.append(work)

        for _ in range(40):
            group.barrier().add_done_callback(callback)
        for tag in range(40):
            group.recv(tag=tag).wait()
        eventually(lambda: len(ended) == 40)

    on_layout(cluster, "0", body)


def test_forked_child_gets_errors_and_callbacks_for_its_parents_works(cluster):
    def child(group, work):
        with pytest.raises(muster.Error, match="forked"):
            group.barrier()
        ended = threading.Event()
        work.add_done_callback(lambda _: ended.set())
        assert ended.wait(PATIENCE) and "forked" in str(work.exception())

    def body(rank):
        group = muster.join()
        work = group.recv()
        (process := FORK.Process(target=child, args=(group, work))).start()
        process.join()
        assert process.exitcode == 0
        group.send(b"x", 0).wait()
        work.wait()

    on_layout(cluster, "0", body)


def test_bad_arguments_raise_at_once_and_leave_the_group_usable(cluster):
    def body(rank):
        group = muster.join()
        for kind, words, call in [
            (
                TypeError,
                "expected a buffer or DLPack object, got str",
                lambda: group.allreduce("text"),
            ),
            (TypeError, "byte order", lambda: group.allreduce(np.zeros(2, ">f4"))),
            (ValueError, "read-only", lambda: group.allreduce(b"abc")),
            (ValueError, "one of sum, avg", lambda: group.allreduce(np.zeros(2), op="mean")),
            (ValueError, "op is 'None'", lambda: group.allreduce(np.zeros(2), op=None)),
            (TypeError, "number of seconds", lambda: group.barrier(timeout="5")),
            (TypeError, "text or bytes, not int", lambda: muster.Store().set("k", 5)),
            (ValueError, "into 2 equal parts", lambda: group.alltoall(np.zeros(3))),
            (ValueError, "must be positive", lambda: group.barrier(timeout=0)),
            (
                muster.Error,
                "avg has no meaning for bool",
                lambda: group.allreduce(np.zeros(2, bool), "avg"),
            ),
            (muster.Error, "root_rank is 2", lambda: group.broadcast(np.zeros(2), 2)),
        ]:
            with pytest.raises(kind, match=words):
                call()
        work = group.barrier(timeout=float("inf"))
        work.wait()
        assert work.sequence_number == 0 and work.duration > 0

    on_layout(cluster, "00", body)


def test_error_names_the_rank_and_the_callers_line(cluster):
    def body(rank):
        group = muster.join()
        line = sys._getframe().f_lineno + 1
        work = group.allreduce(np.zeros(3 if rank == 1 else 2))
        with pytest.raises(muster.Error, match="at fault: rank 1") as caught:
            work.wait()
        assert f"package_test.py:{line}" in str(caught.value)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.at_fault, error.code) == ([1], muster.Code.FAILED_PRECONDITION)
        assert work.exception().at_fault == [1]

    on_layout(cluster, "001", body)


def test_works_are_awaitable_and_a_wait_holds_no_lock(cluster):
    waiting = FORK.Event()

    async def exchange(group):
        values = np.ones(2)
        first, second = await asyncio.gather(
            group.recv(), group.allreduce(values), return_exceptions=False
        )
        return first[0].tolist(), second[0].tolist()

    def body(rank):
        group = muster.join()
        if rank == 0:
            barrier = group.barrier()
            with pytest.raises(TimeoutError, match="still pending"):
                barrier.wait(0.01)
            threading.Timer(0.05, waiting.set).start()
            barrier.wait()
        else:
            waiting.wait()
            group.barrier().wait()
        send = group.send(np.array([rank]), 1 - rank)
        assert asyncio.run(exchange(group)) == ([1 - rank], [2, 2])
        send.wait()

    on_layout(cluster, "01", body)


def test_dropped_work_goes_on_and_then_lets_go_of_its_array(cluster):
    dropped = FORK.Event()

    def body(rank):
        group = muster.join()
        values = np.ones(2_000_000)
        if rank == 1:
            dropped.wait()
            assert (group.allreduce(values).result()[0] == 2).all()
        else:
            group.recv(np.zeros(1), source=1)
            alive = weakref.ref(values)
            group.allreduce(values)
            del values
            gc.collect()
            assert alive() is not None
            dropped.set()
            eventually(lambda: alive() is None)
        strided = np.arange(6.0)[::2]
        (work := group.allreduce(strided)).wait()
        assert to_numpy(work._outputs()[0]).tolist() == [0, 4, 8]

    on_layout(cluster, "00", body)


@pytest.mark.parametrize("layout", ["0", "a"])
def test_ctrl_c_ends_every_wait_and_loses_nothing(cluster, layout):
    def interrupted(call):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            call()

    def body(rank):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        store = muster.Store()
        # Under this name the store can see the claim go.
        interrupted(lambda: muster.join("meeting m", size=2))
        eventually(lambda: store.waiting_to_meet("m") == 0)
        group = muster.join("meeting m")
        receive = group.recv()
        interrupted(receive.wait)
        group.send(b"late", 0).wait()
        assert receive.result()[0].tobytes() == b"late"
        interrupted(lambda: store.get("missing"))
        interrupted(lambda: store.queue_pop("queue"))
        store.queue_push("queue", "kept")
        assert store.queue_pop("queue") == b"kept"

    on_layout(cluster, layout, body)


def test_meeting_gives_free_ranks_and_a_new_id_each_time(cluster):
    def body(rank):
        store = muster.Store()
        return [store.meet("agents", 3) for _ in range(20)]

    rounds = list(zip(*on_layout(cluster, "000", body), strict=True))
    assert all(sorted(rank for _, rank in meeting) == [0, 1, 2] for meeting in rounds)
    assert all(len({name for name, _ in meeting}) == 1 for meeting in rounds)
    assert len({meeting[0][0] for meeting in rounds}) == 20


def test_oldest_python_runs_the_example_under_the_packages_command():
    command = [
        "muster",
        "run",
        "-n",
        "3",
        "--workers",
        "2",
        "--",
        os.environ["OLDEST_PYTHON"],
        "examples/hello.py",
    ]
    assert subprocess.check_output(command, text=True).count("[6. 6. 6. 6.]") == 3
