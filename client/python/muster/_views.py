"""Describes the memory of Python arrays in the form that the C ABI needs."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from muster._finalizers import python_function, when_dropped

# The dtypes and their element sizes, in the order of their numbers in the C ABI, which start at 1.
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
_READ_ONLY = "the array is read-only, and this call would write it; pass a writable copy"


class View(NamedTuple):
    address: int
    dtype: int
    shape: Sequence[int]
    # In elements; empty for row-major.
    strides: Sequence[int]
    # Keeps the memory alive.
    owner: object


def split_evenly(view: View, parts: int) -> list[View]:
    if parts == 1:
        return [view]
    if not view.strides and (not view.shape or view.shape[0] % parts):
        view = view._replace(shape=(math.prod(view.shape),))
    if view.shape[0] % parts:
        raise ValueError(f"cannot split the shape {list(view.shape)} into {parts} equal parts")
    rows, *rest = view.shape[0] // parts, *view.shape[1:]
    step = rows * (view.strides[0] if view.strides else math.prod(rest)) * SIZES[view.dtype]
    return [
        view._replace(address=view.address + i * step, shape=(rows, *rest)) for i in range(parts)
    ]


def view_of(array: Any, *, written: bool) -> View:
    """Takes anything with the buffer protocol, as NumPy's arrays have, or with DLPack."""
    try:
        memory = memoryview(array)
    except TypeError:
        if not hasattr(array, "__dlpack__"):
            kind = type(array).__name__
            raise TypeError(f"expected a buffer or DLPack object, got {kind}") from None
        return _view_of_dlpack(array, written)
    if written and memory.readonly:
        raise ValueError(_READ_ONLY)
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


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = [
        ("major_version", ctypes.c_uint32),
        ("minor_version", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    ]


_DLPACK_READ_ONLY = 1
_DLPACK_IS_COPIED = 2

_get_buffer = python_function(
    "PyObject_GetBuffer", ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int
)
_release_buffer = python_function("PyBuffer_Release", None, ctypes.c_void_p)
_open_capsule = python_function(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
_capsule_has_name = python_function(
    "PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p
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
        raise TypeError(
            f"{described} is not supported; it must be one of {', '.join(DTYPES)}, "
            "in this machine's byte order"
        )
    return dtype


@functools.cache
def _dtype_of_format(format: str, itemsize: int) -> int:
    kind = _KINDS_BY_FORMAT.get(format.lstrip("@=<"))
    return _dtype(kind, 8 * itemsize, f"the array's format {format!r}")


def _address_of_buffer(memory: memoryview) -> int:
    """Returns the buffer's address, which is valid for as long as the memoryview is alive."""
    # This way takes a third of the time of the general one.
    if memory.c_contiguous and memory.nbytes and not memory.readonly:
        return ctypes.addressof(ctypes.c_char.from_buffer(memory))
    buffer = _Buffer()
    _owner = when_dropped(_release_buffer, ctypes.byref(buffer))
    _get_buffer(memory, ctypes.byref(buffer), _WITH_STRIDES)
    return buffer.address or 0


def _view_of_buffer(memory: memoryview) -> View:
    dtype = _dtype_of_format(memory.format, memory.itemsize)
    strides: Sequence[int] = () if memory.c_contiguous else memory.strides or ()
    if strides:
        if any(stride % memory.itemsize for stride in strides):
            raise ValueError(f"the strides {strides} are not multiples of the element size")
        strides = [stride // memory.itemsize for stride in strides]
    return View(_address_of_buffer(memory), dtype, memory.shape or (), strides, memory)


def _export(array: Any, written: bool) -> tuple[object, _DLTensor]:
    """Returns a DLPack capsule and its tensor. Dropping the capsule frees the tensor."""
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__()
    kind = type(array).__name__
    if not _capsule_has_name(capsule, b"dltensor_versioned"):
        # Before version 1, DLPack had no read-only flag, and libraries export immutable arrays too.
        if written and not hasattr(array, "__setitem__"):
            raise ValueError(
                f"this call would write a {kind}, which may be read-only: it takes no item "
                "assignment, and its DLPack is older than version 1; pass a writable array"
            )
        return capsule, _DLTensor.from_address(_open_capsule(capsule, b"dltensor"))
    managed = _DLManagedTensorVersioned.from_address(_open_capsule(capsule, b"dltensor_versioned"))
    if managed.major_version != 1:
        raise ValueError(f"the {kind} has DLPack version {managed.major_version}; Muster reads 1")
    if written and managed.flags & _DLPACK_READ_ONLY:
        raise ValueError(_READ_ONLY)
    if written and managed.flags & _DLPACK_IS_COPIED:
        raise ValueError(
            f"the {kind} exports a copy of itself, so this call's result would not reach it; "
            "pass an array that exports its own memory"
        )
    return capsule, managed.tensor


def _view_of_dlpack(array: Any, written: bool) -> View:
    if (device := array.__dlpack_device__()[0]) not in (1, 3):
        raise ValueError(f"the array is on DLPack device type {device}, not in the CPU's memory")
    # DLPack cannot express PyTorch's lazy negation and conjugation, and PyTorch exports a negated
    # view anyway.
    if any(getattr(array, mark, bool)() for mark in ("is_neg", "is_conj")):
        raise ValueError(
            "the tensor is a negated or conjugated view, so its memory does not hold its values; "
            "pass tensor.resolve_conj().resolve_neg()"
        )
    capsule, tensor = _export(array, written)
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
    """Wraps a view in a NumPy array. Dtypes that NumPy lacks become raw unsigned integers."""
    import numpy

    name = DTYPE_NAMES[view.dtype]
    dtype = f"uint{8 * SIZES[view.dtype]}" if name.startswith(("bfloat", "float8")) else name
    return numpy.frombuffer(bytes_of(view), dtype).reshape(view.shape)
