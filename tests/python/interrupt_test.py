"""Exceptions that arrive in the middle of a call, as those of signal handlers do."""

import contextlib
import gc
import itertools
import signal
import sys
import threading
import weakref

import numpy as np
import pytest
import torch
import torch.distributed as dist

import muster
import muster.torch
from ranks import FORK, PATIENCE, collectives_started, eventually, on_layout, with_torch


class Interrupt(BaseException):
    pass


class Tracer:
    """Raises Interrupt at line number `target` of those that this thread runs outside this file."""

    def __init__(self, target, on_line=lambda frame: None):
        self._left = target
        self._on_line = on_line
        self.place = None

    def start(self, frame=None):
        """Also traces `frame` and its callers, which are running already."""
        while frame is not None:
            frame.f_trace = self._trace
            frame = frame.f_back
        sys.settrace(self._trace)

    def _trace(self, frame, event, _):
        if event == "line" and frame.f_code.co_filename != __file__:
            self._on_line(frame)
            self._left -= 1
            if self._left < 0:
                self.place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
                raise Interrupt
        return self._trace


def each_line(on_line=lambda frame: None):
    """Yields a Tracer for each line in turn, until one has found no line to raise at."""
    # Collections then have few objects to look at, and only the tests make them.
    gc.freeze()
    gc.disable()
    # An exception in a finalizer is only printed.
    sys.unraisablehook = lambda _: None
    for target in itertools.count():
        yield (tracer := Tracer(target, on_line))
        if tracer.place is None:
            assert target > 3
            return


def attempt(tracer, function, *arguments, **named):
    """Returns what the call returns, or None if it is interrupted."""
    try:
        tracer.start()
        return function(*arguments, **named)
    except Interrupt:
        return None
    finally:
        sys.settrace(None)


def interrupt_by_alarm(call, then=lambda frame: None, seconds=0.05):
    """Returns the exception, whose traceback keeps the call's frames alive as a notebook does."""

    def handler(_, frame):
        then(frame)
        raise Interrupt

    signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        call()
    except Interrupt as interrupt:
        return interrupt
    finally:
        sys.settrace(None)
    pytest.fail("the call was not interrupted")


def after_collecting(condition):
    def check():
        gc.collect()
        return condition()

    eventually(check)


def check_allreduce_at_each_line(group, reduce, pipe):
    """Rank 0 calls `reduce(array)`, and rank 1 makes its call only when rank 0 asks for it."""
    if group.rank == 0:
        try:
            interrupt_allreduces(group, reduce, pipe)
        finally:
            pipe.send("stop")
        return
    while (order := pipe.recv()) != "stop":
        if order == "reduce":
            assert (group.allreduce(np.ones(64)).result()[0] == 2).all()
        else:
            group.barrier().wait()


def interrupt_allreduces(group, reduce, pipe):
    # A wait then goes round its loop quickly.
    muster._work.SLICE = 100_000
    waited = 0
    partner_came = False

    def call_partner_once_waiting(frame):
        nonlocal waited, partner_came
        waited += frame.f_code is muster.Work.wait.__code__
        if waited == 8 and not partner_came:
            partner_came = True
            pipe.send("reduce")

    last = -1
    references = []
    for tracer in each_line(call_partner_once_waiting):
        waited, partner_came = 0, False
        arrays = [np.ones(64)]
        alive = weakref.ref(arrays[0])
        attempt(tracer, reduce, arrays.pop())
        gc.collect()
        barrier = group.barrier()
        submitted, last = barrier.sequence_number == last + 2, barrier.sequence_number
        if submitted and not partner_came:
            assert alive() is not None, f"a pending work lost its array at {tracer.place}"
            pipe.send("reduce")
        pipe.send("barrier")
        barrier.wait()
        references.append((alive, tracer.place))
    after_collecting(lambda: not any(alive() is not None for alive, place in references if place))


def with_callback(group, array):
    work = group.allreduce(array)
    work.add_done_callback(lambda _: None)
    work.result()


