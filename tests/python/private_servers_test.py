"""The servers that `muster run`, `muster.join` and the PyTorch backend start for one job."""

import contextlib
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ranks import PATIENCE, eventually, processes_with, servers_with

MULTIPROCESSING = """
import multiprocessing, sys

def rank(number, value):
    import numpy, muster
    with muster.join("train", rank=number, size=2) as group:
        group.allreduce(total := numpy.full(1, value)).wait()
        assert group.commit(0)
    print(total[0], flush=True)

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    ranks = [context.Process(target=rank, args=(r, int(sys.argv[2]))) for r in range(2)]
    ranks[0].start()
    print("one rank waits", flush=True)
    sys.stdin.readline()
    ranks[1].start()
"""

# After any of the signals it makes a new group, and saves a checkpoint through that.
PREEMPTED = """
import os, signal, sys, time
warnings = {signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, warnings)
if sys.argv[1] == "torch":
    import torch, torch.distributed as dist
    rank = int(os.environ["RANK"])
    dist.init_process_group("muster", "file://" + sys.argv[2], rank=rank, world_size=2)
    def total():
        dist.all_reduce(one := torch.ones(1), group=dist.new_group([0, 1]))
        return int(one)
else:
    import numpy, muster
    group = muster.join("train")
    assert group.commit(0)
    def total():
        return int(group.subgroup([0, 1]).allreduce(numpy.ones(1)).result()[0][0])
try:
    os.wait()
except ChildProcessError:
    os.write(1, b"ready\\n")
signal.sigwait(warnings)
time.sleep(0.5)
os.write(1, b"saved %d\\n" % total())
"""


class Job:
    """Processes whose environment, which their servers inherit, tells them from all others."""

    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (self.folder / "tmp").mkdir()
        self._mark = f"TMPDIR={self.folder}/tmp"
        self.variables = {**os.environ, "TMPDIR": f"{self.folder}/tmp"}
        self.variables["XDG_STATE_HOME"] = f"{self.folder}/state"

    def script(self, text):
        (self.folder / "script.py").write_text(text)
        return [sys.executable, self.folder / "script.py"]

    def start(self, *command, stderr=None, **variables):
        process = subprocess.Popen(
            command,
            env={**self.variables, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def run(self, *command, **variables):
        process = self.start(*command, stderr=subprocess.STDOUT, **variables)
        return process.communicate(timeout=PATIENCE)[0]

    def processes(self):
        return processes_with(self._mark)

    def servers(self):
        return servers_with(self._mark)


@pytest.fixture
def job():
    with contextlib.ExitStack() as stack:
        started = Job(stack)
        yield started
        stack.close()
        eventually(lambda: not started.servers())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_scripts_need_no_set_up_and_stay_apart(job, method):
    scripts = [job.start(*job.script(MULTIPROCESSING), method, value) for value in ("1", "10")]
    for script in scripts:
        assert script.stdout.readline() == "one rank waits\n"
    eventually(lambda: list(job.servers().values()).count("worker") == 2)
    outputs = [script.communicate("\n", PATIENCE)[0] for script in reversed(scripts)]
    assert [re.sub(r"\s", "", output) for output in outputs] == ["2020", "22"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"RANK": "0", "WORLD_SIZE": "2"}, "set MUSTER_JOB"),
        ({"MUSTER_JOB": "j", "RANK": "0", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}, "one host"),
        ({"MUSTER_JOB": "j", "MUSTER_COORDINATOR": "127.0.0.1:1"}, "set MUSTER_WORKER"),
    ],
)
def test_ranks_that_private_servers_could_not_bring_together_are_refused(job, variables, words):
    assert words in job.run(*job.script("import muster; muster.join()"), **variables)


@pytest.mark.parametrize("kind", ["torch", "join", "run"])
def test_servers_outlive_signals_to_the_whole_job_and_an_emptied_temporary_folder(job, kind):
    script = [*job.script(PREEMPTED), kind, job.folder / "store"]
    if kind == "run":
        readers = [job.start("muster", "run", "-n2", "--", *script)] * 2
    else:
        readers = [job.start(*script, RANK=rank, WORLD_SIZE="2", MUSTER_JOB="j") for rank in "01"]
    assert [each.stdout.readline() for each in readers] == ["ready\n"] * 2
    subprocess.run(["find", job.folder / "tmp", "-mindepth", "1", "-delete"], check=True)
    for server in job.servers():
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP, signal.SIGINT):
            os.kill(server, number)
    for process in job.processes():
        os.kill(process, signal.SIGUSR1)
    assert [each.stdout.readline() for each in readers] == ["saved 2\n"] * 2
    assert [each.wait(PATIENCE) for each in readers] == [0, 0]


