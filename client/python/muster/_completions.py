"""Acts on works as they end: runs their callbacks, and releases the arrays of dropped ones."""

import contextlib
import ctypes
import itertools
import os
import threading
import traceback
from collections.abc import Callable

from muster._blocking import interruptibly, wait_until
from muster._errors import check
from muster._library import lib

# Up to this many callbacks get a thread at once.
_PROMPT_THREADS = 8
# Beyond that, a thread is added only when no callback has ended for this long. The callbacks are
# then blocked, and may be waiting for one that is still in the queue.
_STALL_SECONDS = 0.005
_MAX_THREADS = 256


class _Completions:
    """The process's completion queue, and the threads that take tags out of it."""

    def __init__(self) -> None:
        self.tags = itertools.count()
        # By tag, what pending works need to stay alive. An entry is made before its work is
        # submitted, and is removed only when the work is known to have ended.
        self.kept: dict[int, object] = {}
        self.queue = ctypes.c_void_p()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # A forked child cannot use its parent's queue, and every Work needs one.
        if self.queue:
            self._create_queue()
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._callback_ended = threading.Condition()
        self._threads = 0
        self._busy = 0

    def start(self) -> None:
        """Must be called on a thread that signals do not interrupt."""
        with self._callback_ended:
            if not self.queue:
                self._create_queue()
            if not self._threads:
                self._add_thread()

    def call_after(self, work: ctypes.c_void_p, callback: Callable[[], object]) -> None:
        if not self._threads:
            interruptibly(lambda _: self.start())
        tag = next(self.tags)
        try:
            self._callbacks[tag] = callback
            lib.completions_add(self.queue, work, tag)
        except BaseException:
            self._callbacks.pop(tag, None)
            raise

    def drain(self, timeout: float) -> None:
        """Waits until all callbacks have run."""
        wait_until(lambda: not self._callbacks, timeout)

    def _create_queue(self) -> None:
        queue = ctypes.c_void_p()
        check(lib.completions_create(ctypes.byref(queue)))
        self.queue = queue

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve, name="muster", daemon=True).start()
        self._threads += 1

    def _serve(self) -> None:
        tag = ctypes.c_int64()
        # In the child of a callback that has forked, the queue gives nothing and the thread ends.
        queue = self.queue
        while lib.completions_next(queue, -1, ctypes.byref(tag)):
            self.kept.pop(tag.value, None)
            if tag.value in self._callbacks:
                self._run(tag.value)

    def _run(self, tag: int) -> None:
        with self._callback_ended:
            self._busy += 1
            # This callback may block, so another thread must be there to look at the queue.
            if self._busy == self._threads < _MAX_THREADS and (
                self._threads <= _PROMPT_THREADS or not self._callback_ended.wait(_STALL_SECONDS)
            ):
                # At the system's limit, the callbacks share the threads that there are.
                with contextlib.suppress(RuntimeError):
                    self._add_thread()
        try:
            if callback := self._callbacks.get(tag):
                callback()
        except BaseException:
            traceback.print_exc()
        self._callbacks.pop(tag, None)
        with self._callback_ended:
            self._busy -= 1
            self._callback_ended.notify_all()


completions = _Completions()
