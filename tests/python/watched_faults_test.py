"""Faults that are planted in real jobs on stock Gloo. `muster why` must name the planted ranks.

bench/programs/fault_plan.py lists the faults. To repeat job 7 of this test, run
`python bench/programs/fault_trials.py muster 6 21 4 --only 7`.
"""

import json
import subprocess
import sys

import pytest

sys.path.append("bench/programs")

from fault_plan import HEALTHY, MODELS, WAYS, plan  # noqa: E402

VERDICTS = {
    "absent": "ABSENT",
    "stopped": "ABSENT",
    "killed": "DEAD",
    "crashed": "DEAD",
    "mismatch": "MISMATCH",
    "deadlock": "DEADLOCK",
    "start-up": "ABSENT",
    "network": "BROKEN",
    HEALTHY: "HEALTHY",
}


def run_jobs(seed, faults, healthy):
    """Returns the outcome of each job by its number."""
    arguments = map(str, (seed, faults, healthy))
    command = [sys.executable, "bench/programs/fault_trials.py", "muster", *arguments]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {outcome["number"]: outcome for outcome in map(json.loads, lines.splitlines())}


def check(case, outcome):
    details = json.dumps(outcome, indent=1)
    assert "error" not in outcome, details
    if case.way == "host_cut" and len(outcome["findings"][0]) == 2:
        # If only one link of the host had data under way, nothing tells its two ends apart.
        assert set(case.at_fault) < set(outcome["findings"][0]), details
    else:
        assert outcome["findings"] == ([case.at_fault] if case.at_fault else []), details
    # The coordinator cannot tell a host that is cut off from a host that has died.
    verdict = "DEAD" if case.way == "host_and_worker_cut" else VERDICTS[case.kind]
    assert outcome["verdict"] == verdict, details
    assert outcome["located"] == sorted(map(int, outcome.get("planted_lines", ()))), details


SHORT = 6, len(WAYS), len(MODELS)


@pytest.fixture(scope="module")
def outcomes():
    return run_jobs(*SHORT)


@pytest.mark.parametrize("case", plan(*SHORT), ids=lambda case: case.name)
def test_why_names_the_planted_ranks_and_lines(case, outcomes):
    check(case, outcomes[case.number])
