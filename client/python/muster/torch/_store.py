"""Exposes the coordinator's store as a torch Store, and implements muster:// URLs."""

import ctypes
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, TypeVar
from urllib.parse import parse_qs, unquote

import torch.distributed as dist

import muster
from muster._errors import check
from muster._library import lib
from muster._store import Value
from muster.torch._errors import store_error
from muster.torch._keep_alive import keep_while_used
from muster.torch._service import note_store_job
from muster.torch._timeouts import clamp

T = TypeVar("T")


class Store(dist.Store):
    """The keys of `store` that start with `prefix`, with the calls and errors of a TCPStore."""

    def __init__(
        self,
        store: muster.Store | None = None,
        prefix: str = "",
        timeout: timedelta = timedelta(minutes=5),
    ) -> None:
        super().__init__()
        self._store = store or muster.Store()
        self._prefix = prefix
        self.set_timeout(timeout)
        keep_while_used(self)

    def _do(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except muster.Error as error:
            raise store_error(error) from None

    def _keys(self, keys: list[str]) -> list[str]:
        return [self._prefix + key for key in keys]

    def _limit(self, timeout: timedelta | None = None) -> timedelta:
        # C++ keeps the timeout, where PrefixStore and torchrun can set it.
        timeout = self.timeout if timeout is None else timeout
        return timeout and clamp(timeout)

    def set(self, key: str, value: Value) -> None:
        self._do(self._store.set, self._prefix + key, value)

    def get(self, key: str) -> bytes:
        return self._do(self._store.get, self._prefix + key, self._limit())

    def add(self, key: str, amount: int) -> int:
        return self._do(self._store.add, self._prefix + key, amount)

    def compare_set(self, key: str, expected_value: Value, desired_value: Value) -> bytes:
        return self._do(self._store.compare_set, self._prefix + key, expected_value, desired_value)

    def append(self, key: str, value: Value) -> None:
        self._do(self._store.append, self._prefix + key, value)

    def delete_key(self, key: str) -> bool:
        return self._do(self._store.delete, self._prefix + key)

    def check(self, keys: list[str]) -> bool:
        return self._do(self._store.check, self._keys(keys))

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        self._do(self._store.wait, self._keys(keys), self._limit(timeout))

    def multi_get(self, keys: list[str]) -> list[bytes]:
        return self._do(self._store.multi_get, self._keys(keys), self._limit())

    def multi_set(self, keys: list[str], values: list[Value]) -> None:
        self._do(self._store.multi_set, dict(zip(self._keys(keys), values, strict=True)))

    def list_keys(self) -> list[str]:
        return [key[len(self._prefix) :] for key in self._do(self._store.keys, self._prefix)]

    def num_keys(self) -> int:
        return len(self.list_keys()) if self._prefix else self._do(self._store.count)

    def queue_push(self, key: str, value: Value) -> None:
        self._do(self._store.queue_push, self._prefix + key, value)

    def queue_pop(self, key: str, block: bool = True) -> bytes:
        # A signal handler could run as _do() returns, and the value would be lost.
        try:
            return self._store.queue_pop(self._prefix + key, block, self._limit())
        except muster.Error as error:
            raise store_error(error) from None

    def queue_len(self, key: str) -> int:
        return self._do(self._store.queue_length, self._prefix + key)

    def barrier(self, key: str, world_size: int, timeout: timedelta | None = None) -> None:
        self._do(self._store.barrier, self._prefix + key, world_size, self._limit(timeout))

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "Store":
        return Store(self._store, self._prefix, self.timeout)

    # torch's C++ code looks these methods up under these names.
    deleteKey = delete_key
    getNumKeys = num_keys


def _place(query: dict[str, list[str]]) -> tuple[int, int]:
    rank, size = (
        ctypes.c_int64(int(query.get(name, ["-1"])[0])) for name in ("rank", "world_size")
    )
    try:
        check(lib.find_place(ctypes.byref(rank), ctypes.byref(size)))
    except muster.Error as error:
        raise ValueError(
            f"muster:// needs rank= and world_size= in init_process_group, or a launcher: {error}"
        ) from None
    return rank.value, size.value


def rendezvous(
    url: str, timeout: timedelta = timedelta(minutes=30), **_options: Any
) -> Iterator[tuple[Store, int, int]]:
    """Handles muster://HOST:PORT,.../JOB. Each meeting of the ranks gets a new key prefix."""
    # urlsplit cannot parse a list of IPv6 addresses.
    rest, _, query_text = url.removeprefix("muster:").removeprefix("//").partition("?")
    addresses, _, job = rest.partition("/")
    rank, size = _place(parse_qs(query_text))
    job = unquote(job.rstrip("/"))
    try:
        store = muster.Store(addresses, job, timeout=clamp(timeout))
        meeting = store.meet("init_process_group", size, rank)[0]
    except muster.Error as error:
        if error.code == muster.Code.INVALID_ARGUMENT:
            form = "the form is muster://HOST:PORT/JOB"
            raise dist.DistStoreError(
                f"[muster] {url.partition('?')[0]}: {error}; {form}"
            ) from None
        raise store_error(error) from None
    note_store_job(job)
    yield Store(store, f"{meeting}/", timeout), rank, size
