"""MUSTER_REPLACE_GLOO=1, with programs that never name Muster."""

import os
import subprocess
import sys
import textwrap

import pytest

from ranks import PATIENCE

PRELUDE = """
import os, sys, datetime, torch, torch.distributed as dist
from torch.testing._internal.distributed import fake_pg
sys.path.append(os.environ["TESTS"])
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

def start(backend, **options):
    store = f"file://{os.environ['TMPDIR']}/store{start.__dict__.setdefault('count', 0)}"
    start.count += 1
    dist.init_process_group(backend, store, rank=rank, world_size=size, **options)

def serves(group, device="cpu"):
    return (group or dist.group.WORLD)._get_backend(torch.device(device)).name()

def total(group=None):
    dist.all_reduce(values := torch.tensor([rank + 1.0]), group=group)
    return values.item()
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script on each rank, as a launcher that knows nothing of Muster would."""

    def run(script, size=2, **variables):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(script))
        variables = {"MUSTER_REPLACE_GLOO": "1", "TMPDIR": str(tmp_path), **variables}
        variables |= {"WORLD_SIZE": str(size), "TESTS": os.path.dirname(__file__)}
        ranks = [
            subprocess.Popen(
                [sys.executable, tmp_path / "script.py"],
                env=os.environ | variables | {"RANK": str(rank)},
                stderr=subprocess.PIPE,
                text=True,
            )
            for rank in range(size)
        ]
        try:
            errors = [rank.communicate(timeout=2 * PATIENCE)[1] for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
        assert [rank.returncode for rank in ranks] == [0] * size, "\n".join(errors)

    return run


def test_every_way_to_ask_for_gloo_gives_muster_under_gloos_name(run):
    run("""
        for backend in ("gloo", "GLOO", dist.Backend.GLOO, "cpu:gloo", "cpu:gloo,cuda:gloo", None):
            start(backend)
            assert (serves(None), total()) == ("muster", 3), backend
            assert backend is None or dist.get_backend() == backend.lower()
            for group in (dist.new_group(), dist.new_group([0, 1], backend="gloo")):
                assert (serves(group), total(group)) == ("muster", 3), backend
            dist.all_gather_object(objects := [None, None], rank)
            assert objects == [0, 1]
            dist.barrier()
            dist.destroy_process_group()

        start("gloo")
        assert serves(None, "cuda") == "gloo" and dist.group.WORLD.name() == "gloo"
        dist.monitored_barrier()
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        assert model._get_ddp_logging_data()["gloo_num_threads"] == 2
    """)


def test_side_groups_of_another_backends_job_share_servers_and_name_global_ranks(run):
    run(
        """
        from ranks import servers_with
        start("cuda:gloo")
        groups = [dist.new_group(ranks, backend="gloo") for ranks in ([0, 1], [1, 2], [0, 2], None)]
        mine = [group for group in groups if group != dist.GroupMember.NON_GROUP_MEMBER]
        assert [serves(group) for group in mine] == ["muster"] * 3
        assert [total(group) for group in mine] == [[3, 4, 6], [3, 5, 6], [5, 4, 6]][rank]
        servers = servers_with("TMPDIR=" + os.environ["TMPDIR"])
        assert sorted(servers.values()) == ["coordinator", "private-servers", "worker"], servers

        store = dist.distributed_c10d._get_default_store()
        if rank == 1:
            try:
                dist.monitored_barrier(groups[1], datetime.timedelta(seconds=1))
                sys.exit("rank 2 was not missed")
            except dist.DistBackendError as error:
                assert error.at_fault == [2], error
            store.set("missed", "")
        store.wait(["missed"])
        assert total(groups[3]) == 6
        """,
        size=3,
    )


def test_debug_wrapper_and_musters_hook_work_with_it(run):
    run(
        """
        from muster.torch import allreduce_hook
        start("gloo")
        assert total() == 3
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model.register_comm_hook(None, allreduce_hook)
        model(torch.tensor([rank + 1.0])).backward()
        assert model.module.weight.grad.item() == 1.5
        dist.destroy_process_group()
        """,
        TORCH_DISTRIBUTED_DEBUG="DETAIL",
    )


def test_group_that_a_library_makes_beside_the_world_is_not_taken_for_the_world(run):
    run(
        """
        folder, timeout = os.environ["TMPDIR"], datetime.timedelta(seconds=90)
        # Ranks 0 and 1 train. Rank 2 is a server with no world, and gets weights from rank 0.
        if rank < 2:
            dist.init_process_group("gloo", f"file://{folder}/world", rank=rank, world_size=2)
        if rank != 1:
            store = dist.FileStore(f"{folder}/weights", 2)
            weights, _ = dist.distributed_c10d._new_process_group_helper(
                2, rank // 2, [], "gloo", store, group_name="weights", timeout=timeout
            )
            weights.allreduce(values := torch.tensor([rank + 1.0])).wait()
            assert (serves(weights), values.item()) == ("muster", 4)
        if rank < 2:
            assert total(dist.new_group([0, 1], timeout)) == 3
        """,
        size=3,
    )


def test_model_can_be_evaluated_after_its_group_is_destroyed(run):
    run(
        """
        for _ in range(2):
            start("gloo")
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(1, momentum=1))
            model(torch.tensor([[1.0], [3.0]]) * (rank + 1)).sum().backward()
            dist.destroy_process_group()
            model.eval()(torch.ones(1, 1))
            assert model.module.running_mean.item() == 2
        """,
        MUSTER_JOB="same name",
    )


def test_collective_that_nobody_waits_for_finishes_at_exit(run):
    run("""
        import atexit, time
        start("gloo")
        store = dist.distributed_c10d._get_default_store()
        if rank == 0:
            dist.all_reduce(torch.ones(1), async_op=True)
            atexit.register(store.set, "exiting", "")
        else:
            store.wait(["exiting"])
            time.sleep(0.5)
            assert total() == 3
    """)


def test_fake_world_is_left_alone(run):
    run(
        """
        dist.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=64)
        dist.destroy_process_group()
        store = dist.FileStore(os.environ["TMPDIR"] + "/store", 1)
        dist.init_process_group("fake", store=store, rank=0, world_size=64)
        dist.all_reduce(torch.ones(1), group=dist.new_group([0, 1]))
        """,
        size=1,
    )


def test_zero_leaves_gloo_alone_and_a_typing_error_is_refused(run):
    run('start("gloo"); assert serves(None) == "gloo"', size=1, MUSTER_REPLACE_GLOO="0")
    run(
        """
        import pytest
        with pytest.raises(ValueError, match="MUSTER_REPLACE_GLOO is 'ture'; set it to 1 or 0"):
            start("gloo")
        """,
        size=1,
        MUSTER_REPLACE_GLOO="ture",
    )
