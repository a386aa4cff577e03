"""Python's side of torch.ops.muster, the operators of the C++ adapter in client/torch."""

import os
import sys
import threading
from datetime import timedelta
from typing import Any

import torch

from muster._stacks import describe_exception, installed_paths, uncaught_exception
from muster.torch import _adapter
from muster.torch._callbacks import report_callbacks
from muster.torch._errors import backend_error
from muster.torch._timeouts import milliseconds

_loading = threading.Lock()
# This object keeps the operators that are written in Python registered while it is alive.
_library: Any = None
_reports_callbacks = False


def operators() -> Any:
    """Loads the adapter at the first call."""
    global _library
    with _loading:
        if _library is None:
            _adapter.load()
            torch.ops.muster.set_library_paths(*_library_paths())
            library = torch.library.Library("muster", "IMPL")
            # Python runs the pending signal handlers whenever it enters a function.
            library.impl("run_signal_handlers", lambda: None, "CPU")
            library.impl("describe_active_exception", _describe_active_exception, "CPU")
            library.impl("raise_error", _raise_error, "CPU")
            _library = library
    return torch.ops.muster


def is_loaded() -> bool:
    return _library is not None


def backend_operators() -> Any:
    """Like operators(), for a process in which Muster's backend runs collectives."""
    global _reports_callbacks
    ops = operators()
    with _loading:
        if not _reports_callbacks:
            report_callbacks()
            _reports_callbacks = True
    return ops


def set_timeout(group: Any, timeout: timedelta) -> None:
    if _library is not None:
        torch.ops.muster.set_timeout(group.boxed(), milliseconds(timeout))


def prepare_for_exit(replaces_gloo: bool) -> None:
    if _library is None:
        return
    try:
        # Like Gloo, finish the collectives that the program has not waited for. Skip this after an
        # uncaught exception, so that the peers learn of the failure immediately.
        if replaces_gloo and not hasattr(sys, "last_value"):
            torch.ops.muster.await_collectives()
    finally:
        torch.ops.muster.prepare_for_exit(describe_exception(uncaught_exception()))


def _describe_active_exception() -> str:
    error = sys.exc_info()[1]
    return describe_exception(error) if isinstance(error, Exception) else ""


def _raise_error(message: str, at_fault: list[int]) -> None:
    raise backend_error(message, at_fault)


def _library_paths() -> tuple[list[str], list[str]]:
    """Returns the path fragments of files that call sites should skip. See SetLibraryPaths()."""
    packages = [os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__))]
    generated = ["/torchinductor_", "<eval_with_key>", "<frozen "]
    return [*(package + os.sep for package in packages), *generated], installed_paths()
