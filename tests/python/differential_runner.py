"""Runs one rank's part of a random program on torch.distributed, and compares it with the model."""

import time
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist

from differential_model import NOT_IN_NUMPY
from differential_programs import TRANSFERS

# For these, the rank itself reads and writes the tensors, so no earlier work may be using them.
BY_VALUE = ["sparse all_reduce", "broadcast_object_list", "all_gather_object"]


def reduce_op(call):
    if call.op == "PREMUL_SUM":
        return dist._make_nccl_premul_sum(call.factor)
    return call.op and getattr(dist.ReduceOp, call.op)


def start_transfers(call, me, group, inputs, outputs, blocking):
    unsent, unfilled, batch = iter(inputs), iter(outputs), []
    for source, to in call.routes:
        if source == me:
            batch.append((dist.isend, next(unsent), call.members[to]))
        elif to == me:
            batch.append((dist.irecv, next(unfilled), call.members[source]))
    if not batch:
        return []
    if call.kind == "batch_isend_irecv":
        return dist.batch_isend_irecv([dist.P2POp(*entry, group, call.tag) for entry in batch])
    [(function, tensor, peer)] = batch
    asked = None if call.any_source and function is dist.irecv else peer
    if not blocking:
        return [function(tensor, asked, group, call.tag)]
    if function is dist.isend:
        dist.send(tensor, peer, group, call.tag)
    else:
        assert dist.recv(tensor, asked, group, call.tag) == peer
    return []


def call_by_value(call, group, inputs, outputs):
    values = [inputs[0].clone()]
    if call.kind == "sparse all_reduce":
        sparse = values[0].to_sparse(1 + call.root % values[0].dim())
        dist.all_reduce(sparse, group=group)
        values = [sparse.to_dense()]
    elif call.kind == "broadcast_object_list":
        dist.broadcast_object_list(values, call.members[call.root], group)
    else:
        dist.all_gather_object(values := [None] * len(outputs), inputs[0].clone(), group)
    for output, value in zip(outputs, values, strict=False):
        output.copy_(value)


def start_collective(call, kind, me, inputs, outputs, **options):
    root, op = call.members[call.root], reduce_op(call)
    match kind:
        case "all_reduce":
            return dist.all_reduce(inputs[0], op, **options)
        case "all_reduce_coalesced":
            return dist.all_reduce_coalesced(inputs, op, **options)
        case "reduce":
            return dist.reduce(inputs[0], root, op, **options)
        case "broadcast":
            return dist.broadcast(inputs[0], root, **options)
        case "all_gather":
            return dist.all_gather(outputs, inputs[0], **options)
        case "all_gather_coalesced":
            lists = [outputs[at : at + len(inputs)] for at in range(0, len(outputs), len(inputs))]
            return dist.all_gather_coalesced(lists, inputs, **options)
        case "all_gather_into_tensor":
            return dist.all_gather_into_tensor(outputs[0], inputs[0], **options)
        case "gather":
            return dist.gather(inputs[0], outputs or None, root, **options)
        case "gather_single":
            return dist.gather_single(inputs[0], outputs[0] if outputs else None, root, **options)
        case "scatter":
            return dist.scatter(outputs[0], inputs or None, root, **options)
        case "reduce_scatter":
            return dist.reduce_scatter(outputs[0], inputs, op, **options)
        case "reduce_scatter_tensor":
            return dist.reduce_scatter_tensor(outputs[0], inputs[0], op, **options)
        case "all_to_all":
            return dist.all_to_all(outputs, inputs, **options)
        case "all_to_all_single":
            splits = ([row[me] for row in call.splits], call.splits[me]) if call.splits else ()
            return dist.all_to_all_single(outputs[0], inputs[0], *splits, **options)
        case "barrier":
            return dist.barrier(**options)
        case "monitored_barrier":
            return dist.monitored_barrier(options["group"])
    raise AssertionError(f"the runner does not know {kind}")


def start(call, me, group, inputs, outputs, blocking):
    """Makes the call, and returns the works or futures that are still to be waited for."""
    if call.kind in TRANSFERS:
        return start_transfers(call, me, group, inputs, outputs, blocking)
    if call.kind in BY_VALUE:
        call_by_value(call, group, inputs, outputs)
        return []
    if call.kind.startswith("coalescing "):
        kind = call.kind.removeprefix("coalescing ")
        with dist._coalescing_manager(group, async_ops=not blocking) as manager:
            for read, written in zip(inputs, outputs, strict=True):
                start_collective(call, kind, me, [read], [written], group=group)
        return [] if blocking else manager.works
    work = start_collective(
        call, call.kind, me, inputs, outputs, group=group, async_op=not blocking
    )
    return [] if work is None else [work]


