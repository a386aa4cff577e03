"""The store as torch sees it. TCPStore gives the expected answers."""

import os
import random
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

import muster
import muster.torch
from ranks import FORK, PATIENCE, on_layout

SOON = timedelta(milliseconds=20)


def draw_call(draw):
    # TCPStore drops its connection over `add` on text, so counters have keys of their own.
    key = draw.choice(["a", "b", "", "é/\0", "a" * 300])
    counter, queue = draw.choice(["n", "m"]), draw.choice(["q", "r"])
    keys = draw.choices([key, "a", "b", counter], k=draw.randint(1, 3))
    value, other = draw.choices([b"", b"x", b"\0\xff", "text", b"xx"], k=2)
    return draw.choice(
        [
            ("set", key, value),
            ("set", counter, "-7"),
            ("get", draw.choice(keys)),
            ("add", counter, draw.choice([0, 1, -5, 2**63 - 1])),
            ("compare_set", key, value, other),
            ("append", key, value),
            ("delete_key", draw.choice(keys)),
            ("check", [*keys, queue][draw.randrange(len(keys) + 1) :]),
            ("wait", keys, SOON),
            ("multi_get", keys),
            ("multi_set", [key, "b", key], [value, value, other]),
            ("num_keys",),
            ("list_keys",),
            ("queue_push", queue, value),
            ("queue_pop", queue, draw.random() < 0.2),
            ("queue_len", queue),
        ]
    )


def answer(store, name, *arguments):
    try:
        result = getattr(store, name)(*arguments)
    except dist.DistError as error:
        return type(error)
    return sorted(result) if name == "list_keys" else result


@pytest.mark.parametrize("seed", range(3))
def test_random_calls_get_tcpstores_answers(cluster, seed):
    def body(rank):
        theirs = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        ours = muster.torch.Store(prefix="some/" * (seed % 2))
        draw = random.Random(seed)
        for step in range(600):
            name, *arguments = draw_call(draw)
            if not hasattr(theirs, name):
                continue
            awaited = {"get": arguments[:1], "queue_pop": arguments[:1]}.get(
                name, arguments[0] if name in ("wait", "multi_get") else []
            )
            # Only a call that is going to time out gets a timeout that a slow machine could reach.
            timeout = timedelta(seconds=PATIENCE) if theirs.check(awaited) else SOON
            arguments = [arguments[0], timeout] if name == "wait" else arguments
            for store in (theirs, ours):
                store.set_timeout(timeout)
            assert answer(ours, name, *arguments) == answer(theirs, name, *arguments), (
                step,
                name,
                arguments,
            )
            for store in (theirs, ours):
                store.set_timeout(timedelta(seconds=PATIENCE))

    on_layout(cluster, "0", body)


def test_calls_through_cpp_reach_it_and_errors_are_torchs(cluster):
    def body(rank):
        store = dist.PrefixStore("inner", muster.torch.Store(timeout=SOON))
        store.multi_set(["a", "b"], [b"\xff", "2"])
        store.append("a", "\0")
        assert store.multi_get(["a", "b"]) == [b"\xff\0", b"2"]
        assert (store.add("b", 3), store.compare_set("b", "5", "6")) == (5, b"6")
        assert store.delete_key("a") and store.num_keys() == 1 and not store.check(["a"])
        with pytest.raises(dist.DistStoreError, match='"inner/a"'):
            store.get("a")
        nobody = muster.Store(cluster.worker_addresses[0], timeout=0.1)
        with pytest.raises(dist.DistError):
            muster.torch.Store(nobody).set("a", "b")

    on_layout(cluster, "0", body)


@pytest.mark.parametrize("backend", ["gloo", "muster"])
def test_url_gives_any_backend_a_store_that_outlives_rank_0_and_is_new_each_time(cluster, backend):
    for attempt in range(2):
        exchanged = FORK.Barrier(3)

        def body(rank, attempt=attempt, exchanged=exchanged):
            for name in ("MUSTER_WORKER", "MUSTER_JOB", "MUSTER_COORDINATOR"):
                del os.environ[name]
            dist.init_process_group(backend, f"muster://{cluster.address}/my%20job")
            store = dist.distributed_c10d._get_default_store()
            assert not store.check(["left behind"])
            dist.all_reduce(values := torch.ones(1))
            assert values.item() == 3
            exchanged.wait(PATIENCE)
            if rank == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            with pytest.raises(RuntimeError):
                dist.barrier()
            store.set("left behind" if rank == 1 else "other", str(attempt))
            assert store.get("left behind") == str(attempt).encode()

        on_layout(cluster, "000", body, may_die=[0])
    assert "left behind" in cluster.cli("store", "--job", "my job", "list")


def test_torchrun_without_a_rendezvous_id_takes_the_jobs_name_or_refuses(cluster):
    def torchrun(**variables):
        command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1:2"]
        command += ["--rdzv-backend=muster", f"--rdzv-endpoint={cluster.address}"]
        command += ["--rdzv-conf=last_call_timeout=0", "--local-addr=127.0.0.1"]
        command += ["--no-python", "printenv", "TORCHELASTIC_RUN_ID"]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    unnamed = torchrun()
    assert unnamed.returncode != 0 and "--rdzv-id=NAME, or set MUSTER_JOB" in unnamed.stderr
    named = torchrun(MUSTER_JOB="mine")
    assert (named.returncode, named.stdout) == (0, "mine\n"), named.stderr
    assert "mine" in cluster.cli("status")
