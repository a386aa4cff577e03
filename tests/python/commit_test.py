"""Which steps `commit` lets count, and what happens when nobody has the state."""

import gc
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import muster
from ranks import FORK, on_layout

LAYOUTS = ["000", "011", "0ab"]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("in_subgroup", [False, True])
def test_collective_that_one_rank_never_submitted_spoils_the_step(cluster, layout, in_subgroup):
    def body(rank):
        group = muster.join()
        used = group.subgroup([2, 1, 0]) if in_subgroup else group
        used.allreduce(np.ones(4)).wait()
        if rank != 1:
            used.allreduce(np.ones(4))
        assert not group.commit(0)
        assert "different numbers of collectives" in str(group.why_not)
        return group.why_not.at_fault

    assert on_layout(cluster, layout, body) == [[1]] * 3


@pytest.mark.parametrize("layout", LAYOUTS)
def test_commit_waits_for_the_collectives_that_all_ranks_submit(cluster, layout):
    def body(rank):
        group = muster.join()
        subgroup = group.subgroup([0, 1, 2])
        for step, used in enumerate([group, subgroup]):
            time.sleep(0.2 * (rank == 1))
            work = used.allreduce(total := np.ones(3_000_000))
            assert group.commit(step) and work.done() and (total == 3).all()

    on_layout(cluster, layout, body)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_failed_work_of_a_subgroup_spoils_one_attempt(cluster, layout):
    def body(rank):
        group = muster.join()
        if rank < 2:
            pair = group.subgroup([0, 1])
            inner = pair.subgroup([1, 0])
            with pytest.raises(muster.Error, match="disagree"):
                inner.allreduce(np.ones(4 + rank)).wait()
            del inner
        return [group.commit(0), group.commit(0)]

    assert on_layout(cluster, layout, body) == [[False, True]] * 3


def train(restores, dies):
    """The loop of docs/elastic.md. Returns the weight after four steps."""
    weights, step = np.zeros(1), 0
    group = muster.join("train", min_size=2, max_size=2)
    if restores and group.state_lost:
        weights, step = np.array([100.0]), 2
        group.mark_restored()
    while step < 4:
        lacks_state = group.rank in group.new_ranks
        try:
            if group.new_ranks:
                group.broadcast(state := np.append(weights, step), root=group.state_rank).wait()
                weights, step = state[:1], int(state[1])
            lacks_state = False
            while step < 4 and not group.should_grow:
                group.allreduce(gradient := np.ones(1)).wait()
                if not group.commit(step):
                    break
                weights, step = weights + gradient, step + 1
                if step == 2 and dies:
                    dies.wait()
                    os.kill(os.getpid(), signal.SIGKILL)
        except muster.Error as error:
            print(error)
        if step < 4:
            group = group.reform(lacks_state=lacks_state)
    return weights[0]


@pytest.mark.parametrize("layout", ["00", "01", "ab"])
def test_training_does_not_start_over_when_all_ranks_with_the_state_are_gone(cluster, layout):
    def without_checkpoint(rank):
        with pytest.raises(muster.Error, match="committed step 1.*load a checkpoint") as caught:
            train(restores=False, dies=None)
        # The ranks leave in good order, which must not count as finishing the run.
        del caught
        gc.collect()

    both = FORK.Barrier(2)

    def crash(rank):
        if os.fork() == 0:
            train(restores=False, dies=both)
        os.wait()

    on_layout(cluster, layout, crash)
    for _ in range(2):
        on_layout(cluster, layout, without_checkpoint)
    assert on_layout(cluster, layout, lambda rank: train(restores=True, dies=None)) == [104] * 2


def test_refused_collective_spoils_one_attempt(cluster):
    def body(rank):
        group = muster.join()
        with pytest.raises(muster.Error, match="overlap"):
            group.allreduce([same := np.ones(4), same])
        return [group.commit(0), group.commit(0)]

    assert on_layout(cluster, "01", body) == [[False, True]] * 2


ENDING = """
import contextlib, sys, muster
def main():
    group = muster.join("train", min_size=1, max_size=1)
    print(group.state_lost, flush=True)
    group.mark_restored()
    with group if sys.argv[2] == "with" else contextlib.nullcontext():
        assert group.commit(0)
        exec(sys.argv[1])
main()
"""


@pytest.mark.parametrize(("worker", "form"), [("0", "plain"), ("a", "plain"), ("0", "with")])
def test_only_a_program_that_succeeds_finishes_its_run(cluster, worker, form):
    endings = ["raise MemoryError", "pass", "sys.exit(143)", "sys.exit(0)", "pass"]
    variables = {**os.environ, **cluster.variables(worker)}
    lost = [
        subprocess.run(
            [sys.executable, "-c", ENDING, ending, form],
            env=variables,
            capture_output=True,
            timeout=60,
        ).stdout.strip()
        for ending in endings
    ]
    assert lost == [b"False", b"True", b"False", b"True", b"False"]


def test_plain_grpc_rank_must_say_that_it_has_restored_the_state(cluster):
    variables = {**os.environ, **cluster.variables("0")}
    subprocess.run([sys.executable, "-c", ENDING, "sys.exit(1)", "plain"], env=variables)

    def call(method, **fields):
        request = json.dumps({"job": "job", "member_id": "m", **fields})
        command = [os.environ["GRPCURL"], "-plaintext", "-d", request, cluster.worker_addresses[0]]
        done = subprocess.run(
            [*command, f"muster.v1.Collectives/{method}"], capture_output=True, text=True
        )
        return done.stdout + done.stderr

    call("Join", group="train", elasticity={"min_size": 1, "max_size": 1})
    barrier = {"call": {"operator": "barrier"}, "wait": True}
    assert "load a checkpoint" in call("Submit", **barrier)
    assert "STATE_SUCCEEDED" in call("Submit", **barrier, state_restored=True)
