"""Tells the adapter when the program adds a callback to a future. See client/torch/call_order.h.

The collectives that callbacks start must have the order in which the callbacks were added, but
PyTorch does not record that order. The wrappers here do not change when or where a callback runs.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch


def report_callbacks() -> None:
    for name in ("then", "add_done_callback"):
        setattr(torch._C.Future, name, _reporting(getattr(torch._C.Future, name)))


def _reporting(add: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(add)
    def reporting(future: Any, callback: Any) -> Any:
        if not callable(callback):
            return add(future, callback)
        number = torch.ops.muster.add_callback()

        def in_its_place(done: Any) -> Any:
            torch.ops.muster.enter_callback(number)
            try:
                return callback(done)
            finally:
                torch.ops.muster.leave_callback()

        if not future.done():
            # The program may drop a future that it never completes.
            finalizer = weakref.finalize(in_its_place, torch.ops.muster.drop_callback, number)
            finalizer.atexit = False  # type: ignore[misc]
        return add(future, in_its_place)

    return reporting
