"""A server without a token serves only the user who started it, and root."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile

import pytest

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")

OWNER, STRANGER = 61001, 61002

# It prints where the servers are, and stays.
RANK = """
import os, time, muster
group = muster.join("train")
print(*(os.environ["MUSTER_" + name] for name in ("COORDINATOR", "WORKER")), flush=True)
time.sleep(1000)
"""


def become(user):
    """It can still read the checkout, wherever that is. Muster goes by the user's id alone."""
    keep_reading = "--inh-caps=+dac_override", "--ambient-caps=+dac_override"
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *keep_reading]


def start(stack, *command):
    process = subprocess.Popen(
        [*become(OWNER), "muster", *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process


def read_until(process, pattern):
    return next(match for line in process.stdout if (match := re.search(pattern, line)))


def up(stack, host, *flags):
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
    flags += "--listen", f"{host}:0", "--http", f"{host}:0", "--data", f"{folder}/data"
    server = start(stack, "up", "--socket", f"{folder}/socket", *flags)
    address = read_until(server, r"coordinator listening on (\S+)")[1]
    return address, [address, f"{folder}/socket"], read_until(server, r"dashboard at (\S+)")[1]


def run(stack):
    job = start(stack, "run", "-n1", "--http", "127.0.0.1:0", "--", sys.executable, "-c", RANK)
    url = read_until(job, r"dashboard at (\S+)")[1]
    address, worker = read_until(job, r"^(127\S+) (\S+)").groups()
    return address, [worker], url


def doors_open_to(user, address, workers, url):
    def succeeds(*command):
        done = subprocess.run([*become(user), *command], capture_output=True, text=True)
        said = done.stdout + done.stderr
        refusal = re.search("only the user who started it|belongs to user", said)
        assert done.returncode == 0 or refusal, said
        return done.returncode == 0

    join = "import muster, sys; muster.join(rank=0, size=1, job=sys.argv[1], worker=sys.argv[2])"
    grpcurl = [os.environ["GRPCURL"], "-plaintext", "-d", '{"job": "j"}', address]
    return {
        succeeds("muster", "store", "--coordinator", address, "--job", "j", "set", "k", "v"),
        succeeds("muster", "store", "--coordinator", address, "--job", "j", "get", "k"),
        succeeds("muster", "status", "--coordinator", address),
        succeeds(*grpcurl, "muster.v1.Rendezvous/ListGroups"),
        *(succeeds(sys.executable, "-c", join, f"j{user}{i}", w) for i, w in enumerate(workers)),
        *(
            succeeds("curl", "-sg", "--noproxy", "*", "--fail-with-body", url + path)
            for path in ("api/overview", "metrics")
        ),
    }


@pytest.mark.parametrize(
    "servers",
    [lambda stack: up(stack, "127.0.0.1"), lambda stack: up(stack, "[::1]"), run],
    ids=["up", "up on IPv6", "run"],
)
def test_only_the_owner_and_root_are_served(servers):
    with contextlib.ExitStack() as stack:
        doors = servers(stack)
        assert doors_open_to(OWNER, *doors) == {True}
        assert doors_open_to(STRANGER, *doors) == {False}
        # A rank trusts a private worker only if that is its own user's, or root's.
        address, workers, url = doors
        assert doors_open_to(0, address, [w for w in workers if w[0] != "@"], url) == {True}


def test_insecure_serves_everyone():
    with contextlib.ExitStack() as stack:
        assert doors_open_to(STRANGER, *up(stack, "127.0.0.1", "--insecure")) == {True}


def test_stranger_cannot_attach_a_worker():
    with contextlib.ExitStack() as stack:
        address = up(stack, "127.0.0.1")[0]
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        command = ["muster", "worker", "--coordinator", address, "--socket", f"{folder}/s"]
        done = subprocess.run([*become(STRANGER), *command], capture_output=True, timeout=20)
        assert done.returncode == 1 and b"only the user who started it" in done.stderr


def test_rank_tells_nothing_to_a_stranger_who_has_taken_the_name_of_its_socket():
    name = f"@muster-test-{os.getpid()}"
    squat = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        "s.bind(chr(0) + sys.argv[1][1:]); s.listen(); print(flush=True);"
        "print(s.accept()[0].recv(9))"
    )
    join = "import muster, sys; muster.join(rank=0, size=1, job='j', worker=sys.argv[1])"
    command = [*become(STRANGER), sys.executable, "-c", squat, name]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stranger:
        stranger.stdout.readline()
        rank = subprocess.run(
            [*become(OWNER), sys.executable, "-c", join, name], capture_output=True, timeout=20
        )
        assert b"belongs to user" in rank.stderr
        assert stranger.stdout.read() == b"b''\n"
