"""Keeps the replicas the same: it copies buffers, sends the state, and finds diverged weights."""

import collections
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch

from muster import Code, Error
from muster.torch._elastic.exchanges import Exchange
from muster.torch._elastic.membership import Membership, Seat
from muster.torch._elastic.retries import ENDS_THE_JOB
from muster.torch._elastic.tensors import local, without_autograd
from muster.torch._elastic.transfer import StateTransfer


def choose_source(membership: Membership, seat: Seat, step: int) -> int:
    """Returns the rank whose state the new ranks get.

    A coordinator that has lost its memory calls all ranks new, although some of them have trained.
    The rank that has got furthest is then the source.
    """
    steps = torch.zeros(seat.size, dtype=torch.int64, device="cpu")
    if len(seat.new_ranks) == seat.size and membership.error is None:
        steps[seat.rank] = step
        with membership.catching():
            membership.group.allreduce(steps, "max", name="first step").wait()
    has_failed = membership.error is not None
    return (
        seat.state_rank
        if has_failed or steps[seat.state_rank] == steps.max()
        else int(steps.argmax())
    )


def share_state(
    membership: Membership,
    transfer: StateTransfer,
    source: int,
    receivers: Sequence[int],
    read: Callable[[], object],
) -> Any:
    """Returns the source's state on a receiver, and None elsewhere.

    The other ranks hear of each batch, so the timeout limits one batch and not the whole transfer.
    """

    def goes_on(here: bool = True) -> bool:
        membership.group.allreduce(flag := bytearray([here]), "max", name="state transfer").wait()
        return bool(flag[0])

    rank = membership.group.rank
    if not receivers:
        return None
    if rank != source and rank not in receivers:
        while goes_on(here=False):
            pass
        return None
    group = membership.group.subgroup([source, *receivers], join_timeout=membership.timeout)
    try:
        received = None
        if rank == source:
            transfer.send(group, read(), goes_on)
        else:
            received = transfer.receive(group, goes_on)
        goes_on(here=False)
        return received
    finally:
        group.leave()


def find_diverged(membership: Membership, step: int, digest: bytes) -> tuple[int, list[int]]:
    """Returns a rank of the majority, and the ranks whose weights differ from it."""
    group = membership.group
    group.allgather(digest, gathered := bytearray(len(digest) * group.size), name="weights").wait()
    digests = [bytes(gathered[i : i + len(digest)]) for i in range(0, len(gathered), len(digest))]
    usual, count = collections.Counter(digests).most_common(1)[0]
    if 2 * count <= group.size:
        raise Error(
            f"{ENDS_THE_JOB}, because the replicas have different weights before step {step}, and "
            "no majority of them agrees",
            Code.DATA_LOSS,
            range(group.size),
        )
    diverged = [rank for rank, each in enumerate(digests) if each != usual]
    if diverged and (group.rank == digests.index(usual) or group.rank in diverged):
        logging.getLogger("muster").warning(
            "muster: before step %d, the weights of rank%s %s of group %r differ from those of the "
            "majority, and are replaced with them",
            *(step, "s" * (len(diverged) > 1), ", ".join(map(str, diverged)), membership.name),
        )
    return digests.index(usual), diverged


@without_autograd
def broadcast_buffers(exchange: Exchange, buffers: Sequence[torch.Tensor | None]) -> None:
    """Gives all ranks the buffers of rank 0, as DDP does."""
    kinds: dict[Any, list[torch.Tensor]] = {}
    for buffer in buffers:
        if buffer is not None and (part := local(buffer)).numel() > 0:
            kinds.setdefault((part.dtype, part.device), []).append(part)
    flats = [torch.cat([part.reshape(-1) for part in parts]) for parts in kinds.values()]
    for flat in flats:
        exchange.broadcast(flat, "buffers")
    if flats:
        exchange.wait()
    for flat, parts in zip(flats, kinds.values(), strict=True):
        for part, piece in zip(parts, flat.split([each.numel() for each in parts]), strict=True):
            part.copy_(piece.view(part.shape))
