"""What is built on torch.distributed, on Muster and on stock Gloo."""

import json
import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.nn.parallel import DistributedDataParallel

from muster.torch import allreduce_hook
from ranks import FORK, PATIENCE, run_ranks, with_torch


class Model(torch.nn.Module):
    def __init__(self, sparse=False):
        super().__init__()
        torch.manual_seed(0)
        self.table = torch.nn.Embedding(50, 32, sparse=sparse)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(32, 32) for _ in range(3))

    def forward(self, words, skip=None):
        values = self.table(words)
        for index, layer in enumerate(self.layers):
            values = values if index == skip else layer(values).tanh()
        return values.square().mean()


def train(model, rank, steps=5, optimizer=None, skip=lambda step: None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.arange(8) * (rank + step + 1) % 50, skip(step)).backward()
        optimizer.step()
    return [
        (p.full_tensor() if hasattr(p, "full_tensor") else p).detach().numpy().copy()
        for p in model.parameters()
    ]


def hooked(hook, state=None, **options):
    model = DistributedDataParallel(
        Model(options.pop("sparse", False)), bucket_cap_mb=0.005, **options
    )
    # Stock Gloo runs DDP's own average in place of Muster's hook.
    if hook is not allreduce_hook or dist.get_backend() == "muster":
        model.register_comm_hook(state, hook)
    return model


def unused(rank):
    return train(
        DistributedDataParallel(Model(), find_unused_parameters=True),
        rank,
        skip=lambda step: (rank + step) % 3,
    )


def uneven(rank, model):
    with model.join():
        train(model, rank, steps=3 + 2 * rank)
    return train(model, rank, steps=1)


def power_sgd(rank):
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    model = DistributedDataParallel(Model())
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    return train(model, rank)


def zero(rank):
    model = DistributedDataParallel(Model())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.5, momentum=0.9)
    weights = train(model, rank, optimizer=optimizer)
    optimizer.consolidate_state_dict()
    return weights


def sharded_and_restored(rank):
    def make():
        model = Model()
        for module in (*model.layers, model):
            fully_shard(module)
        return model

    folder = os.path.join(os.environ["TEST_TMPDIR"], "checkpoint")
    train(model := make(), rank)
    checkpoint.save(model.state_dict(), checkpoint_id=folder)
    checkpoint.load((restored := make()).state_dict(), checkpoint_id=folder)
    return train(restored, rank)


def dtensor(rank):
    mesh = init_device_mesh("cpu", (2, 2))
    matrix = torch.arange(35.0).view(5, 7)
    left = distribute_tensor(matrix, mesh, [Shard(0), Shard(1)])
    right = distribute_tensor(matrix.T, mesh, [Replicate(), Shard(0)])
    return [(left @ right).redistribute(mesh, [Shard(1), Shard(0)]).full_tensor().numpy()]


SCENARIOS = {
    "unused parameters": unused,
    "sparse gradients": lambda rank: train(DistributedDataParallel(Model(sparse=True)), rank),
    "join": lambda rank: uneven(rank, DistributedDataParallel(Model())),
    "float16 hook": lambda rank: train(hooked(default_hooks.fp16_compress_hook), rank),
    "PowerSGD": power_sgd,
    "our hook": lambda rank: train(hooked(allreduce_hook, sparse=True), rank),
    "our hook, views and join": lambda rank: uneven(
        rank, hooked(allreduce_hook, gradient_as_bucket_view=True)
    ),
    "ZeRO": zero,
    "DTensor": dtensor,
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_gives_the_weights_that_gloo_gives(name):
    size = 4 if name == "DTensor" else 2
    expected, actual = (
        run_ranks(size, with_torch(SCENARIOS[name], backend)) for backend in ("gloo", "muster")
    )
    torch.testing.assert_close(actual, expected)


def test_fsdp2_and_its_checkpoints_give_the_weights_of_ddp_on_gloo():
    # FSDP2 on Gloo is no reference: in PyTorch 2.8 its gradients are not the average.
    def replicated(rank):
        train(model := DistributedDataParallel(Model()), rank)
        return train(model, rank)

    expected = run_ranks(2, with_torch(replicated, "gloo"))
    torch.testing.assert_close(run_ranks(2, with_torch(sharded_and_restored)), expected)


def test_our_hook_reduces_each_bucket_in_one_piece_of_shared_memory():
    def body(rank):
        addresses = []

        def hook(state, bucket):
            future = allreduce_hook(state, bucket)
            addresses.append(bucket.buffer().data_ptr())
            return future

        model = DistributedDataParallel(Model(), gradient_as_bucket_view=True)
        model.register_comm_hook(None, hook)
        train(model, rank, steps=6)
        # DDP builds its buckets anew after the first step.
        assert len(set(addresses[1:])) == 1
        with open("/proc/self/maps") as maps:
            assert any(
                line.startswith(f"{addresses[-1]:x}-") and "memfd:muster" in line for line in maps
            )
        assert {p.grad.untyped_storage().data_ptr() for p in model.parameters()} == {addresses[-1]}

    run_ranks(2, with_torch(body))


def test_our_hook_leaves_a_bucket_where_it_is_while_another_call_reads_it():
    submitted = FORK.Event()

    def body(rank):
        def hook(_, bucket):
            assert rank == 0 or submitted.wait(PATIENCE)
            address = bucket.buffer().data_ptr()
            dist.all_gather(parts, bucket.buffer(), async_op=True)
            future = allreduce_hook(None, bucket)
            submitted.set()
            assert rank == 1 or bucket.buffer().data_ptr() == address
            return future

        parts = [torch.zeros(1 << 20) for _ in range(2)]
        model = DistributedDataParallel(torch.nn.Linear(1 << 20, 1, bias=False))
        model.register_comm_hook(None, hook)
        model(torch.full((1 << 20,), rank + 1.0)).backward()
        assert [part.unique().tolist() for part in parts] == [[1], [2]]

    run_ranks(2, with_torch(body))


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_fashion_mnist_has_gloos_loss_curve_on_one_worker_and_on_two(wrapper):
    def losses(backend, wrapper, workers):
        launcher = ["muster", "run", "-n", "2", "--workers", str(workers), "--"]
        script = [
            sys.executable,
            "examples/train_torch.py",
            "--backend",
            backend,
            "--wrapper",
            wrapper,
            "--steps",
            "60",
            "--json",
        ]
        lines = subprocess.check_output(launcher + script, text=True).splitlines()
        # Some versions of Gloo print lines of their own.
        return [json.loads(line)["loss"] for line in lines if line.startswith("{")]

    expected = losses("gloo", "ddp", 1)
    assert len(expected) == 60 and expected[-1] < expected[0] / 2
    for workers in (1, 2):
        torch.testing.assert_close(
            losses("muster", wrapper, workers), expected, rtol=1e-4, atol=1e-5
        )
