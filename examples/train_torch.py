"""Trains a classifier on Fashion-MNIST. Nothing in it is Muster's but the backend's name.

    torchrun --nproc-per-node 2 train_torch.py [--backend gloo] [--wrapper fsdp]

The data is Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import json
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

BATCH = 64


def load(path: Path, header_bytes: int) -> torch.Tensor:
    return torch.frombuffer(
        bytearray(gzip.decompress(path.read_bytes())), dtype=torch.uint8, offset=header_bytes
    )


def wrap(model: nn.Sequential, wrapper: str) -> nn.Module:
    if wrapper == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    from torch.distributed.fsdp import fully_shard

    for module in (*model[::2], model):
        fully_shard(module)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a classifier on Fashion-MNIST")
    parser.add_argument("--backend", default="muster")
    parser.add_argument("--init-method", help="muster:// serves under launchers but torchrun")
    parser.add_argument("--wrapper", choices=["ddp", "fsdp"], default="ddp")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--json", action="store_true", help="print every step's loss")
    args = parser.parse_args()
    images = load(args.data / "train-images-idx3-ubyte.gz", 16).view(-1, 28 * 28)
    labels = load(args.data / "train-labels-idx1-ubyte.gz", 8).long()

    dist.init_process_group(args.backend, args.init_method)
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = wrap(
        nn.Sequential(nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 10)), args.wrapper
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for step in range(args.steps):
        batch = torch.randint(len(labels), (size, BATCH))[rank]
        loss = nn.functional.cross_entropy(model(images[batch] / 255), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        total = loss.detach().clone()
        dist.all_reduce(total)
        if rank == 0 and args.json:
            print(json.dumps({"step": step, "loss": total.item() / size}))
        elif rank == 0 and (step % 50 == 0 or step + 1 == args.steps):
            print(f"step {step:4}  loss {total.item() / size:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
