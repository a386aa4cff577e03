"""Makes a random program of torch.distributed calls from a seed, with the results it should give.

Later calls often reuse the buffers of earlier ones, so that the order of the calls matters. Floats
are reduced only if they are whole numbers that are small enough for the result to be exact. The
order of the operands then makes no difference, and results can be compared without a tolerance.
"""

import math
import random

import numpy as np

import differential_model as model
from differential_model import COMPLEX, INTEGERS, PRECISION, Call, View, dense_strides

REDUCTIONS = [
    "all_reduce",
    "all_reduce_coalesced",
    "coalescing all_reduce",
    "sparse all_reduce",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "coalescing reduce_scatter_tensor",
]
TRANSFERS = ["send and recv", "batch_isend_irecv"]
KINDS = [
    *REDUCTIONS,
    *TRANSFERS,
    "broadcast",
    "broadcast_object_list",
    "all_gather",
    "all_gather_object",
    "all_gather_coalesced",
    "all_gather_into_tensor",
    "coalescing all_gather_into_tensor",
    "gather",
    "gather_single",
    "scatter",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "monitored_barrier",
]
WAITS = ["blocking", "wait", "poll", "future", "callback"]
MAX_RANKS = 4
# Unused elements at the end of each buffer, in which a write past a view's end shows.
MARGIN = 3


def ops_for(dtype):
    ordered, bitwise = ["SUM", "PRODUCT", "MIN", "MAX"], ["BAND", "BOR", "BXOR"]
    if dtype == "bool":
        return ordered + bitwise
    if dtype in INTEGERS:
        return [*ordered, *bitwise, "AVG"]
    return [*(["SUM"] if dtype in COMPLEX else ordered), "AVG", "PREMUL_SUM"]


