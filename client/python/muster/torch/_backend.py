"""torch's collectives, each as a call of one of Muster's operators."""

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import Backend as TorchBackend

import muster
from muster._errors import take_error
from muster._library import lib, nanoseconds
from muster._submit import REDUCE_OPS, Call, caller, pack, skip_in_call_sites
from muster._views import View, split_evenly, split_rows
from muster._work import SLICE
from muster.torch._errors import backend_error
from muster.torch._tensors import is_plain, squeezed, tensor_of, view_of
from muster.torch._work import Work

skip_in_call_sites(os.path.dirname(torch.__file__))

Tensors = list[torch.Tensor]
Options = Any

_REDUCE_OPS = {
    getattr(dist.ReduceOp, name.upper()).value: number for name, number in REDUCE_OPS.items()
}
_SUM = dist.ReduceOp.SUM
_MAX_KEPT_CALLS = 1024
_UNSET = timedelta(milliseconds=-1)
_YEAR = timedelta(days=365)


class _Latest(threading.local):
    work: Callable[[], Work | None] | None = None


# The work that this thread started last.
latest = _Latest()


def clamp(timeout: timedelta) -> timedelta:
    """Programs say "for ever" with a huge timeout."""
    return min(max(timeout, timedelta(milliseconds=1)), _YEAR)


def _limit(opts: Options) -> int:
    timeout = _UNSET if opts is None else opts.timeout
    return 0 if timeout == _UNSET else nanoseconds(clamp(timeout))


def _reduce_op(op: dist.ReduceOp) -> int:
    # The comparison takes less than half the time of reading the value.
    return REDUCE_OPS["sum"] if op == _SUM else _REDUCE_OPS[op.op.value]


def _flat(lists: Sequence[Tensors]) -> Tensors:
    return [tensor for tensors in lists for tensor in tensors]


def _views(tensors: Tensors, reduced: bool = False) -> list[View]:
    return [squeezed(view_of(tensor, reduced)) for tensor in tensors]


def _one(tensors: Tensors) -> Tensors:
    if len(tensors) != 1:
        raise ValueError(f"the call takes one tensor, not {len(tensors)}")
    return tensors