PLAIN_CALLS = {
    "drop": lambda group, array: group.allreduce(array) and None,
    "wait": lambda group, array: group.allreduce(array).wait(),
    "strided": lambda group, array: group.allreduce(array[::-1]).wait(),
    "dlpack": lambda group, array: group.allreduce(torch.from_numpy(array)).wait(),
    "callback": with_callback,
}
TORCH_CALLS = {
    "drop": lambda tensor: dist.all_reduce(tensor, async_op=True) and signal.pause(),
    "wait": lambda tensor: dist.all_reduce(tensor, async_op=True).wait(),
    "future": lambda tensor: dist.all_reduce(tensor, async_op=True).get_future() and signal.pause(),
    "blocking": dist.all_reduce,
    "copied": lambda tensor: dist.all_reduce(tensor.expand(2, 64)),
}


@pytest.mark.parametrize("call", PLAIN_CALLS)
@pytest.mark.parametrize("layout", ["00", "a1"])
def test_exception_at_each_line_of_an_allreduce_frees_no_array_in_use(cluster, layout, call):
    pipes = FORK.Pipe()

    def body(rank):
        group = muster.join()
        check_allreduce_at_each_line(group, lambda a: PLAIN_CALLS[call](group, a), pipes[rank])

    on_layout(cluster, layout, body)


@pytest.mark.parametrize("call", TORCH_CALLS)
def test_signal_during_torchs_all_reduce_frees_no_tensor_in_use(cluster, call):
    interrupted = FORK.Event()

    def interrupt_once_submitted(*_):
        if collectives_started() == 1:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    def body(rank):
        if rank == 1:
            assert interrupted.wait(PATIENCE)
            dist.all_reduce(values := torch.ones((2, 64) if call == "copied" else 64))
            assert (values == 2).all()
            return dist.barrier()
        arrays = [np.ones(64, np.float32)]
        alive = weakref.ref(arrays[0])
        signal.signal(signal.SIGALRM, interrupt_once_submitted)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        with pytest.raises(KeyboardInterrupt):
            TORCH_CALLS[call](torch.from_numpy(arrays.pop()))
        gc.collect()
        assert alive() is not None
        interrupted.set()
        dist.barrier()
        after_collecting(lambda: alive() is None)

    on_layout(cluster, "00", with_torch(body))


def test_exception_at_each_line_of_an_error_leaves_the_error_as_it_is(cluster):
    def body(rank):
        group = muster.join()
        work = group.recv()
        group.abort("for a test")
        for tracer in each_line():
            with contextlib.suppress(muster.Error):
                attempt(tracer, work.wait)
            with pytest.raises(muster.Error, match="for a test"):
                work.wait()

    on_layout(cluster, "0", body)


def test_handles_outlive_the_finalizer_of_a_cycle_that_holds_them(cluster):
    def body(rank):
        seen = []

        class Trainer:
            def __del__(self):
                self.store.set("key", "value")
                seen.append(self.group.allreduce(self.work.result()[0]).result()[0].tolist())

        parts = {"group": (group := muster.join()), "store": muster.Store()}
        parts["work"] = group.allgather(np.ones(1))
        parts["trainer"] = Trainer()
        parts["trainer"].__dict__ = parts
        del group, parts
        after_collecting(lambda: seen)
        assert seen == [[1]]

    on_layout(cluster, "0", body)


STORES = {"plain": lambda: muster.Store(), "torch": lambda: muster.torch.Store()}


@pytest.mark.parametrize("kind", STORES)
def test_alarm_in_queue_pop_takes_no_later_value(cluster, kind):
    def body(rank):
        store = STORES[kind]()
        interrupt_by_alarm(lambda: store.queue_pop("queue"))
        for value in ("first", "second", "third"):
            store.queue_push("queue", value)
        assert cluster.cli("store", "--job", "job", "pop", "queue").strip() == "first"
        assert store.queue_pop("queue") == b"second"

    on_layout(cluster, "0", body)


