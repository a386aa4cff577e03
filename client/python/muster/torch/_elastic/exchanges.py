"""The two ways in which gradients and buffers travel: through Muster, or through another backend.

An exchange belongs to one generation. Its calls are asynchronous, and wait() raises muster.Error.
"""

import atexit
import contextlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol

import torch
import torch.distributed as dist

import muster
from muster import Code, Error
from muster.torch._elastic.membership import Membership
from muster.torch._hooks import shared_tensor
from muster.torch._store import Store

# Takes a store, a rank, a size and a timeout, and returns one of torch's backends.
BackendFactory = Callable[[Any, int, int, timedelta], Any]

# How long a rank waits for the backend before it checks that the other ranks are still there.
_ROUND_SECONDS = 0.01


class Exchange(Protocol):
    def allocate(self, count: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor: ...
    def average(self, tensor: torch.Tensor, name: str) -> None: ...
    def broadcast(self, tensor: torch.Tensor, name: str) -> None: ...
    def wait(self) -> None: ...
    def close(self) -> bool:
        """Returns False if the exchange may still write to its tensors. It may be called twice."""
        ...


class MusterExchange:
    def __init__(self, group: muster.Group) -> None:
        self._group = group
        self._works: list[muster.Work] = []

    def allocate(self, count: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        return shared_tensor(count, dtype)

    def average(self, tensor: torch.Tensor, name: str) -> None:
        self._works.append(self._group.allreduce(tensor, "avg", name=name))

    def broadcast(self, tensor: torch.Tensor, name: str) -> None:
        self._works.append(self._group.broadcast(tensor, name=name))

    def wait(self) -> None:
        for work in self._works:
            work.wait()
        self._works.clear()

    def close(self) -> bool:
        return all(work.done() for work in self._works)


@contextlib.contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name) if before is None else os.environ.update({name: before})


def _make_nccl(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    backend: Any = dist.ProcessGroupNCCL
    options = backend.Options()
    options._timeout = timeout
    # By default, NCCL's watchdog ends the process after an error. With 2, it only cleans up.
    with _variable("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2"):
        return backend(store, rank, size, options)


def find_factory(backend: str | BackendFactory) -> BackendFactory:
    if callable(backend):
        return backend
    if backend.lower() == "gloo":
        make_gloo: BackendFactory = dist.ProcessGroupGloo
        return make_gloo
    if backend.lower() == "nccl" and dist.is_nccl_available():
        return _make_nccl
    raise ValueError(
        f'backend is {backend!r}; it must be "gloo", "nccl" if this PyTorch has it, or a function '
        "that makes a backend from a store, a rank, a size and a timeout"
    )


class _AbandonableStore(Store):
    """Polls for keys, so that a backend that is being made can be made to give up."""

    abandoned = False

    def get(self, key: str) -> bytes:
        self.wait([key])
        return super().get(key)

    def multi_get(self, keys: list[str]) -> list[bytes]:
        self.wait(keys)
        return super().multi_get(keys)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        deadline = time.monotonic() + self._limit(timeout).total_seconds()
        while not self.check(keys):
            if self.abandoned or time.monotonic() > deadline:
                raise dist.DistStoreError(f"[muster] no rank has set {keys[0]!r}")
            time.sleep(0.002)


_threads: list[threading.Thread] = []


def _start_thread(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="muster-elastic", daemon=True)
    thread.start()
    _threads[:] = [*filter(threading.Thread.is_alive, _threads), thread]
    return thread


@atexit.register
def _await_threads() -> None:
    """The process would crash if one of these returned from torch while Python shuts down."""
    deadline = time.monotonic() + 2
    for thread in _threads:
        thread.join(max(0, deadline - time.monotonic()))


class BackendExchange:
    """Sends the tensors through a backend that is made anew for the generation.

    Such a backend may notice a lost rank only at its timeout, and cannot say who it was. So a rank
    never blocks in it. It polls, and between polls all ranks tell each other through Muster whether
    they are done. That collective fails as soon as the generation does.
    """

    def __init__(self, membership: Membership, make: BackendFactory, device: torch.device) -> None:
        self._group, self._device = membership.group, device
        self._works: list[Any] = []
        # Holds the backend once it is made. It is dropped on another thread, since that can block.
        self._backend: list[Any] = []
        self._failures: list[Exception] = []
        self._store: _AbandonableStore | None = None
        self._builder: threading.Thread | None = None
        self._membership, self._make = membership, make
        # For each call, the one that followed it the last time. This is the same on all ranks.
        self._call_after: dict[str, str] = {}
        self._last_call = ""
        self._was_idle_at_close: bool | None = None

    def connect(self) -> None:
        attempt = bytearray(secrets.token_hex(8).encode())
        self._group.broadcast(attempt, name="backend").wait()
        folder = f"elastic/{self._membership.name}/backend {self._membership.shard}/"
        # Muster's own timeout expires first, because its error names the rank at fault.
        timeout = timedelta(seconds=2 * self._membership.timeout)
        keys = self._membership.open_store()
        self._store = _AbandonableStore(keys, f"{folder}{attempt.decode()}/", timeout)
        builder = self._builder = _start_thread(self._build, timeout)
        self._await(lambda: not builder.is_alive())
        if self._group.rank == 0:
            _start_thread(_delete_all, keys, keys.keys(folder))

    def _build(self, timeout: timedelta) -> None:
        try:
            if self._device.type != "cpu":
                torch.accelerator.set_device_index(self._device)
            self._backend.append(
                self._make(self._store, self._group.rank, self._group.size, timeout)
            )
            # NCCL connects only in its first collective, and blocks while it does.
            self._backend[0].allreduce([torch.zeros(1, device=self._device)]).wait()
        except Exception as error:
            self._failures.append(error.with_traceback(None))

    def allocate(self, count: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
        return torch.zeros(count, dtype=dtype, device=device)

    def average(self, tensor: torch.Tensor, name: str) -> None:
        # Dividing first keeps a sum of float16 from overflowing.
        tensor.div_(self._group.size)
        self._start(
            "allreduce", torch.view_as_real(tensor) if tensor.is_complex() else tensor, name
        )

    def broadcast(self, tensor: torch.Tensor, name: str) -> None:
        self._start("broadcast", tensor.view(torch.uint8), name)

    def _start(self, operator: str, tensor: torch.Tensor, name: str) -> None:
        # The backend does not compare the ranks' calls, so Muster does. Gloo aborts the process if
        # the sizes differ, so a call waits for the comparison unless all ranks expect that call.
        call = f"{name}: {tensor.dtype}[{tensor.numel()}]"
        comparison = self._group.barrier(name=call)
        if self._call_after.get(self._last_call) != call:
            comparison.wait()
        self._call_after[self._last_call] = call
        self._last_call = call
        try:
            self._works.append(getattr(self._backend[0], operator)([tensor]))
        except RuntimeError as error:
            self._failures.append(error.with_traceback(None))

    def wait(self) -> None:
        self._await(self._finish_works)

    def _finish_works(self) -> bool:
        try:
            while self._works and self._works[0].is_completed():
                self._works.pop(0).wait()
        except RuntimeError as error:
            self._failures.append(error.with_traceback(None))
        return not self._works

    def _await(self, is_done: Callable[[], bool]) -> None:
        while True:
            deadline = time.monotonic() + _ROUND_SECONDS
            while not (done := is_done()) and not self._failures and time.monotonic() < deadline:
                time.sleep(0.0002)
            flags = bytearray([not done, bool(self._failures)])
            self._group.allreduce(flags, "max", name="waiting for the backend").wait()
            if flags[1]:
                cause = self._failures[0] if self._failures else "see the log of another rank"
                raise Error(
                    f"the backend failed although all ranks are there: {cause}", Code.UNAVAILABLE
                )
            if not flags[0]:
                return

    def close(self) -> bool:
        if self._was_idle_at_close is None:
            self._was_idle_at_close = not self._works and not self._failures
            if self._store is not None:
                self._store.abandoned = True
            _start_thread(self._dispose)
        return self._was_idle_at_close

    def _dispose(self) -> None:
        # abort() ends NCCL's calls. Gloo's end when the other ranks close their connections.
        for backend in self._backend:
            with contextlib.suppress(Exception):
                backend.abort()
        if self._builder is not None:
            self._builder.join()
        self._works.clear()
        self._backend.clear()


def _delete_all(store: muster.Store, keys: list[str]) -> None:
    with contextlib.suppress(Error):
        for key in keys:
            store.delete(key)
