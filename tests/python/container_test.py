"""What containers and their networks do to a job, each in namespaces of its own."""

import os
import subprocess
import sys

# It forgets a connection after 25 s without a packet, and drops what comes later.
MIDDLEBOX = """
table ip middlebox {
  set known { type inet_service . inet_service; flags dynamic, timeout; timeout 25s; }
  chain output {
    type filter hook output priority 0;
    tcp flags != syn tcp sport . tcp dport != @known counter drop
    update @known { tcp sport . tcp dport } update @known { tcp dport . tcp sport }
  }
}
"""

# Over connections between workers, to a worker's gRPC port and to the store. The wait is long
# enough for gRPC to hang up on pings that it does not expect.
LONG_WAIT = """
import array, time, muster
group, store = muster.join("train"), muster.Store(timeout=120)
values = array.array("i", [1]) * 100_000
group.allreduce(values).wait()
if group.rank == 0:
    time.sleep(65)
    store.set("late", b"")
work = group.allreduce(values)
store.get("late")
work.wait()
assert set(values) == {9}
"""


# Without keepalives, a connection does not survive as long.
CONTROL = """
import os, select, socket, time
listener = socket.create_server(("127.0.0.1", 0))
near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
while not os.path.exists("done"):
    time.sleep(0.1)
near.send(b"x")
assert select.select([far], [], [], 0.5)[0] == []
"""


def run_contained(script, folder, **variables):
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]
    variables = {
        **os.environ,
        "PATH": os.environ["PATH"] + ":/usr/sbin",
        "PYTHON": sys.executable,
        **variables,
    }
    script = f"set -e; exec 2>&1; ip link set lo up\n{script}"
    result = subprocess.run(
        [*command, "bash", "-c", script],
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        text=True,
        timeout=200,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_long_waits_survive_a_middlebox_that_drops_idle_connections(tmp_path):
    script = """
        nft -f - <<< "$MIDDLEBOX"
        export MUSTER_COORDINATOR=127.0.0.1:7400 MUSTER_JOB=job WORLD_SIZE=3
        muster coordinator &
        muster worker --socket a & muster worker --socket b --listen 7401 &
        until muster status > /dev/null; do :; done
        $PYTHON -c "$CONTROL" & control=$!
        RANK=0 MUSTER_WORKER=./a $PYTHON -c "$LONG_WAIT" & first=$!
        RANK=1 MUSTER_WORKER=./b $PYTHON -c "$LONG_WAIT" & second=$!
        RANK=2 MUSTER_WORKER=127.0.0.1:7401 $PYTHON -c "$LONG_WAIT"
        wait $first; wait $second
        nft list chain ip middlebox output
        touch done; wait $control
    """
    output = run_contained(
        script, tmp_path, MIDDLEBOX=MIDDLEBOX, LONG_WAIT=LONG_WAIT, CONTROL=CONTROL
    )
    assert "counter packets 0 " in output


def test_small_dev_shm_does_not_matter_and_a_memory_limit_is_an_error(tmp_path):
    script = """
        mount -t tmpfs -o size=64m tmpfs /dev/shm
        muster bench allreduce --bytes 80MiB --memory shared --json
        # What a cgroup with that limit shows.
        mount -t tmpfs tmpfs /sys/fs/cgroup
        for folder in . $(cut -d: -f2 /proc/self/cgroup); do
            mkdir -p /sys/fs/cgroup/$folder && echo 70000000 > /sys/fs/cgroup/$folder/memory.max
        done
        ! muster bench allreduce --bytes 80MiB --memory shared
    """
    output = run_contained(script, tmp_path)
    assert '"bytes":83886080' in output
    assert "exited with code 1" in output and "memory" in output and "signal" not in output


def test_coordinator_whose_name_appears_late_is_waited_for(tmp_path):
    script = """
        echo 127.0.0.1 localhost > hosts; mount --bind hosts /etc/hosts
        export MUSTER_COORDINATOR=late.test:7400 MUSTER_JOB=job
        muster coordinator &
        muster worker --socket socket 2> log &
        MUSTER_WORKER=./socket muster bench allreduce --bytes 8 --json & ranks=$!
        muster store --timeout 60 set key value & client=$!
        until grep "waiting for coordinator late.test:7400" log; do sleep 0.05; done
        echo 127.0.0.1 late.test >> hosts
        wait $ranks; wait $client
        muster store get key
    """
    assert run_contained(script, tmp_path).endswith("value\n")
