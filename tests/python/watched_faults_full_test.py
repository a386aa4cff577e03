"""The full form of watched_faults_test.py: 200 faults and 50 healthy jobs."""

import pytest

from watched_faults_test import check, plan, run_jobs

FULL = 2, 200, 50


@pytest.fixture(scope="module")
def outcomes():
    return run_jobs(*FULL)


@pytest.mark.parametrize("case", plan(*FULL), ids=lambda case: case.name)
def test_why_names_the_planted_ranks_and_lines(case, outcomes):
    check(case, outcomes[case.number])
