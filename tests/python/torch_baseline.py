"""Runs PyTorch's own suite, and knows which of its tests stock Gloo passes."""

import json
import subprocess
import sys
from pathlib import Path


def passed_on_gloo():
    """As recorded. torch_baseline_test.py runs stock Gloo again, and prints the list to record."""
    return set(Path(__file__).with_name("torch_baseline.txt").read_text().split())


def outcomes(backend, folder, names=()):
    """Of the tests with these names, or of all."""
    output = folder / f"{backend}.json"
    command = [sys.executable, Path(__file__).with_name("torch_suite.py"), backend, output, *names]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return json.loads(output.read_text())
