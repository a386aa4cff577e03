"""Sends a structure of Python objects and tensors from one rank to others."""

import io
import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import torch

import muster
from muster.torch._elastic.tensors import as_bytes, dense_strides, is_sharded, local

# Tensors on a device are copied to the CPU in batches of about this size.
_BATCH_BYTES = 64 << 20
_BATCH_TENSORS = 256


class StateTransfer:
    """The receivers get new objects, so a transfer that fails changes none of their state."""

    def __init__(self, parameters: Sequence[Any], device: torch.device) -> None:
        # Each replica has meshes of its own, which the ranks name by their place in this list.
        self._meshes = list(
            dict.fromkeys(each.device_mesh for each in parameters if is_sharded(each))
        )
        self._device = device

    def send(self, group: muster.Group, value: object, after_batch: Callable[[], object]) -> None:
        """The sender is rank 0 of `group`."""
        tensors: list[Any] = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, thing: object) -> int | None:
                if not isinstance(thing, torch.Tensor) or thing.layout != torch.strided:
                    return None
                tensors.append(thing)
                return len(tensors) - 1

        Pickler(structure := io.BytesIO()).dump(value)
        header = pickle.dumps(([self._describe(each) for each in tensors], structure.getvalue()))
        group.broadcast(len(header).to_bytes(8, "little"), name="state")
        group.broadcast(header, name="state").wait()
        parts = [local(each) for each in tensors]
        for batch in _batches([part.numel() * part.itemsize for part in parts]):
            group.broadcast([as_bytes(parts[index]) for index in batch], name="state").wait()
            after_batch()

    def receive(self, group: muster.Group, after_batch: Callable[[], object]) -> Any:
        group.broadcast(size := bytearray(8), name="state").wait()
        group.broadcast(header := bytearray(int.from_bytes(size, "little")), name="state").wait()
        descriptions, structure = pickle.loads(header)
        sizes = [math.prod(shape) * dtype.itemsize for shape, _, dtype, _, _ in descriptions]
        tensors: list[torch.Tensor] = []
        for batch in _batches(sizes):
            data = [torch.empty(sizes[index], dtype=torch.uint8, device="cpu") for index in batch]
            group.broadcast(data, name="state").wait()
            after_batch()
            tensors += [
                self._rebuild(each, descriptions[index])
                for each, index in zip(data, batch, strict=True)
            ]

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: Any) -> torch.Tensor:
                return tensors[int(index)]

        return Unpickler(io.BytesIO(structure)).load()

    def _describe(self, tensor: Any) -> tuple[Any, ...]:
        sharding = None
        if is_sharded(tensor):
            sharding = (
                self._meshes.index(tensor.device_mesh),
                tensor.placements,
                tensor.shape,
                tensor.stride(),
            )
        part = local(tensor)
        return tuple(part.shape), dense_strides(part), part.dtype, part.is_cpu, sharding

    def _rebuild(self, data: torch.Tensor, description: tuple[Any, ...]) -> torch.Tensor:
        shape, strides, dtype, is_cpu, sharding = description
        flat = data.view(dtype) if data.numel() else torch.empty(0, dtype=dtype, device="cpu")
        tensor = flat.to("cpu" if is_cpu else self._device).as_strided(shape, strides)
        if sharding is None:
            return tensor
        from torch.distributed.tensor import DTensor

        mesh, placements, whole_shape, whole_strides = sharding
        sharded: torch.Tensor = DTensor.from_local(
            tensor, self._meshes[mesh], placements, shape=whole_shape, stride=whole_strides
        )
        return sharded


def _batches(sizes: Sequence[int]) -> list[list[int]]:
    batches: list[list[int]] = []
    room = 0
    for index, size in enumerate(sizes):
        if room <= 0 or len(batches[-1]) == _BATCH_TENSORS:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(index)
        room -= size
    return batches
