"""The C ABI, through ctypes, which releases the GIL for each call."""

import ctypes
import functools
import numbers
import os
from datetime import timedelta
from typing import Any

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
BINARY = os.path.join(_PACKAGE, "bin", "muster")

Seconds = float | timedelta
# One year, in seconds. Longer timeouts are reduced to this.
LONGEST_WAIT = 365 * 24 * 3600

# For each function of muster.h, its result and then its parameters.
_TYPES: dict[str, Any] = {
    "-": None,
    "i": ctypes.c_int64,
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
}
_SIGNATURES = {
    "error_code": "ip",
    "error_message": "sp",
    "error_at_fault": "ipp",
    "error_free": "-p",
    "buffer_allocate": "pip",
    "buffer_data": "pp",
    "buffer_free": "-p",
    "join": "ppp",
    "subgroup": "pppipp",
    "reform": "pppp",
    "commit": "ppiipp",
    "group_waiting": "ppp",
    "group_new_ranks": "ipp",
    "group_committed_step": "ip",
    "group_state_lost": "ip",
    "group_mark_restored": "-p",
    "group_rank": "ip",
    "group_size": "ip",
    "group_generation": "ip",
    "group_name": "sp",
    "group_job": "sp",
    "group_timeout": "ip",
    "group_set_timeout": "ppi",
    "group_coordinator": "sp",
    "group_abort": "-ps",
    "group_note_exit_error": "-ps",
    "group_leave": "-p",
    "group_leave_at_exit": "-p",
    "group_free": "-p",
    "submit": "pppp",
    "work_wait": "ipi",
    "work_error": "pp",
    "work_result": "pppp",
    "work_sequence_number": "ip",
    "work_source_rank": "ip",
    "work_duration": "ip",
    "work_abort": "-p",
    "work_free": "-p",
    "completions_create": "pp",
    "completions_add": "-ppi",
    "completions_next": "ipip",
    "ticket_take": "ppip",
    "ticket_begin": "-p",
    "ticket_end": "-p",
    "ticket_first_tag": "ip",
    "ticket_free": "-p",
    "find_place": "ppp",
    "store_connect": "psssp",
    "store_call_cancellable": "ppipiiipp",
    "store_free": "-p",
    "reply_number": "ip",
    "reply_values": "ipp",
    "reply_free": "-p",
    "servers_start": "ppp",
    "servers_worker": "sp",
    "servers_coordinator": "sp",
    "servers_tls_server_name": "sp",
    "servers_free": "-p",
    "forbid_restart": "-",
    "set_program_id": "-s",
    "python_stacks_enable": "piipps",
    "python_stacks_disable": "-",
    "watch_start": "piii",
    "watch_connect": "psss",
    "watch_add_group": "isspi",
    "watch_begin": "ip",
    "watch_begin_wait": "-ii",
    "watch_end_wait": "-",
    "watch_end": "-iii",
    "watch_exit": "-isi",
}


class _Library:
    """Exposes the C functions without their `muster_` prefix. Loads the library at first use."""

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        library = ctypes.CDLL(os.path.join(_PACKAGE, "lib", "libmuster.so"))
        for each, signature in _SIGNATURES.items():
            function = getattr(library, f"muster_{each}")
            function.restype, *parameters = (_TYPES[letter] for letter in signature)
            function.argtypes = parameters
            setattr(self, each, function)
        return getattr(self, name)


lib = _Library()


def encode(text: str | None) -> bytes:
    if text is not None and "\0" in text:
        raise ValueError(f"{text!r} contains a NUL character, which is not allowed")
    return os.fsencode(text or "")


def address_of(data: bytes) -> int:
    """Returns the address of the bytes, which is valid for as long as `data` is alive."""
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


@functools.lru_cache(maxsize=4096)
def c_text(text: str | None) -> tuple[int, bytes]:
    """Returns the address of a C string, and the object that must be kept alive to use it."""
    data = encode(text)
    return address_of(data), data


def seconds(duration: Seconds) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if not isinstance(duration, numbers.Real):
        raise TypeError(f"timeout is {duration!r}; it must be a number of seconds or a timedelta")
    return float(duration)


def nanoseconds(timeout: Seconds | None) -> int:
    """Converts a timeout for the C ABI. Only None becomes 0, which selects the default."""
    if timeout is None:
        return 0
    if not seconds(timeout) > 0:
        raise ValueError(f"timeout is {timeout}; it must be positive")
    return max(1, round(min(seconds(timeout), LONGEST_WAIT) * 1e9))


def words(address: int | None, count: int) -> list[int]:
    """Reads `count` int64 values at an address. All fields of the ABI's structs have this size."""
    return list((ctypes.c_int64 * count).from_address(address)) if address and count else []
