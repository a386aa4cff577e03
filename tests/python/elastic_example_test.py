"""Fine-tunes distilgpt2 while ranks are killed, frozen and added. It downloads the model."""

import os
import re
import subprocess
import sys

NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


def test_disturbed_job_ends_with_the_weights_of_one_undisturbed_process():
    run = subprocess.run(
        ["muster", "run", "-n", "1", "--", sys.executable, "examples/elastic_chaos.py"],
        capture_output=True,
        text=True,
        timeout=3000,
        env={**os.environ, **NO_TELEMETRY},
    )
    print(run.stdout)
    assert run.returncode == 0, run.stderr

    places = {"forward", "backward", "commit", "decision", "transfer"}
    faults = re.findall(r"(SIG\w+) for rank (\d) in (\w+)", run.stdout)
    assert {(name, place) for name, _, place in faults} == {
        (name, place) for name in ("SIGKILL", "SIGSTOP") for place in places
    }
    assert {place for _, rank, place in faults if rank == "0"} == places
    assert "All 4 replicas are bit-identical." in run.stdout
    assert "They differ from those of one undisturbed process by" in run.stdout
