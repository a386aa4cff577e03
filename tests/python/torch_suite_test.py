"""What stock Gloo passes of PyTorch's own suite, Muster passes, but for what the docs list."""

import re
from pathlib import Path

from torch_baseline import outcomes, passed_on_gloo


def test_passes_what_gloo_passes(tmp_path):
    passed = passed_on_gloo()
    assert len(passed) >= 85
    muster = outcomes("muster", tmp_path, passed)
    print(
        f"of the {len(passed)} that Gloo passes, Muster passes {[*muster.values()].count('passed')}"
    )
    documented = set(re.findall(r"`(test_\w+)`", Path("docs/pytorch.md").read_text()))
    assert {name: muster[name] for name in passed - documented if muster[name] != "passed"} == {}
    assert [name for name in documented if muster[name] == "passed"] == []
