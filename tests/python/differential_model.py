"""What each call of torch.distributed should do, in plain NumPy, with neither torch nor Muster.

A rank's memory is a list of flat buffers, and a tensor is a strided view of one buffer. The model
runs one call at a time. It reads all the inputs of a call before it writes any output.
"""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
COMPLEX = ["complex64", "complex128"]
# For each floating-point dtype, the number of bits up to which whole numbers are exact.
PRECISION = {
    "float8_e4m3fn": 4,
    "bfloat16": 8,
    "float16": 11,
    "float32": 24,
    "float64": 53,
    "complex64": 24,
    "complex128": 53,
}
DTYPES = ["bool", *INTEGERS, *PRECISION]
# The model keeps these in float32, because NumPy lacks them. The values are their sizes in bytes.
NOT_IN_NUMPY = {"float8_e4m3fn": 1, "bfloat16": 2}


def numpy_dtype(dtype):
    return np.dtype("float32" if dtype in NOT_IN_NUMPY else dtype)


def item_size(dtype):
    return NOT_IN_NUMPY.get(dtype) or numpy_dtype(dtype).itemsize


@dataclass(frozen=True)
class View:
    buffer: int
    offset: int
    shape: tuple
    strides: tuple

    def of(self, memory):
        flat = memory[self.buffer][self.offset :]
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, self.shape, strides)

    def rows(self, first, count):
        offset = self.offset + first * self.strides[0]
        return View(self.buffer, offset, (count, *self.shape[1:]), self.strides)

    def unbind(self, dim):
        shape, strides = list(self.shape), list(self.strides)
        count, step = shape.pop(dim), strides.pop(dim)
        offsets = [self.offset + index * step for index in range(count)]
        return [View(self.buffer, offset, tuple(shape), tuple(strides)) for offset in offsets]

    def is_contiguous(self):
        return self.strides == dense_strides(self.shape)


def dense_strides(shape):
    return tuple(math.prod(max(n, 1) for n in shape[dim + 1 :]) for dim in range(len(shape)))


@dataclass
class Call:
    """One call, for all the members of its group. Lists and `root` use ranks within the group."""

    kind: str
    group: int
    members: list
    dtype: str
    op: str | None = None
    factor: float | None = None
    root: int = 0
    # For each member, the views that it reads and the views that it writes.
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    # For all_to_all_single, splits[a][b] rows go from a to b. None means equal parts.
    splits: list | None = None
    # For transfers, each message's source and destination. A source's messages are its inputs.
    routes: list = field(default_factory=list)
    tag: int = 0
    any_source: bool = False
    # Words for what is unusual about the call, such as "aliased" or "empty".
    traits: set = field(default_factory=set)
    # For each member, how it waits, and how many further calls come before it does.
    waits: list = field(default_factory=list)

    def buffers(self, member):
        return {view.buffer for view in self.inputs[member] + self.outputs[member]}


def round_to_bfloat16(values):
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def average(dtype, operands):
    count = len(operands)
    if dtype in INTEGERS:
        total = sum(x.astype(object if dtype == "int64" else np.int64) for x in operands)
        return np.sign(total) * (abs(total) // count)
    if dtype in COMPLEX:
        total = sum(operands)
        return total.real / count + 1j * (total.imag / count)
    mean = sum(x.astype(np.float64) for x in operands) / count
    return round_to_bfloat16(mean) if dtype == "bfloat16" else mean


# NumPy's integers wrap around, and its sum and product of bools are OR and AND.
COMBINE = {
    "SUM": np.add,
    "PRODUCT": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": np.bitwise_and,
    "BOR": np.bitwise_or,
    "BXOR": np.bitwise_xor,
}


def reduce(call, operands):
    if call.op == "AVG":
        return average(call.dtype, operands)
    if call.op == "PREMUL_SUM":
        return sum(operand * call.factor for operand in operands)
    return functools.reduce(COMBINE[call.op], operands)


def results(call, inputs, me):
    """The values of member `me`'s outputs. `inputs` has every member's inputs, flattened."""
    size = len(inputs)
    # A coalesced call has several tensors. This has, for each of them, its value on every member.
    tensors = list(zip(*inputs, strict=False))
    match call.kind:
        case "all_reduce" | "all_reduce_coalesced" | "sparse all_reduce" | "coalescing all_reduce":
            return [reduce(call, operands) for operands in tensors]
        case "reduce":
            return [reduce(call, tensors[0])] if me == call.root else []
        case "broadcast" | "broadcast_object_list":
            return [] if me == call.root else inputs[call.root]
        case "all_gather" | "all_gather_object" | "all_gather_coalesced":
            return [tensor for theirs in inputs for tensor in theirs]
        case "all_gather_into_tensor" | "coalescing all_gather_into_tensor":
            return [np.concatenate(parts) for parts in tensors]
        case "gather":
            return tensors[0] if me == call.root else []
        case "gather_single":
            return [np.concatenate(tensors[0])] if me == call.root else []
        case "scatter":
            return [inputs[call.root][me]]
        case "reduce_scatter":
            return [reduce(call, tensors[me])]
        case "reduce_scatter_tensor" | "coalescing reduce_scatter_tensor":
            return [np.split(reduce(call, operands), size)[me] for operands in tensors]
        case "all_to_all":
            return tensors[me]
        case "all_to_all_single":
            parts = []
            for whole, rows in zip(tensors[0], call.splits or [[1] * size] * size, strict=True):
                row_length = whole.size // max(sum(rows), 1)
                parts.append(np.split(whole, np.cumsum(rows) * row_length)[me])
            return [np.concatenate(parts)]
        case "send and recv" | "batch_isend_irecv":
            unsent = [iter(theirs) for theirs in inputs]
            messages = [(to, next(unsent[source])) for source, to in call.routes]
            return [message for to, message in messages if to == me]
        case "barrier" | "monitored_barrier":
            return []
    raise ValueError(f"the model does not know {call.kind}")


def apply(call, memories):
    """Changes the memories of the ranks as the call should."""
    inputs = [
        [view.of(memories[rank]).flatten() for view in views]
        for rank, views in zip(call.members, call.inputs, strict=True)
    ]
    for me, rank in enumerate(call.members):
        for view, values in zip(call.outputs[me], results(call, inputs, me), strict=True):
            view.of(memories[rank])[...] = values.reshape(view.shape)
