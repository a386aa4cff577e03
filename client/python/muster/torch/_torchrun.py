"""torchrun's --rdzv-backend=muster."""

import contextlib
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from torch.distributed.elastic import rendezvous

import muster
from muster.torch._store import Store

_GROUP = "torchrun"
_DEFAULT_PORT = 7400
# How long an agent waits before it looks again whether the others have given up.
_ROUND_SECONDS = 10


@contextlib.contextmanager
def _torch_errors() -> Iterator[None]:
    try:
        yield
    except muster.Error as error:
        raise rendezvous.RendezvousConnectionError(str(error)) from None


class Handler(rendezvous.RendezvousHandler):
    """The agents meet at the coordinator, in the job that --rdzv-id names."""

    @_torch_errors()
    def __init__(self, parameters: Any) -> None:
        if parameters.min_nodes != parameters.max_nodes:
            raise ValueError("the muster rendezvous takes a fixed number of nodes: --nnodes=N")
        endpoint = parameters.endpoint or os.environ.get("MUSTER_COORDINATOR", "")
        if endpoint and ":" not in endpoint.rpartition("]")[2]:
            endpoint += f":{_DEFAULT_PORT}"
        self._parameters = parameters
        self._join_timeout = parameters.get_as_int("join_timeout", 600)
        self._store = muster.Store(endpoint, parameters.run_id, timeout=self._join_timeout)
        self._meeting: str | None = None
        self._rank: int | None = None

    def get_backend(self) -> str:
        return "muster"

    def get_run_id(self) -> str:
        return str(self._parameters.run_id)

    def next_rendezvous(self) -> Any:
        deadline = time.monotonic() + self._join_timeout
        size = self._parameters.max_nodes
        while not self.is_closed():
            timeout = max(0, min(_ROUND_SECONDS, deadline - time.monotonic()))
            try:
                meeting, rank = self._store.meet(_GROUP, size, self._rank, timeout)
            except muster.Error as error:
                if error.code == muster.Code.ALREADY_EXISTS and self._rank is not None:
                    # A new agent has taken the rank that this one had.
                    self._rank = None
                elif error.code not in (muster.Code.DEADLINE_EXCEEDED, muster.Code.UNAVAILABLE):
                    raise rendezvous.RendezvousError(str(error)) from None
                elif time.monotonic() >= deadline:
                    raise rendezvous.RendezvousTimeoutError(str(error)) from None
                continue
            self._meeting, self._rank = meeting, rank
            store = Store(self._store, f"{meeting}/", timedelta(seconds=self._join_timeout))
            master = rendezvous.RendezvousStoreInfo.build(rank, store, self._parameters.local_addr)
            return rendezvous.RendezvousInfo(store, rank, size, master)
        raise rendezvous.RendezvousClosedError("another agent of the job has ended")

    def num_nodes_waiting(self) -> int:
        # A job goes on while the coordinator is down.
        try:
            return self._store.waiting_to_meet(_GROUP, timeout=0)
        except muster.Error:
            return 0

    @_torch_errors()
    def is_closed(self) -> bool:
        return self._meeting is not None and self._store.check(f"{self._meeting}/closed")

    @_torch_errors()
    def set_closed(self) -> None:
        if self._meeting is not None:
            self._store.set(f"{self._meeting}/closed", "")

    def shutdown(self) -> bool:
        self._store.timeout = _ROUND_SECONDS
        try:
            self.set_closed()
        except rendezvous.RendezvousConnectionError:
            return False
        return True
