"""The coordinator under a large job, and its store beside TCPStore and etcd."""

import contextlib
import socket
import sys
import time
from functools import partial

from processes import (
    PROGRAMS,
    Setting,
    cpu_seconds,
    make_folder,
    next_line,
    output_of,
    peak_mebibytes,
    prompt,
    start,
    start_coordinator,
)
from report import at_least, at_most, figure, print_table
from subjects import Times, take_turns

RANKS_A_WORKER = 8
SETTLING_SECONDS = 4
MEASURED_SECONDS = 12.8


def hold_job(setting: Setting, ranks: int) -> list[object]:
    workers = round(ranks / RANKS_A_WORKER)
    with contextlib.ExitStack() as stack:
        server, address = start_coordinator(stack, setting, "--data", make_folder(stack))
        fleet = start(stack, setting.bin / "tests/fleet/busy", address, ranks, workers)
        next_line(fleet)
        before = cpu_seconds(server)
        prompt(fleet)
        forming = float(next_line(fleet))
        forming_cpu = cpu_seconds(server) - before
        time.sleep(SETTLING_SECONDS)
        before = cpu_seconds(server)
        time.sleep(MEASURED_SECONDS)
        cores = (cpu_seconds(server) - before) / MEASURED_SECONDS
        memory = peak_mebibytes(server)
        status = "".join(
            output_of(
                setting.muster, "works", "fleet", "--summary", "--json", "--coordinator", address
            )
        )
        if fleet.poll() is not None or '"succeeded"' not in status:
            sys.exit(f"the job is not at work: {status[:1000]}")
    return [
        f"{ranks:,}",
        f"{workers:,}",
        at_most(forming, 5),
        figure(forming_cpu),
        at_most(cores, 0.5),
        at_most(memory, 1024),
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def number_from(*command: object) -> Times:
    return {0: float(output_of(*command)[0])}


def print_store(setting: Setting) -> None:
    with contextlib.ExitStack() as stack:
        folder = make_folder(stack)
        _, ours = start_coordinator(stack, setting, "--data", f"{folder}/muster")
        script = [setting.python, PROGRAMS / "torch_store.py"]
        tcp = "127.0.0.1:" + next_line(start(stack, *script, "serve")).strip()
        etcd = f"127.0.0.1:{free_port()}"
        urls = [f"--{kind}-client-urls=http://{etcd}" for kind in ("listen", "advertise")]
        start(
            stack,
            setting.etcd,
            f"--data-dir={folder}/etcd",
            "--listen-peer-urls=http://127.0.0.1:0",
            *urls,
        )
        program = setting.bin / "bench/programs/store"
        found = take_turns(
            setting.passes,
            {
                "TCPStore": partial(number_from, *script, "tcp", tcp),
                "the C++ SDK": partial(number_from, program, "read", ours),
                "PyTorch": partial(number_from, *script, "muster", ours),
                "etcd": partial(number_from, program, "write-etcd", etcd),
                "SQLite": partial(number_from, program, "write", ours),
            },
        )
    tcp_store, in_etcd, in_sqlite = (found[name][0] for name in ("TCPStore", "etcd", "SQLite"))
    rows = [
        [
            f"µs a read, through {way}",
            figure(found[way][0]),
            f"{figure(tcp_store)}, TCPStore",
            at_most(found[way][0] / tcp_store, 2),
        ]
        for way in ("the C++ SDK", "PyTorch")
    ]
    rows.append(
        [
            "Durable writes a second, 64 clients",
            figure(in_sqlite),
            f"{figure(in_etcd)}, etcd",
            at_least(in_sqlite / in_etcd, 1),
        ]
    )
    print_table(["Store", "Muster", "Peer", "Ratio (target)"], rows)


def run(setting: Setting) -> None:
    head = [
        "Ranks",
        "Workers",
        "Seconds to form (target)",
        "of the coordinator's CPU",
        "Cores at work",
        "Peak MiB",
    ]
    print_table(head, [hold_job(setting, ranks) for ranks in (1638, 16384)])
    print_store(setting)
