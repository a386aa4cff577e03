"""Tensors in memory that the worker can map."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import AllreduceOptions

from muster._shared import shared_bytes, starts_shared_bytes
from muster.torch._creation import backend_of


def shared_tensor(shape: int | Sequence[int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """A zeroed tensor. Collectives use it, and any contiguous part of it, where it lies."""
    count = shape if isinstance(shape, int) else math.prod(shape)
    return torch.frombuffer(shared_bytes(max(count, 1) * dtype.itemsize), dtype=dtype)[:count].view(
        shape
    )


def _move_to_shared_memory(tensor: torch.Tensor) -> None:
    """All views of the tensor move with it, since they share its storage."""
    storage = tensor.untyped_storage()
    if storage.nbytes() > 0 and not starts_shared_bytes(storage.data_ptr()):
        shared = shared_tensor(storage.nbytes(), torch.uint8).untyped_storage()
        shared.copy_(storage)
        storage._swap_data_ptr_(shared)


def allreduce_hook(
    process_group: Any, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages DDP's gradients where they lie: `model.register_comm_hook(None, allreduce_hook)`.

    A bucket moves into shared memory when it is first seen.
    """
    backend = backend_of(process_group)
    if backend is None:
        raise ValueError('allreduce_hook needs a process group whose CPU backend is "muster"')
    buffer = bucket.buffer()
    if buffer.is_cpu and not buffer.is_sparse:
        _move_to_shared_memory(buffer)
    options = AllreduceOptions()
    options.reduceOp = dist.ReduceOp.AVG
    work = backend.allreduce([buffer], options, f"bucket {bucket.index()}")
    return work.get_future().then(lambda done: done.value()[0])
