"""Between torch's tensors and Muster's views."""

import math

import torch

from muster._views import DTYPE_NAMES, DTYPES, View, bytes_of

_DTYPES = {getattr(torch, name): number for name, number in DTYPES.items()}
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class NeedsDispatcher(NotImplementedError):
    """The tensor's memory is not its value until torch's dispatcher has seen to it."""


def has_lazy_view(tensors: object) -> bool:
    """Of a tensor, or of lists of them."""
    if isinstance(tensors, torch.Tensor):
        return bool(tensors.is_cpu and (tensors.is_neg() or tensors.is_conj()))
    return isinstance(tensors, list) and any(map(has_lazy_view, tensors))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its address, its dtype and its shape tell all."""
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not (tensor.is_neg() or tensor.is_conj())
    )


def view_of(tensor: torch.Tensor, reduced: bool = False) -> View:
    if (
        (type(tensor) not in _PLAIN and tensor._python_dispatch)
        or tensor.is_neg()
        or tensor.is_conj()
    ):
        raise NeedsDispatcher(f"Muster cannot reach the memory of this {type(tensor).__name__}")
    if not tensor.is_cpu:
        raise ValueError(
            f"Muster runs on CPU tensors, and this one is on {tensor.device}. For both kinds, say "
            f'init_process_group("cpu:muster,{tensor.device.type}:BACKEND"), such as nccl for cuda'
        )
    if tensor.layout is not torch.strided:
        raise ValueError(
            f"only all_reduce takes a sparse tensor, and only COO; this is {tensor.layout}"
        )
    dtype = _DTYPES.get(tensor.dtype)
    if dtype is None:
        if reduced or tensor.is_quantized:
            raise ValueError(f"Muster cannot {'reduce' if reduced else 'move'} {tensor.dtype}")
        dtype = DTYPES[f"uint{8 * tensor.element_size()}"]
    strides = () if tensor.is_contiguous() else tensor.stride()
    return View(tensor.data_ptr(), dtype, tensor.shape, strides, tensor)


def squeezed(view: View) -> View:
    """Gloo lets ranks differ in dimensions of 1, as a scalar and [1] do, and that is harmless."""
    shape = view.shape
    if shape and 1 not in shape:
        return view
    kept = [d for d, extent in enumerate(shape) if extent != 1]
    strides = [view.strides[d] for d in kept] if view.strides else ()
    return View(view.address, view.dtype, [shape[d] for d in kept] or (1,), strides, view.owner)


def tensor_of(view: View) -> torch.Tensor:
    """A copy of a contiguous view."""
    dtype = getattr(torch, DTYPE_NAMES[view.dtype])
    if math.prod(view.shape) == 0:
        return torch.empty(view.shape, dtype=dtype, device="cpu")
    return torch.frombuffer(bytes_of(view), dtype=dtype).view(view.shape).clone()
