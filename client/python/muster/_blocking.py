"""Makes blocking calls of the C ABI so that an exception such as Ctrl-C can interrupt them.

Python runs signal handlers on the main thread, and never during a call into C. So a helper thread
makes the call while the caller waits. The helpers are daemon threads, unlike those of
ThreadPoolExecutor, because a wait for an absent rank must not delay the interpreter's exit.

An exception can arrive at any line that the caller runs. Those lines therefore take no lock, and
use neither `threading.Thread` nor `Condition`, which an exception can leave locked.
"""

import _thread
import atexit
import ctypes
import logging
import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from muster._finalizers import when_dropped

T = TypeVar("T")

# How long an exception is held back, at most, so that the call can end first.
_PATIENCE_SECONDS = 2
_EXIT_PATIENCE_SECONDS = 5
_NOTHING: Any = object()


def wait_until(condition: Callable[[], object], timeout: float) -> None:
    """Waits by polling, which leaves no state to clean up if an exception interrupts the wait."""
    deadline = time.monotonic() + timeout
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)


class _Helpers:
    """A pool of helper threads. It grows to the largest number of concurrent calls."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._calls: SimpleQueue[_Call[Any]] = SimpleQueue()
        # One item for each idle thread. If an item is lost, the only effect is one extra thread.
        self._idle: list[None] = []
        # The cancellable calls. Each stays here until it has ended and, if necessary, has been
        # undone.
        self.running: set[_Call[Any]] = set()

    def start(self, call: "_Call[Any]") -> None:
        try:
            self._idle.pop()
        except IndexError:
            _thread.start_new_thread(self._serve, ())
        self._calls.put(call)

    def _serve(self) -> None:
        while True:
            self._calls.get().run()
            self._idle.append(None)

    def any_abandoned(self, subject: object = None) -> bool:
        return any(
            call.abandoned() and subject in (None, call.subject) for call in self.running.copy()
        )


_helpers = _Helpers()
atexit.register(wait_until, lambda: not _helpers.any_abandoned(), _EXIT_PATIENCE_SECONDS)


class _Call(Generic[T]):
    def __init__(
        self,
        function: Callable[[int], T],
        undo: Callable[[T], object] | None,
        subject: object,
        cancellable: bool,
    ) -> None:
        self._function = function
        self._undo = undo
        self.subject = subject
        self._cancellable = cancellable
        self._outcome: SimpleQueue[T] = SimpleQueue()
        self._errors: list[BaseException] = []
        # Both are set when the caller leaves make(), with the result or without.
        self._cancelled = ctypes.c_int64()
        self._caller_left: SimpleQueue[None] = SimpleQueue()
        self._taken: Callable[[], bool] = bool

    def abandoned(self) -> bool:
        return bool(self._cancelled.value) and not self._taken()

    def make(self) -> T:
        """Runs on the calling thread: starts the call on a helper thread and waits for it."""
        taken = _NOTHING
        self._taken = lambda: taken is not _NOTHING
        try:
            # The loop runs once, and acts as a `finally` block that cannot be interrupted. Only its
            # iterator holds the finalizers, and the interpreter drops the iterator however the loop
            # ends.
            for _ in map(id, [self._finalizers()]):
                _helpers.start(self)
                result = self._outcome.get()
                if not self._errors:
                    # No signal handler can run between the assignment and the return.
                    return (taken := result)
            raise self._errors.pop()
        except BaseException:
            # Give the cancelled call time to end before the program continues.
            wait_until(lambda: self not in _helpers.running, _PATIENCE_SECONDS)
            raise

    def _finalizers(self) -> object:
        return (
            when_dropped(setattr, self._cancelled, "value", 1),
            when_dropped(self._caller_left.put, None),
        )

    def run(self) -> None:
        """Runs on the helper thread: makes the call and delivers its outcome."""
        if self._cancellable:
            _helpers.running.add(self)
        try:
            if self.subject is not None:
                wait_until(
                    lambda: self._cancelled.value or not _helpers.any_abandoned(self.subject),
                    float("inf"),
                )
            if not self._cancelled.value:
                self._deliver(self._function(ctypes.addressof(self._cancelled)))
        except BaseException as error:
            self._errors.append(error)
            self._outcome.put(_NOTHING)
        _helpers.running.discard(self)

    def _deliver(self, result: T) -> None:
        self._outcome.put(result)
        if self._undo is not None:
            self._caller_left.get()
            try:
                if not self._taken():
                    self._undo(result)
            except Exception as error:
                logging.getLogger("muster").error(
                    "An interrupted call on %s could not be undone: %s", self.subject, error
                )


def interruptibly(function: Callable[[int], T], *, cancellable: bool = True) -> T:
    """Returns what `function` returns, unless an exception such as Ctrl-C ends the wait.

    `function` gets the address of a flag that the exception sets, or 0 if no signal can interrupt
    this thread. If `function` ignores the flag, pass `cancellable=False`.
    """
    if threading.get_ident() != threading.main_thread().ident:
        return function(0)
    return _Call(function, None, None, cancellable).make()


def all_or_nothing(function: Callable[[int], T], undo: Callable[[T], object], subject: str) -> T:
    """Like interruptibly(), but the result is never lost: it is returned or passed to `undo`.

    A call starts only after the interrupted ones with the same `subject` have been undone. The
    caller must return the result in the same statement, so that no exception can arrive in between.
    """
    return _Call(function, undo, subject, True).make()
