"""What the other modules need to know about tensors, sharded ones included."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def without_autograd(function: Function) -> Function:
    wrapped: Function = torch.no_grad()(function)
    return wrapped


def is_sharded(tensor: torch.Tensor) -> bool:
    # Importing DTensor takes long, and most jobs do not use it.
    return hasattr(tensor, "device_mesh")


def is_split(tensor: Any) -> bool:
    """Returns whether different processes hold different parts of the tensor."""
    return is_sharded(tensor) and any(
        size > 1 and not placement.is_replicate()
        for size, placement in zip(tensor.device_mesh.shape, tensor.placements, strict=True)
    )


def local(tensor: Any) -> torch.Tensor:
    """Returns this rank's part of a tensor, without copying it."""
    with torch.no_grad():
        part: torch.Tensor = tensor.to_local() if is_sharded(tensor) else tensor
        return part.detach()


def dense_strides(tensor: torch.Tensor) -> tuple[int, ...]:
    """Returns strides without gaps that keep the tensor's memory format."""
    return tuple(torch.empty_like(tensor, device="meta").stride())


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the elements as bytes on the CPU, in the order of dense_strides()."""
    if not tensor.is_cpu or tensor.stride() != dense_strides(tensor):
        tensor = torch.empty_like(tensor, device="cpu").copy_(tensor)
    return tensor.resolve_conj().as_strided((tensor.numel(),), (1,)).view(torch.uint8)


def memory_of(data: torch.Tensor) -> Any:
    """Returns a buffer for the result of as_bytes(). The caller must keep `data` alive."""
    return (ctypes.c_char * data.numel()).from_address(data.data_ptr()) if data.numel() else b""
