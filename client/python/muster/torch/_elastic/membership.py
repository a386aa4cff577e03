"""This process's place in the elastic group, from one generation to the next.

A replica is one copy of the model. If it has several processes, only its first one, the leader,
joins the elastic group and votes. In each generation, the second processes of all replicas form a
fixed group, and so do the third ones. So a replica always joins and leaves as a whole.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

import muster
from muster import Code, Error
from muster._library import lib, seconds

# All processes of the other groups join at the same moment, unless one has just died.
_SHARD_JOIN_SECONDS = 10
_ONLY_FOR_THE_LEADER = ("min_size", "max_size", "last_call", "job", "join_timeout")


@dataclasses.dataclass
class Seat:
    """What the leader learns when a generation has formed. The ranks number the replicas."""

    job: str
    generation: int
    rank: int
    size: int
    new_ranks: list[int]
    state_rank: int
    state_lost: bool
    committed_step: int | None


class Membership:
    """Once `error` is set, this process makes no more calls in the generation."""

    def __init__(
        self, name: str, options: dict[str, Any], replica: Any, device: torch.device
    ) -> None:
        self.name, self._options, self._replica, self._device = name, options, replica, device
        self.shard: int = 0 if replica is None else dist.get_rank(replica)
        self.timeout = seconds(options["timeout"])
        self.seat: Seat | None = None
        self.error: Error | None = None
        self.should_grow = False
        self._group: muster.Group | None = None

    @property
    def group(self) -> muster.Group:
        """The processes that hold the same part of the model, one from each replica."""
        assert self._group is not None
        return self._group

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.error = self.error or error.with_traceback(None)

    def form(self, lacks_state: bool) -> Seat:
        """Leaves this generation, if there is one, and waits for the next. Raises if none forms."""
        self.error, self.should_grow = None, False
        seats: list[Seat | None] = [None]
        if self.shard == 0:
            with self.catching():
                seats[0] = self._join_as_leader(lacks_state)
        elif self._group is not None:
            self._group.leave()
            self._group = None
        self.settle()
        if self.error is not None:
            raise self.error
        if self._replica is not None:
            dist.broadcast_object_list(seats, group=self._replica, group_src=0, device=self._device)
        seat = self.seat = seats[0]
        assert seat is not None
        if self.shard > 0:
            with self.catching():
                self._group = muster.join(
                    f"{self.name} shard {self.shard} generation {seat.generation}",
                    rank=seat.rank,
                    size=seat.size,
                    job=seat.job,
                    join_timeout=min(self.timeout, _SHARD_JOIN_SECONDS),
                    **{k: v for k, v in self._options.items() if k not in _ONLY_FOR_THE_LEADER},
                )
        return seat

    def _join_as_leader(self, lacks_state: bool) -> Seat:
        group = self._group = (
            muster.join(self.name, **self._options)
            if self._group is None
            else self._group.reform(lacks_state=lacks_state)
        )
        place = group.job, group.generation, group.rank, group.size
        return Seat(
            *place, group.new_ranks, group.state_rank, group.state_lost, group.committed_step
        )

    def mark_restored(self) -> None:
        if self.shard == 0:
            self.group.mark_restored()

    def settle(self) -> None:
        """Gives all processes of the replica the same `error` and `should_grow`."""
        if self._replica is None:
            return
        flags = torch.tensor([self.error is not None, self.should_grow], dtype=torch.int32).to(
            self._device
        )
        dist.all_reduce(flags, dist.ReduceOp.MAX, self._replica)
        has_failed, self.should_grow = map(bool, flags.tolist())
        if has_failed:
            errors: list[Any] = [None] * dist.get_world_size(self._replica)
            own = self.error and (str(self.error), self.error.code, self.error.at_fault)
            dist.all_gather_object(errors, own, self._replica)
            # The errors with other codes say more than that some rank has gone.
            self.error = Error(*min(filter(None, errors), key=lambda each: each[1] == Code.ABORTED))

    def is_same_in_replica(self, value: object) -> bool:
        """Returns whether all processes of the replica, which must all call this, pass `value`."""
        values: list[object] = [None] * dist.get_world_size(self._replica)
        dist.all_gather_object(values, value, self._replica)
        return all(each == value for each in values)

    def commit(self, step: int, purpose: str) -> bool:
        """Returns whether the step counts. All ranks must give the same `purpose`."""
        self.settle()
        if self.error is not None:
            return False
        if self.shard == 0:
            with self.catching():
                # This fails with the cause itself, whereas the vote only says who was against.
                self.group.barrier(name=purpose).wait()
                if not self.group.commit(step):
                    self.error = self.group.why_not
                self.should_grow = self.group.should_grow
        self.settle()
        return self.error is None

    def open_store(self) -> muster.Store:
        addresses = [
            lib.group_coordinator(self.group._handle).decode(),
            os.environ.get("MUSTER_COORDINATOR"),
        ]
        coordinator = ",".join(dict.fromkeys(filter(None, addresses)))
        return muster.Store(coordinator, self.group.job, token=self._options.get("token"))

    def abort(self, reason: str) -> None:
        if self._group is not None:
            self._group.abort(reason.replace("\0", " "))

    def leave(self, error: BaseException | None) -> None:
        if self._group is not None:
            self._group.__exit__(None, error, None)
