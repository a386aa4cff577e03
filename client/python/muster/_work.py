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
    """A handle to one asynchronous collective or transfer.

    If the handle is dropped, the work continues and keeps its arrays alive.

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
        # None if the work allocates its outputs.
        self._written = written
        self.op = op
        # The arrays are also referenced outside this object, which may be dropped at any moment.
        # When it is dropped, it tells the completion queue to release the arrays as soon as the
        # work has ended.
        self._tag = tag = next(completions.tags)
        self.__del__ = partial(lib.completions_add, completions.queue, handle, tag)
        self._kept = completions.kept[tag] = [group, views]

    def __repr__(self) -> str:
        state = ("pending", "succeeded", "failed")[lib.work_wait(self._handle, 0)]
        return f"<muster.Work {self.op} #{self.sequence_number}, {state}>"

    def wait(self, timeout: Seconds | None = None) -> None:
        """Waits for the work to end. Ctrl-C interrupts the wait.

        Raises the work's Error if it fails, or StillPending if `timeout` expires first.
        """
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
        # There is nothing left to release, so use a C function that has no effect.
        self.__del__ = int
        if self._state == _FAILED:
            raise take_error(lib.work_error(self._handle))

    def result(self, timeout: Seconds | None = None) -> list[Any]:
        """Waits, and returns the arrays that the work wrote.

        Outputs that the work allocated are returned as NumPy arrays.
        """
        self.wait(timeout)
        if self._written is not None:
            return list(self._written)
        return [to_numpy(view) for view in self._outputs()]

    def done(self) -> bool:
        self._state = self._state or lib.work_wait(self._handle, 0)
        return self._state != _PENDING

    def exception(self) -> Error | None:
        """Returns the work's Error, or None if it has not failed. Does not wait."""
        return take_error(error) if (error := lib.work_error(self._handle)) else None

    def abort(self) -> None:
        """Ends the generation with this rank at fault, unless the work has already ended."""
        lib.work_abort(self._handle)

    def add_done_callback(self, callback: Callable[["Work"], object]) -> None:
        """Calls `callback` with this work, on another thread, once the work has ended.

        The callback may block. Up to 256 callbacks run at a time, and further ones wait.

        A collective that the callback starts is matched only with collectives of the other ranks'
        callbacks, in the order in which the callbacks were added. Starting it waits until all
        earlier callbacks have returned.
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
        """The work's position in the generation. Transfers and collectives are numbered apart."""
        return int(lib.work_sequence_number(self._handle))

    @property
    def source_rank(self) -> int | None:
        """The rank that the data comes from, or None if it is unknown or not a single rank."""
        rank: int = lib.work_source_rank(self._handle)
        return None if rank < 0 else rank

    @property
    def duration(self) -> float | None:
        """The seconds from when the worker accepted the work until it ended. None if pending."""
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
