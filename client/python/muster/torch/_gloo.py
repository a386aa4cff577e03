"""MUSTER_REPLACE_GLOO=1: Muster takes over the CPU tensors of every group that asks for "gloo".

torch first makes the group as it always does, so that it has Gloo's name and Gloo for any other
device. Muster then takes Gloo's place for the CPU.

The world always joins Muster, even if it has no Gloo. All later groups are then subgroups of it:
they share one set of servers, and their errors name global ranks.
"""

import inspect
import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from muster.torch import _flight_recorder
from muster.torch._creation import CPU, WORLD, join, name_of
from muster.torch._operators import operators

_ON = ("1", "true", "yes", "on", "t", "y")


def new_process_group(original: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """Stands in for torch's _new_process_group_helper, which is `original`."""
    if (value := os.environ.get("MUSTER_REPLACE_GLOO", "1")).strip().lower() not in _ON:
        raise ValueError(f"MUSTER_REPLACE_GLOO is {value!r}; set it to 1 or 0")
    given = inspect.signature(original).bind(*arguments, **named).arguments
    ranks, store, key = given["global_ranks_in_group"], given["store"], given["group_name"]
    name = name_of(key, given.get("group_desc"))
    rank, size, timeout = given["group_rank"], given["group_size"], given.get("timeout")
    backends = distributed_c10d.BackendConfig(given["backend"]).get_device_backend_map()
    replaces = backends.get("cpu") == "gloo"
    if name != WORLD:
        tag = given.get("pg_tag")
        exists = ranks and tag and distributed_c10d._find_pg_by_ranks_and_tag(tag, ranks)
        joins = replaces and rank is not None and not exists
    else:
        # The ranks of a "fake" world do not exist.
        is_other = {"muster", "fake"}.isdisjoint(backends.values())
        joins = replaces or (is_other and _reaches_all_ranks(store, size))
    if not joins or not isinstance(timeout, timedelta):
        return original(*arguments, **named)

    # Muster goes first, because it names the ranks that are absent.
    holder = join(dist.PrefixStore(f"{key}/", store), name, rank, size, ranks, timeout, True)
    try:
        group, group_store = original(*arguments, **named)
    except BaseException:
        holder._get_backend(CPU).shutdown()
        raise
    (operators().replace_gloo if replaces else operators().attach)(group.boxed(), holder.boxed())
    if replaces and set(backends.values()) == {"gloo"}:
        _flight_recorder.skip_group(group)
    return group, group_store


def _reaches_all_ranks(store: Any, size: int) -> bool:
    """False for the store of a world that has no real peers, and for MPI's, which is unused."""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return size == 1 or type(store).__name__ not in ("FakeStore", "HashStore", "Store")
