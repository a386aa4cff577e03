"""The way from torch's Python functions to the backend.

A work that C++ hands back to Python is a wrapper that can be waited for, but never completes when
it is polled and does not know who sent. So callers in Python get Muster's own.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from muster.torch._backend import Backend, latest
from muster.torch._tensors import NeedsDispatcher, has_lazy_view

# For each call as torch's functions make it: its first argument, how many it has, and its last.
_CALLS: list[tuple[str, type, int, type]] = [
    ("allreduce", list, 2, c10d.AllreduceOptions),
    ("allreduce_coalesced", list, 2, c10d.AllreduceCoalescedOptions),
    ("reduce", list, 2, c10d.ReduceOptions),
    ("broadcast", list, 2, c10d.BroadcastOptions),
    ("allgather", list, 3, c10d.AllgatherOptions),
    ("allgather_coalesced", list, 3, c10d.AllgatherOptions),
    ("all_gather_single", torch.Tensor, 3, c10d.AllgatherOptions),
    ("all_gather_single_coalesced", list, 3, c10d.AllgatherOptions),
    ("gather", list, 3, c10d.GatherOptions),
    ("gather_single", torch.Tensor, 3, c10d.GatherOptions),
    ("scatter", list, 3, c10d.ScatterOptions),
    ("reduce_scatter", list, 3, c10d.ReduceScatterOptions),
    ("reduce_scatter_single", torch.Tensor, 3, c10d.ReduceScatterOptions),
    ("reduce_scatter_single_coalesced", list, 3, c10d.ReduceScatterOptions),
    ("alltoall", list, 3, c10d.AllToAllOptions),
    ("all_to_all_single", torch.Tensor, 5, c10d.AllToAllOptions),
    ("barrier", object, 1, c10d.BarrierOptions),
    ("send", list, 3, int),
    ("recv", list, 3, int),
    ("recv_anysource", list, 2, int),
]


class ProcessGroup(dist.ProcessGroup):
    """A group with no other backend. It takes those calls straight to Muster's, which is faster."""

    def __init__(self, store: Any, backend: Backend) -> None:
        super().__init__(store, backend.group.rank, backend.group.size)
        self._backend = backend
        self._register_backend(torch.device("cpu"), self.BackendType.CUSTOM, backend)
        self._set_default_backend(self.BackendType.CUSTOM)

    def getBackendName(self) -> str:
        return "muster"


def _method(name: str, first: type, count: int, last: type) -> Callable[..., Any]:
    direct = getattr(Backend, "allreduce_for_python" if name == "allreduce" else name)
    through_cpp = getattr(dist.ProcessGroup, name)

    def method(self: Any, *arguments: Any, **named: Any) -> Any:
        if type(self) is ProcessGroup:
            usual = (
                (*arguments, named["opts"])
                if len(named) == 1 and "opts" in named
                else ()
                if named
                else arguments
            )
            if len(usual) == count and type(usual[-1]) is last and isinstance(usual[0], first):
                try:
                    return direct(self._backend, *usual)
                except NeedsDispatcher:
                    pass
        # The dispatcher would hand the backend a copy, and not wait for the result.
        if arguments and name != "send" and has_lazy_view(arguments[0]) and _has_muster(self):
            raise ValueError(
                "Muster cannot write a conjugated or negated view; "
                "give it tensor.resolve_conj().resolve_neg()"
            )
        latest.work = None
        wrapper = through_cpp(self, *arguments, **named)
        return _own_work() or wrapper

    # By this name pybind11 sees that C++ is called from the override, and does not call that again.
    method.__code__ = method.__code__.replace(co_name=name)
    return method


def _has_muster(group: Any) -> bool:
    cpu = torch.device("cpu")
    return cpu in group._device_types and isinstance(group._get_backend(cpu), Backend)


def _own_work() -> Any:
    return latest.work and latest.work()


_METHODS = {call[0]: _method(*call) for call in _CALLS}
for _name, _function in _METHODS.items():
    setattr(ProcessGroup, _name, _function)


@functools.cache
def reveal_works_of_all_groups() -> None:
    """For a group with several backends, which must be torch's own class. Others are unaffected."""
    for name, method in _METHODS.items():
        setattr(dist.ProcessGroup, name, method)
