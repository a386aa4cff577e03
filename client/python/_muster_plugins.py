"""The entry points by which PyTorch finds Muster.

`import torch` loads this module, so it imports the rest of Muster only when Muster is used. It is
outside the package `muster`, because a user's own muster.py would otherwise break `import torch`.
"""

import atexit
import functools
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

_ON = ("1", "true", "yes", "on", "t", "y")
_OFF = ("", "0", "false", "no", "off", "f", "n")


def on_import_torch() -> None:
    try:
        _register_all()
    except Exception as error:
        warnings.warn(f"Muster could not register with this PyTorch: {error!r}", stacklevel=1)


def _register_all() -> None:
    import torch.distributed as dist

    if not dist.is_available():
        return
    # Exit handlers run in reverse order, so this one runs after the program's own, which may need a
    # group.
    atexit.register(_prepare_for_exit)
    dist.register_rendezvous_handler("muster", _rendezvous)
    if not hasattr(dist.Backend, "_ensure_backend_registered"):
        # Before 2.14, torch has no entry point for backends.
        register_backend()
        dist.Backend._plugins = _Plugins(dist.Backend._plugins)
    if not hasattr(dist, "set_timeout"):
        _extend_set_timeout(dist.distributed_c10d)
    if _replaces_gloo():
        _replace_gloo(dist.distributed_c10d)
    if os.environ.get("MUSTER_WORKER"):
        _leave_the_wait_to_muster(dist.distributed_c10d)
    ends_on_failure = _is_on("MUSTER_END_ON_FAILURE")
    if _is_on("MUSTER_WATCH") if os.environ.get("MUSTER_WATCH") else ends_on_failure:
        from muster.torch import watch

        watch(end_on_failure=ends_on_failure)


def _replaces_gloo() -> bool:
    return os.environ.get("MUSTER_REPLACE_GLOO", "").strip().lower() not in _OFF


def _is_on(variable: str) -> bool:
    value = os.environ.get(variable, "").strip().lower()
    if value not in _ON + _OFF:
        warnings.warn(f"{variable} is {value!r}, so it is ignored; set it to 1 or 0", stacklevel=1)
    return value in _ON


def _leave_the_wait_to_muster(c10d: Any) -> None:
    """Keeps rank 0 from waiting for the other ranks in the constructor of torch's store.

    Muster cannot see that wait, so it would blame rank 0 together with the rank that is missing.
    Joining Muster's group waits for all ranks anyway.
    """
    original = c10d.rendezvous
    module: Any = sys.modules["torch.distributed.rendezvous"]

    def first_step(steps: Any) -> Any:
        store_class = module.TCPStore
        module.TCPStore = functools.partial(store_class, wait_for_workers=False)
        try:
            first = next(steps)
        finally:
            module.TCPStore = store_class
        yield first

    @functools.wraps(original)
    def rendezvous(*arguments: Any, **named: Any) -> Any:
        backend = str(sys._getframe(1).f_locals.get("backend"))
        joins = "muster" in backend or (backend == "gloo" and _replaces_gloo())
        steps = original(*arguments, **named)
        return first_step(steps) if joins else steps

    c10d.rendezvous = rendezvous


class _Plugins(dict[str, Any]):
    """Hides Muster from a check that PyTorch 2.13 and older make when they create a group.

    If keys() is not empty, a group such as "cpu:gloo" is left without a default backend there.
    """

    def keys(self) -> Any:
        return [name for name in self if name != "MUSTER"]


def register_backend() -> None:
    import torch.distributed as dist

    def create(options: Any, _backend_options: Any) -> Any:
        from muster.torch._creation import create

        # torch does not tell a backend about the other backends of its group, so read them from the
        # caller's local variables.
        caller = sys._getframe(1).f_locals
        return create(options, caller.get("backend_config"), caller.get("group_desc"))

    dist.Backend.register_backend("muster", create, extended_api=True, devices=["cpu"])


def _replace_gloo(c10d: Any) -> None:
    """Wraps the function that makes all groups. Before 2.14, "gloo" has no extension point."""
    original = c10d._new_process_group_helper

    @functools.wraps(original)
    def new_process_group(*arguments: Any, **named: Any) -> Any:
        from muster.torch import _gloo

        return _gloo.new_process_group(original, *arguments, **named)

    c10d._new_process_group_helper = new_process_group


def _extend_set_timeout(c10d: Any) -> None:
    """In PyTorch 2.13 and older, _set_pg_timeout knows only Gloo and NCCL."""
    original = c10d._set_pg_timeout

    @functools.wraps(original)
    def set_timeout(timeout: Any, group: Any = None) -> None:
        original(timeout, group)
        if operators := sys.modules.get("muster.torch._operators"):
            operators.set_timeout(group or c10d.GroupMember.WORLD, timeout)

    c10d._set_pg_timeout = set_timeout


def torchrun_handler() -> Callable[[Any], Any]:
    def create(parameters: Any) -> Any:
        from muster.torch._torchrun import Handler

        return Handler(parameters)

    return create


def _rendezvous(url: str, **options: Any) -> Any:
    from muster.torch._store import rendezvous

    return rendezvous(url, **options)


def _prepare_for_exit() -> None:
    if watch := sys.modules.get("muster.torch._watch"):
        watch.prepare_for_exit()
    if operators := sys.modules.get("muster.torch._operators"):
        operators.prepare_for_exit(replaces_gloo="muster.torch._gloo" in sys.modules)
