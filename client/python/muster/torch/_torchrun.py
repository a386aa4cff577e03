"""torchrun's --rdzv-backend=muster."""

import atexit
import contextlib
import ctypes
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


def _job(run_id: str) -> str:
    """Without --rdzv-id, torchrun calls every job "none", and unrelated jobs would meet."""
    job = os.environ.get("MUSTER_JOB", "") if run_id in ("", "none") else run_id
    if not job:
        raise rendezvous.RendezvousError(
            "the job has no name, so its agents cannot be distinguished from other jobs' agents; "
            "give torchrun --rdzv-id=NAME, or set MUSTER_JOB, with the same name on all its nodes"
        )
    return job


class Handler(rendezvous.RendezvousHandler):
    """A rendezvous in which torchrun's agents form an elastic group in the job _job() names."""

    @_torch_errors()
    def __init__(self, parameters: Any) -> None:
        endpoint = parameters.endpoint or os.environ.get("MUSTER_COORDINATOR", "")
        if endpoint and ":" not in endpoint.rpartition("]")[2]:
            endpoint += f":{_DEFAULT_PORT}"
        self._parameters = parameters
        self._join_timeout = parameters.get_as_int("join_timeout", 600)
        self._last_call = parameters.get_as_int("last_call_timeout", 30)
        self._job = _job(parameters.run_id)
        self._store = muster.Store(endpoint, self._job, timeout=self._join_timeout)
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
        return self._job

    @_torch_errors()
    def next_rendezvous(self) -> Any:
        cancelled = ctypes.c_int64()
        with futures.ThreadPoolExecutor(1) as thread:
            try:
                attending = thread.submit(self._attend, cancelled)
                while True:
                    done = futures.wait([attending], _PULSE_SECONDS).done
                    if self.is_closed():
                        raise rendezvous.RendezvousClosedError(_CLOSED)
                    if done:
                        break
            finally:
                cancelled.value = 1
        rank, (meeting, size, self._member) = attending.result()
        self._meeting = meeting.decode()
        store = Store(self._store, f"{self._meeting}/", timedelta(seconds=self._join_timeout))
        master = rendezvous.RendezvousStoreInfo.build(rank, store, self._parameters.local_addr)
        return rendezvous.RendezvousInfo(store, rank, int(size), master)

    def num_nodes_waiting(self) -> int:
        """Returns nonzero only if the group should reform.

        Any result other than 0 makes torchrun restart its ranks, so the spares of a full group are
        not counted.
        """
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

    def _attend(self, cancelled: ctypes.c_int64) -> Reply:
        sizes = str(self._parameters.min_nodes), str(self._parameters.max_nodes)
        return self._store._call_here(
            Method.ATTEND,
            [_GROUP, self._agent, *sizes],
            self._last_call * 10**9,
            None,
            ctypes.addressof(cancelled),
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
