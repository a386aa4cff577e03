import contextlib
import ctypes
import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from muster._completions import completions
from muster._errors import Code, Error, StillPending, check, take_error
from muster._finalizers import Finalizer, when_dropped
from muster._library import Seconds, lib, seconds, words
from muster._views import View, to_numpy

if TYPE_CHECKING:
    from muster._group import Group

_PENDING, _SUCCEEDED, _FAILED = range(3)
# How soon a wait notices a signal, in nanoseconds.
SLICE = 100_000_000


class Work(Finalizer):
    """One asynchronous collective or transfer. If it is dropped, it goes on and keeps its arrays.

    Works that share memory take effect in the order in which they were submitted. The program
    itself can read an output or change an input once the work has ended. `await work` gives its
    result().
    """

    __slots__ = ("_group", "_handle", "_kept", "_owner", "_state", "_tag", "_written", "op")

    def __init__(
        self, group: "Group", op: str, views: object, written: Sequence[Any] | None
    ) -> None:
        """Prepares a work. The caller then submits it, which fills in `_handle`."""
        self._handle = handle = ctypes.c_void_p()
        self._owner = when_dropped(lib.work_free, handle)
        self._state = _PENDING
        self._group = group
        # None if the work makes its outputs.
        self._written = written
        self.op = op
        # The arrays are kept apart from this object, which may go at any moment. When it goes, the
        # completion queue is told to release them as soon as the work has ended.
        self._tag = tag = next(completions.tags)
        self.__del__ = partial(lib.completions_add, completions.queue, handle, tag)
        self._kept = completions.kept[tag] = [group, views]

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
        completions.kept.pop(self._tag, None)
        self._kept = []
        # There is nothing left to release, so any function of C that does nothing will serve.
        self.__del__ = int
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
        """Calls back on another thread once the work has ended.

        The callback may block. Up to 256 callbacks run at a time, and further ones wait.

        A collective that it starts matches only those of the other ranks' callbacks, in the order
        in which the callbacks were added. That call first waits until earlier callbacks have
        returned.
        """
        completions.call_after(self._handle, partial(callback, self))

    def __await__(self) -> Generator[Any, None, list[Any]]:
        import asyncio

        if not self.done():
            loop = asyncio.get_running_loop()
            ended = asyncio.Event()

            def wake() -> None:
                # Cancelling the task does not cancel the work, so the loop may be closed by now.
                with contextlib.suppress(RuntimeError):
                    loop.call_soon_threadsafe(ended.set)

            completions.notify_after(self._handle, wake)
            yield from ended.wait().__await__()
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
        table, count = ctypes.c_void_p(), ctypes.c_int64()
        check(lib.work_result(self._handle, ctypes.byref(table), ctypes.byref(count)))
        fields = words(table.value, 5 * count.value)
        return [
            View(fields[i], fields[i + 1], words(fields[i + 3], fields[i + 2]), (), self)
            for i in range(0, len(fields), 5)
        ]
