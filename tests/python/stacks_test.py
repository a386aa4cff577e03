"""`muster stacks` and `muster why` show where ranks are, and never disturb them."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from ranks import PATIENCE, eventually

JOIN = """
import ctypes, os, signal, sys, threading, time
import muster
group = muster.join()
rank = group.rank
group.barrier().wait()
"""
INIT = """
import os, time, torch, torch.distributed as dist
dist.init_process_group(os.environ["BACKEND"], init_method=os.environ["URL"])
rank = dist.get_rank()
dist.barrier()
"""


class Job:
    def __init__(self, cluster, folder):
        self.cluster, self.file, self.ranks = cluster, folder / "trän.py", []
        self.name = "job"

    def start(self, layout, body, start=JOIN, prefix=(), **variables):
        self.file.write_text(start + textwrap.dedent(body))
        for rank, worker in enumerate(layout):
            env = os.environ | self.cluster.variables(worker) | variables
            env |= {"RANK": str(rank), "WORLD_SIZE": str(len(layout))}
            command = [*prefix, sys.executable, self.file]
            self.ranks.append(subprocess.Popen(command, env=env, stdin=subprocess.PIPE))

    def place(self, marker):
        """The file and line of the one line that has this text."""
        lines = self.file.read_text().splitlines()
        (number,) = (i + 1 for i, line in enumerate(lines) if marker in line)
        return f"{self.file}:{number}"

    def cli(self, command, *flags):
        return self.cluster.cli(command, self.name, *flags)

    def until(self, command, *texts, flags=()):
        """Repeats the command until its output has all the texts."""
        output = ""

        def has_all():
            nonlocal output
            with contextlib.suppress(subprocess.CalledProcessError):
                output = self.cli(command, *flags)
            return all(text in output for text in texts)

        try:
            eventually(has_all)
        except AssertionError:
            pytest.fail(f"expected {texts} in:\n{output}")
        return output

    def finish(self):
        for rank in self.ranks:
            rank.stdin.close()
        assert [rank.wait(PATIENCE) for rank in self.ranks] == [0] * len(self.ranks)


@pytest.fixture
def job(cluster, tmp_path):
    started = Job(cluster, tmp_path)
    yield started
    for rank in started.ranks:
        rank.kill()
        rank.wait()
        rank.stdin.close()


ONE_IS_STUCK = """
    def load_batch(secret):
        sys.stdin.read()  # stuck
    if rank == 2:
        load_batch("the value of a variable")  # caller
    group.barrier().wait()  # waiting
