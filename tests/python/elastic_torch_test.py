"""What a training script can do with Elastic. One process without Muster gives the right result."""

import contextlib
import copy
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import muster
from elastic_jobs import (
    alone,
    batch,
    check_weights,
    die,
    hold_commit_for_a_newcomer,
    loss_of,
    make_net,
    make_optimizer,
    make_scheduler,
    plain_step,
    reference,
    weights_of,
)
from muster.torch import Elastic, ElasticSampler
from ranks import FORK, PATIENCE, on_layout

# The first generation waits for max_size ranks, and almost every parameter has its own bucket.
OPTIONS = {"last_call": PATIENCE, "bucket_cap_mb": 1e-4}
STEPS = 8
ONE_PROCESS = types.SimpleNamespace(rank=0, size=1, no_sync=contextlib.nullcontext)


def shrink_and_grow(cluster, train, dies_in=3, joins_after=4):
    """Runs train(is_newcomer, may_die) in three ranks, of which one dies and is replaced later."""
    invitation = FORK.Event()

    def body(process):
        if process == 3:
            assert invitation.wait(PATIENCE)
        else:
            hold_commit_for_a_newcomer(joins_after, invitation)
        return train(process == 3, lambda step: (process, step) == (0, dies_in) and die())

    return on_layout(cluster, "0101", body, may_die=[0])[1:]


# Each of these functions runs one step of a script.


def accumulate(job, net, optimizer, step):
    optimizer.zero_grad()
    for part in range(3):
        loss_of(net, batch(3 * step + part, job.rank, job.size)).backward()
    optimizer.step()


def accumulate_without_sync(job, net, optimizer, step):
    optimizer.zero_grad(set_to_none=False)
    for part in range(3):
        with job.no_sync() if part < 2 else contextlib.nullcontext():
            loss_of(net, batch(3 * step + part, job.rank, job.size)).backward()
    optimizer.step()


def accumulate_across_steps(job, net, optimizer, step):
    """The rank dies, and the newcomer joins, while gradients are waiting for the optimizer."""
    loss_of(net, batch(step, job.rank, job.size)).backward()
    if step in (1, 5, 7):
        optimizer.step()
        optimizer.zero_grad()


def clip(job, net, optimizer, step):
    optimizer.zero_grad()
    loss_of(net, batch(step, job.rank, job.size)).backward()
    assert nn.utils.clip_grad_norm_(net.parameters(), 0.01, error_if_nonfinite=True) >= 0
    optimizer.step()


def use_a_closure(job, net, optimizer, step):
    def closure():
        optimizer.zero_grad()
        (loss := loss_of(net, batch(step, job.rank, job.size))).backward()
        return loss

    assert optimizer.step(closure) > 0


def leave_parameters_unused(job, net, optimizer, step):
    """In odd steps, only one sample uses the middle layer. In even steps, none does."""
    optimizer.zero_grad()
    short = nn.Sequential(net[0], net[1], net[4])
    samples = list(enumerate(batch(step)))[job.rank :: job.size]
    losses = [loss_of(net if i == 1 and step % 2 else short, x[None]) for i, x in samples]
    torch.stack(losses).mean().backward()
    optimizer.step()


def unfreeze(job, net, optimizer, step):
    """The newcomer runs neither of these steps, and step 3 is tried twice."""
    if step == 0:
        net[0].requires_grad_(False)
        net[2].requires_grad_(False)
        optimizer.param_groups[0]["params"] = list(net[4].parameters())
    if step == 3:
        net[2].requires_grad_(True)
        optimizer.add_param_group({"params": net[2].parameters(), "lr": 0.003})
    plain_step(net, optimizer, batch(step, job.rank, job.size))


def checkpoint_layers(job, net, optimizer, step):
    def forward(samples):
        hidden = checkpoint(net[1:3], net[0](samples), use_reentrant=step % 2 == 0)
        return checkpoint(net[3:], hidden, use_reentrant=step % 2 == 0)

    plain_step(forward, optimizer, batch(step, job.rank, job.size))


