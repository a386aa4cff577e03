"""Hosts as network namespaces on a bridge, and their processes. It needs namespaces of its own."""

import os
import subprocess
from pathlib import Path


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def make_bridge():
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    ip("link add bridge0 type bridge")
    ip("link set bridge0 up")


class Host:
    def __init__(self, number):
        self.name = f"host{number}"
        self.address = f"10.0.0.{number + 1}"
        ip(f"netns add {self.name}")
        ip(f"link add {self.name} type veth peer name eth0 netns {self.name}")
        ip(f"link set {self.name} master bridge0 up")
        ip(f"-n {self.name} address add {self.address}/24 dev eth0")
        ip(f"-n {self.name} link set eth0 up")
        ip(f"-n {self.name} link set lo up")

    def unplug(self):
        """Its packets vanish, and it gets no error."""
        ip(f"link set {self.name} nomaster")

    def plug_in(self):
        ip(f"link set {self.name} master bridge0")

    def block(self, other):
        """The same between two hosts alone: each sends to an address that nobody has."""
        for one, two in ((self, other), (other, self)):
            ip(f"-n {one.name} neigh replace {two.address} lladdr 02:00:00:00:00:01 dev eth0")

    def unblock(self, other):
        for one, two in ((self, other), (other, self)):
            ip(f"-n {one.name} neigh del {two.address} dev eth0")


class Daemon:
    """A command that is to be running on a host."""

    def __init__(self, name, host, command, variables, folder, output):
        self.name = name
        self.host = host
        self.log = Path(folder) / f"{name}.log"
        self._command = ["nsenter", f"--net=/run/netns/{host.name}", *command]
        self._variables = variables
        self._output = output
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                env={**os.environ, **self._variables},
                stdout=self._output,
                stderr=log,
            )

    def usage(self):
        """Its file descriptors, its threads and its MiB of memory."""
        folder = Path(f"/proc/{self.process.pid}")
        pages = int((folder / "statm").read_text().split()[1])
        return len(os.listdir(folder / "fd")), len(os.listdir(folder / "task")), pages >> 8