@pytest.mark.parametrize("kind", STORES)
def test_exception_at_each_line_of_queue_pop_loses_no_value(cluster, kind):
    def body(rank):
        store, other = STORES[kind](), muster.Store()
        for tracer in each_line():
            for value in ("first", "second"):
                other.queue_push("queue", value)
            popped = [attempt(tracer, store.queue_pop, "queue")]
            with contextlib.suppress(muster.Error):
                while True:
                    popped.append(other.queue_pop("queue", block=False))
            assert list(filter(None, popped)) == [b"first", b"second"], tracer.place

    on_layout(cluster, "0", body)


def test_second_exception_at_each_line_of_the_clean_up_loses_no_value(cluster):
    def body(rank):
        store = muster.Store()
        places = []
        for tracer in each_line():
            kept = interrupt_by_alarm(lambda: store.queue_pop("queue"), tracer.start)
            for value in ("first", "second"):
                store.queue_push("queue", value)
            assert store.queue_pop("queue", block=False) == b"first", tracer.place
            assert store.queue_pop("queue", block=False) == b"second", tracer.place
            del kept
            # The clean-up ends in a loop that waits for the call.
            places.append(tracer.place)
            if places.count(tracer.place) > 2:
                break

    on_layout(cluster, "0", body)


@pytest.mark.parametrize("kind", STORES)
def test_exception_at_each_line_of_a_write_lets_it_take_effect_at_once_or_never(cluster, kind):
    def body(rank):
        store = STORES[kind]()
        for tracer in each_line():
            attempt(tracer, store.set, "key", "old")
            store.set("key", "new")
            assert store.get("key") == b"new", tracer.place
        total = 0
        for tracer in each_line():
            attempt(tracer, store.add, "counter", 1)
            before, total = total, store.add("counter", 0)
            assert total - before in (0, 1) and store.add("counter", 0) == total, tracer.place
        for tracer in each_line():
            assert attempt(tracer, store.get, "key") in (None, b"new")

    on_layout(cluster, "0", body)


def test_alarm_in_meet_withdraws_the_claim(cluster):
    def body(rank):
        store = muster.Store()

        def alarm_once_it_waits():
            eventually(lambda: store.waiting_to_meet("loaders") == 1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGALRM)

        threading.Thread(target=alarm_once_it_waits).start()
        interrupt_by_alarm(lambda: store.meet("loaders", 2), seconds=PATIENCE)
        eventually(lambda: store.waiting_to_meet("loaders") == 0)

    on_layout(cluster, "0", body)


def test_exception_at_each_line_of_join_or_reform_leaves_no_seat_taken(cluster):
    def body(rank):
        for tracer in each_line():
            group = attempt(tracer, muster.join) or muster.join()
            group.barrier().wait()
            group.leave()
        group = muster.join()
        for tracer in each_line():
            group = attempt(tracer, group.reform) or group.reform()
            group.leave()

    on_layout(cluster, "0", body)


def test_exception_at_each_line_of_commit_gives_both_ranks_one_answer(cluster):
    def body(rank):
        group = muster.join()
        for step, tracer in enumerate(each_line()):
            # Rank 1 refuses the step once, so a second vote of rank 0 would count for the retry.
            if rank == 1:
                assert not group.commit(step, success=False)
            elif (answer := attempt(tracer, group.commit, step)) is None:
                assert not group.commit(step), tracer.place
            else:
                assert not answer
            assert group.commit(step)
            more = group.broadcast(np.array(tracer.place is not None)).result()
            if rank == 1 and more[0]:
                tracer.place = "as on rank 0"

    on_layout(cluster, "00", body)


def test_rank_that_missed_a_commits_answer_counts_as_new(cluster):
    interrupted = FORK.Event()

    def body(rank):
        group = muster.join(min_size=2, max_size=2, timeout=PATIENCE)
        assert group.commit(0)
        if rank == 0:
            interrupt_by_alarm(lambda: group.commit(1), seconds=0.3)
            with pytest.raises(muster.Error, match=r"call commit\(1\) again"):
                group.commit(2)
            interrupted.set()
        else:
            assert interrupted.wait(PATIENCE)
            assert group.commit(1)
        group.barrier().wait()
        group = group.reform()
        assert (group.rank, group.new_ranks, group.committed_step) == (1 - rank, [1], 1)
        group.barrier().wait()

    on_layout(cluster, "00", body)
