"""Kills, freezes and cuts off the parts of a running job at random, and checks all that it commits.

Six ranks run on three workers, and a fourth host has the coordinator. After each fault, or pair of
faults, the job must commit steps at its full size again.
"""

import argparse
import collections
import contextlib
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time

from hosts import Daemon, Host, make_bridge

RANKS = 6
# Far beyond any recovery. The group's timeout is 2 s, and a lease 1 s.
HANG_SECONDS = 60
# How far a server's descriptors, threads and MiB may grow. Threads are cached for a few seconds.
SLACK = (16, 24, 256)


def require(holds, what):
    if not holds:
        raise AssertionError(what)


class Soak:
    def __init__(self, options, folder):
        self.random = random.Random(options.seed)
        make_bridge()
        self.hosts = [Host(number) for number in range(4)]
        self.commits, writer = os.pipe()
        self.unread = b""
        self.steps = {}
        self.full_steps = 0
        self.generation = 0
        self.fresh_starts = 0
        address = f"{self.hosts[3].address}:7400"

        def daemon(name, host, command, output=subprocess.DEVNULL, **variables):
            variables.update(MUSTER_TOKEN="soak", MUSTER_JOB="soak")
            return Daemon(name, host, command, variables, folder, output)

        flags = ["--listen", address, "--data", f"{folder}/data", "--lease", "1s"]
        self.coordinator = daemon(
            "coordinator", self.hosts[3], [options.muster, "coordinator", *flags]
        )
        self.workers, self.ranks = [], []
        for number, host in enumerate(self.hosts[:3]):
            socket = f"{folder}/socket{number}"
            flags = ["--coordinator", address, "--socket", socket, "--name", host.name]
            flags += ["--listen", "127.0.0.1:7401", "--peer-listen", "0.0.0.0:7402"]
            self.workers.append(daemon(f"worker{number}", host, [options.muster, "worker", *flags]))
            for worker in (socket, "127.0.0.1:7401" if number == 2 else socket):
                name = f"rank{len(self.ranks)}"
                self.ranks.append(daemon(name, host, [options.rank], writer, MUSTER_WORKER=worker))
        self.servers = [self.coordinator, *self.workers]
        self.down = set()

    def check(self, line):
        generation, size, step, state = map(int, line.split())
        self.full_steps += size == RANKS and step not in self.steps
        known = self.steps.setdefault(step, (generation, size, state))
        require(known == (generation, size, state), f"step {step} is both {known} and {line}")
        if before := self.steps.get(step - 1):
            follows = state == (before[2] * 31 + size) % 2**64
            require(follows or state == size, f"step {step} does not follow from the one before")
            self.fresh_starts += not follows and generation > self.generation
        self.generation = max(self.generation, generation)

    def watch(self, seconds, done=lambda: False):
        end = time.monotonic() + seconds
        while not done() and (left := end - time.monotonic()) > 0:
            if select.select([self.commits], [], [], min(left, 0.1))[0]:
                *lines, self.unread = (self.unread + os.read(self.commits, 1 << 16)).split(b"\n")
                for line in lines:
                    self.check(line)
            for daemon in (*self.servers, *self.ranks):
                code = daemon.process.poll()
                require(code is None or daemon in self.down, f"{daemon.name} exited with {code}")

    def recover(self):
        enough = self.full_steps + 3
        self.watch(HANG_SECONDS, lambda: self.full_steps >= enough)
        require(self.full_steps >= enough, "the job hangs")

    @contextlib.contextmanager
    def kill(self, daemons, number=signal.SIGKILL):
        daemons = [daemon for daemon in daemons if daemon not in self.down]
        self.down.update(daemons)
        for daemon in daemons:
            daemon.process.send_signal(number)
            daemon.process.send_signal(signal.SIGCONT)
        for daemon in daemons:
            code = daemon.process.wait(HANG_SECONDS)
            expected = 0 if number == signal.SIGTERM else -number
            require(code == expected, f"{daemon.name} exited with {code}")
        yield
        for daemon in daemons:
            daemon.start()
        self.down.difference_update(daemons)

    @contextlib.contextmanager
    def freeze(self, daemons):
        for daemon in daemons:
            daemon.process.send_signal(signal.SIGSTOP)
        yield
        for daemon in daemons:
            daemon.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def unplug(self, host):
        host.unplug()
        yield
        host.plug_in()

    @contextlib.contextmanager
    def block(self, one, other):
        one.block(other)
        yield
        one.unblock(other)

    def faults(self):
        pick = self.random.choice
        rank, worker = pick(self.ranks), pick(self.workers)
        on_host = [worker, *(each for each in self.ranks if each.host is worker.host)]
        return {
            "kill a rank": self.kill([rank]),
            "kill a worker": self.kill([worker]),
            "drain a worker": self.kill([worker], signal.SIGTERM),
            "kill a host": self.kill(on_host),
            "kill the coordinator": self.kill([self.coordinator]),
            "freeze a rank": self.freeze([rank]),
            "freeze a worker": self.freeze([worker]),
            "freeze a host": self.freeze(on_host),
            "freeze the coordinator": self.freeze([self.coordinator]),
            "cut off a host": self.unplug(worker.host),
            "cut off the coordinator": self.unplug(self.coordinator.host),
            "cut between two hosts": self.block(*self.random.sample(self.hosts, 2)),
        }

    def run(self, count):
        self.recover()
        first_usage = {server: server.usage() for server in self.servers}
        done = collections.Counter()
        while done.total() < count:
            faults = self.faults()
            names = self.random.sample(
                sorted(faults), min(self.random.choice((1, 2)), count - done.total())
            )
            # Most faults are brief. Some last longer than a lease, and some longer than the group's
            # timeout plus the status query that follows it.
            seconds = self.random.choices((0.1, 1.5, 3.5), (80, 16, 4))[0] * self.random.uniform(
                0.7, 1.3
            )
            print(f"{done.total()}: {' and '.join(names)} for {seconds:.2f} s", flush=True)
            with contextlib.ExitStack() as stack:
                for name in names:
                    stack.enter_context(faults[name])
                    self.watch(seconds / len(names))
            done.update(names)
            self.recover()
            for server, first in first_usage.items():
                self.require_no_leak(server, first)
        return done

    def require_no_leak(self, server, first):
        def flat():
            return all(
                now <= then + more
                for now, then, more in zip(server.usage(), first, SLACK, strict=True)
            )

        self.watch(HANG_SECONDS, flat)
        require(flat(), f"{server.name} has grown from {first} to {server.usage()}")


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("muster", help=argparse.SUPPRESS)
    parser.add_argument("rank", help=argparse.SUPPRESS)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        soak = Soak(options, folder)
        try:
            done = soak.run(options.faults)
        except AssertionError as error:
            for daemon in (*soak.servers, *soak.ranks):
                print(f"== {daemon.name}", *daemon.log.read_text().splitlines()[-25:], sep="\n")
            sys.exit(f"failed: {error}")
        finally:
            for daemon in (*soak.servers, *soak.ranks):
                daemon.process.kill()
    print(*(f"{count:5} {name}" for name, count in sorted(done.items())), sep="\n")
    print(
        f"{done.total()} faults, {soak.generation} generations, {len(soak.steps)} steps verified; "
        f"{soak.fresh_starts} times no rank with the state was left"
    )


if __name__ == "__main__":
    main()
