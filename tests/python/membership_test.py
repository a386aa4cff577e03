"""PyTorch's own ways to change the ranks of a group: shrink_group and _reconfigure."""

import os
import signal
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ranks import FORK, PATIENCE, on_layout, run_ranks, with_torch

needs_shrink = pytest.mark.skipif(torch.__version__ < (2, 10), reason="it has no shrink_group")
needs_reconfigure = pytest.mark.skipif(torch.__version__ < (2, 14), reason="it has no _reconfigure")
SHRINK_DEFAULT, SHRINK_ABORT = 0, 1


def members(own, group=None):
    gathered = torch.zeros(dist.get_world_size(group), dtype=torch.int64)
    dist.all_gather(list(gathered.split(1)), torch.tensor([own]), group)
    return gathered.tolist()


def kill(victims, process, everyone):
    """Returns on the survivors when their collective has failed."""
    # No rank dies before all have finished their earlier calls.
    everyone.wait(PATIENCE)
    if process in victims:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistError, match="rank"):
        dist.all_reduce(torch.ones(1))


def check_collectives(process, expected, group=None):
    rank, size = expected.index(process), len(expected)
    assert (dist.get_rank(group), dist.get_world_size(group)) == (rank, size)
    assert members(process, group) == expected
    dist.all_reduce(mean := torch.full([1 << 18], float(rank)), dist.ReduceOp.AVG, group)
    assert (mean == (size - 1) / 2).all()
    dist.broadcast(last := torch.tensor(process), group=group, group_src=size - 1)
    assert last == expected[-1]
    if rank == 0 and size > 1:
        dist.send(torch.tensor(process), group=group, group_dst=1)
    elif rank == 1:
        dist.recv(last, group=group, group_src=0)
        assert last == expected[0]
    dist.barrier(group)


def check_ddp(process, expected):
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    for _ in range(3):
        model.zero_grad()
        model(torch.tensor([float(process)])).backward()
        assert model.module.weight.grad.item() == pytest.approx(sum(expected) / len(expected))


def check_new_group(process, expected):
    pair = dist.new_group([0, 1])
    if process in expected[:2]:
        assert members(process, pair) == expected[:2]


@needs_shrink
@pytest.mark.parametrize(
    ("excluded", "are_killed", "flags"),
    [
        ([3], False, SHRINK_DEFAULT),
        ([0], False, SHRINK_ABORT),
        ([3], True, SHRINK_ABORT),
        ([1], True, SHRINK_DEFAULT),
        ([0], True, SHRINK_ABORT),
        ([2, 0], True, SHRINK_ABORT),
    ],
)
def test_shrunk_world_runs_collectives_and_ddp(cluster, excluded, are_killed, flags):
    expected = [process for process in range(4) if process not in excluded]
    shrunk, everyone = FORK.Event(), FORK.Barrier(4)

    def body(process):
        check_collectives(process, [0, 1, 2, 3])
        if are_killed:
            kill(excluded, process, everyone)
        elif process in excluded:
            assert shrunk.wait(PATIENCE)
            return
        assert dist.shrink_group(excluded, shrink_flags=flags) is dist.group.WORLD
        shrunk.set()
        check_collectives(process, expected)
        check_ddp(process, expected)
        check_new_group(process, expected)

    on_layout(cluster, "0110", with_torch(body), may_die=excluded if are_killed else [])


@needs_shrink
def test_job_with_private_servers_shrinks_twice_without_its_first_ranks():
    barriers = {1: FORK.Barrier(4), 2: FORK.Barrier(3)}

    def body(process):
        for first, everyone in barriers.items():
            kill([0], dist.get_rank(), everyone)
            dist.shrink_group([0], shrink_flags=SHRINK_ABORT)
            check_collectives(process, list(range(first, 4)))

    run_ranks(4, with_torch(body), may_die=[0, 1])


@needs_shrink
def test_shrinking_a_subgroup_leaves_the_world_alone(cluster):
    def body(process):
        three = dist.new_group([0, 1, 2])
        if process in (0, 2):
            check_collectives(process, [0, 2], dist.shrink_group([1], three))
        check_collectives(process, [0, 1, 2, 3])

    on_layout(cluster, "0110", with_torch(body))


@needs_shrink
def test_refused_shrink_leaves_the_group_working(cluster):
    def body(process):
        for excluded in ([], [2], [-1], [0, 1], [process]):
            with pytest.raises((ValueError, RuntimeError), match=r"(?i)rank"):
                dist.shrink_group(excluded)
        check_collectives(process, [0, 1])

    on_layout(cluster, "01", with_torch(body))


