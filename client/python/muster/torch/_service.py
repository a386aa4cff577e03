"""Finds a process group's worker and job. Without MUSTER_WORKER, it starts the servers."""

import json
import logging
import math
import os
import secrets
import socket
import time
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from muster._errors import Code, Error
from muster.torch._servers import Lifeline, start_server


@dataclass
class Service:
    job: str
    worker: str
    token: str | None = None
    lifelines: list[Lifeline] = field(default_factory=list)

    def release(self) -> None:
        """Servers that were started for this go once all their ranks have called it, or died."""
        while self.lifelines:
            self.lifelines.pop().close()


class _Session:
    """Keys of torch's store that belong to this attempt alone.

    The store may hold what an earlier attempt left. So each rank offers a new random word, and
    believes only the answer to that, which names rank 0's session.
    """

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self._store = dist.PrefixStore("muster", store)
        self._deadline = time.monotonic() + timeout.total_seconds()
        self._warn_at = time.monotonic() + 30
        self.id = ""
        word = secrets.token_hex(8)
        if rank == 0:
            self.id = word
            self.put("rank/0", _describe_rank())
            self._answer(set(range(1, size)))
        else:
            self._store.set(f"word/{rank}", word)
            self.id = self._await(f"answer/{word}", 0).decode()
            self.put(f"rank/{rank}", _describe_rank())

    def put(self, key: str, value: object) -> None:
        self._store.set(f"{self.id}/{key}", json.dumps(value))

    def get(self, key: str, author: int) -> Any:
        value = json.loads(self._await(f"{self.id}/{key}", author))
        if "error" in value:
            raise Error(value["error"], Code.UNAVAILABLE, value["at_fault"])
        return value

    def _answer(self, absent: set[int]) -> None:
        answered: dict[int, bytes] = {}
        while absent:
            for rank in sorted(absent):
                if self._store.check([f"{self.id}/rank/{rank}"]):
                    absent.remove(rank)
                elif self._store.check([f"word/{rank}"]):
                    word = self._store.get(f"word/{rank}")
                    if answered.get(rank) != word:
                        answered[rank] = word
                        self._store.set(f"answer/{word.decode()}", self.id)
            self._pause(sorted(absent))

    def _await(self, key: str, author: int) -> bytes:
        # Ctrl-C would not end a wait inside torch's stores.
        while not self._store.check([key]):
            self._pause([author], grace=2)
        return bytes(self._store.get(key))

    def _pause(self, awaited: list[int], grace: float = 0) -> None:
        """With `grace`, rank 0's account of a timeout comes first."""
        if awaited and time.monotonic() > self._deadline + grace:
            error = blame(
                "not all ranks came to init_process_group in time", awaited, Code.DEADLINE_EXCEEDED
            )
            if not grace:
                self.put("plan", {"error": str(error), "at_fault": awaited})
            raise error
        # No coordinator knows of them yet, to tell why the job is stuck.
        if awaited and not grace and time.monotonic() > self._warn_at:
            self._warn_at = math.inf
            logging.getLogger("muster").warning(
                "%s", blame("init_process_group has waited 30s", awaited, Code.UNAVAILABLE)
            )
        time.sleep(0.01 if awaited else 0)


def blame(cause: str, ranks: list[int], code: Code) -> Error:
    listed = ", ".join(map(str, ranks[:64]))
    return Error(f"{cause}; at fault: rank{'s' * (len(ranks) > 1)} {listed}", code, ranks)


def _describe_rank() -> dict[str, object]:
    with open("/proc/sys/kernel/random/boot_id") as file:
        machine = file.read()
    network, files = (os.stat(f"/proc/self/ns/{kind}").st_ino for kind in ("net", "mnt"))
    return {
        "network": f"{machine} {network}",
        # Ranks with the same value share a worker.
        "agent": f"{machine} {network} {files} {os.getuid()} {os.environ.get('GROUP_RANK')}",
        "has_worker": bool(os.environ.get("MUSTER_WORKER")),
    }


