"""Runs jobs with planted faults, asks a tool about each, and prints one line of JSON for each job.

The hosts are network namespaces. The program makes them inside namespaces of its own, so it needs
no privileges and leaves no process behind.
"""

import argparse
import contextlib
import ctypes
import dataclasses
import gc
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

CONTAIN = "unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc"
# This comes before the other imports, which take seconds.
if __name__ == "__main__" and os.getpid() != 1:
    os.environ["PATH"] += ":/usr/sbin"
    os.execvp("unshare", [*CONTAIN.split(), sys.executable, *sys.argv])

from fault_job import host_address, ip, train  # noqa: E402
from fault_plan import HEALTHY, SIZE, Case, plan  # noqa: E402
from fault_tools import Answer, ask_flight_recorder, ask_muster, serve_dumps  # noqa: E402

import muster.torch  # noqa: E402

MUSTER, FLIGHT_RECORDER = "muster", "flight-recorder"
BINARY = Path(muster.__file__).with_name("bin") / "muster"
COORDINATOR = "10.78.0.100:7400"
# Far beyond what a job needs to start or to end.
PATIENCE = 90
# How long `muster why` lets a wait last by default before it calls the wait stuck.
STUCK_SECONDS = 1

T = TypeVar("T")


def wait_for(condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)
    return result


class Cluster:
    """Hosts with one network for the ranks and one for Muster's servers."""

    def __init__(self, folder: Path, has_servers: bool) -> None:
        self._folder = folder
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
        ip("netns attach switch 1")
        ip("link set lo up")
        for network in ("data", "control"):
            ip(f"link add {network} up type bridge")
        ip("address add 10.78.0.100/24 dev control")
        for host in range(SIZE):
            ip(f"netns add host{host}")
            ip(f"-n host{host} link set lo up")
            for network, address in (
                ("data", host_address(host)),
                ("control", f"10.78.0.{host + 1}"),
            ):
                ip(f"link add {network}{host} type veth peer name {network} netns host{host}")
                ip(f"link set {network}{host} master {network} up")
                ip(f"-n host{host} address add {address}/24 dev {network}")
                ip(f"-n host{host} link set {network} up")
        self._workers = {}
        if has_servers:
            self._start("switch", "coordinator", "--listen", COORDINATOR, "--in-memory")
            self._workers = {host: self._start_worker(host) for host in range(SIZE)}

    def _start(self, namespace: str, *arguments: str) -> subprocess.Popen[bytes]:
        command = ["nsenter", f"--net=/run/netns/{namespace}", str(BINARY), *arguments]
        flags = ["--insecure", "--log-level=error"]
        server = subprocess.Popen([*command, *flags], stdout=subprocess.PIPE)
        if not (server.stdout and server.stdout.readline()):
            sys.exit(f"the {arguments[0]} did not start")
        return server

    def _start_worker(self, host: int) -> subprocess.Popen[bytes]:
        flags = ["--coordinator", COORDINATOR, "--peer-listen", f"10.78.0.{host + 1}:0"]
        return self._start(f"host{host}", "worker", *flags, f"--socket={self._folder}/w{host}")

    def repair(self, case: Case) -> None:
        for host in {case.hosts[rank] for rank in case.ranks}:
            for network in ("data", "control"):
                ip(f"link set {network}{host} master {network}")
        for host in range(SIZE):
            for network in ("data", "control"):
                ip(f"-n host{host} neigh flush dev {network} nud all")
        ip("neigh flush dev control")
        if case.way == "host_and_worker_cut" and self._workers:
            host = case.hosts[case.ranks[0]]
            self._workers[host].kill()
            self._workers[host].wait()
            self._workers[host] = self._start_worker(host)


def fork_on_request(requests: Connection) -> tuple[Case, int, Path]:
    """Returns only in a new rank, which can then end in all the ways that a real program can."""
    gc.freeze()
    while True:
        case, folder = requests.recv()
        # Until now, the ranks of the last job have kept their ids and their exit statuses.
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        pids = []
        for rank in range(SIZE):
            if (pid := os.fork()) == 0:
                return case, rank, folder
            pids.append(pid)
        requests.send(pids)


def run_rank(tool: str, case: Case, rank: int, folder: Path) -> None:
    with (folder / f"log{rank}").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open(f"/run/netns/host{case.hosts[rank]}") as namespace:
        if ctypes.CDLL(None).setns(namespace.fileno(), 0) != 0:
            sys.exit("the rank could not enter its host")
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(SIZE),
        LOCAL_RANK=str(case.hosts[:rank].count(case.hosts[rank])),
        MASTER_ADDR=host_address(case.hosts[0]),
        MASTER_PORT=str(10000 + case.number),
        GLOO_SOCKET_IFNAME="data",
    )
    if tool == MUSTER:
        os.environ.update(
            MUSTER_JOB=case.name, MUSTER_WORKER=f"{folder.parent}/w{case.hosts[rank]}"
        )
        muster.torch.watch()
    else:
        os.environ["TORCH_FR_BUFFER_SIZE"] = "2000"
        serve_dumps(rank, folder)
    train(case, rank, folder)