def compile_the_model(job, net, optimizer, step):
    if job is not ONE_PROCESS:
        net = torch.compile(net, backend="aot_eager", dynamic=True)
    plain_step(net, optimizer, batch(step, job.rank, job.size))


@pytest.mark.parametrize(
    ("script", "backend"),
    [
        (accumulate, None),
        (accumulate_without_sync, None),
        (accumulate_without_sync, "gloo"),
        (accumulate_across_steps, None),
        (accumulate_across_steps, "gloo"),
        (clip, None),
        (use_a_closure, None),
        (leave_parameters_unused, None),
        (leave_parameters_unused, "gloo"),
        (unfreeze, None),
        (checkpoint_layers, None),
        (compile_the_model, None),
    ],
)
def test_script_gets_the_weights_of_one_process(cluster, script, backend):
    def train(is_newcomer, may_die):
        optimizer = make_optimizer((net := make_net(seed=is_newcomer)).parameters())
        seen = []
        with Elastic(net, optimizer, max_size=3, backend=backend, **OPTIONS) as job:
            assert job.model is net
            # Warming up must neither talk to the others nor leave gradients behind.
            loss_of(net, batch(0)).backward()
            for step in job.steps(STEPS):
                may_die(step)
                script(job, net, optimizer, step)
                seen.append((step, job.size))
        before = [] if is_newcomer else [(0, 3), (1, 3), (2, 3), (3, 3), (3, 2), (4, 2)]
        assert seen == [*before, (5, 3), (6, 3), (7, 3)]
        return weights_of(net)

    def train_alone():
        optimizer = make_optimizer((net := make_net()).parameters())
        for step in range(STEPS):
            script(ONE_PROCESS, net, optimizer, step)
        return weights_of(net)

    check_weights(shrink_and_grow(cluster, train), alone(train_alone))


def test_buckets_start_before_the_backward_pass_ends(cluster):
    def body(_):
        events, allreduce = [], muster.Group.allreduce

        def noted(group, *arguments, name):
            events.append(name)
            return allreduce(group, *arguments, name=name)

        muster.Group.allreduce = noted
        optimizer = make_optimizer((net := make_net()).parameters())
        net[0].weight.register_hook(lambda _: events.append("first layer"))
        with Elastic(net, optimizer, max_size=2, **OPTIONS) as job:
            for step in job.steps(1):
                plain_step(net, optimizer, batch(step))
        assert events.index("bucket 1") < events.index("first layer")

    on_layout(cluster, "01", body)


@pytest.mark.parametrize("backend", [None, "gloo"])
def test_buffers_and_state_are_put_back_and_sent_to_newcomers(cluster, backend):
    def train(is_newcomer, may_die):
        net = nn.Sequential(nn.BatchNorm1d(6).double(), make_net(seed=is_newcomer))
        net.register_buffer("mask", torch.tensor([True, is_newcomer]))
        scheduler = make_scheduler(optimizer := make_optimizer(net.parameters()))
        counts, log, total, dice = {"steps": 0}, [], torch.zeros(()), torch.Generator()
        state = [scheduler, counts, log, total, dice]
        outcomes = []
        job = Elastic(net, optimizer, state=state, max_size=3, backend=backend, **OPTIONS)
        for step in job.steps(STEPS):
            may_die(step)
            before = weights_of(net)
            # All ranks use the whole batch, so that BatchNorm sees what it sees in one process.
            plain_step(net, optimizer, batch(step))
            assert np.array_equal(weights_of(net), before) != job.committed
            outcomes.append(job.committed)
            scheduler.step()
            counts["steps"] += 1
            log.append(torch.rand((), generator=dice).item())
            total += step
        assert outcomes.count(False) == (not is_newcomer)
        assert (counts, total) == ({"steps": STEPS}, sum(range(STEPS)))
        dice = torch.Generator()
        assert log == [torch.rand((), generator=dice).item() for _ in range(STEPS)]
        assert net.mask.tolist() == [True, False]
        return everything_in(net)

    def train_alone():
        net = nn.Sequential(nn.BatchNorm1d(6).double(), make_net())
        scheduler = make_scheduler(optimizer := make_optimizer(net.parameters()))
        for step in range(STEPS):
            plain_step(net, optimizer, batch(step))
            scheduler.step()
        return everything_in(net)

    def everything_in(net):
        return np.concatenate([weights_of(net), *(each.flatten() for each in net[0].buffers())])

    check_weights(shrink_and_grow(cluster, train), alone(train_alone))


