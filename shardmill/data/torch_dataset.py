"""A split as an `IterableDataset` of PyTorch, under the names that `transformers` uses."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shardmill.data.loader import EXAMPLE_WEIGHT, BatchReader, LoaderOptions
from shardmill.dataset.reading import Dataset, Split
from shardmill.rng import key_for
from shardmill.tasks import registry

_CHUNK = 64


class TorchDataset(torch.utils.data.IterableDataset):
    """Yields a rank's batches or, without `batched`, single examples.

    The workers of a `DataLoader` take the batches in turn, so they arrive in their order. A split
    with seek tables is left to the first worker, because each would have to unpack all its blocks.
    """

    def __init__(
        self, dataset: Dataset, split: Split, options: LoaderOptions, batched: bool, start_step: int
    ) -> None:
        self._dataset, self._split, self._batched = dataset, split, batched
        self._options = options if batched else dataclasses.replace(options, batch_size=_CHUNK)
        self._seed, self._start_step = options.seed, start_step
        self._first_epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        """Gives the next pass its own order and masks. `start_step` holds for the first only."""
        if self._first_epoch is None:
            self._first_epoch = epoch
        elif epoch != self._first_epoch:
            self._start_step = 0
        if self._seed is not None:
            seed = key_for(self._seed, f"epoch {epoch}") if epoch else self._seed
            self._options = dataclasses.replace(self._options, seed=seed)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker = torch.utils.data.get_worker_info()
        offset = worker.id if worker else 0
        stride = worker.num_workers if worker and not self._split.has_seek_tables else 1
        if offset >= stride:
            return
        reader = BatchReader(self._dataset, self._split, self._options, readers=stride)
        records = registry.records_for(self._dataset.manifest | {"labelled": self._split.labelled})
        steps = itertools.count(first := self._start_step + offset, stride)
        for step, (batch, positions) in zip(steps, reader.read(first, stride), strict=False):
            if self._options.length_buckets:
                batch = reader.trimmed(batch, step)
            inputs = {
                name: _tensor(rows) for name, rows in records.transformers_inputs(batch).items()
            }
            if self._batched:
                yield inputs | {EXAMPLE_WEIGHT: _tensor(batch[EXAMPLE_WEIGHT])}
            else:
                yield from (
                    {n: rows[row] for n, rows in inputs.items()} for row in range(len(positions))
                )


class SizedTorchDataset(TorchDataset):
    """`Trainer` takes a dataset with a `__len__` for one that ends."""

    def __len__(self) -> int:
        if self._batched:
            return max(0, (self._options.steps or 0) - self._start_step)
        return self._options.stop or 0


def distributed_place() -> tuple[int, int]:
    """Returns this process's rank and the number of ranks. `torchrun` sets the two variables."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _tensor(rows: NDArray[Any]) -> Any:
    return torch.from_numpy(np.array(rows, np.int64 if rows.dtype.kind == "i" else rows.dtype))
