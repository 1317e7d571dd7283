"""`open_dataset`: a finished dataset, for programs of one's own."""

import os
from typing import Any

from shardmill.data import opening
from shardmill.dataset import reading
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.random_access import SplitRecords
from shardmill.errors import ShardmillError, explaining_os_errors, listing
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
        from shardmill.training.input_pipeline.batches import parsed_records

        for name, value in (("batch_size", batch_size), ("epochs", epochs)):
            if value is not None and value < 1:
                raise ShardmillError(f"{name} is {value}, but it must be at least 1, or None.")
        return parsed_records(self._split(split), batch_size, seed, epochs)

    def _split(self, name: str) -> reading.Split:
        if len(names := self._dataset.names_like(name)) > 1:
            raise ShardmillError(f"{name!r} could be {listing(names)}. Name one of those.")
        return self._dataset.splits(name)[0]


@explaining_os_errors()
def open_dataset(path: str | os.PathLike[str]) -> OpenDataset:
    """Opens the dataset in a folder: local, `s3://` or `gs://`."""
    return OpenDataset(opening.open_dataset(os.fspath(path)))
