"""Trains on while ranks are killed and added.

    muster run -n 4 --workers 2 --restarts 100 -- python examples/elastic.py --kill-every 200

A rank kills itself now and then, and the launcher starts another. You can also kill one, or add
some from another shell if they share a worker and a job. The model is a linear regression. However
the ranks come and go, each step takes the same batch once, so the result is the same.
"""

import argparse
import os
import random
import signal
import sys
import time

import numpy as np

import muster

FEATURES = 32
BATCH = 256
TRUTH = np.linspace(-1, 1, FEATURES)


def say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


def gradient(weights: np.ndarray, step: int, rank: int, size: int) -> np.ndarray:
    """This rank's share of the step's batch."""
    inputs = np.random.default_rng(step).normal(size=(BATCH, FEATURES))[rank::size]
    return np.asarray(inputs.T @ (inputs @ (weights - TRUTH)) / BATCH)


def maybe_die(group: muster.Group, step: int) -> None:
    if group.rank == random.Random(step).randrange(group.size):
        os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--kill-every", type=int, default=0, help="so many steps, a rank dies")
    options = parser.parse_args()

    try:
        group = muster.join("train", min_size=2, max_size=8, timeout=30)
    except muster.Error as error:
        # OUT_OF_RANGE: the others have finished meanwhile.
        sys.exit(0 if error.code == muster.Code.OUT_OF_RANGE else str(error))

    # The weights, and then the number of the next step.
    state = np.zeros(FEATURES + 1)
    while True:
        if group.state_lost:
            # A real job would load its last checkpoint here, and call group.mark_restored().
            sys.exit(f"all ranks with the state of step {group.committed_step} are gone")
        lacks_state = group.rank in group.new_ranks
        try:
            if group.new_ranks:
                # Into a copy, since a collective that fails leaves its outputs undefined.
                group.broadcast(received := state.copy(), root=group.state_rank).wait()
                state = received
            lacks_state = False
            first_step = int(state[-1])
            if group.rank == 0:
                say(f"generation {group.generation}: {group.size} ranks at step {first_step}")

            while (step := int(state[-1])) < options.steps and not group.should_grow:
                total = gradient(state[:-1], step, group.rank, group.size)
                group.allreduce(total).wait()
                time.sleep(0.005)
                if options.kill_every and step % options.kill_every == 0 and step > first_step:
                    maybe_die(group, step)
                # The allreduce may have failed elsewhere. Only a committed step changes the state.
                if not group.commit(step):
                    assert group.why_not is not None
                    raise group.why_not
                state += np.append(-0.01 * total, 1)
            if step == options.steps:
                break
        except muster.Error as error:
            say(f"rank {group.rank}: {str(error).splitlines()[0]}")
        group = group.reform(lacks_state=lacks_state)

    if group.rank == 0:
        say(f"done: error {np.linalg.norm(state[:-1] - TRUTH):.9f}")


if __name__ == "__main__":
    main()