def waiter(work, how):
    """Returns a function that waits for the work in the given way."""
    is_future = isinstance(work, torch._C.Future)
    if how in ("future", "callback"):
        future = work if is_future else work.get_future()
        return (future if how == "future" else future.then(lambda done: done.value())).wait

    def poll():
        while not (work.done() if is_future else work.is_completed()):
            time.sleep(0.0005)
        work.wait()

    return poll if how == "poll" else work.wait


@dataclass
class Pending:
    index: int
    due: int
    buffers: set
    waiters: list


class Runner:
    """`verdicts` has, for each call of this rank, "right" or what happened instead.

    A buffer is compared with the model as soon as no pending call uses it. If it is wrong, it is
    given the model's contents, so that one wrong call does not make later ones wrong.
    """

    def __init__(self, program, rules):
        self.verdicts = {}
        self._program = program
        self._rules = rules
        self._rank = dist.get_rank()
        self._pending = []
        self._last_user = {}
        self._memory = [
            torch.tensor(values).to(getattr(torch, dtype))
            for dtype, values in program.buffers[self._rank]
        ]
        self.groups = [dist.group.WORLD, *map(dist.new_group, program.groups[1:])]

    def run(self):
        for index, call in enumerate(self._program.calls):
            if self._rank in call.members:
                self._start(index, call, call.members.index(self._rank))
            self._finish([pending for pending in self._pending if pending.due <= index])
        self._finish(self._pending[::-1])

    def _tensors(self, views):
        return [self._memory[v.buffer].as_strided(v.shape, v.strides, v.offset) for v in views]

    def _start(self, index, call, me):
        buffers, (how, delay) = call.buffers(me), call.waits[me]
        left_out = self._rules.leaves_out(call)
        if left_out or call.kind in BY_VALUE or not self._rules.orders_works:
            self._finish([pending for pending in self._pending if pending.buffers & buffers])
        if how != "blocking" and self._rules.can_only_wait(call):
            how = "wait"
        self._last_user.update(dict.fromkeys(buffers, index))
        self.verdicts[index] = "left out" if left_out else "right"
        pending = Pending(index, index, buffers, [])
        self._pending.append(pending)
        if left_out:
            return
        tensors = self._tensors(call.inputs[me]), self._tensors(call.outputs[me])
        try:
            works = start(call, me, self.groups[call.group], *tensors, how == "blocking")
        except Exception as error:
            self._refused(index, error)
        else:
            pending.waiters = [waiter(work, how) for work in works]
            pending.due += delay if works else 0

    def _refused(self, index, error):
        if not self._rules.may_refuse:
            raise AssertionError(describe(self._program, index)) from error
        self.verdicts[index] = f"refused: {error}"

    def _finish(self, due):
        for pending in due:
            try:
                for wait in pending.waiters:
                    wait()
            except Exception as error:
                self._refused(pending.index, error)
            self._pending.remove(pending)
            for buffer in pending.buffers.difference(*(other.buffers for other in self._pending)):
                self._compare(buffer)

    def _compare(self, buffer):
        index, tensor = self._last_user[buffer], self._memory[buffer]
        expected = self._program.expected[index][self._rank, buffer]
        dtype = self._program.calls[index].dtype
        # As bytes, a bool that is neither 0 nor 1 counts as wrong.
        actual = tensor.view(torch.uint8) if dtype == "bool" else tensor
        actual = (actual.float() if dtype in NOT_IN_NUMPY else actual).numpy()
        wrong = np.flatnonzero(actual != expected)
        if wrong.size and self.verdicts[index] == "right":
            first = wrong[:6]
            self.verdicts[index] = (
                f"wrong: buffer {buffer} differs in {wrong.size} places; "
                f"at {first} it has {actual[first]} and should have {expected[first]}"
            )
        if self.verdicts[index] != "right":
            # This is new memory, since a call that Gloo has refused may still write to the old.
            self._memory[buffer] = torch.tensor(expected).to(tensor.dtype)


def describe(program, index):
    return f"seed {program.seed}, call {index}: {program.calls[index]}"
