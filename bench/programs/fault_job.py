"""One rank of a small training job on stock Gloo, with a planted fault."""

import ctypes
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch._dynamo  # DDP imports it. That takes seconds, so it is done before ranks are forked.
import torch.distributed as dist
from fault_plan import HEALTHY, SIZE, Case
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WIDTH = 8
FOR_EVER = 3600

# Runs the forward and the backward pass of a batch.
Pass = Callable[[torch.Tensor], object]


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


def host_address(host: int) -> str:
    """On the network that the ranks use. The servers have another network."""
    return f"10.77.0.{host + 1}"


class Fault:
    """Plants a case's fault when its rank reaches the right place, and reports that in a file."""

    def __init__(self, case: Case, rank: int, folder: Path) -> None:
        self.case, self.rank, self.folder = case, rank, folder
        self.step = 0
        self.pair_groups: list[dist.ProcessGroup] = []
        self._is_due = rank in case.ranks

    def report(self, event: str, line: int = 0) -> None:
        with (self.folder / "events").open("a") as events:
            fields = {"event": event, "rank": self.rank, "line": line, "time": time.monotonic()}
            events.write(json.dumps(fields) + "\n")

    def _wait_for(self, event: str, count: int) -> None:
        while (self.folder / "events").read_text().count(f'"{event}"') < count:
            time.sleep(0.005)

    def _on_next_line(self) -> None:
        self.report("planted", sys._getframe(1).f_lineno + 1)

    def reach(self, place: str) -> None:
        if self._is_due and (self.step, place) == (self.case.step, self.case.place):
            self._is_due = False
            getattr(self, "_" + self.case.kind.replace("-", "_"))(self.case.way)

    def _healthy(self, way: str) -> None:
        time.sleep(0.2)

    def _absent(self, way: str) -> None:
        if way == "holds_gil":
            self._on_next_line()
            ctypes.PyDLL(None).sleep(FOR_EVER)
        elif way == "exits":
            self.report("planted")
            sys.exit(0)
        else:
            self._on_next_line()
            time.sleep(FOR_EVER)

    _start_up = _absent

    def _stopped(self, way: str) -> None:
        self.report("planted")
        os.kill(os.getpid(), signal.SIGSTOP)

    def _killed(self, way: str) -> None:
        self.report("planted")
        os.kill(os.getpid(), signal.SIGKILL)

    def _crashed(self, way: str) -> None:
        if way == "exception":
            self._on_next_line()
            raise ValueError("a bad sample")
        self.report("planted")
        ctypes.string_at(0)

    def _mismatch(self, way: str) -> None:
        """The other ranks call all_reduce with WIDTH floats."""
        if way == "other_operator":  # Gloo hangs.
            self._on_next_line()
            dist.broadcast(torch.zeros(WIDTH), src=0)
        elif way == "other_size":  # Gloo aborts a process, and not always this one.
            self._on_next_line()
            dist.all_reduce(torch.zeros(64 * WIDTH))
        elif way == "other_reduction":  # Here and below, Gloo gives wrong sums and no error.
            self._on_next_line()
            dist.all_reduce(torch.zeros(WIDTH), dist.ReduceOp.MAX)
        else:
            self._on_next_line()
            dist.all_reduce(torch.zeros(WIDTH, dtype=torch.int32))

    def _deadlock(self, way: str) -> None:
        ranks = self.case.ranks
        position = ranks.index(self.rank)
        if way == "all_receive":
            self._on_next_line()
            dist.recv(torch.zeros(WIDTH), src=ranks[position - 1])
        else:
            self._on_next_line()
            dist.all_reduce(torch.zeros(WIDTH), group=self.pair_groups[position])

    def _network(self, way: str) -> None:
        """Packets vanish, and nobody gets an error."""
        # An earlier cut could keep the second rank from getting here.
        self.report("ready")
        self._wait_for("ready", len(self.case.ranks))
        if self.rank != self.case.ranks[0]:
            self._wait_for("planted", 1)
        elif way == "link_cut":
            for one, other in itertools.permutations(self.case.hosts[r] for r in self.case.ranks):
                nobody = "lladdr 02:00:00:00:00:01"
                ip(f"-n host{one} neigh replace {host_address(other)} {nobody} dev data")
        else:
            for network in ("data", "control") if way == "host_and_worker_cut" else ("data",):
                ip(f"-n switch link set {network}{self.case.hosts[self.rank]} nomaster")
        self.report("planted")

    def replaces_sum(self) -> bool:
        case = self.case
        return case.kind == "mismatch" and self.rank in case.ranks and self.step == case.step


class Model(nn.Module):
    def __init__(self, fault: Fault) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self._fault = fault

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        hidden = self.up(batch).relu()
        self._fault.reach("forward")
        if hidden.requires_grad:
            hidden.register_hook(lambda _: self._fault.reach("backward"))
        return self.down(hidden)


def _pass_through(model: nn.Module) -> Pass:
    return lambda batch: model(batch).square().mean().backward()


def _ddp(model: Model) -> Pass:
    return _pass_through(nn.parallel.DistributedDataParallel(model))


def _fsdp2(model: Model) -> Pass:
    mesh = init_device_mesh("cpu", (SIZE,))
    for module in (model.up, model.down, model):
        fully_shard(module, mesh=mesh)
    return _pass_through(model)


def _mesh(model: Model) -> Pass:
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    parallelize_module(model, mesh["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    return _pass_through(model)


def _pipeline(model: Model) -> Pass:
    rank = dist.get_rank()
    stage = PipelineStage(model, rank, SIZE, torch.device("cpu"))
    schedule = ScheduleGPipe(stage, n_microbatches=2, loss_fn=nn.functional.mse_loss)
    if rank == 0:
        return lambda batch: schedule.step(batch)
    return lambda batch: schedule.step(target=batch if rank == SIZE - 1 else None)


_MODELS = {"ddp": _ddp, "fsdp2": _fsdp2, "mesh": _mesh, "pipeline": _pipeline}


def train(case: Case, rank: int, folder: Path) -> None:
    """Takes its place from the variables that a launcher sets. Ends when `folder` has "stop"."""
    fault = Fault(case, rank, folder)
    fault.report("started")
    fault.reach("before_init")
    dist.init_process_group("gloo")
    # Stock Gloo aborts if one of its own threads drops the last reference to a group.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(dist.group.WORLD))
    fault.reach("before_new_group")
    if case.way == "before_new_group" and case.model != "mesh":
        dist.new_group()
    if case.way == "other_order":
        fault.pair_groups = [dist.new_group(sorted(case.ranks)) for _ in range(2)]
    torch.manual_seed(0)
    model = Model(fault)
    run_pass = _MODELS[case.model](model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for fault.step in itertools.count(1):  # noqa: B020
        fault.reach("start")
        optimizer.zero_grad()
        run_pass(torch.randn(4, WIDTH))
        optimizer.step()
        fault.reach("end")
        stops = torch.full((WIDTH,), float((folder / "stop").exists()))
        if not fault.replaces_sum():
            dist.all_reduce(stops)
        if fault.step == 1:
            fault.report("training")
        if fault.step > case.step:
            if case.kind == HEALTHY and stops.any():
                break
            time.sleep(0.05)
    dist.barrier()
    dist.destroy_process_group()