def test_ranks_get_their_grace_period_when_ctrl_c_ends_the_reader_of_the_output(job):
    rank = (
        f"trap 'sleep 1; touch {job.folder}/saved$RANK; exit' INT; echo; while :; do sleep 1; done"
    )
    run = job.start("muster", "run", "-n2", "--", "bash", "-c", rank, stderr=subprocess.STDOUT)
    assert run.stdout.read(2) == "\n\n"
    run.stdout.close()
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) == 128 + signal.SIGINT
    assert sorted(path.name for path in job.folder.glob("saved*")) == ["saved0", "saved1"]
    assert not {"coordinator", "worker"} & set(job.servers().values())


@pytest.mark.parametrize("state_folder_is_writable", [True, False])
def test_log_can_be_found_during_the_job_and_after_it(job, state_folder_is_writable):
    if not state_folder_is_writable:
        (job.folder / "state").write_text("")
    rank = "muster status --local logged; exit 3"
    output = job.run("muster", "run", "-n1", "--job", "logged", "--", "bash", "-c", rank)
    during, after = re.findall(r"log of the private servers is (\S+)", output)
    assert during == after
    folder = "state/muster/logs" if state_folder_is_writable else "tmp"
    assert Path(after).parent == job.folder / folder
    assert "attached to coordinator" in Path(after).read_text()


def make_certificates(folder):
    """Its name is none by which the servers are called."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
    script = f"""{new} -subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign
        {new} -subj /CN=job -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \\
          -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:job.test"""
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True, capture_output=True)
    files = {"CA": "ca.crt", "CERT": "tls.crt", "KEY": "tls.key"}
    return {f"MUSTER_TLS_{name}": str(folder / file) for name, file in files.items()}


def listening_ports(pids):
    sockets = {os.readlink(fd) for pid in pids for fd in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        for line in Path("/proc/net", name).read_text().splitlines()
    ]
    return [
        int(row[1].split(":")[1], 16)
        for row in rows
        if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    ]


@pytest.mark.parametrize("kind", ["torch", "join", "run"])
def test_every_port_speaks_tls_if_the_variables_are_set(job, kind):
    tls = make_certificates(job.folder)
    job.variables.update(tls, MUSTER_JOB="secret")
    script = [*job.script(PREEMPTED), kind, job.folder / "store"]
    if kind == "run":
        readers = [job.start("muster", "run", "-n2", "--workers=2", "--", *script)] * 2
    else:
        readers = [job.start(*script, RANK=r, GROUP_RANK=r, WORLD_SIZE="2") for r in "01"]
    assert [each.stdout.readline() for each in readers] == ["ready\n"] * 2

    context = ssl.create_default_context(cafile=tls["MUSTER_TLS_CA"])
    context.load_cert_chain(tls["MUSTER_TLS_CERT"], tls["MUSTER_TLS_KEY"])
    context.set_alpn_protocols(["h2"])
    ports = listening_ports(job.servers())
    assert len(ports) >= 3
    for port in ports:
        with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
            context.wrap_socket(connection, server_hostname="job.test").close()
    assert "HEALTHY" in job.run("muster", "why", "--local")
    for reader in set(readers):
        reader.send_signal(signal.SIGUSR1)
    assert [each.stdout.readline() for each in readers] == ["saved 2\n"] * 2


def test_job_does_not_run_in_the_clear_for_lack_of_a_certificate(job):
    authority = make_certificates(job.folder)["MUSTER_TLS_CA"]
    output = job.run("muster", "run", "-n1", "--", "echo", "ran", MUSTER_TLS_CA=authority)
    assert "set MUSTER_TLS_CERT" in output and "ran" not in output.split()


def test_run_shows_the_errors_that_its_servers_log(job):
    run = job.start(
        "muster", "run", "-n1", "--", "sh", "-c", "echo; read line", stderr=subprocess.STDOUT
    )
    run.stdout.readline()
    os.kill(
        next(pid for pid, kind in job.servers().items() if kind == "coordinator"), signal.SIGKILL
    )
    assert "[error] the private coordinator has died" in run.stdout.readline()


def test_leaving_stops_the_servers_and_a_dead_coordinator_is_not_used_again(job):
    text = """
import muster
for name in ("first", "second"):
    globals()[name] = muster.join(name, rank=0, size=1, join_timeout=20)
    input("joined\\n")
first.leave(), second.leave()
input("left\\n")
"""
    script = job.start(*job.script(text))
    assert script.stdout.readline() == "joined\n"
    os.kill(
        next(pid for pid, kind in job.servers().items() if kind == "coordinator"), signal.SIGKILL
    )
    eventually(lambda: any("has died" in log.read_text() for log in job.folder.glob("**/*.log")))
    for expected in ("joined\n", "left\n"):
        print(file=script.stdin, flush=True)
        assert script.stdout.readline() == expected
    eventually(lambda: not job.servers())
