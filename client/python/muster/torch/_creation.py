"""Makes the backends that `init_process_group` and `new_group` ask for."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

import muster
from muster._servers import identify_program
from muster._stacks import enable_stacks
from muster.torch import _flight_recorder
from muster.torch._errors import setup_error
from muster.torch._operators import backend_operators
from muster.torch._service import find_service
from muster.torch._timeouts import clamp, milliseconds
from muster.torch._watch import share_service, watched_service

CPU = torch.device("cpu")
WORLD = "default"


def has_muster(group: Any) -> bool:
    """Whether Muster serves the CPU tensors of this process group."""
    return CPU in group._device_types and group._get_backend(CPU).name() == "muster"


def name_of(group_id: str, description: str | None) -> str:
    """Names a group. Libraries also create groups outside the world, such as to a server."""
    return WORLD if description == "default_pg" else f"group {group_id}"


def join(
    store: Any,
    name: str,
    rank: int,
    size: int,
    global_ranks: Sequence[int],
    timeout: timedelta,
    replaces_gloo: bool = False,
) -> Any:
    """Returns a process group that holds nothing but the new backend.

    A group with `global_ranks` becomes a subgroup of the world, if the world has joined Muster.
    """
    ops = backend_operators()
    enable_stacks()
    holder = dist.ProcessGroup(store, rank, size)
    limit = milliseconds(timeout)
    if global_ranks and ops.join_subgroup(holder.boxed(), global_ranks, limit, replaces_gloo):
        return holder
    # A group inside a watched world joins the job in which that world is watched.
    watched = None if name == WORLD else watched_service()
    try:
        service = find_service(store, rank, size, clamp(timeout), name == WORLD, watched)
    except muster.Error as error:
        raise setup_error(error) from None
    if name == WORLD:
        share_service(service)
    try:
        place = service.job, service.worker, service.token, service.servers_key
        ops.join(holder.boxed(), name, *place, limit, replaces_gloo)
    finally:
        service.release()
    return holder


def create(options: Any, config: Any, description: str | None) -> Any:
    """`options` are torch's _DistributedBackendOptions, and `config` is its BackendConfig."""
    if config is not None:
        _check_devices(config.get_device_backend_map())
    _flight_recorder.skip_musters_backend()
    if getattr(options, "enable_reconfigure", False):
        return _create_unconfigured(options, description == "default_pg")
    holder = join(
        options.store,
        name_of(options.group_id, description),
        options.group_rank,
        options.group_size,
        options.global_ranks_in_group,
        options.timeout,
    )
    return holder._get_backend(CPU)


def _create_unconfigured(options: Any, is_world: bool) -> Any:
    """Makes a backend that waits for no other rank until it is reconfigured."""
    ops = backend_operators()
    enable_stacks()
    identify_program()
    holder = dist.ProcessGroup(options.store, options.group_rank, options.group_size)
    name = f"unconfigured {secrets.token_hex(8)}"
    ops.join_unconfigured(holder.boxed(), name, is_world, milliseconds(options.timeout))
    return holder._get_backend(CPU)


def _check_devices(backends: dict[str, str]) -> None:
    """Rejects configurations in which a device would not get the backend that was requested."""
    asked = ",".join(f"{device}:{name}" for device, name in backends.items())
    custom = dist.ProcessGroup.BackendType.CUSTOM
    for device, name in backends.items():
        if name == "muster" and device != "cpu":
            raise ValueError(
                f'"{asked}" asks for Muster on {device}, but Muster runs only on CPU tensors; '
                'use a string such as "cpu:muster,cuda:nccl"'
            )
        if name != "muster" and dist.Backend.backend_type_map.get(name, custom) == custom:
            raise ValueError(
                f'"{asked}" has two backends that are not built into PyTorch, but a process group '
                f'can hold only one; make a group for each, or use "cpu:gloo,{device}:{name}" with '
                "MUSTER_REPLACE_GLOO=1"
            )