class Backend(TorchBackend):
    supports_coalescing = False
    supports_splitting = False

    def __init__(self, group: muster.Group, on_shutdown: Callable[["Backend"], None]) -> None:
        super().__init__(group.rank, group.size)
        self.group = group
        self._on_shutdown = on_shutdown
        self._collectives = 0
        # Of those that have a work.
        self._last_collective: muster.Work | None = None
        self._calls: dict[object, tuple[Call, muster.Work]] = {}
        # The collectives whose results are yet to be copied into their tensors.
        self._unfinished: Sequence[Work] = ()

    def getBackendName(self) -> str:
        return "muster"

    @property
    def options(self) -> Any:
        return TorchBackend.Options("muster", timedelta(seconds=self.group.timeout))

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.timeout = clamp(timeout)

    def abort(self) -> None:
        self.group.abort("the process group was aborted")
        self.group.leave()
        self._on_shutdown(self)

    def shutdown(self) -> None:
        # As with Gloo, the collectives that are under way still finish.
        if self._last_collective is not None:
            with contextlib.suppress(muster.Error):
                self._last_collective.wait()
        self.group.leave()
        self._on_shutdown(self)

    def _get_sequence_number_for_group(self) -> int:
        return self._collectives

    def _set_sequence_number_for_group(self) -> None:
        pass

    def _await_results_in(self, tensors: Sequence[object]) -> None:
        self._unfinished = [work for work in self._unfinished if work.unfinished]
        for work in self._unfinished:
            if work.writes(tensors):
                work.settle()

    def _submit(
        self,
        operator: str,
        inputs: list[View],
        outputs: list[View],
        opts: Options,
        arguments: Mapping[str, float] | None,
        reduces: bool,
        name: str | None,
    ) -> muster.Work:
        reduce_op = 0
        if reduces:
            op = opts.reduceOp
            reduce_op = _reduce_op(op)
            if reduce_op == REDUCE_OPS["premul_sum"]:
                arguments = {**(arguments or {}), "factor": float(op.factor)}
        if self._unfinished:
            self._await_results_in([view.owner for view in (*inputs, *outputs)])
        try:
            started = self.group._submit(
                operator, inputs, outputs, arguments, reduce_op, 0, _limit(opts), name, None
            )
        except muster.Error as error:
            raise backend_error(error) from None
        if opts is not None:
            self._note(started)
        return started

    def _note(self, collective: muster.Work) -> None:
        self._last_collective = collective
        self._collectives += 1

    def _start(
        self,
        operator: str,
        inputs: list[View],
        outputs: list[View],
        results: Tensors,
        opts: Options,
        arguments: Mapping[str, float] | None = None,
        reduces: bool = False,
        name: str | None = None,
        finish: Callable[[muster.Work], None] | None = None,
    ) -> Work:
        started = self._submit(operator, inputs, outputs, opts, arguments, reduces, name)
        if opts is None:
            work = Work(started, results)
        else:
            work = Work(started, results, finish and (lambda: finish(started)), self._unfinished)
            if finish is not None:
                self._unfinished = [*self._unfinished, work]
        latest.work = weakref.ref(work)
        return work

    def _exchange(
        self,
        operator: str,
        inputs: list[View],
        outputs: Tensors,
        cut: Callable[[Tensors], list[View]],
        opts: Options,
        arguments: Mapping[str, float] | None = None,
        reduces: bool = False,
    ) -> Work:
        """Outputs that overlap, as those of `[tensor] * size` do, are written at the end."""
        with contextlib.suppress(dist.DistBackendError):
            return self._start(operator, inputs, cut(outputs), outputs, opts, arguments, reduces)
        apart = [torch.empty(output.shape, dtype=output.dtype, device="cpu") for output in outputs]

        def finish(_: muster.Work) -> None:
            for output, result in zip(outputs, apart, strict=True):
                output.copy_(result)

        return self._start(
            operator, inputs, cut(apart), outputs, opts, arguments, reduces, finish=finish
        )

    def _parts(self, tensors: Tensors, reduced: bool = False) -> list[View]:
        size = self.group.size
        return [
            squeezed(part)
            for tensor in tensors
            for part in split_evenly(view_of(tensor, reduced), size)
        ]

    def allreduce(self, tensors: Tensors, opts: Options, name: str | None = None) -> Work:
        if tensors and tensors[0].is_sparse:
            return self._allreduce_sparse(_one(tensors)[0], opts, name)
        return self._start("allreduce", _views(tensors, True), [], tensors, opts, None, True, name)

    allreduce_sparse = allreduce

    def allreduce_for_python(self, tensors: Tensors, opts: Options) -> Work | None:
        """Most of a small call's time is spent in Python, so a blocking one takes a short cut.

        It uses the structs of the last call like it with a new address. It also uses that call's
        prepared Work, which is only filled in if the call does not succeed at once.
        """
        if opts.asyncOp or self._unfinished or len(tensors) != 1:
            return self.allreduce(tensors, opts)
        tensor = tensors[0]
        op = _reduce_op(opts.reduceOp)
        if op == REDUCE_OPS["premul_sum"] or not is_plain(tensor):
            return self.allreduce(tensors, opts)
        frame = caller()
        key = (
            tensor.shape,
            tensor.dtype,
            op,
            opts.timeout,
            frame.f_code.co_filename,
            frame.f_lineno,
        )
        # While it is in use, no other thread finds it.
        prepared = self._calls.pop(key, None)
        if prepared is None:
            views = _views(tensors, True)
            call = pack("allreduce", views, (), None, op, 0, _limit(opts), None, frame)
            prepared = call, muster.Work(self.group, "allreduce", None, None)
        call, work = prepared
        call.tensors[0] = tensor.data_ptr()
        work._kept.append(tensor)
        try:
            if error := lib.run(self.group._handle, call.packed, SLICE, ctypes.byref(work._handle)):
                raise backend_error(take_error(error))
        finally:
            # Also after Ctrl-C, so that shutdown() waits for it.
            if work._handle:
                self._note(work)
        if work._handle:
            return Work(work, tensors)
        work._kept.pop()
        self._collectives += 1
        if len(self._calls) >= _MAX_KEPT_CALLS:
            self._calls.clear()
        self._calls[key] = prepared
        return None

    def _allreduce_sparse(self, tensor: torch.Tensor, opts: Options, name: str | None) -> Work:
        self._await_results_in([tensor])
        shape = torch.tensor(tensor.shape, dtype=torch.int64, device="cpu")
        inputs = [view_of(part, True) for part in (tensor._indices(), tensor._values(), shape)]

        def finish(work: muster.Work) -> None:
            indices, values = map(tensor_of, work._outputs())
            tensor.copy_(
                torch.sparse_coo_tensor(
                    indices, values, tensor.shape, is_coalesced=True, check_invariants=False
                )
            )

        return self._start("sparse_allreduce", inputs, [], [tensor], opts, None, True, name, finish)

    def allreduce_coalesced(self, tensors: Tensors, opts: Options) -> Work:
        return self._start(
            "allreduce_coalesced", _views(tensors, True), [], tensors, opts, None, True
        )

    def reduce(self, tensors: Tensors, opts: Options) -> Work:
        root = {"root_rank": opts.rootRank, "root_tensor": opts.rootTensor}
        return self._start("reduce", _views(tensors, True), [], tensors, opts, root, True)

    def broadcast(self, tensors: Tensors, opts: Options) -> Work:
        root = {"root_rank": opts.rootRank, "root_tensor": opts.rootTensor}
        return self._start("broadcast", _views(tensors), [], tensors, opts, root)

    def allgather(self, outputs: list[Tensors], inputs: Tensors, opts: Options) -> Work:
        return self._exchange("allgather", _views(_one(inputs)), _flat(outputs), _views, opts)

    def allgather_coalesced(self, outputs: list[Tensors], inputs: Tensors, opts: Options) -> Work:
        if any(len(tensors) != len(inputs) for tensors in outputs):
            raise ValueError(f"each rank's list of outputs must have {len(inputs)} tensors")
        by_input = [tensors[i] for i in range(len(inputs)) for tensors in outputs]
        return self._exchange("allgather", _views(inputs), by_input, _views, opts)

    def all_gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Options) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Options) -> Work:
        return self._exchange("allgather", _views(inputs), outputs, self._parts, opts)

    def gather(self, outputs: list[Tensors], inputs: Tensors, opts: Options) -> Work:
        return self._exchange(
            "gather", _views(inputs), _flat(outputs), _views, opts, {"root_rank": opts.rootRank}
        )

    def gather_single(self, output: torch.Tensor, input: torch.Tensor, opts: Options) -> Work:
        outputs = [output] if opts.rootRank == self.group.rank else []
        return self._exchange(
            "gather", _views([input]), outputs, self._parts, opts, {"root_rank": opts.rootRank}
        )

    def scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Options) -> Work:
        return self._exchange(
            "scatter",
            _views(_flat(inputs)),
            _one(outputs),
            _views,
            opts,
            {"root_rank": opts.rootRank},
        )

    def reduce_scatter(self, outputs: Tensors, inputs: list[Tensors], opts: Options) -> Work:
        return self._exchange(
            "reduce_scatter", _views(_flat(inputs), True), outputs, _views, opts, None, True
        )

    def reduce_scatter_single(
        self, output: torch.Tensor, input: torch.Tensor, opts: Options
    ) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Options
    ) -> Work:
        return self._exchange(
            "reduce_scatter", self._parts(inputs, True), outputs, _views, opts, None, True
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Options) -> Work:
        return self._exchange("alltoall", _views(inputs), outputs, _views, opts)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_rows: list[int],
        input_rows: list[int],
        opts: Options,
    ) -> Work:
        def cut(tensors: Tensors, rows: list[int]) -> list[View]:
            if not rows and len(tensors[0]) % self.group.size:
                raise ValueError(f"{len(tensors[0])} rows make no {self.group.size} equal parts")
            return split_rows(view_of(tensors[0]), rows) if rows else self._parts(tensors)

        return self._exchange(
            "alltoall",
            cut([input], input_rows),
            [output],
            lambda tensors: cut(tensors, output_rows),
            opts,
        )

    def barrier(self, opts: Options) -> Work:
        return self._start("barrier", [], [], [], opts)

    def monitored_barrier(self, opts: Options, wait_all_ranks: bool = False) -> None:
        """Every barrier of Muster's is monitored, and names all absent ranks on every rank."""
        try:
            self.barrier(opts)._work.wait()
        except muster.Error as error:
            late = error.code == muster.Code.DEADLINE_EXCEEDED
            preface = f"Rank {self.group.rank} timed out in monitoredBarrier. " if late else ""
            ranks = f"Rank{'s' * (len(error.at_fault) > 1)} {', '.join(map(str, error.at_fault))}"
            raise backend_error(
                error, f"{preface}{ranks} failed to pass monitoredBarrier. "
            ) from None

    def send(self, tensors: Tensors, destination: int, tag: int) -> Work:
        return self._start(
            "send",
            _views(_one(tensors)),
            [],
            tensors,
            None,
            {"destination_rank": destination, "tag": tag},
        )

    def recv(self, tensors: Tensors, source: int, tag: int) -> Work:
        return self._start(
            "recv", [], _views(_one(tensors)), tensors, None, {"source_rank": source, "tag": tag}
        )

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, -1, tag)
