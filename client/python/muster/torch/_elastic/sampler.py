"""Divides a data set among ranks that come and go."""

from collections.abc import Iterator, Sized
from operator import index
from typing import Any

import torch

from muster.torch._elastic.training import Elastic


class ElasticSampler:
    """Gives each sample once an epoch, however the ranks come and go.

    The samples of a step depend only on the step's number, and the ranks that are there share them.
    So a step that is tried again has the same samples, and the sampler has no state to save.

    `batch_size` is for all ranks together. If it does not divide the number of samples, the batches
    are made a little smaller, so that the last one of an epoch is not tiny. `data` is a data set or
    its length. `loader_options` are for the DataLoader behind load(), such as `num_workers`.
    """

    def __init__(
        self,
        job: Elastic,
        data: Sized | int,
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        **loader_options: Any,
    ) -> None:
        self._count = len(data) if isinstance(data, Sized) else index(data)
        if self._count < 1 or index(batch_size) < 1:
            raise ValueError(
                f"there are {self._count} samples and batch_size is {batch_size}; "
                "both must be positive"
            )
        self._job, self._data, self._shuffle, self._seed = job, data, shuffle, seed
        self._loader_options = loader_options
        self.steps_per_epoch = -(-self._count // batch_size)
        self._order: tuple[int, torch.Tensor] | None = None
        # The batches that are being prefetched, and the step, rank and size of the next one.
        self._batches: Iterator[Any] = iter(())
        self._next: tuple[int, int, int] | None = None

    def epoch(self, step: int) -> int:
        return step // self.steps_per_epoch

    def indices(self, step: int) -> list[int]:
        """Returns the indexes of this rank's samples."""
        return self._share(step, self._job.rank, self._job.size)

    def weight(self, step: int) -> float:
        """Returns the factor for this rank's mean loss that makes all samples count the same."""
        return len(self.indices(step)) * self._job.size / len(self._batch(step))

    def load(self, step: int) -> Any:
        """Returns this rank's samples, collated by a DataLoader that prefetches the next steps."""
        if not isinstance(self._data, Sized):
            raise TypeError("load() needs the data set, but the sampler was given only its length")
        rank, size = self._job.rank, self._job.size
        if self._next != (step, rank, size):
            # A loader that goes on by itself must not draw from the global generator.
            options = {
                "generator": torch.Generator().manual_seed(self._seed + step),
                **self._loader_options,
            }
            data: Any = self._data
            shares = self._shares(step, rank, size)
            self._batches = iter(torch.utils.data.DataLoader(data, batch_sampler=shares, **options))
        self._next = step + 1, rank, size
        return next(self._batches)

    def _shares(self, step: int, rank: int, size: int) -> Iterator[list[int]]:
        while True:
            yield self._share(step, rank, size)
            step += 1

    def _share(self, step: int, rank: int, size: int) -> list[int]:
        batch = self._batch(step)
        if len(batch) < size:
            raise ValueError(
                f"step {step} has {len(batch)} samples for {size} ranks; "
                "raise batch_size or lower max_size"
            )
        share: list[int] = batch[rank::size].tolist()
        return share

    def _batch(self, step: int) -> torch.Tensor:
        epoch, position = divmod(step, self.steps_per_epoch)
        if self._order is None or self._order[0] != epoch:
            generator = torch.Generator().manual_seed((self._seed * 1_000_003 + epoch) % 2**63)
            self._order = (
                epoch,
                (
                    torch.randperm(self._count, generator=generator, device="cpu")
                    if self._shuffle
                    else torch.arange(self._count, device="cpu")
                ),
            )
        start, end = (
            self._count * each // self.steps_per_epoch for each in (position, position + 1)
        )
        return self._order[1][start:end]
