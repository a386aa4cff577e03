"""Hosts that resolve their own names to 127.0.1.1, as Debian and Ubuntu set them up."""

import contextlib
import functools
import inspect
import json
import os
import re
import socket
import ssl
import subprocess
import sys
from pathlib import Path

from ranks import PATIENCE, eventually
from servers import TOKEN, Server, cli, make_certificates

# Rank 0 is late, so that the other workers have to call its worker.
ALLREDUCE = """
import muster, numpy, time
group = muster.join("train", timeout=20, join_timeout=30)
time.sleep(0.5 if group.rank == 0 else 0)
for count in (1, 1 << 20):
    group.allreduce(total := numpy.ones(count)).wait()
    assert (total == group.size).all()
group.leave()
"""

TORCH_ALLREDUCE = """
import datetime, time, torch, torch.distributed as dist
dist.init_process_group("muster", timeout=datetime.timedelta(seconds=60))
time.sleep(0.5 if dist.get_rank() == 0 else 0)
dist.all_reduce(total := torch.ones(1 << 20))
assert (total == 2).all()
dist.destroy_process_group()
"""


def contained(test):
    """Runs a test in namespaces of its own, apart from this machine's network and processes."""

    @functools.wraps(test)
    def run(tmp_path):
        if test.__module__ == "__main__":
            return test(tmp_path)
        contain = "unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc"
        result = subprocess.run(
            [*contain.split(), sys.executable, inspect.getfile(test), test.__name__, tmp_path],
            env={
                **os.environ,
                "PATH": os.environ["PATH"] + ":/usr/sbin",
                "PYTHONPATH": os.environ["PYTHONPATH"] + ":tests/soak",
                "MUSTER_TOKEN": TOKEN,
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert result.returncode == 0, result.stdout

    return run


class Network(contextlib.ExitStack):
    """host0 to host2 at 10.0.0.1 to 10.0.0.3 on eth0, and at 10.9.0.1 to 10.9.0.3 on eth1."""

    def __init__(self, folder):
        super().__init__()
        from hosts import Host, ip, make_bridge

        self._folder = folder
        make_bridge()
        self._hosts = [Host(number) for number in range(3)]
        for number, host in enumerate(self._hosts):
            # Interfaces that lead nowhere come first. One has the same address on every host.
            ip(f"-n {host.name} link set eth0 down name second")
            ip(f"-n {host.name} address flush second")
            ip(f"-n {host.name} address add 172.17.0.1/16 dev second")
            ip(f"-n {host.name} address add 192.168.{number}.1/24 dev second")
            ip(f"-n {host.name} link set second up")
            ip(f"link set {host.name} nomaster")
            for name, address in (("eth0", host.address), ("eth1", f"10.9.0.{number + 1}")):
                ip(f"link add {host.name}{name} type veth peer name {name} netns {host.name}")
                ip(f"link set {host.name}{name} master bridge0 up")
                ip(f"-n {host.name} address add {address}/24 dev {name}")
                ip(f"-n {host.name} link set {name} up")
            names = [f"{'127.0.1.1' if h is host else h.address} {h.name}\n" for h in self._hosts]
            (folder / host.name).write_text("127.0.0.1 localhost\n" + "".join(names))

    def on(self, number):
        """A prefix for commands."""
        name = self._hosts[number].name
        setup = f'hostname {name} && mount --bind {self._folder / name} /etc/hosts && exec "$@"'
        enter = f"nsenter --net=/run/netns/{name} unshare --uts --mount"
        return [*enter.split(), "sh", "-c", setup, "sh"]

    def start(self, number, *arguments, **variables):
        server = Server(self._folder, *arguments, prefix=self.on(number), variables=variables)
        assert self.enter_context(server).address
        return server

    def start_coordinator(self, listen="0.0.0.0:7400"):
        self.start(0, "coordinator", "--listen", listen, "--data", "data")

    def start_worker(self, number, *flags, name=None, **variables):
        name = name or f"w{number}"
        flags = ["--coordinator", "host0:7400", "--socket", name, "--name", name, *flags]
        return self.start(number, "worker", *flags, **variables)

    def run_ranks(self, script, ranks):
        """`ranks` has the host and the variables of each."""
        processes = [
            subprocess.Popen(
                [*self.on(number), sys.executable, "-c", script],
                env={**os.environ, "RANK": str(rank), "WORLD_SIZE": str(len(ranks)), **variables},
                cwd=self._folder,
            )
            for rank, (number, variables) in enumerate(ranks)
        ]
        assert [process.wait() for process in processes] == [0] * len(ranks)

    def allreduce(self, *workers):
        """Each is a worker's host and name."""
        ranks = [(n, {"MUSTER_JOB": "job", "MUSTER_WORKER": f"./{name}"}) for n, name in workers]
        self.run_ranks(ALLREDUCE, ranks)

    def status(self):
        return cli("status", "--coordinator", "host0:7400", prefix=self.on(1)).stdout


@contained
def test_worker_reaches_the_coordinator_at_its_own_name(tmp_path):
    with Network(tmp_path) as network:
        network.start_coordinator("[::]:7400")
        workers = [(0, "w0"), (1, "w1"), (0, "another"), (2, "w2")]
        for number, name in workers:
            network.start_worker(number, "--peer-listen", "[::]:0", name=name)
        network.allreduce(*workers)


@contained
def test_debian_package_defaults_on_the_coordinators_host(tmp_path):
    defaults = Path("deploy/systemd/default").read_text()
    settings = dict(re.findall(r'^(\w+)="?([^"\n]*)', defaults, re.MULTILINE))
    with Network(tmp_path) as network:
        flags = settings["COORDINATOR_FLAGS"].replace("/var/lib/muster/", "").split()
        network.start(0, "coordinator", *flags)
        for number, coordinator in enumerate([settings["MUSTER_COORDINATOR"], "host0:7400"]):
            flags = ["--socket", f"w{number}", *settings["WORKER_FLAGS"].split()]
            network.start(number, "worker", *flags, MUSTER_COORDINATOR=coordinator)
        network.allreduce((0, "w0"), (1, "w1"))
        assert "127.0." not in network.status()


@contained
def test_worker_of_another_host_joins_muster_up(tmp_path):
    with Network(tmp_path) as network:
        network.start(0, "up", "--listen", "0.0.0.0:7400", "--data", "data", "--socket", "w0")
        network.start_worker(1, "--peer-listen", "0.0.0.0:0")
        network.allreduce((0, "w0"), (1, "w1"))


@contained
def test_servers_listen_on_their_hosts_names(tmp_path):
    with Network(tmp_path) as network:
        network.start_coordinator("host0:7400")
        for number in (0, 1):
            network.start_worker(number, "--peer-listen", f"host{number}:7402")
        network.allreduce((0, "w0"), (1, "w1"))


@contained
def test_torch_job_that_starts_its_own_servers(tmp_path):
    with Network(tmp_path) as network:
        variables = {"MASTER_ADDR": "host0", "MASTER_PORT": "29500"}
        network.run_ranks(TORCH_ALLREDUCE, [(0, variables), (1, variables)])


@contained
def test_interface_is_named_by_a_flag_or_by_gloos_variable(tmp_path):
    with Network(tmp_path) as network:
        network.start_coordinator()
        network.start_worker(1, "--peer-listen", "[::]:0", GLOO_SOCKET_IFNAME="eth1,eth0")
        eventually(lambda: "w1" in network.status())
        assert "10.9.0.2:" in network.status()
        network.start_worker(0, "--interface", "eth1", GLOO_SOCKET_IFNAME="eth0")
        network.allreduce((0, "w0"), (1, "w1"))
        assert "10.9.0.1:" in network.status()

        # A worker that was not meant for other hosts stays closed to them.
        assert "peer port 127.0.0.1:" in network.start_worker(2, GLOO_SOCKET_IFNAME="eth1").greeting
        result = cli("worker", "--socket", tmp_path / "s", "--interface=ib0", prefix=network.on(2))
        assert '--interface names "ib0"' in result.stderr and "eth0, eth1" in result.stderr


@contained
def test_tls_server_name_of_a_name_with_two_addresses(tmp_path):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    (tmp_path / "hosts").write_text("127.0.0.2 replicas\n127.0.0.3 replicas\n")
    subprocess.run(["mount", "--bind", tmp_path / "hosts", "/etc/hosts"], check=True)
    make_certificates(tmp_path, "replicas")
    names = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    context.sni_callback = lambda _, name, __: names.append(name)
    status = ["status", "--coordinator", "replicas:7400", "--tls-ca", tmp_path / "ca.crt"]
    variables = {"RESOLV_MULTI": "on"}
    with socket.create_server(("0.0.0.0", 7400)) as listener:
        client = subprocess.Popen(["muster", *status], env={**os.environ, **variables})
        with contextlib.suppress(OSError):
            context.wrap_socket(listener.accept()[0], server_side=True).close()
        client.kill()
    assert names == ["replicas"]

    tls = ["--tls-ca", "ca.crt", "--tls-cert", "tls.crt", "--tls-key", "tls.key"]
    with Server(tmp_path, "coordinator", "--listen", "127.0.0.3:7400", "--data", "data", *tls):
        result = cli(*status, "--json", variables=variables)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout) is not None


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