def test_all_ranks_start_with_the_weights_and_keep_the_buffers_of_rank_0(cluster):
    def body(process):
        net = nn.Sequential(nn.BatchNorm1d(6).double(), make_net(seed=process))
        initial = weights_of(net)
        with Elastic(net, optimizer := make_optimizer(net.parameters()), max_size=2) as job:
            for step in job.steps(1):
                received = weights_of(net)
                plain_step(net, optimizer, batch(step, job.rank, job.size))
                assert job.average(job.rank) == 0.5
        assert torch.allclose(net[0].running_mean, batch(0, 0, 2).mean(0) / 10)
        return job.rank, initial, received

    (_, initial, first), (_, _, second) = sorted(on_layout(cluster, "01", body))
    check_weights([first, second], initial)


@pytest.mark.parametrize("backend", [None, "gloo"])
def test_parameters_may_have_any_type_and_layout(cluster, backend):
    def train(is_newcomer, may_die):
        def parameter(*shape, dtype=torch.float32):
            return torch.full(shape, 7 * is_newcomer, dtype=dtype)

        kinds = torch.bfloat16, torch.float16, torch.complex64
        net = nn.ParameterList(
            [
                *(parameter(3, dtype=each) for each in kinds),
                parameter(),
                parameter(0),
                parameter(2, 3, 4, 5).to(memory_format=torch.channels_last),
            ]
        )
        optimizer = torch.optim.SGD(net.parameters(), lr=1)
        slopes = [torch.arange(each.numel()).view(each.shape).to(each.dtype) + 1 for each in net]
        with Elastic(net, optimizer, max_size=3, check_every=1, backend=backend, **OPTIONS) as job:
            for step in job.steps(STEPS):
                may_die(step)
                optimizer.zero_grad()
                # The mean of these factors is 3 for any number of ranks.
                factor = 3 * (2 * job.rank + 2 - job.size)
                torch.autograd.backward(list(net), [each * factor for each in slopes])
                optimizer.step()
        for each, slope in zip(net, slopes, strict=True):
            assert torch.equal(each, -3 * STEPS * slope)

    shrink_and_grow(cluster, train)


@pytest.mark.parametrize("joins_after", [3, 4])
def test_newcomer_does_not_repeat_the_code_between_epochs(cluster, joins_after):
    """It joins at the start of the third epoch, or in the middle of it."""

    def train(job, net, optimizer, scheduler, may_die=lambda _: None):
        for epoch in range(4):
            for step in job.steps(2 * epoch + 2):
                may_die(step)
                plain_step(net, optimizer, batch(step, job.rank, job.size))
            scheduler.step()
            assert job.average(float(epoch)) == epoch
        return weights_of(net)

    def make_parts():
        optimizer = make_optimizer((net := make_net()).parameters())
        return net, optimizer, make_scheduler(optimizer)

    def train_together(is_newcomer, may_die):
        net, optimizer, scheduler = make_parts()
        with Elastic(net, optimizer, state=[scheduler], max_size=3, **OPTIONS) as job:
            return train(job, net, optimizer, scheduler, may_die)

    one = types.SimpleNamespace(rank=0, size=1, steps=lambda n: range(n - 2, n), average=float)
    check_weights(
        shrink_and_grow(cluster, train_together, dies_in=1, joins_after=joins_after),
        alone(lambda: train(one, *make_parts())),
    )


