"""Clean-up that no exception can interrupt.

A signal handler can raise between any two lines of Python, even inside a `finally` block or a
`__del__` method. So the clean-up that memory safety depends on is done by C functions, which the
interpreter calls when it drops an object.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any


def python_function(name: str, *types: Any) -> Any:
    """Returns a function of Python's C API. `types` has its result and parameter types."""
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_hide_from_cycle_collector = python_function("PyObject_GC_UnTrack", None, ctypes.py_object)


class Finalizer:
    """An object that calls the function in its `__del__` when dropped, without running Python."""

    __slots__ = ("__del__", "__weakref__")
    __del__: Callable[[], object]


def when_dropped(function: Callable[..., object], *arguments: object) -> Finalizer:
    """Returns an object that calls the C function `function` when the object is dropped.

    To own a handle of the C ABI, pass its `_free` and an empty `c_void_p`, and only then let the
    library fill that in. The handle is then freed exactly once, wherever an exception arrives.
    """
    finalizer = Finalizer()
    # The collector runs the finalizers of a cycle in any order. A handle would be freed while the
    # `__del__` of a user's object can still use it.
    _hide_from_cycle_collector(finalizer)
    finalizer.__del__ = functools.partial(function, *arguments)
    return finalizer