class Trial:
    """One job, from its start until its ranks are killed."""

    def __init__(self, tool: str, case: Case, folder: Path, forker: Connection) -> None:
        self._tool, self._case, self._folder = tool, case, folder
        folder.mkdir()
        (folder / "events").touch()
        forker.send((case, folder))
        self._pids: list[int] = forker.recv()

    def _events(self, name: str, count: int) -> list[Any]:
        """Waits for so many."""

        def read() -> list[Any]:
            lines = (self._folder / "events").read_text().split("\n")[:-1]
            events = [event for event in map(json.loads, lines) if event["event"] == name]
            if len(events) < count and None not in self._exit_statuses():
                raise ChildProcessError
            return events if len(events) >= count else []

        return wait_for(read)

    def _exit_statuses(self) -> list[int | None]:
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2] for pid in self._pids]
        return [int(fields[-1]) if fields[0] == "Z" else None for fields in map(str.split, stats)]

    def _ask(self, lines: dict[int, int]) -> Answer:
        if self._tool == MUSTER:
            return ask_muster(BINARY, COORDINATOR, self._case, lines)
        return ask_flight_recorder(self._folder, self._case, lines)

    def _judge_healthy(self) -> dict[str, object]:
        self._events("training", SIZE)
        answers = []
        # The Flight Recorder is meant for jobs that stand still, so it is asked only at the end.
        for _ in range(5 if self._tool == MUSTER else 0):
            time.sleep(0.1)
            answers.append(self._ask({}))
        (self._folder / "stop").touch()
        wait_for(lambda: None not in self._exit_statuses())
        if any(self._exit_statuses()):
            raise ChildProcessError
        answers.append(self._ask({}))
        worst = max(answers, key=lambda answer: (answer.findings, answer.verdict != "HEALTHY"))
        return {"right": not worst.findings, **dataclasses.asdict(worst)}

    def _judge_fault(self, limit: float) -> dict[str, object]:
        """The first answer that blames anybody counts. Only the line may come in a later one."""
        events = self._events("planted", len(self._case.ranks))
        lines = {event["rank"]: event["line"] for event in events if event["line"]}
        since = max(event["time"] for event in events + self._events("started", SIZE))
        if self._tool == FLIGHT_RECORDER:
            # It takes a late rank for a missing one, so it needs a sign that something is wrong.
            wait_for(lambda: any(self._exit_statuses()) or time.monotonic() > since + STUCK_SECONDS)
        while not (answer := self._ask(lines)).findings and time.monotonic() < since + limit:
            time.sleep(0.05)
        seconds = time.monotonic() - since
        right = self._case.at_fault in answer.findings
        while right and answer.located != sorted(lines) and time.monotonic() < since + limit:
            time.sleep(0.2)
            answer.located = self._ask(lines).located
        return {
            "right": right,
            "seconds": seconds,
            "planted_lines": lines,
            "right_line": right and answer.located == sorted(lines) if lines else None,
            **dataclasses.asdict(answer),
        }

    def judge(self, limit: float) -> dict[str, object]:
        try:
            is_healthy = self._case.kind == HEALTHY
            result = self._judge_healthy() if is_healthy else self._judge_fault(limit)
        except (TimeoutError, ChildProcessError) as error:
            result = {"error": f"the job did not run as planned: {error!r}"}
        result["exit_statuses"] = self._exit_statuses()
        for pid in self._pids:
            os.kill(pid, signal.SIGKILL)
        result["logs"] = [log.read_text()[-1000:] for log in sorted(self._folder.glob("log*"))]
        return {**dataclasses.asdict(self._case), **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=(MUSTER, FLIGHT_RECORDER))
    for name in ("seed", "faults", "healthy"):
        parser.add_argument(name, type=int)
    parser.add_argument("--limit", type=float, default=20, help="seconds to get an answer (20)")
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="run only these jobs")
    options = parser.parse_args()
    forker, requests = Pipe()
    if os.fork() == 0:
        run_rank(options.tool, *fork_on_request(requests))
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        cluster = Cluster(Path(name), has_servers=options.tool == MUSTER)
        for case in plan(options.seed, options.faults, options.healthy):
            if options.only is None or case.number in options.only:
                trial = Trial(options.tool, case, Path(name, str(case.number)), forker)
                print(json.dumps(trial.judge(options.limit)), flush=True)
                if case.kind == "network":
                    cluster.repair(case)


if __name__ == "__main__":
    main()
