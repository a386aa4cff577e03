"""Runs PyTorch's own distributed tests for "gloo", and writes each one's outcome as JSON.

    [MUSTER_REPLACE_GLOO=1] torch_suite.py OUTPUT [TEST...]

An outcome has a `result`, which is "passed", "skipped" or the text of a failure. Its `backends` are
the names of the backends that served the test's groups.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import types
import unittest
from pathlib import Path

output, *names = sys.argv[1:]
folder = Path(tempfile.mkdtemp(dir=Path(output).parent))
backends_file = folder / "backends"
# The suite reads these when it is imported. Hiding GPUs gives the same skips on every machine.
os.environ.update(BACKEND="gloo", WORLD_SIZE="3", TEMP_DIR=str(folder), CUDA_VISIBLE_DEVICES="")
# The suite imports this package, but its distributed tests use nothing from it.
sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)

import torch  # noqa: E402
from torch.testing._internal.distributed import distributed_test  # noqa: E402


def record_backends():
    with backends_file.open("a") as file:
        for group in torch.distributed.distributed_c10d._world.pg_map:
            print(group._get_backend(torch.device("cpu")).name(), file=file)


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)

    def run_test(self, *arguments):
        """Runs in each rank. A test may make new groups, and may destroy the world."""
        record_backends()
        super().run_test(*arguments)
        record_backends()


def run(name):
    backends_file.write_text("")
    report = unittest.TestResult()
    unittest.TestSuite([Suite(name)]).run(report)
    problems = [text for _, text in report.failures + report.errors]
    return {
        "result": problems[0] if problems else "skipped" if report.skipped else "passed",
        "backends": sorted(set(backends_file.read_text().split())),
    }


names = names or unittest.TestLoader().getTestCaseNames(Suite)
Path(output).write_text(json.dumps({name: run(name) for name in names}, indent=1))