"""


def test_equal_stacks_are_merged_across_workers_and_the_odd_one_comes_first(job):
    job.start("0011", ONE_IS_STUCK)
    odd = (
        f"rank 2, main thread:\n  {job.place('# stuck')} in load_batch\n"
        f"  {job.place('# caller')} in <module>\n"
    )
    others = (
        f"ranks 0-1, 3, main thread:\n  {job.place('# waiting')} in <module>\n"
        "  inside a library, at "
    )
    assert job.until("stacks", odd, others).startswith(odd)
    assert job.until("stacks", odd, flags=("--rank", "2")) == odd
    full = job.until("stacks", "muster/_work.py", flags=("--full",))
    assert "the value" not in full + job.cli("stacks", "--json")
    job.finish()


def test_verdict_shows_the_line_of_the_rank_at_fault(job):
    job.start("001", ONE_IS_STUCK)
    job.until(
        "why",
        "at fault: rank 2\n",
        f"rank 2, main thread:\n    {job.place('# stuck')} in load_batch\n",
    )
    job.finish()


def test_rank_that_holds_the_gil_shows_its_stack_and_its_system_call_goes_on(job):
    job.start(
        "0",
        """
        def hold():
            assert ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1) == 0  # held
        thread = threading.Thread(target=hold)
        thread.start()
        thread.join()
    """,
    )
    for _ in range(3):
        job.until("stacks", f"rank 0, another thread:\n  {job.place('# held')} in hold\n")
    job.finish()


def test_ranks_that_keep_changing_their_stacks_are_not_harmed(job):
    job.start(
        "01",
        """
        def recurse(depth):
            return depth and eval("recurse(depth - 1)") + 1
        def churn():
            assert recurse(150) == 150
        signals = []
        for number in (signal.SIGCHLD, signal.SIGALRM):
            signal.signal(number, lambda *_: signals.append(1))
        reader = threading.Thread(target=sys.stdin.read)
        reader.start()
        while reader.is_alive():
            (thread := threading.Thread(target=churn)).start()
            churn()
            thread.join()
        assert not signals
    """,
    )
    job.until("stacks", " in recurse")
    for _ in range(60):
        assert "could not write" not in job.cli("stacks")
    job.finish()


def test_rank_in_another_pid_namespace_shows_its_stack(job):
    contain = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    job.start("0", "sys.stdin.read()  # stuck", prefix=contain)
    job.until("stacks", job.place("# stuck"))
    job.finish()


def test_stopped_rank_is_reported_with_its_last_call_and_answers_again_later(job):
    job.start("00", "sys.stdin.read()  # stuck")
    job.until("stacks", "ranks 0-1, main thread")
    job.ranks[1].send_signal(signal.SIGSTOP)
    last_call = f"the last call of rank 1 was barrier() #0  {job.place('group.barrier')}"
    job.until(
        "stacks", "rank 1: no stack, because it is stopped\n  " + last_call, "rank 0, main thread"
    )
    job.ranks[1].send_signal(signal.SIGCONT)
    job.until("stacks", "ranks 0-1, main thread")
    job.finish()


def test_ranks_that_cannot_answer_are_listed_with_the_reason(job, cluster):
    job.start("0a1", "sys.stdin.read()")
    job.until(
        "stacks",
        "ranks 0, 2, main thread",
        "rank 1: no stack, because it reaches its worker over gRPC",
    )
    cluster.freeze_worker(1)
    job.until(
        "stacks", "rank 0, main thread", "rank 2: no stack, because its worker does not answer"
    )


def test_file_that_takes_the_number_of_the_closed_descriptor_is_left_alone(job, tmp_path):
    (tmp_path / "data").write_text("mine")
    job.start(
        "0",
        f"""
        links = {{n: os.path.realpath(f"/proc/self/fd/{{n}}") for n in os.listdir("/proc/self/fd")}}
        (number,) = (int(n) for n, link in links.items() if "muster-stacks" in link)
        os.dup2(os.open("{tmp_path}/data", os.O_RDWR), number)
        sys.stdin.read()
    """,
    )
    job.until("stacks", "the program has closed")
    job.finish()
    assert (tmp_path / "data").read_text() == "mine"


def test_forked_child_that_joins_shows_its_own_stack(job):
    job.start(
        "0",
        """
        if (child := os.fork()) == 0:
            own = muster.join(job="child")
            sys.stdin.read()  # child
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0  # parent
    """,
    )
    job.until("stacks", job.place("# parent"))
    job.name = "child"
    job.until("stacks", job.place("# child"))
    job.finish()


@pytest.mark.parametrize(
    ("name", "flags", "error"),
    [
        ("job", ["--rank", "1"], "has no rank 1"),
        ("job", ["--rank", "x"], "must be a rank"),
        ("job", ["--group", "x"], 'no running top group "x"'),
        ("other", [], "no running top group"),
    ],
)
def test_bad_request_names_its_cause(job, name, flags, error):
    job.start("0", "sys.stdin.read()")
    job.until("stacks", "main thread")
    job.name = name
    with pytest.raises(subprocess.CalledProcessError) as failure:
        job.cli("stacks", *flags)
    assert error in failure.value.stderr


IN_A_DATA_LOADER = """
    class Data(torch.utils.data.Dataset):
        def __len__(self):
            return 1
        def __getitem__(self, _):
            return len(os.read(0, 1)) if rank == 1 else 0  # stuck
    for batch in torch.utils.data.DataLoader(Data()):  # loop
        dist.all_reduce(batch)
"""


@pytest.mark.parametrize(
    ("name", "path", "variables"),
    [
        ("named", "/named", {}),
        ("slurm-7.0", "", {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}),
        ("run-3", "", {"TORCHELASTIC_RUN_ID": "run-3"}),
    ],
)
def test_pytorch_job_has_the_name_of_its_store_and_shows_the_users_lines(
    job, cluster, name, path, variables
):
    job.name = name
    url = f"muster://{cluster.address}{path}"
    job.start("01", IN_A_DATA_LOADER, INIT, BACKEND="muster", URL=url, MUSTER_JOB="", **variables)
    lines = f"{job.place('# stuck')} in __getitem__\n    {job.place('# loop')} in <module>\n"
    job.until("why", "at fault: rank 1\n", lines)
    job.finish()


def test_job_that_uses_only_the_store_is_not_called_healthy(job, cluster):
    job.start("00", IN_A_DATA_LOADER, INIT, BACKEND="gloo", URL=f"muster://{cluster.address}")
    job.until("why", "UNKNOWN: ", "does not see its collectives")
    assert json.loads(job.cli("why", "--json"))["verdict"] == "UNKNOWN"
    assert "stuck" not in job.cli("status")
