import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import muster
from ranks import FORK, PATIENCE, eventually, on_layout


@pytest.mark.parametrize("layout", ["0110", "ab0b"])
def test_group_shrinks_grows_and_agrees_on_its_steps(cluster, layout):
    shrunk = FORK.Event()

    def body(process):
        if process == 3:
            assert shrunk.wait(PATIENCE)
        group = muster.join("train", min_size=2, max_size=3, last_call=60)
        if process < 3:
            assert (group.new_ranks, group.committed_step) == ([0, 1, 2], None)
            assert not group.commit(4, success=group.rank != 1)
            assert group.why_not.at_fault == [1]
            assert group.commit(np.int64(4)) and group.why_not is None
            victim = group.allreduce(np.array(group.rank * (process == 2))).result()[0]
            group.barrier().wait()
            if process == 2:
                os.kill(os.getpid(), signal.SIGKILL)
            with pytest.raises(muster.Error) as failure:
                group.allreduce(np.zeros(1)).wait()
            assert failure.value.at_fault == [victim]
            assert not group.commit(5)

            rank, group = group.rank, group.reform()
            assert (group.rank, group.size, group.new_ranks) == (rank - (rank > victim), 2, [])
            shrunk.set()
            eventually(group.waiting)
            assert group.commit(5) and group.should_grow
            group = group.reform()
        assert (group.generation, group.new_ranks, group.committed_step) == (3, [2], 5)
        assert group.allreduce(np.ones(1)).result()[0] == 3

    on_layout(cluster, layout, body, may_die=[2])


def test_bad_sizes_name_their_cause(cluster):
    def body(_):
        for kind, words, options in [
            (muster.Error, "above max_size", {"min_size": 3, "max_size": 2}),
            (muster.Error, "takes no rank", {"min_size": 1, "rank": 0}),
            (ValueError, "min_size is 0", {"min_size": 0}),
            (ValueError, "for an elastic group", {"last_call": 1}),
            (muster.Error, "only 1 of at least 2", {"min_size": 2, "join_timeout": 0.2}),
        ]:
            with pytest.raises(kind, match=words):
                muster.join(**options)
        assert muster.join(max_size=4, last_call=0).size == 1

    on_layout(cluster, "0", body)


def test_example_learns_the_same_however_its_ranks_are_killed():
    script = [sys.executable, "examples/elastic.py", "--steps=300", "--kill-every=60"]
    command = ["muster", "run", "-n", "4", "--workers", "2", "--restarts", "100", *script]
    run = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert run.returncode == 0, run.stderr

    truth = np.linspace(-1, 1, 32)
    weights = np.zeros(32)
    for step in range(300):
        inputs = np.random.default_rng(step).normal(size=(256, 32))
        weights -= 0.01 * inputs.T @ (inputs @ (weights - truth)) / 256
    error = float(re.search(r"done: error (\S+)", run.stdout)[1])
    assert error == pytest.approx(np.linalg.norm(weights - truth), abs=1e-8)
    assert "restarting the process with RANK=" in run.stderr and "at fault: rank" in run.stdout
