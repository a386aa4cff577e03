"""Memory that the worker can map, so that collectives on it copy nothing."""

import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any

from muster._errors import check
from muster._library import lib
from muster._views import DTYPES, View, bytes_of


class _Allocation:
    """It lives as long as an array on its memory does."""


_by_address: weakref.WeakValueDictionary[int, _Allocation] = weakref.WeakValueDictionary()


def shared_bytes(size: int) -> Any:
    """A zeroed, writable buffer."""
    handle = ctypes.c_void_p()
    check(lib.buffer_allocate(min(size, 2**62), ctypes.byref(handle)))
    address = lib.buffer_data(handle)
    allocation = _by_address[address] = _Allocation()
    weakref.finalize(allocation, lib.buffer_free, handle).atexit = False  # type: ignore[misc]
    return bytes_of(View(address, DTYPES["uint8"], (size,), (), allocation))


def starts_shared_bytes(address: int) -> bool:
    return address in _by_address


def shared_array(shape: int | Sequence[int], dtype: Any = "float32") -> Any:
    """A zeroed NumPy array. Collectives use it, and any contiguous part of it, where it lies."""
    import numpy

    size = math.prod(numpy.broadcast_shapes(shape)) * numpy.dtype(dtype).itemsize
    return numpy.frombuffer(shared_bytes(size), dtype).reshape(shape)
