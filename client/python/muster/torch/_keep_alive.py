"""Keeps a store that is written in Python alive while torch's C++ code uses it.

A PrefixStore or a process group holds only the C++ half of such a store. If the Python half were
freed, their calls would fail. Python is not notified when C++ releases the store, so this module
checks the reference counts from time to time.
"""

import collections
import ctypes
import sys
from typing import Any

import torch

_kept: dict[int, Any] = {}


def keep_while_used(store: Any) -> None:
    _release_unused()
    _kept[id(store)] = store
    if not _triggers:
        _triggers.extend((_Trigger(), _Trigger(), _Trigger()))
        _triggers.popleft()


def _release_unused() -> None:
    for key in list(_kept):
        store = _kept.get(key)
        if store is not None and _references(store) == _UNUSED and _cpp_references(store) == 1:
            _kept.pop(key, None)


def _references(value: object) -> int:
    return sys.getrefcount(value)


def _references_when_unused() -> int:
    """How many temporary references a call makes depends on the version of Python."""
    table = {0: object()}
    value = table.get(0)
    return _references(value)


_UNUSED = _references_when_unused()


def _cpp_references(store: Any) -> int:
    # A pybind11 object starts with the address of its C++ object. torch's function reads the count
    # of any object that is held by intrusive_ptr.
    address = ctypes.c_void_p.from_address(id(store) + object.__basicsize__).value
    return int(torch._C._storage_Use_Count(address))


class _Trigger:
    """A cycle that releases unused stores when the garbage collector frees it.

    Each trigger stays in `_triggers` until it reaches the collector's oldest generation, so that
    only full collections free it. gc.callbacks would run at every collection, and a Ctrl-C that
    arrives in one is lost.
    """

    def __init__(self) -> None:
        self._cycle = self

    def __del__(self, finalizing: Any = sys.is_finalizing) -> None:
        if not finalizing():
            _release_unused()
            _triggers.append(_Trigger())
            _triggers.popleft()


_triggers: collections.deque[_Trigger] = collections.deque()
