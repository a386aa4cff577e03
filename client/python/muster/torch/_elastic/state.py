"""The training state: the model, the optimizers and the user's objects."""

import array
import copy
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from muster.torch._elastic.tensors import as_bytes, local, memory_of, without_autograd


def _replace_items(table: dict[Any, Any], items: dict[Any, Any]) -> None:
    table.clear()
    table.update(items)


def _accessors(thing: Any) -> tuple[Callable[[], Any], Callable[[Any], object]]:
    """Returns a function that reads the object's state, and one that sets it."""
    if hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict"):
        return thing.state_dict, thing.load_state_dict
    if isinstance(thing, torch.Generator):
        return thing.get_state, thing.set_state
    if isinstance(thing, torch.Tensor):
        return thing.detach, lambda value: thing.detach().copy_(value)
    if isinstance(thing, dict):
        return lambda: thing, functools.partial(_replace_items, thing)
    if isinstance(thing, list):
        return lambda: thing, lambda value: thing.__setitem__(slice(None), value)
    raise TypeError(
        f"state has an object of the type {type(thing).__name__}, which cannot be put back; "
        "use an object with state_dict() and load_state_dict(), a dict, a list, a tensor or a "
        "torch.Generator"
    )


class TrainingState:
    def __init__(
        self, model: torch.nn.Module, optimizers: Sequence[Any], objects: Sequence[Any]
    ) -> None:
        self._model, self._optimizers = model, optimizers
        self._objects = [_accessors(each) for each in objects]
        # FSDP swaps a module's parameters during a step, so these are collected only once.
        self.named_parameters = list(model.named_parameters())
        self.parameters = [parameter for _, parameter in self.named_parameters]
        self._index_of = {id(each): index for index, each in enumerate(self.parameters)}
        self._buffer_places = [
            (module._buffers, name) for module in model.modules() for name in module._buffers
        ]
        # Whether the last step that counted has left its gradients for a later optimizer step.
        self.carries_gradients = False
        self._saved: dict[str, Any] = {}

    def buffers(self) -> list[torch.Tensor | None]:
        return [table[name] for table, name in self._buffer_places]

    @without_autograd
    def _set_buffers(self, values: Sequence[torch.Tensor | None]) -> None:
        for (table, name), value in zip(self._buffer_places, values, strict=True):
            buffer = table[name]
            if (
                buffer is None
                or value is None
                or (buffer.shape, buffer.dtype) != (value.shape, value.dtype)
            ):
                table[name] = value
            else:
                buffer.copy_(value)

    def _describe_group(self, group: dict[str, Any]) -> dict[str, Any]:
        indexes = [self._index_of.get(id(each), -1) for each in group["params"]]
        if -1 in indexes:
            raise ValueError("an optimizer has a parameter that the model lacked at the start")
        return {**group, "params": array.array("q", indexes)}

    def _set_groups(self, descriptions: Sequence[Sequence[dict[str, Any]]]) -> None:
        for optimizer, described in zip(self._optimizers, descriptions, strict=True):
            groups = optimizer.param_groups
            groups[:] = groups[: len(described)] + [{} for _ in described[len(groups) :]]
            for group, settings in zip(groups, described, strict=True):
                group.update(settings, params=[self.parameters[i] for i in settings["params"]])
            in_use = {each for group in groups for each in group["params"]}
            for parameter in optimizer.state.keys() - in_use:
                del optimizer.state[parameter]

    def _read_small(self) -> dict[str, Any]:
        """Returns what a step can change even if the optimizers do not step."""
        return {
            "buffers": self.buffers(),
            "objects": [read() for read, _ in self._objects],
            # A scheduler changes these groups, and a program that unfreezes layers may add some.
            "groups": [
                [self._describe_group(group) for group in optimizer.param_groups]
                for optimizer in self._optimizers
            ],
            "trainable": bytes(each.requires_grad for each in self.parameters),
            "gradients": [each.grad for each in self.parameters]
            if self.carries_gradients
            else None,
        }

    def _write_small(self, state: dict[str, Any]) -> None:
        self._set_buffers(state["buffers"])
        for (_, write), value in zip(self._objects, state["objects"], strict=True):
            write(value)
        self._set_groups(state["groups"])
        for parameter, is_trainable in zip(self.parameters, state["trainable"], strict=True):
            parameter.requires_grad_(bool(is_trainable))
        self.carries_gradients = state["gradients"] is not None
        for index, parameter in enumerate(self.parameters):
            parameter.grad = state["gradients"][index] if self.carries_gradients else None

    def read(self) -> dict[str, Any]:
        """Returns the whole state, which refers to the live tensors."""
        optimizers = [optimizer.state_dict() for optimizer in self._optimizers]
        return {**self._read_small(), "model": self._model.state_dict(), "optimizers": optimizers}

    def write(self, state: dict[str, Any]) -> None:
        """The optimizers keep the tensors in `state`."""
        if "model" in state:
            self._set_buffers(state["buffers"])
            self._model.load_state_dict(state["model"])
            self._set_groups(state["groups"])
            for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
                optimizer.load_state_dict(saved)
        self._write_small(state)

    def save(self, with_weights: bool) -> None:
        """Copies the state, so that restore() can put it back once."""
        self._saved = {}
        state = self.read() if with_weights else self._read_small()
        # deepcopy is slow for the many small tensors of a model, and refuses some.
        tensors = {
            key: [each if each is None else each.detach().clone() for each in state.pop(key)]
            for key in ("buffers", "gradients")
            if state[key] is not None
        }
        self._saved = {**copy.deepcopy(state), **tensors}

    def restore(self) -> None:
        if self._saved:
            self.write(self._saved)
        self.discard_saved()

    def discard_saved(self) -> None:
        self._saved = {}

    def digest(self) -> bytes:
        """Returns a hash of the weights that this process holds."""
        weights = hashlib.sha256()
        for parameter in self.parameters:
            data = as_bytes(local(parameter))
            weights.update(memory_of(data))
        return weights.digest()
