"""A small model, its data, and references that train it in one process without Muster."""

import os
import signal

import numpy as np
import torch

# The optimizers import the compiler. That takes seconds, so it is done before the ranks are forked.
import torch._dynamo
from torch import nn

import muster
from ranks import eventually, run_ranks

# Every size of a group from 1 to 4 divides it.
BATCH = 12


def make_net(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Linear(6, 15), nn.Tanh(), nn.Linear(15, 15), nn.Tanh(), nn.Linear(15, 3)
    ).double()


def make_optimizer(parameters):
    return torch.optim.AdamW(parameters, lr=0.01, weight_decay=0.1)


def make_scheduler(optimizer):
    return torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)


def batch(step, rank=0, size=1):
    generator = torch.Generator().manual_seed(step)
    return torch.randn(BATCH, 6, generator=generator, dtype=torch.float64)[rank::size]


def loss_of(net, samples):
    return (net(samples) - samples[:, :3].sin()).square().mean()


def plain_step(net, optimizer, samples):
    optimizer.zero_grad()
    loss_of(net, samples).backward()
    optimizer.step()


def weights_of(net):
    whole = [getattr(each, "full_tensor", each.detach)() for each in net.parameters()]
    return torch.cat([each.detach().flatten() for each in whole]).numpy()


def alone(body):
    """Runs `body` in a process of its own, since a process that has used autograd cannot fork."""
    return run_ranks(1, lambda _: body())[0]


def reference(steps):
    """The weights after these steps with whole batches, and with the scheduler."""

    def body():
        optimizer = make_optimizer((net := make_net()).parameters())
        scheduler = make_scheduler(optimizer)
        for step in range(steps):
            plain_step(net, optimizer, batch(step))
            scheduler.step()
        return weights_of(net)

    return alone(body)


def check_weights(replicas, expected):
    assert len({np.asarray(each).tobytes() for each in replicas}) == 1
    np.testing.assert_allclose(replicas[0], expected, rtol=0, atol=1e-9)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def hold_commit_for_a_newcomer(step, invitation):
    """Makes this rank invite a newcomer in that step, and vote only when the newcomer waits."""
    commit = muster.Group.commit

    def held(group, number):
        if number == step:
            invitation.set()
            eventually(group.waiting)
        return commit(group, number)

    muster.Group.commit = held
