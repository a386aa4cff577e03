"""Averages gradients in buckets, while the backward pass goes on."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import torch

from muster.torch._elastic.exchanges import Exchange
from muster.torch._elastic.membership import Membership
from muster.torch._elastic.tensors import dense_strides, is_sharded, local, without_autograd


@dataclasses.dataclass
class _Bucket:
    flat: torch.Tensor
    # The indexes of its parameters, each with its part of `flat`.
    views: dict[int, torch.Tensor]
    # The parameters whose gradients this backward pass has not produced yet.
    missing: set[int] = dataclasses.field(default_factory=set)


class GradientAverager:
    """Does nothing unless `exchange` is set. After a failure, the gradients are undefined.

    All ranks start the buckets in the same order, whatever the order of their gradients. A bucket
    with an unused parameter therefore waits until the end of the backward pass.
    """

    def __init__(
        self, parameters: Sequence[tuple[str, Any]], membership: Membership, bucket_bytes: int
    ) -> None:
        self._names = [name for name, _ in parameters]
        self._parameters = [parameter for _, parameter in parameters]
        self._membership, self._bucket_bytes = membership, bucket_bytes
        self.exchange: Exchange | None = None
        # Whether backward passes only accumulate, and whether one has since the last average.
        self.is_paused = False
        self.has_local_gradients = False
        # Set once the step is decided.
        self.is_closed = False
        self.is_in_backward = False
        self._buckets: list[_Bucket] = []
        self._bucket_of: dict[int, int] = {}
        self._trainable: list[bool] = []
        self._started = 0

    def attach(self) -> None:
        """Makes each backward pass average the gradients."""
        hook = torch.compiler.disable(self._on_gradient)
        for index, parameter in enumerate(self._parameters):
            if parameter.is_floating_point() or parameter.is_complex():
                # A frozen parameter gets its hook too, since the program may unfreeze it.
                trainable = parameter.requires_grad
                parameter.requires_grad_(True)
                parameter.register_post_accumulate_grad_hook(functools.partial(hook, index))
                parameter.requires_grad_(trainable)

    def begin_step(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.has_local_gradients = self.is_closed = self.is_in_backward = False

    def drop_buckets(self) -> None:
        self._trainable = []

    def average_now(self) -> None:
        self._begin()
        self._finish()

    def _make_buckets(self, exchange: Exchange) -> None:
        # The backward pass reaches the last layers first.
        groups: list[tuple[Any, list[int]]] = []
        open_groups: dict[Any, tuple[list[int], int]] = {}
        for index, parameter in reversed(list(enumerate(self._parameters))):
            if not parameter.requires_grad:
                continue
            part = local(parameter)
            kind = getattr(parameter, "grad_dtype", None) or part.dtype, part.device
            members, size = open_groups.get(kind, ([], self._bucket_bytes))
            if size >= self._bucket_bytes:
                members, size = [], 0
                groups.append((kind, members))
            members.append(index)
            open_groups[kind] = members, size + part.numel() * kind[0].itemsize
        self._buckets, self._bucket_of = [], {}
        for kind, members in groups:
            parts = [local(self._parameters[index]) for index in members]
            flat = exchange.allocate(sum(part.numel() for part in parts), *kind)
            pieces = flat.split([part.numel() for part in parts])
            views = [
                piece.as_strided(part.shape, dense_strides(part))
                for piece, part in zip(pieces, parts, strict=True)
            ]
            self._bucket_of.update(dict.fromkeys(members, len(self._buckets)))
            self._buckets.append(_Bucket(flat, dict(zip(members, views, strict=True))))

    def _begin(self) -> None:
        assert self.exchange is not None
        if (trainable := [each.requires_grad for each in self._parameters]) != self._trainable:
            self._make_buckets(self.exchange)
            self._trainable = trainable
        for bucket in self._buckets:
            bucket.missing = set(bucket.views)
        self._started = 0
        self.is_in_backward = True

    def _on_gradient(self, index: int, _parameter: torch.Tensor) -> None:
        if self.exchange is None:
            return
        if self.is_closed:
            raise RuntimeError(
                "a backward pass came after optimizer.step(), which has already decided this step; "
                "run all backward passes of a step first, or use one step for each update"
            )
        if self.is_paused:
            self.has_local_gradients = True
            return
        if not self.is_in_backward:
            self._begin()
            self._finish_after_backward()
        if self._bucket_of[index] < self._started:
            raise RuntimeError(
                f"{self._names[index]} got a second gradient in one backward pass; "
                "if it is shared between checkpointed parts, pass use_reentrant=False"
            )
        self._buckets[self._bucket_of[index]].missing.discard(index)
        while self._started < len(self._buckets) and not self._buckets[self._started].missing:
            self._start_next()

    def _finish_after_backward(self) -> None:
        engine: Any = torch.autograd.Variable._execution_engine
        engine.queue_callback(torch.compiler.disable(self._on_backward_end))

    def _on_backward_end(self) -> None:
        if not self.is_in_backward:
            return
        # Reentrant checkpointing runs a backward pass inside a node of the outer pass.
        node = torch._C._current_autograd_node()
        following = [each for each, _ in node.next_functions if each is not None] if node else []
        if not following:
            self._finish()
            return

        def continue_outside(_gradients: object) -> None:
            handle.remove()
            self._finish_after_backward()

        handle = following[0].register_prehook(continue_outside)

    def _start_next(self) -> None:
        bucket = self._buckets[self._started]
        self._started += 1
        if self._membership.error is not None:
            return
        for index, view in bucket.views.items():
            gradient = self._parameters[index].grad
            if gradient is None:
                view.zero_()
            elif gradient.layout != torch.strided:
                raise RuntimeError(
                    f"{self._names[index]} has a sparse gradient; Elastic needs dense ones"
                )
            elif (part := local(gradient)).data_ptr() != view.data_ptr():
                view.copy_(part)
        assert self.exchange is not None
        with self._membership.catching():
            self.exchange.average(bucket.flat, f"bucket {self._started - 1}")

    @without_autograd
    def _finish(self) -> None:
        while self._started < len(self._buckets):
            self._start_next()
        self.is_in_backward = self.has_local_gradients = False
        # A parameter that no rank has used keeps its gradient of None, as in a single process.
        used = bytearray(parameter.grad is not None for parameter in self._parameters)
        assert self.exchange is not None
        with self._membership.catching():
            if self._membership.error is None:
                work = self._membership.group.allreduce(used, "max", name="used parameters")
                self.exchange.wait()
                work.wait()
        if self._membership.error is not None:
            # The rest of the step may wait for the device, on which a call of the backend is stuck.
            self.exchange.close()
            return self._hide_undefined_gradients()
        for bucket in self._buckets:
            for index, view in bucket.views.items():
                parameter = self._parameters[index]
                if used[index] and not is_sharded(parameter):
                    parameter.grad = view
                elif used[index]:
                    if parameter.grad is None:
                        parameter.grad = torch.empty_like(parameter)
                    local(parameter.grad).copy_(view)

    def _hide_undefined_gradients(self) -> None:
        """The script goes on with the failed step, and may refuse gradients that are not finite."""
        for bucket in self._buckets:
            for index, view in bucket.views.items():
                gradient = self._parameters[index].grad
                if gradient is not None and local(gradient).data_ptr() == view.data_ptr():
                    self._parameters[index].grad = torch.zeros_like(gradient)