def test_round_ends_after_all_optimizers_in_any_order(cluster):
    def train(net, optimizers, steps, place):
        for step in steps:
            net.zero_grad()
            loss_of(net, batch(step, *place)).backward()
            for optimizer in reversed(optimizers):
                optimizer.step()
        return weights_of(net)

    def make_parts():
        net = make_net()
        return net, [torch.optim.SGD(part.parameters(), lr=0.1) for part in (net[:2], net[2:])]

    def body(_):
        net, optimizers = make_parts()
        with Elastic(net, optimizers, max_size=2, sync_every=1, **OPTIONS) as job:
            return train(net, optimizers, job.steps(3), (job.rank, 2))

    expected = alone(lambda: train(*make_parts(), range(3), (0, 1)))
    check_weights(on_layout(cluster, "01", body), expected)


def test_job_can_pause_and_a_spare_exits_when_it_finishes(cluster):
    invitation = FORK.Event()

    def train():
        scheduler = make_scheduler(optimizer := make_optimizer((net := make_net()).parameters()))
        with Elastic(net, optimizer, state=[scheduler], max_size=2, **OPTIONS) as job:
            for step in job.steps(STEPS):
                if step == 2:
                    scheduler.step()
                    break
                plain_step(net, optimizer, batch(step, job.rank, job.size))
                scheduler.step()
            for total in (4, STEPS):
                for step in job.steps(total):
                    plain_step(net, optimizer, batch(step, job.rank, job.size))
                    scheduler.step()
        return weights_of(net)

    def body(process):
        if process < 2:
            hold_commit_for_a_newcomer(1, invitation)
            return train()
        assert invitation.wait(PATIENCE)
        with pytest.raises(SystemExit) as ending:
            train()
        assert ending.value.code == 0

    check_weights(on_layout(cluster, "010", body)[:2], reference(STEPS))


@pytest.mark.parametrize(
    ("has_outer", "backend"), [(False, None), (True, None), (True, "gloo")], ids=str
)
@pytest.mark.parametrize("is_disturbed", [False, True])
def test_sync_every_matches_a_sequential_reference(cluster, has_outer, backend, is_disturbed):
    """The last round is short. The processes that survive keep their own inner optimizers."""
    rounds = [range(3), range(3, 6), range(6, 9), range(9, 11)]

    def make_outer(net):
        return torch.optim.SGD(net.parameters(), lr=0.7, momentum=0.9, nesterov=True)

    def train(is_newcomer, may_die):
        optimizer = make_optimizer((net := make_net(seed=is_newcomer)).parameters())
        scheduler = make_scheduler(optimizer)
        options = {"outer_optimizer": make_outer(net) if has_outer else None, "backend": backend}
        seen = []
        with Elastic(
            net, optimizer, state=[scheduler], max_size=3, sync_every=3, **options, **OPTIONS
        ) as job:
            first_rank = job.rank
            for step in job.steps(11):
                may_die(step)
                plain_step(net, optimizer, batch(step, job.rank, job.size))
                scheduler.step()
                seen.append(step)
        again = [3, 4, 5] * is_disturbed
        assert seen == [0, 1, 2, 3, 4, 5, *again][: 0 if is_newcomer else None] + [6, 7, 8, 9, 10]
        return weights_of(net), first_rank

    def train_in_turns(dead_rank):
        def make_replica():
            optimizer = make_optimizer((net := make_net()).parameters())
            return net, optimizer, make_scheduler(optimizer)

        shared, replicas = make_net(), [make_replica() for _ in range(3)]
        outer = make_outer(shared) if has_outer else torch.optim.SGD(shared.parameters(), lr=1)
        for index, steps in enumerate(rounds):
            if is_disturbed and index == 1:
                del replicas[dead_rank]
            if is_disturbed and index == 2:
                replicas.append(make_replica())
                for new, old in zip(replicas[-1], replicas[0], strict=True):
                    new.load_state_dict(copy.deepcopy(old.state_dict()))
            for rank, (net, optimizer, scheduler) in enumerate(replicas):
                net.load_state_dict(shared.state_dict())
                for step in steps:
                    plain_step(net, optimizer, batch(step, rank, len(replicas)))
                    scheduler.step()
            for name, parameter in shared.named_parameters():
                ends = torch.stack([net.get_parameter(name) for net, _, _ in replicas])
                parameter.grad = (parameter - ends.mean(0)).detach()
            outer.step()
        return weights_of(shared)

    if is_disturbed:
        results = shrink_and_grow(cluster, train, dies_in=4, joins_after=5)
    else:
        results = on_layout(cluster, "010", lambda _: train(False, lambda _: None))
    weights, ranks = zip(*results, strict=True)
    (dead_rank,) = {0, 1, 2} - set(ranks[:2])
    check_weights(weights, alone(lambda: train_in_turns(dead_rank)))


