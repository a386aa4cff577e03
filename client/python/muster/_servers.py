"""Private servers: a coordinator and workers that live as long as one job."""

import ctypes
import hashlib
import multiprocessing
import struct

from muster._errors import check
from muster._finalizers import when_dropped
from muster._library import c_text, lib

_OPTIONS = struct.Struct("8q")


def identify_program() -> None:
    """Lets the processes of one script find the same private servers without a job's name.

    multiprocessing gives each program a random key, which its processes inherit however they are
    started. The key is hashed, because it is a secret and the job's name is public.
    """
    key = multiprocessing.current_process().authkey
    lib.set_program_id(hashlib.sha256(key).hexdigest().encode())


class PrivateServers:
    """Keeps private servers running until it is dropped. See muster_servers_options."""

    def __init__(
        self,
        job: str,
        key: str,
        worker_name: str,
        coordinator: str = "",
        tls_server_name: str = "",
        token: str = "",
        other_hosts: bool = False,
    ) -> None:
        texts = list(map(c_text, (job, key, worker_name, coordinator, tls_server_name, token)))
        options = _OPTIONS.pack(_OPTIONS.size, *(address for address, _ in texts), other_hosts)
        handle = ctypes.c_void_p()
        self._hold = when_dropped(lib.servers_free, handle)
        check(lib.servers_start(options, ctypes.byref(handle)))
        self.worker: str = lib.servers_worker(handle).decode()
        self.coordinator: str = lib.servers_coordinator(handle).decode()
        self.tls_server_name: str = lib.servers_tls_server_name(handle).decode()
