"""Keeps the collectives of DDP's communication hooks in one order on all ranks.

A hook may start a collective from the callback of another, as PowerSGD does. If callbacks ran
whenever their works ended, each rank would mix those collectives with the next bucket's in its own
order, and different buckets would be summed together. With NCCL, a future is complete at once, so
its callback runs on the thread that adds it. Muster gives hooks the same order by completing a work
before it hands out the future.
"""

import sys
from types import FrameType

import torch.distributed as dist

_STOCK = "torch.distributed.algorithms.ddp_comm_hooks.default_hooks"
# Their callbacks start no collective, so they can overlap with the backward pass.
_HARMLESS = {
    (_STOCK, "allreduce_hook"),
    (_STOCK, "fp16_compress_hook"),
    (_STOCK, "bf16_compress_hook"),
    ("muster.torch._hooks", "allreduce_hook"),
}


def in_hook_that_may_chain() -> bool:
    """A hook is the outermost function on the stack with DDP's required parameter `bucket`."""
    hook = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        if "bucket" in parameters and isinstance(frame.f_locals.get("bucket"), dist.GradBucket):
            hook = frame.f_globals.get("__name__"), code.co_name
        frame = frame.f_back
    return hook is not None and hook not in _HARMLESS
