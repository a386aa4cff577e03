"""Trains on while ranks are killed and added.

    muster run -n 4 --workers 2 --restarts 100 -- python examples/elastic.py --chaos 0.002

Each rank kills itself now and then, and the launcher starts another. You can also kill one, or add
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--chaos", type=float, default=0, help="a rank's chance to die in a step")
    options = parser.parse_args()

    try:
        group = muster.join("train", min_size=1, max_size=8, timeout=30)
    except muster.Error as error:
        # OUT_OF_RANGE: the others have finished meanwhile.
        sys.exit(0 if error.code == muster.Code.OUT_OF_RANGE else str(error))

    # The weights, and then the number of the next step.
    state = np.zeros(FEATURES + 1)
    while True:
        lacks_state = group.rank in group.new_ranks
        try:
            if group.new_ranks:
                # Into a copy, since a collective that fails leaves its outputs undefined.
                state = group.broadcast(state.copy(), root=0).result()[0]
            lacks_state = False
            if group.rank == 0:
                say(f"generation {group.generation}: {group.size} ranks at step {state[-1]:.0f}")

            while (step := int(state[-1])) < options.steps and not group.should_grow:
                total = gradient(state[:-1], step, group.rank, group.size)
                group.allreduce(total).wait()
                time.sleep(0.005)
                if random.random() < options.chaos:
                    os.kill(os.getpid(), signal.SIGKILL)
                # The allreduce may have failed elsewhere. Only a committed step changes the state.
                if not group.commit(step):
                    raise group.why_not or AssertionError()
                state += np.append(-0.01 * total, 1)
            if step == options.steps:
                break
        except muster.Error as error:
            if group.rank == min(set(range(group.size)) - set(error.at_fault), default=0):
                say(str(error).splitlines()[0])
        group = group.reform(lacks_state=lacks_state)

    if group.rank == 0:
        say(f"done: error {np.linalg.norm(state[:-1] - TRUTH):.9f}")


if __name__ == "__main__":
    main()
