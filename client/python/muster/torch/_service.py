"""Finds a process group's worker and job. Without MUSTER_WORKER, it starts the servers."""

import json
import logging
import math
import os
import secrets
import socket
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from muster._errors import Code, Error
from muster._servers import PrivateServers

# Set if the ranks have met through muster://. "" stands for the launcher's name for the job.
_store_job: str | None = None


def note_store_job(job: str) -> None:
    """Makes the world's collectives run in the same job as its store."""
    global _store_job
    _store_job = job


def store_job() -> str | None:
    return _store_job


@dataclass
class Service:
    job: str
    worker: str
    token: str = ""
    # Both are set if the job has private servers. The backend finds those by their key.
    servers_key: str = ""
    servers: PrivateServers | None = None

    def release(self) -> None:
        """Releases this reference to the servers. They stop once no references remain."""
        self.servers = None


class _Session:
    """A namespace in torch's store that only this attempt to create the group uses.

    The store may still hold keys from an earlier attempt. So each rank writes a new random word,
    and trusts only rank 0's answer to that word. The answer is the id of the namespace.
    """

    def __init__(
        self, store: Any, rank: int, size: int, timeout: timedelta, description: object
    ) -> None:
        self._store = dist.PrefixStore("muster", store)
        self._deadline = time.monotonic() + timeout.total_seconds()
        self._warn_at = time.monotonic() + 30
        self.id = ""
        word = secrets.token_hex(8)
        if rank == 0:
            self.id = word
            self.put("rank/0", description)
            self._answer(set(range(1, size)))
        else:
            self._store.set(f"word/{rank}", word)
            self.id = self._await(f"answer/{word}", 0).decode()
            self.put(f"rank/{rank}", description)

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
        """Sleeps briefly, or raises at the deadline. `grace` lets rank 0 report a timeout first."""
        if awaited and time.monotonic() > self._deadline + grace:
            error = blame(
                "not all ranks called init_process_group in time", awaited, Code.DEADLINE_EXCEEDED
            )
            if not grace:
                self.put("plan", {"error": str(error), "at_fault": awaited})
            raise error
        # Warn here, because no coordinator knows these ranks yet and could explain the hang.
        if awaited and not grace and time.monotonic() > self._warn_at:
            self._warn_at = math.inf
            logging.getLogger("muster").warning(
                "%s", blame("init_process_group has waited 30s", awaited, Code.UNAVAILABLE)
            )
        time.sleep(0.01 if awaited else 0)


def blame(cause: str, ranks: list[int], code: Code) -> Error:
    listed = ", ".join(map(str, ranks[:64]))
    return Error(f"{cause}; at fault: rank{'s' * (len(ranks) > 1)} {listed}", code, ranks)


def _network_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return f"{file.read()} {os.stat('/proc/self/ns/net').st_ino}"


def agent_id() -> str:
    """Ranks with the same value share a private worker."""
    return f"{_network_id()} {os.geteuid()} {os.environ.get('GROUP_RANK')}"


def coordinator_addresses(servers: PrivateServers, other_hosts: bool) -> str:
    """Returns the addresses at which other agents reach a coordinator on this host."""
    own_host, _, port = servers.coordinator.rpartition(":")
    hosts = [os.environ.get("MASTER_ADDR"), socket.gethostname()] if other_hosts else [own_host]
    return ",".join(
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host in hosts if host
    )


def _describe_rank(watched: Service | None) -> dict[str, object]:
    return {
        "watched_job": watched and watched.job,
        "network": _network_id(),
        "agent": agent_id(),
        "MUSTER_WORKER": bool(os.environ.get("MUSTER_WORKER")),
        "MUSTER_TLS_CA": bool(os.environ.get("MUSTER_TLS_CA")),
    }


def _publish(session: _Session, key: str, rank: int, make: Any) -> None:
    """Stores the result of `make`, or its error, so that other ranks do not wait for nothing."""
    try:
        session.put(key, make())
    except Error as cause:
        error = cause if cause.at_fault else blame(str(cause), [rank], Code.UNAVAILABLE)
        session.put(key, {"error": str(error), "at_fault": error.at_fault})


def _hold_servers(session: _Session, plan: Any, starter: int, service: Service) -> PrivateServers:
    """Starts or finds the servers of the ranks that share a worker with `starter`."""
    service.servers_key = f"{session.id}/{starter}"
    service.servers = service.servers or PrivateServers(
        plan["job"],
        service.servers_key,
        f"{socket.gethostname()}-rank{starter}",
        plan["coordinator"],
        plan["tls_server_name"],
        plan["token"],
        plan["other_hosts"],
    )
    return service.servers


def _make_plan(session: _Session, size: int, service: Service) -> dict[str, Any]:
    """Runs on rank 0: starts the coordinator and rank 0's worker, and returns the plan."""
    ranks = [session.get(f"rank/{rank}", rank) for rank in range(size)]
    if all(rank["watched_job"] == ranks[0]["watched_job"] is not None for rank in ranks):
        return {"job": ranks[0]["watched_job"], "watched": True}
    for variable in ["MUSTER_WORKER"] if service.worker else ["MUSTER_WORKER", "MUSTER_TLS_CA"]:
        if odd := [r for r in range(size) if ranks[r][variable] != ranks[0][variable]]:
            raise blame(
                f"{variable} is set on some ranks and not on others", odd, Code.FAILED_PRECONDITION
            )
    plan: dict[str, Any] = {"job": service.job or f"torch-{session.id}"}
    if service.worker:
        return plan

    first_of_agent: dict[str, int] = {}
    plan.update(
        starters=[first_of_agent.setdefault(rank["agent"], r) for r, rank in enumerate(ranks)],
        other_hosts=any(rank["network"] != ranks[0]["network"] for rank in ranks),
        # Without a token the servers serve only this user, which is enough for one agent.
        token=secrets.token_hex(32) if len(first_of_agent) > 1 else "",
        coordinator="",
        tls_server_name="",
    )
    servers = _hold_servers(session, plan, 0, service)
    plan.update(
        coordinator=coordinator_addresses(servers, plan["other_hosts"]),
        tls_server_name=servers.tls_server_name,
    )
    return plan


def find_service(
    store: Any, rank: int, size: int, timeout: timedelta, is_world: bool, watched: Service | None
) -> Service:
    service = Service(os.environ.get("MUSTER_JOB", ""), os.environ.get("MUSTER_WORKER", ""))
    # The ranks of a group other than the world can come from several jobs, so they all use rank 0's
    # job.
    if is_world and service.worker and (service.job or _store_job is not None):
        service.job = service.job or _store_job or ""
        return service
    session = _Session(store, rank, size, timeout, _describe_rank(watched))
    try:
        if rank == 0:
            _publish(session, "plan", 0, lambda: _make_plan(session, size, service))
        plan = session.get("plan", 0)
        service.job = plan["job"]
        if watched is not None and "watched" in plan:
            return Service(watched.job, watched.worker, watched.token)
        if service.worker:
            return service

        starter = plan["starters"][rank]

        def start_worker() -> dict[str, object]:
            _hold_servers(session, plan, starter, service)
            return {}

        # If a worker fails to start, every rank that would have used it gets the error.
        if rank == starter:
            _publish(session, f"worker/{rank}", rank, start_worker)
        session.get(f"worker/{starter}", starter)
        service.worker = _hold_servers(session, plan, starter, service).worker
        service.token = plan["token"]
        return service
    except BaseException:
        service.release()
        raise
