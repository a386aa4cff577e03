import ctypes
import enum
from array import array
from collections.abc import Iterable, Mapping, Sequence

from muster._blocking import all_or_nothing, interruptibly
from muster._errors import Code, Error, check
from muster._finalizers import when_dropped
from muster._library import LONGEST_WAIT, Seconds, address_of, encode, lib, seconds, words

# Text is stored as UTF-8.
Value = bytes | str
Reply = tuple[int, list[bytes]]

Method = enum.IntEnum(
    "Method",
    "SET GET ADD COMPARE_SET APPEND DELETE CHECK WAIT COUNT LIST "
    "QUEUE_PUSH QUEUE_POP QUEUE_LENGTH BARRIER MEET WAITING ATTEND POLL RETIRE PEEK "
    "QUEUE_POP_WITH_RECEIPT QUEUE_RETURN",
)
# How long the coordinator may be down while a popped value is being put back.
_RETURN_SECONDS = 300


def _keys(keys: str | Iterable[str]) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _bytes(value: Value) -> bytes:
    try:
        return value.encode() if isinstance(value, str) else bytes(memoryview(value))
    except TypeError:
        raise TypeError(f"keys and values are text or bytes, not {type(value).__name__}") from None


class Store:
    """A client of the job's key-value store, with the semantics of TCPStore. Thread-safe.

    Omitted arguments are read from MUSTER_COORDINATOR, MUSTER_JOB and MUSTER_TOKEN. A call waits up
    to `timeout` seconds for keys or for the coordinator. A call that is retried takes effect only
    once.

    An exception such as Ctrl-C cancels the call. A cancelled write may or may not have taken
    effect, a cancelled pop removes nothing from the queue, and a cancelled meet() withdraws the
    caller.
    """

    def __init__(
        self,
        coordinator: str | None = None,
        job: str | None = None,
        *,
        token: str | None = None,
        timeout: Seconds = 300,
    ) -> None:
        self._handle = ctypes.c_void_p()
        self._owner = when_dropped(lib.store_free, self._handle)
        check(
            lib.store_connect(
                encode(coordinator), encode(job), encode(token), ctypes.byref(self._handle)
            )
        )
        self.timeout = timeout

    def set(self, key: str, value: Value) -> None:
        self._call(Method.SET, [key, value])

    def get(self, key: str, timeout: Seconds | None = None) -> bytes:
        """Waits until the key exists, and returns its value."""
        return self.multi_get([key], timeout)[0]

    def add(self, key: str, amount: int = 1) -> int:
        """Adds to a counter kept as decimal text, and returns the sum."""
        return self._call(Method.ADD, [key], amount)[0]

    def compare_set(self, key: str, expected: Value, desired: Value) -> bytes:
        """Sets the key if it holds `expected`, or is missing and `expected` is empty.

        Returns its value afterwards, or `expected` if it is still missing.
        """
        return self._call(Method.COMPARE_SET, [key, expected, desired])[1][0]

    def append(self, key: str, value: Value) -> None:
        self._call(Method.APPEND, [key, value])

    def delete(self, key: str) -> bool:
        """Deletes the key, and returns whether it existed."""
        return bool(self._call(Method.DELETE, [key])[0])

    def check(self, keys: str | Iterable[str]) -> bool:
        """Whether each key has a value or a queue that is not empty."""
        return bool(self._call(Method.CHECK, _keys(keys))[0])

    def wait(self, keys: str | Iterable[str], timeout: Seconds | None = None) -> None:
        self._call(Method.WAIT, _keys(keys), timeout=timeout)

    def multi_get(self, keys: Iterable[str], timeout: Seconds | None = None) -> list[bytes]:
        names = _keys(keys)
        # A peek is so short that it needs no helper thread to make Ctrl-C work.
        found = self._call_here(Method.PEEK, names, 0, timeout)[1]
        return found or self._call(Method.GET, names, timeout=timeout)[1]

    def multi_set(self, entries: Mapping[str, Value]) -> None:
        """Sets all keys or none."""
        self._call(Method.SET, [item for entry in entries.items() for item in entry])

    def count(self) -> int:
        return self._call(Method.COUNT, [])[0]

    def keys(self, prefix: str = "") -> list[str]:
        return [key.decode() for key in self._call(Method.LIST, [prefix])[1]]

    def queue_push(self, key: str, value: Value) -> None:
        self._call(Method.QUEUE_PUSH, [key, value])

    def queue_pop(self, key: str, block: bool = True, timeout: Seconds | None = None) -> bytes:
        """Removes and returns the first value of a queue, waiting for one if necessary.

        If `block` is false, an empty queue raises an Error with the code NOT_FOUND.
        """
        receipts: list[bytes] = []

        def pop(cancelled: int) -> bytes:
            method = Method.QUEUE_POP_WITH_RECEIPT
            value, receipt = self._call_here(method, [key], block, timeout, cancelled)[1]
            receipts.append(receipt)
            return value

        def put_back(value: bytes) -> None:
            try:
                self._call_here(Method.QUEUE_RETURN, [key, *receipts], 0, _RETURN_SECONDS)
            except Error as error:
                if error.code != Code.NOT_FOUND:
                    raise
                # The receipt has expired. The value loses its place, but is not lost.
                self._call_here(Method.QUEUE_PUSH, [key, value], 0, _RETURN_SECONDS)

        return all_or_nothing(pop, put_back, f"queue {key!r}")

    def queue_length(self, key: str) -> int:
        return self._call(Method.QUEUE_LENGTH, [key])[0]

    def barrier(self, key: str, size: int, timeout: Seconds | None = None) -> None:
        """Waits until `size` callers have reached the barrier. A key can be used only once.

        As in TCPStore, each call counts as a caller, even a call that times out or is interrupted.
        """
        self._call(Method.BARRIER, [key], size, timeout)

    def meet(
        self, group: str, size: int, rank: int | None = None, timeout: Seconds | None = None
    ) -> tuple[str, int]:
        """Waits for `size` callers, and returns a new id that all share and this caller's rank.

        A group can be used for any number of meetings. A caller that dies is no longer counted.
        """
        arguments = [group] if rank is None else [group, str(rank)]
        rank, (meeting,) = self._call(Method.MEET, arguments, size, timeout)
        return meeting.decode(), rank

    def waiting_to_meet(self, group: str, timeout: Seconds | None = None) -> int:
        return self._call(Method.WAITING, [group], timeout=timeout)[0]

    def _call(
        self,
        method: int,
        arguments: Sequence[Value],
        number: int = 0,
        timeout: Seconds | None = None,
    ) -> Reply:
        return interruptibly(
            lambda cancelled: self._call_here(method, arguments, number, timeout, cancelled)
        )

    def _call_here(
        self,
        method: int,
        arguments: Sequence[Value],
        number: int,
        timeout: Seconds | None,
        cancelled: int = 0,
    ) -> Reply:
        limit = seconds(self.timeout if timeout is None else timeout)
        if not limit >= 0:
            raise ValueError(f"timeout {limit} is negative; it must be 0 seconds or more")
        if not -(2**63) <= number < 2**63:
            raise ValueError(f"{number} does not fit in 64 bits")
        data = [_bytes(each) for each in arguments]
        table = array("q", [word for each in data for word in (address_of(each), len(each))])
        reply = ctypes.c_void_p()
        _owner = when_dropped(lib.reply_free, reply)
        check(
            lib.store_call_cancellable(
                self._handle,
                method,
                table.buffer_info()[0],
                len(data),
                number,
                round(min(limit, LONGEST_WAIT) * 1e9),
                cancelled,
                ctypes.byref(reply),
            )
        )
        values = ctypes.c_void_p()
        count = lib.reply_values(reply, ctypes.byref(values))
        fields = words(values.value, 2 * count)
        return lib.reply_number(reply), list(map(ctypes.string_at, fields[::2], fields[1::2]))
