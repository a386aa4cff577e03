"""Decides how a process leaves its groups when it exits.

A run whose ranks have all left has finished, and the next one under its name starts from step 0. So
a rank that has committed steps must not leave merely because an exception has dropped its group. It
stays in the group until the process's exit status shows whether the program has succeeded.
"""

import atexit
import ctypes
import multiprocessing
import weakref
from typing import TYPE_CHECKING

from muster._completions import completions
from muster._finalizers import python_function
from muster._library import encode, lib
from muster._stacks import describe_exception, uncaught_exception

if TYPE_CHECKING:
    from muster._group import Group

_keep_for_ever = python_function("Py_IncRef", None, ctypes.py_object)

groups: weakref.WeakSet["Group"] = weakref.WeakSet()
# The groups that take part in a run with commits, until they are left or reformed.
training: set["Group"] = set()


def note_training(group: "Group") -> None:
    # multiprocessing ends its processes without telling the C library their status.
    if multiprocessing.parent_process() is None:
        training.add(group)


def release_dropped() -> None:
    """Releases the groups that the program itself no longer refers to."""
    still_used = weakref.WeakSet(training)
    training.clear()
    training.update(still_used)


@atexit.register
def _leave_all() -> None:
    error = describe_exception(uncaught_exception())
    for group in list(groups):
        if error:
            lib.group_note_exit_error(group._handle, encode(error))
        if group in training:
            # Its works may still be pending while the interpreter frees its objects.
            _keep_for_ever(completions.kept)
            lib.group_leave_at_exit(group._handle)
        else:
            group.leave()
    # A callback must not be running native code when the interpreter stops its thread.
    completions.drain(timeout=5)