def largest_exact_operand(dtype, op):
    bits = PRECISION[dtype]
    return 2 ** (bits // MAX_RANKS) if op == "PRODUCT" else 2**bits // MAX_RANKS


class Program:
    """The calls of `size` ranks.

    groups:   The members of each group. The first is the world.
    buffers:  For each rank, the dtype and the first contents of each of its buffers.
    expected: For each call, by rank and buffer, the contents that the call should leave.
    """

    def __init__(self, seed, size, length=40):
        self.seed = seed
        self._random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        world = list(range(size))
        sizes = [self._random.randint(2, size), self._random.randint(1, size)]
        self.groups = [world, *(sorted(self._random.sample(world, n)) for n in sizes)]
        self.buffers = [[] for _ in world]
        self._memories = [[] for _ in world]
        # With few dtypes in a program, more of its calls can share buffers.
        self._dtypes = self._random.sample(model.DTYPES, 3)
        self.calls, self.expected = [], []
        for _ in range(length):
            self._add_call()

    def _chance(self, probability):
        return self._random.random() < probability

    def _add_call(self):
        choose = self._random.choice
        group = choose([0, 0, 1, 2])
        members = self.groups[group]
        kind = choose([k for k in KINDS if len(members) > 1 or k not in TRANSFERS])
        call = self._call = Call(kind, group, members, choose(self._dtypes))
        call.root = self._random.randrange(len(members))
        # Too few values of float8 have exact sums, and torch cannot unpickle it.
        if call.dtype == "float8_e4m3fn" and (kind in REDUCTIONS or "object" in kind):
            call.dtype = "float32"
        if kind == "sparse all_reduce":
            call.dtype, call.op = choose(["float32", "float64", "int64"]), "SUM"
        elif kind in REDUCTIONS:
            call.op = choose(ops_for(call.dtype))
            call.factor = choose([0.5, -2.0]) if call.op == "PREMUL_SUM" else None
        call.waits = [(choose(WAITS), choose([0, 1, 2, 4, 8])) for _ in members]
        # Half of the calls have only contiguous tensors, which stock Gloo should get right.
        self._plain = self._chance(0.5)
        self._taken = [set() for _ in members]
        tensors = self._choose_tensors()
        for me in range(len(members)):
            inputs, outputs = tensors(me)
            call.inputs.append(inputs)
            call.outputs.append(outputs)
            if not all(view.is_contiguous() for view in inputs + outputs):
                call.traits.add("not contiguous")
            if any(0 in view.shape for view in inputs + outputs):
                call.traits.add("empty")

        model.apply(call, self._memories)
        self.calls.append(call)
        self.expected.append(
            {
                (rank, buffer): self._memories[rank][buffer].copy()
                for me, rank in enumerate(members)
                for buffer in call.buffers(me)
            }
        )

    def _shape(self, scalar=True):
        between = self._random.randint
        size = self._random.choices(
            ["scalar", "empty", "small", "medium", "large"], [6, 4, 50, 6, 2]
        )
        if size == ["scalar"] and scalar:
            self._call.traits.add("scalar")
            return ()
        if size == ["empty"]:
            return self._random.choice([(0,), (0, 3), (2, 0)])
        if size == ["medium"]:
            return between(1, 40), between(100, 500)
        if size == ["large"]:
            self._call.traits.add("above 1 MiB")
            rows = between(1, 9)
            return rows, 2**20 // model.item_size(self._call.dtype) // rows + between(1, 999)
        return tuple(between(1, 5) for _ in range(between(1, 3)))

    def _values(self, length):
        dtype, op = self._call.dtype, self._call.op
        if dtype == "bool":
            return self._numbers.integers(0, 2, length, dtype=bool)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            values = self._numbers.integers(limits.min, limits.max, length, dtype, endpoint=True)
        else:
            limit = largest_exact_operand(dtype, op)
            if op not in (None, "PRODUCT"):
                # This leaves room to reduce the result again.
                limit //= MAX_RANKS
            parts = self._numbers.integers(-limit, limit, (1 + (dtype in COMPLEX), length))
            values = parts[0] + 1j * parts[1] if dtype in COMPLEX else parts[0]
        if self._call.kind == "sparse all_reduce":
            values *= self._numbers.random(length) < 0.3
        return values.astype(model.numpy_dtype(dtype))

    def _is_exact(self, values):
        dtype, op = self._call.dtype, self._call.op
        if dtype not in PRECISION or op in (None, "MIN", "MAX"):
            return True
        whole = (values == np.round(values)).all()
        return whole and abs(values).max() <= largest_exact_operand(dtype, op)

    def _buffer(self, me, length):
        """A buffer that the call does not use yet. It is one of the latest if possible, or new."""
        rank, dtype = self._call.members[me], self._call.dtype
        buffers, memory = self.buffers[rank], self._memories[rank]
        fitting = [
            index
            for index in range(len(buffers))[-12:]
            if buffers[index][0] == dtype
            and index not in self._taken[me]
            and length <= len(memory[index]) <= 4 * length + 200
            and self._is_exact(memory[index])
        ]
        if fitting and self._chance(0.7):
            index = fitting[-1]
        else:
            index = len(buffers)
            buffers.append((dtype, self._values(length + self._random.choice([0, 100]))))
            memory.append(buffers[index][1].copy())
        self._taken[me].add(index)
        return index

    def _view(self, me, shape, read_only=False, layout=None):
        layouts = ["contiguous", "strided", "padded", "transposed"] + ["expanded"] * read_only
        layout = layout or ("contiguous" if self._plain else self._random.choice(layouts))
        strides = dense_strides(shape)
        if layout == "strided":
            step = self._random.randint(2, 3)
            strides = tuple(stride * step for stride in strides)
        elif layout == "padded" and shape:
            strides = dense_strides((*shape[:-1], shape[-1] + 2))
        elif layout == "transposed":
            strides = dense_strides(shape[::-1])[::-1]
        elif layout == "expanded" and shape:
            strides = (0, *strides[1:])
        offset = self._random.choice([0, 0, 1, 2, 7])
        if strides != dense_strides(shape):
            self._call.traits.add(layout)
        if offset:
            self._call.traits.add("offset")
        span = 1 + sum(max(n - 1, 0) * stride for n, stride in zip(shape, strides, strict=True))
        # Stock Gloo may treat any view as contiguous. It must stay within the buffer if it does.
        length = offset + max(span, math.prod(shape)) + MARGIN
        return View(self._buffer(me, length), offset, shape, strides)

    def _views(self, me, shapes, read_only=False):
        """Separate tensors, or parts of one tensor, which may be interleaved."""
        if len(set(shapes)) != 1 or self._chance(0.6):
            return [self._view(me, shape, read_only) for shape in shapes]
        if self._plain or self._chance(0.5):
            return self._view(me, (len(shapes), *shapes[0]), read_only).unbind(0)
        return self._view(me, (*shapes[0], len(shapes)), read_only).unbind(-1)

    def _happens(self, trait, probability):
        happens = self._chance(probability)
        if happens:
            self._call.traits.add(trait)
        return happens

    def _choose_tensors(self):
        """Decides what the members agree on. Returns a function from a member to its views."""
        kind = self._call.kind.removeprefix("coalescing ")
        count = self._random.randint(1, 3) if "coalesc" in self._call.kind else 1
        if "barrier" in kind:
            return lambda me: ([], [])
        if kind in TRANSFERS:
            return self._transfer()
        if kind == "all_to_all_single":
            return self._all_to_all_single()
        shapes = [self._shape(scalar=kind != "sparse all_reduce") for _ in range(count)]
        if "all_reduce" in kind:
            return self._all_reduce(shapes)
        if kind in ("reduce", "broadcast", "broadcast_object_list"):
            return self._rooted(shapes[0])
        if kind in ("all_gather_into_tensor", "gather_single", "reduce_scatter_tensor"):
            return self._whole_and_part(shapes)
        if kind == "all_gather_coalesced":
            gathered = shapes * len(self._call.members)
            return lambda me: (self._views(me, shapes, True), self._views(me, gathered))
        if kind == "all_to_all":
            sent = [self._part_shapes(shapes[0]) for _ in self._call.members]
            received = list(zip(*sent, strict=True))
            return lambda me: (self._views(me, sent[me], True), self._views(me, received[me]))
        return self._list_and_part(shapes[0])

    def _all_reduce(self, shapes):
        # An expanded tensor can hold the result only if every rank's tensor is expanded.
        expanded = self._call.kind == "all_reduce" and not self._plain and self._chance(0.3)
        twice = self._call.kind == "all_reduce_coalesced" and self._happens("aliased", 0.3)

        def tensors(me):
            views = [self._view(me, s, layout="expanded" if expanded else None) for s in shapes]
            views += views[:twice]
            return views, views

        return tensors

    def _rooted(self, shape):
        def tensors(me):
            reduces = self._call.kind == "reduce"
            written = (me == self._call.root) == reduces
            views = [self._view(me, shape, read_only=not written)]
            return views, views if written else []

        return tensors

    def _part_shapes(self, shape):
        """A shape for each member. They may differ in their numbers of rows."""
        size = len(self._call.members)
        may_differ = self._call.kind not in ("gather", "scatter") and shape
        if may_differ and self._happens("uneven", 0.15):
            return [(self._random.randint(0, shape[0] + 1), *shape[1:]) for _ in range(size)]
        return [shape] * size

    def _list_and_part(self, shape):
        """For the calls that turn one tensor of each member into a list, or the other way."""
        call, shapes = self._call, self._part_shapes(shape)
        scatters = "scatter" in call.kind
        aliased = self._happens("aliased", 0.25)
        repeated = aliased and len(set(shapes)) == 1 and self._chance(0.3)

        def tensors(me):
            if call.kind in ("gather", "scatter") and me != call.root:
                many, one = [], self._view(me, shape, not scatters)
            elif repeated:
                many = [self._view(me, shapes[0], scatters)] * len(shapes)
                one = self._view(me, shapes[0], not scatters)
            else:
                many = self._views(me, shapes, scatters and not aliased)
                one = many[me] if aliased else self._view(me, shapes[me], not scatters)
            return (many, [one]) if scatters else ([one], many)

        return tensors

    def _whole_and_part(self, shapes):
        """The same, with one tensor in place of the list. Its parts are stacked or concatenated."""
        call, size = self._call, len(self._call.members)
        scatters = "scatter" in call.kind
        aliased = self._happens("aliased", 0.25)
        stacked = self._happens("stacked", 0.2)

        def pair(me, shape):
            if call.kind == "gather_single" and me != call.root:
                return [], [self._view(me, shape, True)]
            read_only = scatters and not aliased
            if stacked or not shape:
                whole = self._view(me, (size, *shape), read_only)
                part = whole.unbind(0)[me]
            else:
                whole = self._view(me, (size * shape[0], *shape[1:]), read_only)
                part = whole.rows(me * shape[0], shape[0])
            return [whole], [part if aliased else self._view(me, shape, not scatters)]

        def tensors(me):
            pairs = [pair(me, shape) for shape in shapes]
            wholes, parts = (sum(views, []) for views in zip(*pairs, strict=True))
            return (wholes, parts) if scatters else (parts, wholes)

        return tensors

    def _all_to_all_single(self):
        call, size = self._call, len(self._call.members)
        rows, *rest = self._shape(scalar=False)
        splits = [[rows] * size] * size
        if self._happens("uneven", 0.5):
            splits = [[self._random.randint(0, rows + 1) for _ in range(size)] for _ in splits]
            call.splits = splits
        aliased = not call.splits and self._happens("aliased", 0.3)

        def tensors(me):
            sent = self._view(me, (sum(splits[me]), *rest), not aliased)
            received = (sum(theirs[me] for theirs in splits), *rest)
            return [sent], [sent if aliased else self._view(me, received)]

        return tensors

    def _transfer(self):
        call, ranks = self._call, range(len(self._call.members))
        single = call.kind == "send and recv"
        count = 1 if single else self._random.randint(1, 5)
        call.routes = [tuple(self._random.sample(ranks, 2)) for _ in range(count)]
        call.any_source = single and self._happens("any source", 0.3)
        # A recv from any source could take another call's message, unless its tag is unique.
        call.tag = 10 + len(self.calls) if call.any_source else self._random.randrange(2)
        shapes = [self._shape() for _ in call.routes]

        def tensors(me):
            messages = list(zip(call.routes, shapes, strict=True))
            sent = [shape for (source, _), shape in messages if source == me]
            received = [shape for (_, to), shape in messages if to == me]
            return self._views(me, sent, True), self._views(me, received)

        return tensors
