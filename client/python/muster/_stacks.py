"""Lets `muster why` and `muster stacks` read this process's stacks.

client/cpp/common/python_stacks.h explains how that works.
"""

import atexit
import ctypes
import faulthandler
import os
import signal
import sysconfig

from muster._errors import check
from muster._library import encode, lib

# faulthandler keeps its file under a signal's number. The signal itself is never sent.
_SIGNALS = range(signal.SIGRTMAX - 3, signal.SIGRTMIN, -1)

_MFD_CLOEXEC = 1

# The process that has enabled it. A forked child needs a file of its own.
_enabled_in: dict[int, object] = {}


def installed_paths() -> list[str]:
    """Returns the parts of paths that mark the files of Python and of installed packages."""
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("scripts")]
    return [*(folder + os.sep for folder in folders), "/site-packages/", "/dist-packages/"]


def enable_stacks() -> None:
    """Has an effect only the first time that a process calls it."""
    claim = object()
    if _enabled_in.setdefault(os.getpid(), claim) is not claim:
        return
    number = next((n for n in _SIGNALS if signal.getsignal(n) == signal.SIG_DFL), None)
    if number is None:
        return
    # conda's Python has no os.memfd_create.
    file = ctypes.CDLL(None).memfd_create(b"muster-stacks", _MFD_CLOEXEC)
    if file < 0:
        return
    # A forked child inherits its parent's registration, whose handler is no longer installed.
    faulthandler.unregister(number)
    faulthandler.register(number, file, all_threads=True)
    atexit.register(lib.python_stacks_disable)
    libraries = [*installed_paths(), os.path.dirname(__file__) + os.sep, "<frozen "]
    take_gil, release_gil = ctypes.pythonapi.PyGILState_Ensure, ctypes.pythonapi.PyGILState_Release
    check(
        lib.python_stacks_enable(number, file, take_gil, release_gil, encode("\n".join(libraries)))
    )
