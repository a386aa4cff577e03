"""LocalSGD and DiLoCo, in which each rank takes several steps alone before all are averaged."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from muster.torch._elastic.gradients import GradientAverager
from muster.torch._elastic.tensors import without_autograd


class OuterStep:
    """Treats the way that the weights have gone in a round as a gradient, and averages that."""

    def __init__(
        self, parameters: Sequence[Any], optimizer: Any, averager: GradientAverager
    ) -> None:
        self._parameters, self._optimizer, self._averager = parameters, optimizer, averager
        self._starts: list[tuple[Any, torch.Tensor]] = []

    def begin_round(self) -> None:
        self._starts = [(each, each.detach().clone()) for each in self._parameters]

    @without_autograd
    def end_round(self, commit: Callable[[], bool]) -> None:
        trained = [
            (parameter, start) for parameter, start in self._starts if parameter.requires_grad
        ]
        own_gradients = [parameter.grad for parameter in self._parameters]
        for parameter in self._parameters:
            parameter.grad = None
        for parameter, start in trained:
            parameter.grad = start - parameter
        self._averager.average_now()
        if commit():
            for parameter, start in self._starts:
                parameter.copy_(start)
            if self._optimizer is not None:
                self._optimizer.step()
            else:
                for parameter, _ in trained:
                    parameter.sub_(parameter.grad)
        for parameter, gradient in zip(self._parameters, own_gradients, strict=True):
            parameter.grad = gradient
