"""torchrun's --rdzv-backend=muster."""

import atexit
import contextlib
import os
import secrets
import threading
from collections.abc import Iterator
from concurrent import futures
from datetime import timedelta
from typing import Any

from torch.distributed.elastic import rendezvous

import muster
from muster._store import Method, Reply
from muster._threads import start
from muster.torch._store import Store

_GROUP = "torchrun"
_DEFAULT_PORT = 7400
# Well within the shortest lease.
_PULSE_SECONDS = 0.3
_GOODBYE_SECONDS = 2
_CLOSED = "another agent of the job has ended"


@contextlib.contextmanager
def _torch_errors() -> Iterator[None]:
    try:
        yield
    except muster.Error as error:
        kind = {
            muster.Code.DEADLINE_EXCEEDED: rendezvous.RendezvousTimeoutError,
            muster.Code.OUT_OF_RANGE: rendezvous.RendezvousClosedError,
            muster.Code.UNAVAILABLE: rendezvous.RendezvousConnectionError,
        }.get(error.code, rendezvous.RendezvousError)
        raise kind(str(error)) from None


class Handler(rendezvous.RendezvousHandler):
    """The agents are an elastic group at the coordinator, in the job that --rdzv-id names."""

    @_torch_errors()
    def __init__(self, parameters: Any) -> None:
        endpoint = parameters.endpoint or os.environ.get("MUSTER_COORDINATOR", "")
        if endpoint and ":" not in endpoint.rpartition("]")[2]:
            endpoint += f":{_DEFAULT_PORT}"
        self._parameters = parameters
        self._join_timeout = parameters.get_as_int("join_timeout", 600)
        self._last_call = parameters.get_as_int("last_call_timeout", 30)
        self._store = muster.Store(endpoint, parameters.run_id, timeout=self._join_timeout)
        self._agent = secrets.token_hex(16)
        self._meeting: str | None = None
        self._member: bytes | None = None
        self._retired = threading.Event()
        threading.Thread(target=self._stay, name="muster", daemon=True).start()
        # torchrun does not shut its rendezvous down after a signal.
        atexit.register(self._retire)

    def get_backend(self) -> str:
        return "muster"

    def get_run_id(self) -> str:
        return str(self._parameters.run_id)

    @_torch_errors()
    def next_rendezvous(self) -> Any:
        attending = start(self._attend)
        while True:
            done = futures.wait([attending], _PULSE_SECONDS).done
            if self.is_closed():
                raise rendezvous.RendezvousClosedError(_CLOSED)
            if done:
                break
        rank, (meeting, size, self._member) = attending.result()
        self._meeting = meeting.decode()
        store = Store(self._store, f"{self._meeting}/", timedelta(seconds=self._join_timeout))
        master = rendezvous.RendezvousStoreInfo.build(rank, store, self._parameters.local_addr)
        return rendezvous.RendezvousInfo(store, rank, int(size), master)

    def num_nodes_waiting(self) -> int:
        """torchrun restarts its ranks at any but 0, so spares of a full group do not count."""
        # A job goes on while the coordinator is down.
        with contextlib.suppress(muster.Error):
            if self._member is not None:
                return self._store._call(Method.POLL, [_GROUP, self._member], timeout=0)[0]
        return 0

    @_torch_errors()
    def is_closed(self) -> bool:
        return self._meeting is not None and self._store.check(f"{self._meeting}/closed")

    @_torch_errors()
    def set_closed(self) -> None:
        if self._meeting is not None:
            self._store.set(f"{self._meeting}/closed", "")

    def shutdown(self) -> bool:
        self._store.timeout = _GOODBYE_SECONDS
        try:
            self.set_closed()
        except rendezvous.RendezvousConnectionError:
            return False
        finally:
            self._retire()
        return True

    def _attend(self) -> Reply:
        sizes = str(self._parameters.min_nodes), str(self._parameters.max_nodes)
        return self._store._call(
            Method.ATTEND, [_GROUP, self._agent, *sizes], self._last_call * 10**9
        )

    def _stay(self) -> None:
        """Keeps the agent's place, also while it is busy with stopping its ranks."""
        while not self._retired.wait(_PULSE_SECONDS):
            self.num_nodes_waiting()

    def _retire(self) -> None:
        self._retired.set()
        member, self._member = self._member, None
        with contextlib.suppress(muster.Error):
            if member is not None:
                self._store._call_here(Method.RETIRE, [_GROUP, member], 0, _GOODBYE_SECONDS)
