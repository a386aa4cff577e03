"""Runs PyTorch's own distributed tests on a backend, and writes each one's outcome as JSON.

    torch_suite.py BACKEND OUTPUT [TEST...]

The suite skips by the backend's name, so it is told "gloo", and the name is swapped where a group
is made. A skip counts as no pass.
"""

import functools
import inspect
import json
import multiprocessing
import os
import sys
import tempfile
import types
import unittest

backend, output, *names = sys.argv[1:]
folder = tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR"))
os.environ.update(BACKEND="gloo", WORLD_SIZE="3", TEMP_DIR=folder)
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)

import torch.distributed as dist  # noqa: E402
from torch.testing._internal.distributed import distributed_test  # noqa: E402


def swap_backend(function):
    @functools.wraps(function)
    def swapped(*arguments, **named):
        bound = inspect.signature(function).bind(*arguments, **named)
        if bound.arguments.get("backend") == "gloo":
            bound.arguments["backend"] = backend
        return function(*bound.args, **bound.kwargs)

    return swapped


for module in (dist, dist.distributed_c10d):
    module.init_process_group = swap_backend(module.init_process_group)
    module.new_group = swap_backend(module.new_group)


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)


outcomes = {}
for name in unittest.TestLoader().getTestCaseNames(Suite):
    if name in names or not names:
        result = unittest.TestResult()
        unittest.TestSuite([Suite(name)]).run(result)
        problems = [text for _, text in result.failures + result.errors]
        outcomes[name] = (
            f"failed: {problems[0]}" if problems else "skipped" if result.skipped else "passed"
        )
with open(output, "w") as file:
    json.dump(outcomes, file, indent=1)
