"""Handles works as they end: runs their callbacks, and releases the arrays of dropped works."""

import collections
import contextlib
import ctypes
import itertools
import os
import threading
import traceback
from collections.abc import Callable

from muster._blocking import interruptibly, wait_until
from muster._errors import check
from muster._finalizers import when_dropped
from muster._library import lib

# Up to this many callbacks get a thread at once.
_PROMPT_THREADS = 8
# Beyond that, a thread is added only when no callback has ended for this long. The callbacks are
# then blocked, and may be waiting for one that is still in the queue.
_STALL_SECONDS = 0.005
_MAX_RUNNING = 256


class _Callback:
    """A user's callback and its ticket, which orders the collectives that the callback starts."""

    def __init__(self, function: Callable[[], object]) -> None:
        self._function = function
        self.ticket = ctypes.c_void_p()
        self._owner = when_dropped(lib.ticket_free, self.ticket)

    def call(self) -> None:
        lib.ticket_begin(self.ticket)
        try:
            self._function()
        except BaseException:
            traceback.print_exc()
        lib.ticket_end(self.ticket)
        # This may free a group, which should happen while the callback counts as running.
        del self._function


class _Completions:
    """The process's completion queue, and the threads that take tags out of it."""

    def __init__(self) -> None:
        self.tags = itertools.count()
        # The objects that pending works must keep alive, by tag. An entry is made before its work
        # is submitted, and is removed only when the work is known to have ended.
        self.kept: dict[int, object] = {}
        self.queue = ctypes.c_void_p()
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        # A forked child cannot use its parent's queue, and every Work needs one.
        if self.queue:
            self._create_queue()
        self._listeners: dict[int, Callable[[], object]] = {}
        # The callbacks that have not started. Whoever removes one must end its ticket.
        self._callbacks: dict[int, _Callback] = {}
        # The tags of callbacks that are ready but must wait because _MAX_RUNNING others are
        # running, oldest first.
        self._deferred: collections.OrderedDict[int, None] = collections.OrderedDict()
        self._running: set[int] = set()
        self._callback_ended = threading.Condition()
        self._threads = 0

    def start(self) -> None:
        """Must be called on a thread that signals do not interrupt."""
        with self._callback_ended:
            if not self.queue:
                self._create_queue()
            if not self._threads:
                self._add_thread()

    def call_after(self, work: ctypes.c_void_p, function: Callable[[], object]) -> None:
        """Calls `function` once the work has ended. It may block, and may start collectives."""
        tag = self._new_tag()
        callback = _Callback(function)
        try:
            self._callbacks[tag] = callback
            check(lib.ticket_take(work, tag, ctypes.byref(callback.ticket)))
            lib.completions_add(self.queue, work, tag)
        except BaseException:
            # The traceback keeps the ticket alive, so end it here or it would block later
            # callbacks.
            if self._callbacks.pop(tag, None) and callback.ticket:
                lib.ticket_end(callback.ticket)
            raise

    def notify_after(self, work: ctypes.c_void_p, listener: Callable[[], object]) -> None:
        """Calls `listener` once the work has ended, without delaying any callback.

        `listener` must not block, raise or call a group.
        """
        tag = self._new_tag()
        try:
            self._listeners[tag] = listener
            lib.completions_add(self.queue, work, tag)
        except BaseException:
            self._listeners.pop(tag, None)
            raise

    def drain(self, timeout: float) -> None:
        """Waits until all callbacks have run."""
        wait_until(lambda: not (self._listeners or self._callbacks or self._running), timeout)

    def _new_tag(self) -> int:
        if not self._threads:
            interruptibly(lambda _: self.start())
        return next(self.tags)

    def _create_queue(self) -> None:
        queue = ctypes.c_void_p()
        check(lib.completions_create(ctypes.byref(queue)))
        self.queue = queue

    def _add_thread(self) -> None:
        threading.Thread(target=self._serve, name="muster", daemon=True).start()
        self._threads += 1

    def _serve(self) -> None:
        tag = ctypes.c_int64()
        # If a callback forks, the old queue returns nothing in the child, and this thread ends.
        queue = self.queue
        while lib.completions_next(queue, -1, ctypes.byref(tag)):
            self.kept.pop(tag.value, None)
            if tag.value in self._callbacks:
                self._run(tag.value)
            elif tag.value in self._listeners:
                self._notify(tag.value)

    def _notify(self, tag: int) -> None:
        if listener := self._listeners.pop(tag, None):
            listener()

    def _run(self, first: int) -> None:
        """Runs this callback unless it must be deferred, and then deferred ones."""
        tag = first if self._admit(first) else None
        while tag is not None:
            if callback := self._callbacks.pop(tag, None):
                callback.call()
            with self._callback_ended:
                tag_in_turn = lib.ticket_first_tag(callback.ticket) if callback else -1
                self._running.discard(tag)
                tag = self._take_deferred(tag_in_turn)
                if tag is None:
                    self._callback_ended.notify_all()

    def _admit(self, tag: int) -> bool:
        with self._callback_ended:
            # All running callbacks may be waiting for the one that has its turn.
            if len(self._running) >= _MAX_RUNNING and not self._has_turn(tag):
                self._deferred[tag] = None
                return False
            self._running.add(tag)
            # This callback may block, so another thread must be free to read the queue.
            if len(self._running) == self._threads and (
                self._threads <= _PROMPT_THREADS or not self._callback_ended.wait(_STALL_SECONDS)
            ):
                # If the system allows no more threads, the callbacks share the existing ones.
                with contextlib.suppress(RuntimeError):
                    self._add_thread()
            return True

    def _has_turn(self, tag: int) -> bool:
        callback = self._callbacks.get(tag)
        return callback is not None and lib.ticket_first_tag(callback.ticket) == tag

    def _take_deferred(self, tag_in_turn: int) -> int | None:
        if tag_in_turn in self._deferred:
            tag = tag_in_turn
        elif self._deferred and len(self._running) < _MAX_RUNNING:
            tag = next(iter(self._deferred))
        else:
            return None
        del self._deferred[tag]
        self._running.add(tag)
        return tag


completions = _Completions()
