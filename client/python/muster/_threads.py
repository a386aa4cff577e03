"""The threads that wait in Python's place.

They are daemons, which ThreadPoolExecutor's are not: a wait for an absent rank must not hold up
the interpreter's exit. And there are as many as are needed, since a callback may wait for another.
"""

import os
import queue
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
Task = Callable[[], object]


class Pool:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._threads = 0
        self._busy = 0

    def run(self, task: Task) -> None:
        with self._changed:
            if self._busy == self._threads:
                threading.Thread(target=self._serve, name="muster", daemon=True).start()
                self._threads += 1
            self._busy += 1
        self._tasks.put(task)

    def drain(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._busy == 0, timeout)

    def _serve(self) -> None:
        while True:
            try:
                self._tasks.get()()
            except BaseException:
                traceback.print_exc()
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()


# For works and their callbacks, and for other calls that block.
completers = Pool()
_callers = Pool()


class Line:
    """Waits that end in order take one thread between them, and each callback then its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[tuple[int, Task, Task]] = deque()

    def add(self, position: int, wait: Task, callback: Task) -> bool:
        """Refuses a wait that could end before those in the line."""
        with self._lock:
            if self._waiting and position < self._waiting[-1][0]:
                return False
            self._waiting.append((position, wait, callback))
            if len(self._waiting) == 1:
                completers.run(self._serve)
        return True

    def _serve(self) -> None:
        _, wait, callback = self._waiting[0]
        wait()
        with self._lock:
            self._waiting.popleft()
            if self._waiting:
                completers.run(self._serve)
        callback()


def start(function: Callable[[], T]) -> Future[T]:
    """Calls `function` on another thread. Ctrl-C ends a wait for the future, not the call."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    _callers.run(run)
    return future


def interruptibly(function: Callable[[], T]) -> T:
    if threading.current_thread() is not threading.main_thread():
        return function()
    return start(function).result()
