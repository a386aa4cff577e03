"""Follows docs/tutorial.md: saves its files, types its commands, and compares their output."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from ranks import PATIENCE, eventually, processes_with

# This is the only command that does not run as written, because it needs Bazel and the network.
# run.sh has already installed the same wheel with pip, so pip only checks that all is there.
INSTALL = "./dev dist && pip install dist/*.whl torch numpy"
OFFLINE_INSTALL = "python -m pip install --quiet --no-index muster torch numpy > /dev/null 2>&1"

# The answer to these changes while a job starts or ends, so they are repeated until it matches.
QUERIES = ("muster why", "muster status")

PAGE_HOME = "/home/you"


@dataclass
class Step:
    command: str
    output: str = ""


def read_steps(page):
    """Turns each code block into shell commands. A block of an unknown kind fails the test."""
    steps = []
    parts = re.split(r"^```", page, flags=re.MULTILINE)
    for prose, block in zip(parts[::2], parts[1::2], strict=False):
        language, text = block.split("\n", 1)
        if language == "console":
            assert text.startswith("$ "), f"this block does not start with a command:\n{text}"
            for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                steps.append(Step(*entry.split("\n", 1)))
        else:
            file = re.search(r"Save\s+it\s+as\s+`(\S+)`:\s*$", prose)
            assert file, f"this block is neither a command nor a file to save:\n{text}"
            steps.append(Step(f"printf %s {shlex.quote(text)} > {file[1]}"))
    return steps


def matches(shown, printed):
    """Compares apart from hosts, pids and times. On the page, "..." cuts a line short."""

    def mask(text):
        text = re.sub(r"\bon \S+, pid \d+", "on HOST, pid PID", text)
        return re.sub(r"\bwaited \d\S*", "waited TIME", text)

    pattern = ".*\n".join(map(re.escape, mask(shown).split("...\n")))
    return re.fullmatch(pattern, mask(printed)) is not None


class Terminal:
    """One bash process that runs all commands, so they share a folder, variables and jobs.

    It has a network namespace of its own, because `--local` would otherwise find the jobs of other
    tests. Its pid namespace ends everything that the commands started when the shell is killed.
    """

    def __init__(self, folder):
        self._home, self._output, self._status = (folder / n for n in ("home", "output", "status"))
        self._home.mkdir()
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MUSTER_", "OMP_"))
        }
        variables["HOME"] = str(self._home)
        variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
        contain = "unshare --map-root-user --net --uts --pid --fork --kill-child --mount-proc"
        # PyTorch prints a warning if an address has no name, and the namespace has no DNS.
        hosts = folder / "hosts"
        hosts.write_text("127.0.0.1 localhost\n::1 localhost\n::ffff:127.0.0.1 localhost\n")
        start = 'ip link set lo up && hostname localhost && mount -B "$0" /etc/hosts && exec bash'
        self._shell = subprocess.Popen(
            [*contain.split(), "sh", "-c", start, hosts],
            stdin=subprocess.PIPE,
            cwd=self._home,
            env=variables,
            text=True,
        )

    def close(self):
        self._shell.kill()
        self._shell.communicate()

    def run(self, command):
        """Returns the exit status, and standard output and standard error together."""
        self._status.write_text("")
        output, status = shlex.quote(str(self._output)), shlex.quote(str(self._status))
        self._shell.stdin.write(f"{{ {command}\n}} < /dev/null &> {output}; echo $? > {status}\n")
        self._shell.stdin.flush()

        def has_ended():
            assert self._shell.poll() is None, f"the shell exited during: {command}"
            return self._status.read_text().endswith("\n")

        eventually(has_ended)
        printed = self._output.read_text().replace(str(self._home), PAGE_HOME)
        return int(self._status.read_text()), printed

    def programs(self):
        """The names of the processes that are running in this terminal."""
        return sorted(words[0] for words in processes_with(f"HOME={self._home}").values())


@pytest.fixture
def terminal(tmp_path):
    with contextlib.closing(Terminal(tmp_path.resolve())) as started:
        yield started


def follow(terminal, step):
    command = OFFLINE_INSTALL if step.command == INSTALL else step.command
    deadline = time.monotonic() + PATIENCE
    status, printed = terminal.run(command)
    while command.startswith(QUERIES) and not matches(step.output, printed):
        if time.monotonic() > deadline:
            break
        time.sleep(0.2)
        status, printed = terminal.run(command)
    assert matches(step.output, printed), (
        f"$ {command}\nThe page shows:\n{step.output}\nThe command printed:\n{printed}"
    )
    # `wait` returns the status of the job that was killed.
    should_fail = command.startswith("wait ") or step.output.startswith("muster: ")
    assert (status != 0) == should_fail, f"$ {command}\nexited with {status}"


def test_tutorial_runs_as_written_and_leaves_no_process(terminal):
    steps = read_steps(Path("docs/tutorial.md").read_text())
    assert steps[0].command == INSTALL
    assert any("at fault: rank" in step.output for step in steps)
    for step in steps:
        follow(terminal, step)
    eventually(lambda: terminal.programs() == ["bash", "unshare"])


def test_only_hosts_pids_and_times_may_differ_from_the_page():
    shown = "rank 0 waited 4.96s on node-a, pid 1, sleeping train.py:15\n"
    assert matches(shown, "rank 0 waited 1m2s on localhost, pid 77, sleeping train.py:15\n")
    assert not matches(shown, shown.replace("rank 0", "rank 1"))
    assert not matches(shown, shown.replace(":15", ":16"))
    assert not matches(shown, shown + "a warning\n")
