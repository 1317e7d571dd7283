"""`open_dataset`: a finished dataset, for programs of one's own."""

import importlib.util
import os
from typing import Any

from shardmill.data import opening
from shardmill.data.loader import Loader, LoaderOptions
from shardmill.dataset import reading
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.random_access import SplitRecords
from shardmill.errors import ShardmillError, explaining_os_errors, quoted_list
from shardmill.tokenization.base import Tokenizer


class OpenDataset:
    """What `open_dataset` returns."""

    def __init__(self, dataset: reading.Dataset) -> None:
        self._dataset = dataset

    @property
    def manifest(self) -> Manifest:
        """The contents of `meta_data.json`."""
        return self._dataset.manifest

    @property
    def tokenizer(self) -> Tokenizer:
        return self._dataset.tokenizer

    @explaining_os_errors()
    def records(self, split: str = "train") -> SplitRecords:
        """Returns a split's records as NumPy arrays. This needs no TensorFlow."""
        return SplitRecords(self._split(split))

    @explaining_os_errors()
    def tf_dataset(
        self,
        split: str = "train",
        *,
        batch_size: int | None = None,
        seed: int | None = None,
        epochs: int | None = 1,
    ) -> Any:
        """Returns a `tf.data.Dataset` of parsed records, or of batches of them.

        A `seed` gives the order and any dynamic masks of `train --length_buckets=false`. No
        `epochs` means no end.
        """
        from shardmill.data.tf_dataset import as_tf_dataset

        if batch_size is not None and batch_size < 1:
            raise ShardmillError(f"batch_size is {batch_size}, but it must be at least 1, or None.")
        found = self._split(split)
        return as_tf_dataset(self._dataset, found, batch_size, seed, _stop(found, epochs))

    @explaining_os_errors()
    def loader(
        self,
        split: str = "train",
        batch_size: int = 32,
        *,
        seed: int | None = 0,
        epochs: int | None = 1,
        rank: int = 0,
        world_size: int = 1,
        length_buckets: bool = False,
    ) -> Loader:
        """Returns an iterable of batches: dicts of NumPy arrays, under the features' own names.

        `batch_size` is global, and this rank gets one of `world_size` equal slices of each batch.
        With no `seed` the records come as they were written, and with no `epochs` there is no end.
        `length_buckets` gathers examples of similar lengths, and cuts their padding off.
        """
        found = self._split(split)
        options = LoaderOptions(
            batch_size=batch_size,
            seed=seed,
            stop=_stop(found, epochs),
            rank=rank,
            world_size=world_size,
            length_buckets=length_buckets,
        )
        return Loader(self._dataset, found, options)

    @explaining_os_errors()
    def torch_dataset(
        self,
        split: str = "train",
        batch_size: int | None = None,
        *,
        seed: int | None = 0,
        epochs: int | None = 1,
        rank: int | None = None,
        world_size: int | None = None,
        length_buckets: bool = False,
        start_step: int = 0,
    ) -> Any:
        """Returns an `IterableDataset` whose keys are those that `transformers` models take.

        With a `batch_size`, it yields this rank's slice of the `loader`'s batches from `start_step`
        on, for `DataLoader(dataset, batch_size=None)`. The rank comes from `torch.distributed`.
        Without one, it yields all single examples, for `Trainer` to batch and to share out.
        """
        if not importlib.util.find_spec("torch"):
            raise ShardmillError("torch_dataset needs PyTorch. Install it, or use loader().")
        from shardmill.data import torch_dataset

        if batch_size is None and (rank or world_size or length_buckets or start_step):
            raise ShardmillError(
                "rank, world_size, length_buckets and start_step are about batches. Pass a "
                "batch_size too, or leave them out."
            )
        own_rank, ranks = torch_dataset.distributed_place() if batch_size else (0, 1)
        found = self._split(split)
        options = LoaderOptions(
            batch_size=1 if batch_size is None else batch_size,
            seed=seed,
            stop=_stop(found, epochs),
            rank=own_rank if rank is None else rank,
            world_size=ranks if world_size is None else world_size,
            length_buckets=length_buckets,
        )
        kind = torch_dataset.SizedTorchDataset if epochs else torch_dataset.TorchDataset
        return kind(self._dataset, found, options, batch_size is not None, start_step)

    def _split(self, name: str) -> reading.Split:
        if len(names := self._dataset.names_like(name)) > 1:
            raise ShardmillError(f"{name!r} could be {quoted_list(names)}. Name one of those.")
        return self._dataset.splits(name)[0]


def _stop(split: reading.Split, epochs: int | None) -> int | None:
    if epochs is not None and epochs < 1:
        raise ShardmillError(f"epochs is {epochs}, but it must be at least 1, or None.")
    return epochs and epochs * split.examples


@explaining_os_errors()
def open_dataset(path: str | os.PathLike[str]) -> OpenDataset:
    """Opens the dataset in a folder: local, `s3://` or `gs://`."""
    return OpenDataset(opening.open_dataset(os.fspath(path)))
