"""Runs PyTorch's own suite, and knows which of its tests stock Gloo passes."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

VERSION = ".".join(metadata.version("torch").split(".")[:2])
# The tests that stock Gloo passes. They are recorded for the oldest and the newest version.
RECORD = Path(__file__).with_name(f"torch_baseline_{VERSION}.txt")


def outcomes(folder, replace_gloo, names=()):
    """Runs the tests with these names, or all of them. torch_suite.py describes the outcomes."""
    output, log = folder / "outcomes.json", folder / "log"
    command = [sys.executable, Path(__file__).with_name("torch_suite.py"), output, *sorted(names)]
    variables = {name: value for name, value in os.environ.items() if name != "MUSTER_REPLACE_GLOO"}
    if replace_gloo:
        variables["MUSTER_REPLACE_GLOO"] = "1"
    with log.open("w") as file:
        run = subprocess.run(command, env=variables, stdout=file, stderr=subprocess.STDOUT)
    assert run.returncode == 0, log.read_text(errors="replace")[-5000:]
    return json.loads(output.read_text())


def run_on_stock_gloo(folder):
    """Returns the names of the tests that pass."""
    gloo = outcomes(folder, replace_gloo=False)
    passed = {name for name, outcome in gloo.items() if outcome["result"] == "passed"}
    assert all(gloo[name]["backends"] == ["gloo"] for name in passed)
    print(f"PyTorch {VERSION} has {len(gloo)} tests, and stock Gloo passes {len(passed)}")
    return passed


def recorded():
    return set(RECORD.read_text().split())