class Handles:
    """The channel outside torch through which the processes learn each other's handles."""

    def __init__(self, folder):
        self._path = str(folder / "handles")

    def publish(self, process):
        self._store = dist.FileStore(self._path)
        self._store.set(str(process), dist._get_reconfigure_handle())

    def of(self, processes):
        return [self._store.get(str(process)).decode() for process in processes]


def reconfigurable(body, folder):
    """Runs `body` in a process that has met no other."""

    def main(process):
        store = dist.FileStore(str(folder / f"store{process}"))
        dist.init_process_group(
            "muster", store=store, rank=process, world_size=4, enable_reconfigure=True
        )
        body(process)
        dist.destroy_process_group()

    return main


@needs_reconfigure
@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize("is_enabled", [False, True])
def test_reconfigure_after_a_kill(cluster, tmp_path, victim, is_enabled):
    handles, everyone = Handles(tmp_path), FORK.Barrier(4)
    expected = [process for process in (3, 2, 1, 0) if process != victim]

    def body(process):
        assert dist._supports_reconfigure()
        handles.publish(process)
        if is_enabled:
            dist._reconfigure(1, handles.of(range(4))).wait()
        check_collectives(process, [0, 1, 2, 3])
        kill([victim], process, everyone)
        dist._reconfigure(2, handles.of(expected)).wait()
        check_collectives(process, expected)
        check_ddp(process, expected)

    main = reconfigurable(body, tmp_path) if is_enabled else with_torch(body)
    on_layout(cluster, "0110", main, may_die=[victim])


@needs_reconfigure
@pytest.mark.parametrize("kind", [list, set])
@pytest.mark.parametrize("has_servers", [True, False])
def test_reconfigure_admits_a_newcomer(cluster, tmp_path, kind, has_servers):
    handles, started = Handles(tmp_path), FORK.Event()

    def body(process):
        handles.publish(process)
        if process < 2:
            dist._reconfigure(1, kind(handles.of([0, 1]))).wait()
            assert sorted(members(process)) == [0, 1]
            started.set()
        dist._reconfigure(2, kind(handles.of([2, 0, 1]))).wait()
        order = members(process)
        assert order == [2, 0, 1] if kind is list else sorted(order) == [0, 1, 2]
        check_collectives(process, order)

    def main(process):
        assert process < 2 or started.wait(PATIENCE)
        reconfigurable(body, tmp_path)(process)

    if has_servers:
        on_layout(cluster, "010", main)
    else:
        run_ranks(3, main, lambda _: {"MUSTER_JOB": f"job-{os.getppid()}"})


@needs_reconfigure
def test_newcomer_joins_a_group_that_was_made_in_the_usual_way(cluster, tmp_path):
    handles = Handles(tmp_path)

    def body(process):
        handles.publish(process)
        dist._reconfigure(1, handles.of(range(3))).wait()
        check_collectives(process, [0, 1, 2])

    first, newcomer = with_torch(body), reconfigurable(body, tmp_path)

    def main(process):
        os.environ["WORLD_SIZE"] = "2"
        (first if process < 2 else newcomer)(process)

    on_layout(cluster, "010", main)


@needs_reconfigure
def test_mistakes_with_reconfigure_are_named_and_can_be_mended(cluster, tmp_path):
    handles = Handles(tmp_path)

    def body(process):
        handles.publish(process)
        own, other = handles.of([process, 1 - process])
        with pytest.raises(RuntimeError, match="call reconfigure before"):
            dist.all_reduce(torch.ones(1))
        for wrong in ([], [other], [own, own], {other}):
            with pytest.raises(ValueError, match="own handle exactly once"):
                dist._reconfigure(1, wrong)
        # A peer that never comes, another order, and another uuid.
        for uuid, wrong in ((2, [own, "absent"]), (3, [own, other]), (4 + process, {own, other})):
            with pytest.raises(dist.DistError, match="not all ranks joined in time"):
                dist._reconfigure(uuid, wrong, timeout=timedelta(seconds=0.2)).wait()
        with pytest.raises(RuntimeError):
            dist.all_reduce(torch.ones(1))
        dist._reconfigure(6, handles.of([0, 1])).wait()
        check_collectives(process, [0, 1])

    on_layout(cluster, "01", reconfigurable(body, tmp_path))