def _publish(session: _Session, key: str, rank: int, make: Any) -> None:
    """Puts what `make` returns, or why it failed, so that no other rank waits in vain."""
    try:
        session.put(key, make())
    except (OSError, Error) as cause:
        error = (
            cause
            if isinstance(cause, Error)
            else blame(f"a server did not start: {cause}", [rank], Code.UNAVAILABLE)
        )
        session.put(key, {"error": str(error), "at_fault": error.at_fault})


def _make_plan(session: _Session, size: int, service: Service) -> dict[str, object]:
    ranks = [session.get(f"rank/{rank}", rank) for rank in range(size)]
    if odd := [r for r in range(size) if ranks[r]["has_worker"] != ranks[0]["has_worker"]]:
        raise blame(
            "MUSTER_WORKER is set on some ranks and not on others", odd, Code.FAILED_PRECONDITION
        )
    if ranks[0]["has_worker"]:
        return {}

    first_of_agent: dict[str, int] = {}
    starters = [first_of_agent.setdefault(rank["agent"], r) for r, rank in enumerate(ranks)]
    one_host = all(rank["network"] == ranks[0]["network"] for rank in ranks)
    listen = "127.0.0.1:0" if one_host else "[::]:0" if socket.has_dualstack_ipv6() else "0.0.0.0:0"
    token = secrets.token_hex(32)
    service.lifelines.append(Lifeline.create())
    port = start_server(
        ["coordinator", "--listen", listen], service.lifelines[-1], token
    ).rpartition(":")[2]
    hosts = ["127.0.0.1"] if one_host else [os.environ.get("MASTER_ADDR"), socket.gethostname()]
    addresses = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts if host]
    return {
        "coordinator": ",".join(addresses),
        "token": token,
        "listen": listen,
        "starters": starters,
    }


def _start_worker(plan: Any, rank: int, service: Service) -> dict[str, object]:
    lifeline = Lifeline.create()
    service.lifelines.append(lifeline)
    arguments = ["worker", "--coordinator", plan["coordinator"], "--peer-listen", plan["listen"]]
    arguments += [
        "--socket",
        f"{lifeline.folder}/socket",
        "--name",
        f"{socket.gethostname()}-rank{rank}",
    ]
    start_server(arguments, lifeline, plan["token"])
    # For `muster why --local`.
    with open(f"{lifeline.folder}/settings", "w", encoding="utf-8") as settings:
        settings.write(
            f"MUSTER_JOB={plan['job']}\nMUSTER_COORDINATOR={plan['coordinator']}\n"
            f"MUSTER_WORKER={lifeline.folder}/socket\nMUSTER_TOKEN={plan['token']}\n"
        )
    return {"folder": lifeline.folder}


def find_service(store: Any, rank: int, size: int, timeout: timedelta) -> Service:
    service = Service(os.environ.get("MUSTER_JOB", ""), os.environ.get("MUSTER_WORKER", ""))
    if service.job and service.worker:
        return service
    session = _Session(store, rank, size, timeout)
    try:
        if rank == 0:
            job = service.job or f"torch-{session.id}"
            _publish(session, "plan", 0, lambda: {"job": job, **_make_plan(session, size, service)})
        plan = session.get("plan", 0)
        service.job = plan["job"]
        if service.worker:
            return service

        starter = plan["starters"][rank]
        if rank == starter:
            _publish(session, f"worker/{rank}", rank, lambda: _start_worker(plan, rank, service))
        folder = session.get(f"worker/{starter}", starter)["folder"]
        try:
            service.lifelines.append(Lifeline(folder))
        except OSError:
            raise blame(
                "the rank that started this worker has gone", [starter], Code.ABORTED
            ) from None
        service.worker, service.token = f"{folder}/socket", plan["token"]
        return service
    except BaseException:
        service.release()
        raise
