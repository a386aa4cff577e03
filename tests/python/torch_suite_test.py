"""What stock Gloo passes of PyTorch's own suite, Muster passes, but for what the docs list."""

import json
import re
import subprocess
import sys
from pathlib import Path


def outcomes(backend, folder):
    output = folder / f"{backend}.json"
    command = [sys.executable, Path(__file__).with_name("torch_suite.py"), backend, output]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return json.loads(output.read_text())


def test_passes_what_gloo_passes(tmp_path):
    gloo, muster = outcomes("gloo", tmp_path), outcomes("muster", tmp_path)
    passed = {name for name, outcome in gloo.items() if outcome == "passed"}
    ours = list(muster.values()).count("passed")
    print(f"of {len(gloo)} tests, Gloo passes {len(passed)} and Muster {ours}")
    assert len(passed) >= 85
    documented = set(re.findall(r"`(test_\w+)`", Path("docs/pytorch.md").read_text()))
    assert {name: muster[name] for name in passed - documented if muster[name] != "passed"} == {}
    assert [name for name in documented if muster[name] == "passed"] == []
