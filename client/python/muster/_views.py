"""Where an array's elements lie, as the C ABI wants to know it."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

# In the order of their numbers, which start at 1, each with the size of an element.
_DTYPES = {
    "bool": 1,
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "int32": 4,
    "uint32": 4,
    "int64": 8,
    "uint64": 8,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "float64": 8,
    "float8_e4m3fn": 1,
    "float8_e5m2": 1,
    "complex64": 8,
    "complex128": 16,
}
DTYPES = {name: number for number, name in enumerate(_DTYPES, 1)}
DTYPE_NAMES = ["", *_DTYPES]
SIZES = [0, *_DTYPES.values()]


class View(NamedTuple):
    address: int
    dtype: int
    shape: Sequence[int]
    # In elements; empty for row-major.
    strides: Sequence[int]
    # Keeps the memory alive.
    owner: object


def split_rows(view: View, rows: Sequence[int]) -> list[View]:
    if not view.shape or sum(rows) != view.shape[0] or min(rows) < 0:
        raise ValueError(f"parts of {list(rows)} rows do not make up the shape {list(view.shape)}")
    rest = view.shape[1:]
    step = (view.strides[0] if view.strides else math.prod(rest)) * SIZES[view.dtype]
    parts = []
    address = view.address
    for count in rows:
        parts.append(View(address, view.dtype, (count, *rest), view.strides, view.owner))
        address += count * step
    return parts


def split_evenly(view: View, parts: int) -> list[View]:
    if parts == 1:
        return [view]
    if not view.strides and (not view.shape or view.shape[0] % parts):
        view = view._replace(shape=(math.prod(view.shape),))
    if view.shape[0] % parts:
        raise ValueError(f"the shape {list(view.shape)} has no {parts} equal parts")
    return split_rows(view, [view.shape[0] // parts] * parts)


def view_of(array: Any, *, written: bool) -> View:
    """Takes anything with the buffer protocol, as NumPy's arrays have, or with DLPack."""
    try:
        memory = memoryview(array)
    except TypeError:
        if not hasattr(array, "__dlpack__"):
            kind = type(array).__name__
            raise TypeError(f"a {kind} is no array: it has neither a buffer nor DLPack") from None
        return _view_of_dlpack(array)
    if written and memory.readonly:
        raise ValueError("the array is read-only, and this call would write it")
    return _view_of_buffer(memory)


class _Buffer(ctypes.Structure):
    """Py_buffer, which is part of Python's stable ABI."""

    _fields_ = [("address", ctypes.c_void_p), ("rest", ctypes.c_int64 * 9)]


class _DLTensor(ctypes.Structure):
    _fields_ = [
        ("address", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("dimensions", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


def _python_function(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


_get_buffer = _python_function(
    "PyObject_GetBuffer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int
)
_release_buffer = _python_function("PyBuffer_Release", None, ctypes.c_void_p)
_open_capsule = _python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
_WITH_STRIDES = 0x18

_KINDS_BY_FORMAT = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(["Zf", "Zd"], "complex"),
    "?": "bool",
}
_KINDS_BY_DLPACK_CODE = {
    0: "int",
    1: "uint",
    2: "float",
    4: "bfloat",
    5: "complex",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}


def _dtype(kind: str | None, bits: int, described: str) -> int:
    dtype = DTYPES.get(f"{kind}{bits}") or DTYPES.get(str(kind))
    if dtype is None:
        raise TypeError(f"{described} is none of {', '.join(DTYPES)} in this machine's byte order")
    return dtype


def _view_of_buffer(memory: memoryview) -> View:
    kind = _KINDS_BY_FORMAT.get(memory.format.lstrip("@=<"))
    dtype = _dtype(kind, 8 * memory.itemsize, f"the array's format {memory.format!r}")
    strides = () if memory.c_contiguous else memory.strides or ()
    if any(stride % memory.itemsize for stride in strides):
        raise ValueError(f"the strides {strides} are no whole elements")
    # The memoryview keeps the memory where it is.
    buffer = _Buffer()
    _get_buffer(memory, ctypes.byref(buffer), _WITH_STRIDES)
    address = buffer.address or 0
    _release_buffer(ctypes.byref(buffer))
    return View(
        address,
        dtype,
        memory.shape or (),
        [stride // memory.itemsize for stride in strides],
        memory,
    )


def _view_of_dlpack(array: Any) -> View:
    if (device := array.__dlpack_device__()[0]) not in (1, 3):
        raise ValueError(f"the array is on DLPack device type {device}, not in the CPU's memory")
    # A capsule that nobody consumes frees the tensor when it goes.
    capsule = array.__dlpack__()
    tensor = _DLTensor.from_address(_open_capsule(capsule, b"dltensor"))
    kind = _KINDS_BY_DLPACK_CODE.get(tensor.code) if tensor.lanes == 1 else None
    return View(
        (tensor.address or 0) + tensor.byte_offset,
        _dtype(kind, tensor.bits, f"DLPack's type {tensor.code} of {tensor.bits} bits"),
        tensor.shape[: tensor.dimensions],
        tensor.strides[: tensor.dimensions] if tensor.strides else (),
        capsule,
    )


def bytes_of(view: View) -> Any:
    """The memory of a contiguous view as a writable buffer, which keeps the owner alive."""
    size = math.prod(view.shape) * SIZES[view.dtype]
    memory: Any = (ctypes.c_ubyte * size).from_address(view.address)
    memory.owner = view.owner
    return memory


def to_numpy(view: View) -> Any:
    """The dtypes that NumPy lacks come as unsigned integers with their bits."""
    import numpy

    name = DTYPE_NAMES[view.dtype]
    dtype = f"uint{8 * SIZES[view.dtype]}" if name.startswith(("bfloat", "float8")) else name
    return numpy.frombuffer(bytes_of(view), dtype).reshape(view.shape)
