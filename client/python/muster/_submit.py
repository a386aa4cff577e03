"""Turns a call into the C ABI's structs."""

import os
import struct
import sys
from array import array
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import NamedTuple

from muster._library import c_text
from muster._stacks import is_users_file
from muster._views import View

REDUCE_OPS = {
    name: number
    for number, name in enumerate(
        ["sum", "avg", "product", "min", "max", "band", "bor", "bxor", "premul_sum"], 1
    )
}

_CALL = struct.Struct("14q")
_ARGUMENT = struct.Struct("qd")
_NO_ARGUMENTS = array("q")
_PACKAGE = os.path.dirname(__file__) + os.sep


def caller() -> FrameType:
    """The nearest frame of the user's own code, or else the nearest one outside Muster."""
    frame = sys._getframe(2)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    own: FrameType | None = frame
    while own is not None and not is_users_file(own.f_code.co_filename):
        own = own.f_back
    return own or frame


class Call(NamedTuple):
    packed: bytes
    # What `packed` points to.
    parts: object


def _pack_arguments(arguments: Mapping[str, float], texts: list[tuple[int, bytes]]) -> "array[int]":
    """Adds the arguments' names to `texts`, which keeps them alive."""
    packed = array("q")
    for key, value in arguments.items():
        if isinstance(value, int) and abs(value) > 2**53:
            raise ValueError(f"{key} is {value}; it must be from -2^53 to 2^53")
        texts.append(c_text(key))
        packed.frombytes(_ARGUMENT.pack(texts[-1][0], value))
    return packed


def pack(
    op: str,
    inputs: Sequence[View],
    outputs: Sequence[View],
    arguments: Mapping[str, float] | None,
    reduce_op: int,
    wire_dtype: int,
    timeout: int,
    name: str | None,
    frame: FrameType,
) -> Call:
    views = (*inputs, *outputs)
    shapes: list[int] = []
    for view in views:
        shapes += view.shape
        shapes += view.strides
    numbers = array("q", shapes)
    at = numbers.buffer_info()[0]
    fields: list[int] = []
    for address, dtype, shape, strides, _ in views:
        after = at + 8 * len(shape)
        fields += (address, dtype, len(shape), at, after if strides else 0)
        at = after + 8 * len(strides)
    tensors = array("q", fields)
    first = tensors.buffer_info()[0]

    texts = [c_text(op), c_text(name), c_text(frame.f_code.co_filename)]
    packed = _pack_arguments(arguments, texts) if arguments else _NO_ARGUMENTS
    call = _CALL.pack(
        _CALL.size,
        texts[0][0],
        first,
        len(inputs),
        first + 40 * len(inputs),
        len(outputs),
        packed.buffer_info()[0],
        len(packed) // 2,
        reduce_op,
        wire_dtype,
        timeout,
        texts[1][0],
        texts[2][0],
        frame.f_lineno or 0,
    )
    return Call(call, (tensors, numbers, texts, packed))
