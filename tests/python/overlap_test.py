"""Views that share memory, within a call and between works in flight."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import muster
from ranks import Cluster, on_layout

# In float32 elements, on both sides of each size at which a call takes another route: the
# envelope, an eager send, a chunk, parallel kernels, a slice, and the event loop's share.
COUNTS = [12, 6_000, 24_000, 48_000, 120_000, 600_000, 1_200_000]
LAYOUTS = ["00", "01", "0a"]


def is_refused(call, *arguments):
    try:
        call(*arguments).wait()
    except muster.Error as error:
        assert error.code == muster.Code.INVALID_ARGUMENT and "overlap" in str(error), error
        return True
    return False


@pytest.mark.parametrize("layout", LAYOUTS)
def test_overlapping_views_are_refused_at_every_size(cluster, layout):
    def body(rank):
        group = muster.join()
        for n in (12, 1_200_000):
            a = np.ones(n, np.float32)
            m = a.reshape(-1, 4)
            windows = as_strided(a, (3, n - 2), (4, 4))
            assert is_refused(group.allreduce, windows)
            assert is_refused(group.allreduce, [m[:, 0], m[len(m) // 2 + 1 :]])
            assert is_refused(group.allgather, a[::3], a[n // 3 :])
            assert (a == 1).all()

            # These interleave, and share no element.
            group.allreduce([m[:, 0], m[:, 2], m[::-1, 3]]).wait()
            assert (m == [2, 1, 2, 2]).all()

    on_layout(cluster, layout, body)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("make", [np.zeros, muster.shared_array])
def test_transfers_take_effect_in_the_order_of_submission(cluster, layout, make):
    def body(rank):
        group = muster.join(timeout=20)
        for n in (12, 1_200_000):
            a, got = make(n, np.float32), make(n, np.float32)
            a[:] = rank + 1
            works = [group.allreduce(a), group.send(a, 1 - rank), group.recv(got, 1 - rank)]
            for work in works:
                work.wait()
            assert (got == 3).all()

            a[:] = rank
            for work in [group.send(a, 1 - rank), group.recv(a, 1 - rank)]:
                work.wait()
            assert (a == 1 - rank).all()

    on_layout(cluster, layout, body)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_send_that_waits_for_its_data_delays_only_sends_with_its_tag(cluster, layout):
    def body(rank):
        group = muster.join(timeout=20)
        if rank == 0:
            a = np.zeros(4)
            works = [group.recv(a, 1), group.send(a, 1, tag=1)]
            works += [group.send(np.full(4, 8.0), 1, tag=1), group.send(np.full(4, 7.0), 1, tag=2)]
            for work in works:
                work.wait()
            return None
        group.send(group.recv(source=0, tag=2).result()[0] * 2, 0).wait()
        return [group.recv(source=0, tag=1).result()[0][0] for _ in range(2)]

    assert on_layout(cluster, layout, body)[1] == [14, 8]


def test_work_fails_if_another_group_has_failed_to_write_its_input(cluster):
    def body(rank):
        first, second = muster.join("first"), muster.join("second")
        a = np.ones(4)
        if rank == 0:
            first.allreduce(a)
        work = second.allreduce(a)
        if rank == 0:
            first.abort()
        with pytest.raises(muster.Error, match="has failed to write.*first") as caught:
            work.wait()
        return caught.value.at_fault

    assert on_layout(cluster, "01", body) == [[0], [0]]


@pytest.mark.parametrize("layout", ["012", "0011", "0b2"])
def test_checks_do_not_change_the_bits(layout):
    def body(rank):
        groups = [
            muster.join("plain"),
            muster.join("finite", check_finite=True),
            muster.join("verified", verify_results=True),
        ]
        for n in COUNTS[:-1]:
            values = np.random.default_rng([rank, n]).normal(size=n).astype(np.float32)
            results = {
                group.allreduce(values.copy()).result()[0].tobytes()
                + group.reduce_scatter(values, op="avg").result()[0].tobytes()
                for group in groups
            }
            assert len(results) == 1, n

    with Cluster(workers=3) as cluster:
        on_layout(cluster, layout, body)


# The property test. A view is drawn once, and then scaled to each count.

BLOCKS = 10


def draw_view(rng, flat_only):
    """Returns a function from a buffer and a count to a view of so many elements."""
    half, shift, step = rng.randrange(2 * (BLOCKS - 4)), rng.randrange(3), rng.choice([2, 3])

    def start(buffer, n):
        return buffer[half * n // 2 :]

    flat = [
        lambda b, n: start(b, n)[:n],
        lambda b, n: start(b, n)[:n],
        lambda b, n: start(b, n)[:n][::-1],
        lambda b, n: start(b, n)[shift % step :: step][:n],
        lambda b, n: start(b, n)[shift::3][:n],
    ]
    shaped = [
        lambda b, n: start(b, n)[:n].reshape(2, -1).T,
        lambda b, n: start(b, n)[: 3 * n].reshape(-1, 6)[:, 2 * shift : 2 * shift + 2],
        lambda b, n: as_strided(start(b, n), (2, n // 2), (b.itemsize * n // 4, b.itemsize)),
    ]
    return rng.choice(flat if flat_only else flat + shaped)


def draw_step(rng, size):
    """An operator, the views that it only reads, and those that it writes."""
    op, reads, writes = rng.choice(
        [
            ("allreduce", 0, 1),
            ("allreduce", 0, 2),
            ("broadcast", 0, 1),
            ("allgather", 1, size),
            ("reduce_scatter", size, 1),
            ("ring", 1, 1),
            ("ring", 1, 1),
            ("relay", 0, 1),
        ]
    )
    views = [draw_view(rng, op in ("reduce_scatter", "relay")) for _ in range(reads + writes)]
    return op, views[:reads], views[reads:], rng.randrange(2)


def writes_a_shared_element(step, n, rank):
    """Counts the uses of each element. A rank may write its own part onto its input."""
    op, reads, writes, _ = step
    positions = np.arange(BLOCKS * n, dtype=np.int32)
    read, written = ([view(positions, n).ravel() for view in views] for views in (reads, writes))
    if op == "ring" or (op == "allgather" and np.array_equal(read[0], written[rank])):
        read = []
    elif op == "reduce_scatter" and np.array_equal(read[rank], written[0]):
        del read[rank]
    uses = np.bincount(np.concatenate(written), minlength=len(positions))
    return uses.max() > 1 or any(uses[each].any() for each in read)


def draw_program(seed, size):
    """Leaves out the steps that only some ranks would be refused."""
    rng, steps = random.Random(seed), []
    while len(steps) < 8:
        step = draw_step(rng, size)
        refusals = {writes_a_shared_element(step, COUNTS[0], rank) for rank in range(size)}
        if refusals == {False} or (refusals == {True} and rng.random() < 0.3):
            steps.append((step, refusals.pop()))
    return steps


def run_in_sequence(step, buffers, n):
    op, reads, writes, _ = step
    size = len(buffers)
    old = [[view(b, n).flatten() for view in reads or writes] for b in buffers]
    for rank, buffer in enumerate(buffers):
        for i, view in enumerate(writes):
            if op in ("allreduce", "reduce_scatter"):
                result = sum(each[i if op == "allreduce" else rank] for each in old)
            else:
                result = old[{"allgather": i, "ring": (rank - 1) % size}.get(op, 0)][0]
            target = view(buffer, n)
            target[...] = result.reshape(target.shape)


def submit(step, group, buffer, n):
    op, reads, writes, _ = step
    inputs, outputs = ([view(buffer, n) for view in views] for views in (reads, writes))
    rank, size = group.rank, group.size
    if op == "allreduce":
        yield group.allreduce(outputs if len(outputs) > 1 else outputs[0])
    elif op == "broadcast":
        # The root only reads, and so is never refused.
        yield group.broadcast(outputs[0])
    elif op == "allgather":
        yield group.allgather(inputs[0], outputs)
    elif op == "reduce_scatter":
        yield group.reduce_scatter(inputs, outputs[0])
    elif op == "ring":
        yield group.send(inputs[0], (rank + 1) % size)
        yield group.recv(outputs[0], (rank - 1) % size)
    else:
        if rank > 0:
            yield group.recv(outputs[0], rank - 1)
        if rank < size - 1:
            yield group.send(outputs[0], rank + 1)


@pytest.mark.parametrize(("layout", "first_seed"), [("000", 0), ("001", 100), ("0a1", 200)])
def test_chains_on_views_give_the_sequential_result_or_a_refusal(cluster, layout, first_seed):
    def body(rank):
        checks = {"check_finite": True, "verify_results": True}
        groups = [muster.join("plain", timeout=30), muster.join("checked", timeout=30, **checks)]
        for seed in range(first_seed, first_seed + 24):
            program = [
                (step, refused)
                for step, refused in draw_program(seed, len(layout))
                # A refusal on some ranks alone would leave the others waiting.
                if not (refused and step[0] in ("broadcast", "ring"))
            ]
            for n in COUNTS if seed < first_seed + 2 else COUNTS[:4]:
                start = np.arange(BLOCKS * n, dtype=np.float32) % 251
                expected = [start + 7 * each for each in range(len(layout))]
                buffer = (muster.shared_array if (seed + rank) % 3 else np.empty)(len(start), "f4")
                buffer[:] = expected[rank]
                works = []
                for step, refused in program:
                    if refused:
                        assert is_refused(next, submit(step, groups[0], buffer, n)), seed
                    else:
                        works += submit(step, groups[step[3]], buffer, n)
                        run_in_sequence(step, expected, n)
                for work in works:
                    work.wait()
                assert np.array_equal(buffer, expected[rank]), (seed, n)

    on_layout(cluster, layout, body)
