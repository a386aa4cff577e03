"""Elastic under random faults, and the failures after which it must not go on."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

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
from muster.torch import Elastic
from ranks import FORK, PATIENCE, on_layout

sys.path.append("examples")
from elastic_chaos import MAX_SIZE, MIN_SIZE, Chaos

# Set SEED to try other orders of the faults.
FIRST_SEED = int(os.environ.get("SEED", "0"))


def shard_in_two(net, store, shard):
    dist.init_process_group("gloo", f"file://{store}", rank=shard, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for module in (*net[::2], net):
        fully_shard(module, mesh=mesh)


@pytest.mark.parametrize(
    ("seed", "backend", "shards"), [(1, None, 1), (2, "gloo", 1), (3, None, 2)]
)
def test_kills_freezes_and_newcomers_leave_no_trace(cluster, tmp_path, seed, backend, shards):
    chaos = Chaos(FIRST_SEED + seed, shards)

    def train(replica, shard):
        os.environ.update(cluster.variables(str(replica % 2)))
        # Only the first replicas have the right weights.
        net = make_net(seed=replica // MIN_SIZE)
        if shards > 1:
            shard_in_two(net, tmp_path / str(replica), shard)
        scheduler = make_scheduler(optimizer := make_optimizer(net.parameters()))
        options = {"backend": backend, "timeout": 3, "bucket_cap_mb": 1e-4, "check_every": None}
        with Elastic(
            net, optimizer, state=[scheduler], min_size=MIN_SIZE, max_size=MAX_SIZE, **options
        ) as job:
            for step in job.steps(chaos.steps):
                # The ranks' shares may differ in size, so each loss gets a weight.
                samples = batch(step, job.rank * shards + shard, job.size * shards)
                weight = len(samples) * job.size * shards / len(batch(step))
                optimizer.zero_grad()
                (loss_of(job.model, samples) * weight).backward()
                optimizer.step()
                scheduler.step()
        return torch.from_numpy(weights_of(net))

    results = chaos.run(train)
    assert len(results) == MAX_SIZE * shards
    check_weights([each.numpy() for each in results], reference(chaos.steps))


def start(size, **options):
    """Returns a job whose first generation waits for `size` ranks, and its optimizer."""
    scheduler = make_scheduler(optimizer := make_optimizer((net := make_net()).parameters()))
    job = Elastic(net, optimizer, state=[scheduler], max_size=size, last_call=PATIENCE, **options)
    return job, optimizer, scheduler


def run_step(job, optimizer, scheduler):
    plain_step(job.model, optimizer, batch(job.step, job.rank, job.size))
    scheduler.step()


def test_transfer_may_take_longer_than_the_timeout(cluster):
    """One rank takes no part in the transfer. Each batch of tensors is delayed by a second."""
    invitation = FORK.Event()

    def body(process):
        broadcast = muster.Group.broadcast

        def delayed(group, data, **options):
            time.sleep(invitation.is_set() and isinstance(data, list))
            return broadcast(group, data, **options)

        muster.Group.broadcast = delayed
        if process == 2:
            assert invitation.wait(PATIENCE)
        else:
            hold_commit_for_a_newcomer(0, invitation)
        optimizer = make_optimizer((net := make_net()).parameters())
        state = [list(torch.zeros(1100, 1))]
        options = {"min_size": 2, "last_call": 0, "timeout": 3, "max_tries": 1}
        with Elastic(net, optimizer, state=state, **options) as job:
            for step in job.steps(2):
                plain_step(net, optimizer, batch(step))
            assert (job.generation, job.size) == (2, 3)

    on_layout(cluster, "010", body)


def lose_the_state(cluster, checkpoint):
    """Saves a checkpoint before step 2, and kills both ranks in step 4."""

    def body(process):
        job, optimizer, scheduler = start(2)
        for step in job.steps(6):
            if step == 2 and job.rank == 0:
                torch.save([x.state_dict() for x in (job.model, optimizer, scheduler)], checkpoint)
            if step == 4:
                # The other rank has then finished step 3.
                job.average(0)
                die()
            run_step(job, optimizer, scheduler)

    def wait_for_death(process):
        (rank := FORK.Process(target=body, args=(process,))).start()
        rank.join()
        assert rank.exitcode == -signal.SIGKILL

    on_layout(cluster, "01", wait_for_death)


def test_lost_state_comes_from_the_checkpoint(cluster, tmp_path):
    lose_the_state(cluster, tmp_path / "checkpoint")

    def body(_):
        def load():
            saved = torch.load(tmp_path / "checkpoint")
            for each, state in zip((job.model, optimizer, scheduler), saved, strict=True):
                each.load_state_dict(state)
            return 2

        job, optimizer, scheduler = start(2, min_size=2, load_checkpoint=load)
        assert [run_step(job, optimizer, scheduler) or s for s in job.steps(6)] == [2, 3, 4, 5]
        return weights_of(job.model)

    check_weights(on_layout(cluster, "01", body), reference(6))


@pytest.mark.parametrize("veteran", [0, 1])
def test_coordinator_without_memory_does_not_reset_the_run(cluster, veteran):
    """To the coordinator both processes are new, but one of them has trained for three steps."""

    def body(process):
        first_step = 3 * (process == veteran)
        job, optimizer, scheduler = start(2, first_step=first_step)
        for step in range(first_step):
            plain_step(job.model, optimizer, batch(step))
            scheduler.step()
        time.sleep(0.2 * process)
        assert [run_step(job, optimizer, scheduler) or s for s in job.steps(6)] == [3, 4, 5]
        return weights_of(job.model)

    check_weights(on_layout(cluster, "01", body), reference(6))


def test_lost_state_without_a_checkpoint_raises(cluster, tmp_path):
    lose_the_state(cluster, tmp_path / "checkpoint")

    def body(_):
        job, _, _ = start(2, min_size=2)
        with pytest.raises(muster.Error, match="all ranks that had the state of step 3 are gone"):
            next(job.steps(6))

    # The attempt must not make the next one start from the beginning.
    for _ in range(2):
        on_layout(cluster, "01", body)


@pytest.mark.parametrize("backend", [None, "gloo"])
@pytest.mark.parametrize("mistake", ["frozen layer", "no backward", "no optimizer step"])
def test_mismatch_ends_the_job_at_once(cluster, backend, mistake):
    def body(process):
        job, optimizer, _ = start(2, backend=backend)
        seen = []
        with pytest.raises(muster.Error, match="cannot go on, because step 1 has a mistake"):
            for step in job.steps(3):
                seen.append(step)
                made = mistake if step == process == 1 else None
                job.model[0].requires_grad_(made != "frozen layer")
                if made != "no backward":
                    loss_of(job.model, batch(step)).backward()
                if made != "no optimizer step":
                    optimizer.step()
        assert seen == [0, 1]

    on_layout(cluster, "01", body)


def test_bad_numbers_end_the_job_at_the_third_try(cluster):
    def body(process):
        job, optimizer, _ = start(2, min_size=2, check_finite=True)
        seen = []
        with pytest.raises(muster.Error, match="step 1 has failed 3 times in the same way"):
            for step in job.steps(3):
                seen.append(step)
                plain_step(job.model, optimizer, batch(step) / (0 if step == process == 1 else 1))
        assert seen == [0, 1, 1, 1]

    on_layout(cluster, "01", body)


def test_any_failure_ends_the_job_after_max_tries(cluster):
    def body(process):
        job, optimizer, scheduler = start(3, max_tries=2)
        with pytest.raises(muster.Error, match="step 1 has failed 2 times, which is max_tries"):
            for step in job.steps(3):
                if step == 1 and process == job.size - 1:
                    die()
                run_step(job, optimizer, scheduler)

    on_layout(cluster, "010", body, may_die=[1, 2])


SCRIPT = """
import sys, torch, muster.torch
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
size = int(sys.argv[1])
job = muster.torch.Elastic(net, optimizer, min_size=size, max_size=size, load_checkpoint=lambda: 1)
for step in job.steps(5):
    if step == 2 and job.rank == size - 1:
        print("raising", flush=True)
        raise KeyError("a bad sample")
    net(torch.ones(2)).sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("size", "verdict"),
    [
        (2, "step 2 has failed 3 times in the same way"),
        (1, "all ranks have died 3 times in step 2"),
    ],
)
def test_muster_run_does_not_restart_a_mistake_for_ever(tmp_path, size, verdict):
    (script := Path(tmp_path, "train.py")).write_text(SCRIPT)
    launcher = ["muster", "run", "-n", str(size), "--restarts", "100", "--"]
    run = subprocess.run(
        [*launcher, sys.executable, script, str(size)],
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert run.returncode != 0
    assert f"the job cannot go on, because {verdict}" in run.stderr, run.stderr
    assert "a bad sample" in run.stderr
    assert run.stdout.count("raising") == 3, run.stderr


SURVIVOR_SCRIPT = """
import os, sys, time, torch, muster.torch
net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
with muster.torch.Elastic(net, optimizer, max_size=2, last_call=60) as job:
    for step in job.steps(30):
        if step == 2 and job.rank == 1 and job.generation == 1:
            os.kill(os.getpid(), 9)
        time.sleep(0.1)
        net(torch.ones(2)).sum().backward()
        optimizer.step()
print("finished")
"""


def test_watching_does_not_end_the_survivors(tmp_path):
    (script := Path(tmp_path, "train.py")).write_text(SURVIVOR_SCRIPT)
    run = subprocess.run(
        ["muster", "run", "-n", "2", "--restarts", "1", "--", sys.executable, script],
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
        env={**os.environ, "MUSTER_END_ON_FAILURE": "1"},
    )
    assert run.returncode == 0 and "finished" in run.stdout, run.stderr
    assert "step 2 is tried again" in run.stderr and 'DEAD: group "WORLD"' not in run.stderr


def diverge(job):
    with torch.no_grad():
        job.model[2].weight[3, 4] += 1e-3


@pytest.mark.parametrize("victim", [0, 2])
def test_diverged_replica_is_named_and_healed(cluster, victim):
    def body(_):
        messages = []
        logging.getLogger("muster").addFilter(lambda record: messages.append(record.getMessage()))
        job, optimizer, scheduler = start(3, check_every=2)
        for step in job.steps(6):
            run_step(job, optimizer, scheduler)
            if step == 3 and job.rank == victim:
                diverge(job)
        return weights_of(job.model), messages

    weights, messages = zip(*on_layout(cluster, "010", body), strict=True)
    check_weights(weights, reference(6))
    (message,) = {message for each in messages for message in each}
    assert f"before step 4, the weights of rank {victim} of group 'train' differ" in message


@pytest.mark.parametrize("options", [{"backend": "gloo"}, {"sync_every": 1}], ids=str)
def test_sharded_replicas_accumulate_and_are_healed(cluster, tmp_path, options):
    """With plain SGD, the mean of the weights after each step equals a step with the mean."""

    def train(net, optimizer, steps, place):
        for step in steps:
            optimizer.zero_grad()
            for part in (2 * step, 2 * step + 1):
                loss_of(net, batch(part, *place())).backward()
            optimizer.step()
            yield step

    def body(process):
        replica, shard = divmod(process, 2)
        shard_in_two(net := make_net(), tmp_path / str(replica), shard)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        with Elastic(net, optimizer, min_size=3, max_size=3, check_every=2, **options) as job:
            for step in train(net, optimizer, job.steps(4), lambda: (2 * job.rank + shard, 6)):
                if step == 1 and process == 3:
                    net[2].weight.detach().to_local().add_(1)
        return weights_of(net)

    def train_alone():
        optimizer = torch.optim.SGD((net := make_net()).parameters(), lr=0.1)
        list(train(net, optimizer, range(4), lambda: (0, 1)))
        return weights_of(net)

    check_weights(on_layout(cluster, "001100", body), alone(train_alone))


@pytest.mark.parametrize("has_own_file", [False, True])
def test_shards_that_load_one_file_do_not_train_on(cluster, tmp_path, has_own_file):
    def body(shard):
        torch.manual_seed(0)
        shard_in_two(net := torch.nn.Sequential(torch.nn.Linear(4, 4)), tmp_path / "store", shard)
        torch.save(net.state_dict(), tmp_path / f"shard{shard}")
        dist.barrier()
        saved = tmp_path / f"shard{shard if has_own_file else 1}"
        net.load_state_dict(torch.load(saved, weights_only=False))
        with Elastic(net, make_optimizer(net.parameters()), max_size=1, first_step=3) as job:
            if has_own_file:
                assert list(job.steps(4)) == [3]
            else:
                with pytest.raises(muster.Error, match="have loaded the same shard"):
                    next(job.steps(4))

    on_layout(cluster, "00", body)


@pytest.mark.parametrize(("check_every", "step"), [(2, 2), (100, 6)])
def test_divergence_without_a_majority_ends_the_job(cluster, check_every, step):
    def body(process):
        job, optimizer, scheduler = start(2, check_every=check_every)
        with pytest.raises(
            muster.Error, match=f"cannot go on.*before step {step}, and no majority"
        ):
            for _ in job.steps(6):
                run_step(job, optimizer, scheduler)
                if process == 1:
                    diverge(job)

    on_layout(cluster, "01", body)
