"""Chooses from a seed which faults to plant in jobs of four ranks. fault_job.py plants them."""

import random
from dataclasses import dataclass

SIZE = 4
MODELS = ("ddp", "fsdp2", "mesh", "pipeline")
HEALTHY = "healthy"

# The kinds of fault, and the ways in which each can happen. The number of ways is odd, so that a
# long plan tries every way in every model.
KINDS = {
    "absent": ("asleep", "holds_gil", "two_asleep", "exits"),
    "stopped": ("stopped", "two_stopped"),
    "killed": ("killed",),
    "crashed": ("exception", "segfault"),
    "mismatch": ("other_operator", "other_size", "other_reduction", "other_dtype"),
    "deadlock": ("all_receive", "other_order"),
    "start-up": ("before_init", "before_new_group"),
    "network": ("host_cut", "link_cut", "host_and_worker_cut", "two_ranks_cut"),
}
WAYS = [(kind, way) for kind, ways in KINDS.items() for way in ways]

# The places in a training step. The loss is summed over all ranks right after "end".
PLACES = ("start", "forward", "backward", "end")
# The host of each rank.
LAYOUTS = ((0, 0, 0, 0), (0, 0, 1, 1), (0, 1, 2, 3))


@dataclass(frozen=True)
class Case:
    number: int
    kind: str
    way: str
    model: str
    # The ranks at fault. In a healthy job, the rank that is a little slow.
    ranks: tuple[int, ...]
    step: int
    place: str
    hosts: tuple[int, ...]

    @property
    def name(self) -> str:
        return f"{self.number}-{self.way}-{self.model}"

    @property
    def at_fault(self) -> list[int]:
        return [] if self.kind == HEALTHY else sorted(self.ranks)


def _choose(seed: int, number: int, kind: str, way: str) -> Case:
    chance = random.Random(f"{seed}/{number}/{way}")
    model = MODELS[(seed + number) % len(MODELS)]
    ranks = chance.sample(range(SIZE), SIZE)
    count, place, hosts = 1, chance.choice(PLACES), chance.choice(LAYOUTS)
    if way in ("two_asleep", "two_stopped", "other_order"):
        count = 2
    elif way == "all_receive":
        count = chance.choice((2, 3))
    elif way == "link_cut":
        # Gloo's ring uses only the links between neighbors.
        count, ranks, hosts = 2, [ranks[0], (ranks[0] + 1) % SIZE], LAYOUTS[-1]
    elif way == "two_ranks_cut":
        count, ranks, hosts = 2, [1, 2], (0, 1, 1, 2)
    elif kind == "network":
        hosts = LAYOUTS[-1]
    # Earlier in a step, one rank's fault could keep the other rank from reaching its own. And the
    # first and last stages of a pipeline use one link, whose two ends look alike when it is cut.
    if count > 1 or kind == "mismatch" or (kind, model) == ("network", "pipeline"):
        place = "end"
    if kind == "start-up":
        return Case(number, kind, way, model, (ranks[0],), 0, way, hosts)
    return Case(number, kind, way, model, tuple(ranks[:count]), chance.randint(2, 5), place, hosts)


def plan(seed: int, faults: int, healthy: int) -> list[Case]:
    """Takes the ways and the models in turn. The seed chooses the ranks, steps and places."""
    ways = [WAYS[number % len(WAYS)] for number in range(faults)] + [(HEALTHY, HEALTHY)] * healthy
    return [_choose(seed, number, *way) for number, way in enumerate(ways)]
