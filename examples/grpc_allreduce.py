"""One rank of an allreduce, with nothing but gRPC and stubs made from Muster's protos.

    protoc -Iproto --python_out=STUBS --grpc_out=STUBS \\
        --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" proto/muster/v1/*.proto
    PYTHONPATH=STUBS python3 grpc_allreduce.py WORKER_HOST:PORT RANK SIZE --mebibytes 256
"""

import argparse
import sys
from array import array
from collections.abc import Iterator
from typing import Any

import grpc
from muster.v1 import call_pb2, collectives_pb2, collectives_pb2_grpc

# The float32 elements of one chunk, which is 1 MiB.
CHUNK = 1 << 18


def chunk(index: int, scale: int) -> bytes:
    """Every chunk differs, so that one in the wrong place would show."""
    return (array("f", [scale * (index + i) for i in range(256)]) * (CHUNK // 256)).tobytes()


def upload(member: dict[str, str], rank: int, chunks: int) -> Iterator[Any]:
    tensor = call_pb2.Tensor(dtype=call_pb2.DTYPE_FLOAT32, shape=[chunks, CHUNK])
    call = call_pb2.BoxedCall(operator="allreduce", inputs=[tensor])
    yield collectives_pb2.UploadRequest(submit=collectives_pb2.SubmitRequest(call=call, **member))
    for index in range(chunks):
        yield collectives_pb2.UploadRequest(chunk=chunk(index, rank + 1))


def main() -> int:
    parser = argparse.ArgumentParser(description="One rank of an allreduce over gRPC")
    parser.add_argument("worker")
    parser.add_argument("rank", type=int)
    parser.add_argument("size", type=int)
    parser.add_argument("--job", default="example")
    parser.add_argument("--mebibytes", type=int, default=4)
    args = parser.parse_args()

    channel = grpc.insecure_channel(args.worker, options=[("grpc.enable_http_proxy", 0)])
    worker = collectives_pb2_grpc.CollectivesStub(channel)
    joined = worker.Join(
        collectives_pb2.JoinRequest(job=args.job, group="grpc", rank=args.rank, size=args.size)
    )
    member = {"job": args.job, "member_id": joined.member_id}

    work = worker.Upload(upload(member, args.rank, args.mebibytes)).work
    scale = args.size * (args.size + 1) // 2
    replies = worker.Download(collectives_pb2.DownloadRequest(work_id=work.id, **member))
    right = sum(reply.chunk == chunk(index, scale) for index, reply in enumerate(replies))
    worker.Leave(collectives_pb2.LeaveRequest(**member))
    print(f"rank {args.rank}: {right} of {args.mebibytes} MiB are the right sum")
    return 0 if right == args.mebibytes else 1


if __name__ == "__main__":
    sys.exit(main())
