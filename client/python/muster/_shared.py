"""Memory that the worker can map, so that collectives on it copy nothing."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from muster._errors import check
from muster._finalizers import when_dropped
from muster._library import lib
from muster._views import DTYPES, View, bytes_of


def shared_bytes(size: int) -> Any:
    """Returns a zero-filled, writable buffer in shared memory."""
    handle = ctypes.c_void_p()
    owner = when_dropped(lib.buffer_free, handle)
    check(lib.buffer_allocate(min(size, 2**62), ctypes.byref(handle)))
    return bytes_of(View(lib.buffer_data(handle), DTYPES["uint8"], (size,), (), owner))


def shared_array(shape: int | Sequence[int], dtype: Any = "float32") -> Any:
    """Returns a zero-filled NumPy array in memory that the worker can map.

    Collectives use the array, and any contiguous part of it, without copying.
    """
    import numpy

    size = math.prod(numpy.broadcast_shapes(shape)) * numpy.dtype(dtype).itemsize
    return numpy.frombuffer(shared_bytes(size), dtype).reshape(shape)
