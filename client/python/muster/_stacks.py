"""Tells `muster why` and `muster stacks` where this process is, or where it has failed.

client/cpp/common/python_stacks.h explains how the stacks are read.
"""

import atexit
import ctypes
import faulthandler
import functools
import os
import signal
import sys
import sysconfig
import traceback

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


@functools.lru_cache(maxsize=4096)
def is_users_file(path: str) -> bool:
    return not any(part in path for part in _library_paths())


@functools.cache
def _library_paths() -> list[str]:
    package = os.path.dirname(__file__)
    plugins = os.path.join(os.path.dirname(package), "_muster_plugins.py")
    return [*installed_paths(), package + os.sep, plugins, "<frozen "]


def uncaught_exception() -> BaseException | None:
    """While Python exits, returns the exception that has ended the program."""
    error: BaseException | None = getattr(sys, "last_value", None)
    # Interactive interpreters and test runners also set last_value, and then go on.
    if error is None or error.__traceback__ is None or hasattr(sys, "ps1"):
        return None
    outermost = error.__traceback__.tb_frame.f_code.co_name
    is_fatal = outermost in ("<module>", "_run_module_as_main") and isinstance(error, Exception)
    return error if is_fatal else None


def _lines_of(error: BaseException) -> list[tuple[str, int]]:
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame.f_code.co_filename, line) for frame, line in frames]


def describe_exception(error: BaseException | None) -> str:
    """Returns its type, the first line of its message, and the user's line that led to it."""
    if error is None:
        return ""
    # Frameworks raise an exception of their own from the user's.
    for _ in range(8):
        cause = error.__cause__
        if cause is None or not any(is_users_file(file) for file, _ in _lines_of(cause)):
            break
        error = cause
    frames = _lines_of(error) or [("an unknown place", 0)]
    file, line = next((each for each in reversed(frames) if is_users_file(each[0])), frames[-1])
    name = type(error).__qualname__
    try:
        message = f"{name}: {str(error).strip().splitlines()[0][:400]}"
    except Exception:
        message = name
    text = f"{message} (at {file}:{line})".replace("\0", " ")
    return text.encode(errors="backslashreplace").decode()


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
    libraries = _library_paths()
    take_gil, release_gil = ctypes.pythonapi.PyGILState_Ensure, ctypes.pythonapi.PyGILState_Release
    check(
        lib.python_stacks_enable(number, file, take_gil, release_gil, encode("\n".join(libraries)))
    )
