"""Servers that live for as long as the ranks that need them."""

import os
import subprocess
import tempfile
import threading

from muster._library import BINARY

_open: set["Lifeline"] = set()


class Lifeline:
    """One rank's hold on a server: the writing end of the FIFO that the server watches."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.path = f"{folder}/lifeline"
        # Reading too, so that it opens before the server is there.
        self._fd = os.open(self.path, os.O_RDWR)
        _open.add(self)

    @classmethod
    def create(cls) -> "Lifeline":
        """In a new folder that only this user can enter, and that the server removes."""
        # A socket's path is short, and TMPDIR may leave no room for one.
        # `muster why --local` looks there and in /tmp, but not where TEMP or TMP point.
        base = tempfile.gettempdir()
        if len(os.fsencode(base)) >= 64 or not os.environ.get("TMPDIR"):
            base = "/tmp"
        folder = tempfile.mkdtemp(prefix="muster-", dir=base)
        os.mkfifo(f"{folder}/lifeline")
        return cls(folder)

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
            os.close(self._fd)


def _close_all() -> None:
    for lifeline in list(_open):
        lifeline.close()


# A data loader must not keep the servers alive.
os.register_at_fork(after_in_child=_close_all)


def start_server(arguments: list[str], lifeline: Lifeline, token: str) -> str:
    """Returns its first line, which has its address."""
    # Those are a client's, and for other servers.
    variables = {name: os.environ[name] for name in os.environ if "MUSTER_TLS_" not in name}
    server = subprocess.Popen(
        [BINARY, *arguments, "--lifeline", lifeline.path, "--log-level", "error"],
        env={**variables, "MUSTER_TOKEN": token},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    threading.Thread(target=server.wait, name="muster", daemon=True).start()
    assert server.stdout is not None
    with server.stdout:
        line: str = server.stdout.readline().strip()
    if " listening on " not in line:
        raise OSError(line or f"the {arguments[0]} exited")
    return line