@pytest.mark.parametrize("num_workers", [0, 1])
def test_sampler_gives_each_sample_once_an_epoch(cluster, num_workers):
    count = 29

    def train(is_newcomer, may_die):
        optimizer = make_optimizer((net := make_net()).parameters())
        counted = []
        with Elastic(net, optimizer, max_size=3, **OPTIONS) as job:
            sampler = ElasticSampler(job, torch.arange(count), 8, num_workers=num_workers)
            assert sampler.steps_per_epoch == 4
            for step in job.steps(STEPS):
                may_die(step)
                samples = sampler.load(step)
                assert samples.tolist() == sampler.indices(step)
                tally = job.average(torch.bincount(samples, minlength=count) * float(job.size))
                mean = job.average(samples.double().mean() * sampler.weight(step))
                plain_step(net, optimizer, batch(step))
                if job.committed:
                    assert torch.isclose(mean, tally.round().nonzero().double().mean())
                    counted.append(tally.round().numpy())
        return counted

    tallies = np.reshape(shrink_and_grow(cluster, train)[0], (2, 4, count))
    assert (tallies.sum(axis=1) == 1).all()
    assert not np.array_equal(*tallies)


def test_wrong_use_is_explained(cluster):
    def body(_):
        optimizer = make_optimizer((net := make_net()).parameters())
        for words, given, options in [
            ("sync_every is 0", optimizer, {"sync_every": 0}),
            ("needs sync_every", optimizer, {"outer_optimizer": optimizer}),
            ("argument 'size'", optimizer, {"size": 2}),
            ("cannot be put back", optimizer, {"state": [3]}),
            ("backend is 'mpi'", optimizer, {"backend": "mpi"}),
            ("LBFGS", torch.optim.LBFGS(net.parameters()), {}),
            ("not the model's", make_optimizer(make_net().parameters()), {}),
        ]:
            with pytest.raises((TypeError, ValueError), match=words):
                Elastic(net, given, **options)

        job = Elastic(net, optimizer, max_size=1)
        for step in job.steps(1):
            with job.no_sync():
                loss_of(net, batch(step)).backward()
            with pytest.raises(RuntimeError, match="accumulated under no_sync"):
                optimizer.step()
            plain_step(net, optimizer, batch(step))
            with pytest.raises(RuntimeError, match="came after optimizer.step"):
                loss_of(net, batch(step)).backward()
            with pytest.raises(ValueError, match="0 samples"):
                ElasticSampler(job, [], 4)

    on_layout(cluster, "0", body)


def test_example_trains_its_small_model():
    script = [sys.executable, "examples/elastic_torch.py", "--small", "--steps=60", "--min-size=2"]
    command = ["muster", "run", "-n", "2", "--", *script, "--max-size=2"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert run.returncode == 0, run.stderr
    losses = [float(line.split()[-1]) for line in run.stdout.splitlines()]
    assert len(losses) == 60 and max(losses[-5:]) < min(losses[:5])
