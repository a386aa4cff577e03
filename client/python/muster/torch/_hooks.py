"""Tensors in memory that the worker can map."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from muster._shared import shared_bytes
from muster.torch._creation import has_muster
from muster.torch._operators import operators


def shared_tensor(shape: int | Sequence[int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Returns a zero-filled tensor in memory that the worker can map.

    Collectives use the tensor, and any contiguous part of it, without copying.
    """
    count = shape if isinstance(shape, int) else math.prod(shape)
    return torch.frombuffer(shared_bytes(max(count, 1) * dtype.itemsize), dtype=dtype)[:count].view(
        shape
    )


def allreduce_hook(
    process_group: Any, bucket: dist.GradBucket
) -> torch.futures.Future[torch.Tensor]:
    """Averages DDP's gradients without copying them.

    Register it with `model.register_comm_hook(None, allreduce_hook)`. Each bucket is moved into
    shared memory when the hook first sees it, and errors name the bucket.
    """
    group = process_group or dist.group.WORLD
    if not has_muster(group):
        raise ValueError('allreduce_hook needs a process group whose CPU backend is "muster"')
    buffer = bucket.buffer()
    if buffer.is_cpu:
        operators().prepare_bucket(buffer, f"bucket {bucket.index()}")
    work = dist.all_reduce(buffer, dist.ReduceOp.AVG, group, async_op=True)
    return work.get_future().then(lambda done: done.value()[0])
