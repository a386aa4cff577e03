import ctypes
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any

from muster._errors import Code, Error, StillPending, take_error
from muster._library import Seconds, lib, seconds, words
from muster._threads import completers
from muster._views import View, to_numpy

if TYPE_CHECKING:
    from muster._group import Group

_PENDING, _SUCCEEDED, _FAILED = range(3)
# How soon a wait notices a signal, in nanoseconds.
SLICE = 100_000_000
_SWEEP_SECONDS = 0.02


class _Orphans:
    """Keeps the memory of works that were dropped while pending, until they end."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # Unlike a lock, this queue is safe in a finalizer.
        self.works: queue.SimpleQueue[tuple[int, object]] = queue.SimpleQueue()
        self._started = False

    def start(self) -> None:
        if not self._started:
            self._started = True
            threading.Thread(target=self._serve, name="muster", daemon=True).start()

    def _serve(self) -> None:
        # It polls, since they end in any order.
        pending: dict[int, object] = {}
        while True:
            for _ in range(max(self.works.qsize(), not pending)):
                pending.update([self.works.get()])
            time.sleep(_SWEEP_SECONDS)
            for handle in list(pending):
                if lib.work_wait(handle, 0):
                    lib.work_free(handle)
                    del pending[handle]


orphans = _Orphans()


class Work:
    """One asynchronous collective or transfer. It goes on if it is dropped.

    Until it has ended, only later collectives of its group may use a collective's arrays, and
    nothing those of a transfer. `await work` gives its result().
    """

    __slots__ = ("__weakref__", "_group", "_handle", "_state", "_views", "_written", "op")

    def __init__(
        self, group: "Group", op: str, handle: int, views: object, written: Sequence[Any] | None
    ) -> None:
        self._handle = handle
        self._state = _PENDING
        self._group = group
        self._views = views
        # None if the work makes its outputs.
        self._written = written
        self.op = op

    def __del__(self, library: Any = lib, dropped: _Orphans = orphans) -> None:
        if self._state or library.work_wait(self._handle, 0):
            library.work_free(self._handle)
        else:
            dropped.works.put((self._handle, (self._views, self._group)))

    def __repr__(self) -> str:
        state = ("pending", "succeeded", "failed")[lib.work_wait(self._handle, 0)]
        return f"<muster.Work {self.op} #{self.sequence_number}, {state}>"

    def wait(self, timeout: Seconds | None = None) -> None:
        """Raises the work's Error, or StillPending if `timeout` runs out. Ctrl-C ends the wait."""
        if timeout is None:
            while not self._state:
                self._state = lib.work_wait(self._handle, SLICE)
        else:
            deadline = time.monotonic() + seconds(timeout)
            while not self.done() and (left := deadline - time.monotonic()) > 0:
                lib.work_wait(self._handle, int(min(SLICE, left * 1e9)))
        if self._state == _PENDING:
            message = (
                f"{self.op} #{self.sequence_number} is still pending after a wait of {timeout}"
            )
            raise StillPending(message, Code.DEADLINE_EXCEEDED)
        self._views = None
        if self._state == _FAILED:
            raise take_error(lib.work_error(self._handle))

    def result(self, timeout: Seconds | None = None) -> list[Any]:
        """Waits, and returns the arrays that it wrote. Those that it made are NumPy's."""
        self.wait(timeout)
        if self._written is not None:
            return list(self._written)
        return [to_numpy(view) for view in self._outputs()]

    def done(self) -> bool:
        self._state = self._state or lib.work_wait(self._handle, 0)
        return self._state != _PENDING

    def exception(self) -> Error | None:
        """None unless it has failed. Does not wait."""
        return take_error(error) if (error := lib.work_error(self._handle)) else None

    def abort(self) -> None:
        """Ends the generation on every rank, with this one at fault, unless the work has ended."""
        lib.work_abort(self._handle)

    def add_done_callback(self, callback: Callable[["Work"], object]) -> None:
        """Calls back on another thread once the work has ended. The callback may block."""

        def wait() -> None:
            lib.work_wait(self._handle, -1)

        def wait_and_call() -> None:
            wait()
            callback(self)

        if self.op in ("send", "recv") or not self._group._line.add(
            self.sequence_number, wait, lambda: callback(self)
        ):
            completers.run(wait_and_call)

    def __await__(self) -> Generator[Any, None, list[Any]]:
        import asyncio
        from concurrent.futures import Future

        if not self.done():
            ended: Future[None] = Future()
            # Cancelling the task does not cancel the work.
            ended.set_running_or_notify_cancel()
            self.add_done_callback(lambda _: ended.set_result(None))
            yield from asyncio.wrap_future(ended)
        return self.result()

    @property
    def sequence_number(self) -> int:
        """Its position in the generation. A rank's transfers count apart from its collectives."""
        return int(lib.work_sequence_number(self._handle))

    @property
    def source_rank(self) -> int | None:
        """Where the data comes from, if that is one rank and is known."""
        rank: int = lib.work_source_rank(self._handle)
        return None if rank < 0 else rank

    @property
    def duration(self) -> float | None:
        """In seconds, from when the worker took it until it ended."""
        duration: int = lib.work_duration(self._handle)
        return None if duration < 0 else duration / 1e9

    def _outputs(self) -> list[View]:
        table = ctypes.c_void_p()
        count = lib.work_outputs(self._handle, ctypes.byref(table))
        fields = words(table.value, 5 * count)
        return [
            View(fields[i], fields[i + 1], words(fields[i + 3], fields[i + 2]), (), self)
            for i in range(0, len(fields), 5)
        ]
