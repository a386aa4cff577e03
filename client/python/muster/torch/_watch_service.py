"""Finds a watched rank's worker and job, or starts them, without holding up the program.

The ranks of Muster's backend agree on their servers in a rendezvous. Watched ranks cannot, because
a missing rank is one of the things that they are watched for. So one rank leaves a plan in torch's
store, and a background thread in each rank polls for it.
"""

import json
import logging
import os
import secrets
import socket
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from muster._servers import PrivateServers
from muster.torch._service import Service, agent_id, coordinator_addresses

_POLL_SECONDS = 0.1


def warn_unwatched(cause: object) -> None:
    logging.getLogger("muster").warning(
        "muster: this rank runs on without being watched: %s", cause
    )


def _spans_hosts(store: Any, size: int) -> bool:
    if local_size := os.environ.get("LOCAL_WORLD_SIZE"):
        return local_size != str(size)
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    host = getattr(store, "host", None) or os.environ.get("MASTER_ADDR", "localhost")
    return not (host in ("localhost", "::1") or host.startswith("127."))


def agent_store() -> Any:
    """Connects to the store of torchrun's agent, which is there before any rank has started."""
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return dist.TCPStore(host, port, timeout=timedelta(seconds=10), wait_for_workers=False)


class ServiceSearch:
    """Calls `on_found` from its own thread, unless it is stopped first.

    `open_store` returns a store that only that thread uses. `world` counts the worlds that this
    process has been in.
    """

    def __init__(
        self,
        open_store: Callable[[], Any],
        rank: int,
        size: int,
        world: int,
        on_found: Callable[[Service], None],
    ) -> None:
        self._open_store, self._rank, self._size, self._on_found = open_store, rank, size, on_found
        self._key = f"muster/watch/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{size}/{world}"
        # Keeps the servers of an offered plan running until the plan is followed.
        self._servers: PrivateServers | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="muster-watch", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join(timeout=10)

    def stop(self) -> None:
        """The process would crash if this thread were inside torch when Python shuts down."""
        self._stopped.set()
        self._thread.join(timeout=2)

    def _run(self) -> None:
        try:
            store = self._open_store()
            # The coordinator runs on rank 0's host, where any rank can start it.
            may_lead = os.environ.get("GROUP_RANK", str(self._rank)) == "0"
            if may_lead and not store.check([self._key]):
                self._offer_plan(store)
            while not store.check([self._key]):
                if self._stopped.wait(_POLL_SECONDS):
                    return
            service = self._follow(json.loads(store.get(self._key)))
            if not self._stopped.is_set():
                self._on_found(service)
        except Exception as error:
            if not self._stopped.is_set():
                warn_unwatched(error)
        finally:
            self._servers = None

    def _offer_plan(self, store: Any) -> None:
        """If several ranks offer a plan, they share their servers, and the first plan counts."""
        secret = store.compare_set(f"{self._key}/secret", "", secrets.token_hex(40)).decode()
        run = os.environ.get("TORCHELASTIC_RUN_ID", "none")
        other_hosts = _spans_hosts(store, self._size)
        plan = {
            "id": secret[:16],
            "job": os.environ.get("MUSTER_JOB")
            or (f"torch-{secret[:16]}" if run == "none" else run),
            "token": secret[16:] if other_hosts else "",
            "other_hosts": other_hosts,
            "coordinator": "",
            "tls_server_name": "",
        }
        if not os.environ.get("MUSTER_WORKER"):
            servers = self._servers = self._hold_servers(plan)
            plan["coordinator"] = coordinator_addresses(servers, other_hosts)
            plan["tls_server_name"] = servers.tls_server_name
        store.compare_set(self._key, "", json.dumps(plan))

    def _follow(self, plan: Any) -> Service:
        if worker := os.environ.get("MUSTER_WORKER"):
            return Service(plan["job"], worker)
        servers = self._hold_servers(plan)
        return Service(plan["job"], servers.worker, plan["token"], servers=servers)

    def _hold_servers(self, plan: Any) -> PrivateServers:
        return PrivateServers(
            plan["job"],
            f"{plan['id']}/{agent_id()}",
            f"{socket.gethostname()}-rank{self._rank}",
            plan["coordinator"],
            plan["tls_server_name"],
            plan["token"],
            plan["other_hosts"],
        )
