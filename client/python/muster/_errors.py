import ctypes
import enum
from collections.abc import Sequence

from muster._library import lib


class Code(enum.IntEnum):
    """gRPC's status codes."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(RuntimeError):
    """An error from Muster. `at_fault` lists the ranks at fault, numbered as in the top group."""

    def __init__(
        self, message: str, code: Code = Code.UNKNOWN, at_fault: Sequence[int] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.at_fault = list(at_fault)


class StillPending(Error, TimeoutError):
    """A wait has timed out. The work itself has not failed, and continues."""


def take_error(handle: int) -> Error:
    ranks = ctypes.POINTER(ctypes.c_int32)()
    count = lib.error_at_fault(handle, ctypes.byref(ranks))
    message = lib.error_message(handle).decode(errors="replace")
    error = Error(message, Code(lib.error_code(handle)), ranks[:count])
    lib.error_free(handle)
    return error


def check(handle: int | None) -> None:
    """Takes the result of a C function that can fail, and raises Error if it has failed."""
    if handle is not None:
        raise take_error(handle)
