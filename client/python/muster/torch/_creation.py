"""Makes the process groups that `init_process_group` and `new_group` ask for."""

from typing import Any

import torch
import torch.distributed as dist

import muster
from muster.torch._backend import Backend, clamp
from muster.torch._errors import backend_error
from muster.torch._process_group import ProcessGroup, reveal_works_of_all_groups
from muster.torch._service import Service, find_service

_CPU = torch.device("cpu")
# Each backend that is in use, with the service that was found for it, if it is no subgroup.
_backends: dict[Backend, Service | None] = {}


def backend_of(group: Any) -> Backend | None:
    """Muster's backend in a process group, by default the world, if it has one."""
    group = group or dist.group.WORLD
    backend = (
        group._get_backend(_CPU) if group is not None and _CPU in group._device_types else None
    )
    return backend if isinstance(backend, Backend) else None


def _forget(backend: Backend) -> None:
    if (service := _backends.pop(backend, None)) is not None:
        service.release()


def _join(options: Any) -> tuple[muster.Group, Service | None]:
    timeout = clamp(options.timeout)
    ranks = options.global_ranks_in_group
    if ranks and (world := backend_of(None)) is not None:
        return world.group.subgroup(ranks, timeout=timeout, join_timeout=timeout), None

    rank, size = options.group_rank, options.group_size
    service = find_service(options.store, rank, size, timeout)
    try:
        name = f"group {options.group_id}" if ranks else "default"
        group = muster.join(
            name,
            rank=rank,
            size=size,
            job=service.job,
            worker=service.worker,
            token=service.token,
            timeout=timeout,
            join_timeout=timeout,
        )
    except BaseException:
        service.release()
        raise
    return group, service


def create(options: Any, _backend_options: Any) -> Any:
    try:
        group, service = _join(options)
    except muster.Error as error:
        raise backend_error(error) from None
    backend = Backend(group, _forget)
    _backends[backend] = service
    # A process group that is returned here replaces torch's, with any other backend in it.
    if options.process_group._get_backend_name() == "custom":
        return ProcessGroup(options.store, backend)
    reveal_works_of_all_groups()
    return backend
