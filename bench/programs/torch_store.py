"""Serves a TCPStore and prints its port, or prints the median µs of a read from a store.

torch_store.py serve | tcp HOST:PORT | muster HOST:PORT
"""

import statistics
import sys
import time

import torch.distributed as dist

VALUE = b"v" * 100


def main() -> None:
    if sys.argv[1] == "serve":
        server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        print(server.port, flush=True)
        sys.stdin.read()
        return
    host, port = sys.argv[2].split(":")
    if sys.argv[1] == "tcp":
        store = dist.TCPStore(host, int(port))
    else:
        store = next(dist.rendezvous(f"muster://{host}:{port}/bench", rank=0, world_size=1))[0]
    store.set("key", VALUE)
    times = []
    for _ in range(5000):
        start = time.perf_counter()
        value = store.get("key")
        times.append(time.perf_counter() - start)
        if value != VALUE:
            sys.exit("a read is wrong")
    print(1e6 * statistics.median(times))


if __name__ == "__main__":
    main()
