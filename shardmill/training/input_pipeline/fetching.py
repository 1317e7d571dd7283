"""Fetches the records that an `Order` asks for."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill import files
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import read_records
from shardmill.errors import ShardmillError, encode_error, explaining_os_errors
from shardmill.models.layers import Tensor
from shardmill.tokenization.batches import bounds_of
from shardmill.training.input_pipeline.order import Order, is_small

_PARALLEL_READS = 16


def records(split: Split, order: Order, start: int, worker: int, workers: int) -> Any:
    """Gives, without end, each position and its message."""
    shards = (_Shards if _tensorflow_reads(split.root) else _FetchedShards)(split)
    windows = order.windows(start, worker, workers)
    if is_small(split) and (workers == 1 or split.gzipped):
        fetched = shards.whole().flat_map(
            lambda whole: windows.map(lambda at, numbers: (at, tf.gather(whole, numbers)))
        )
    else:
        fetch = functools.partial(shards.fetch, order.run, tf.constant(split.offsets(order.run)))
        fetched = windows.map(lambda at, numbers: (at, fetch(numbers)))
    return fetched.prefetch(1).unbatch()


def _tensorflow_reads(root: str) -> bool:
    """It has no S3, and would take its requests for an emulator to the real Cloud Storage."""
    if root.startswith("gs://"):
        return "STORAGE_EMULATOR_HOST" not in os.environ
    return not files.is_remote(root)


class _Shards:
    """A split's records, numbered from 0 across its shards."""

    def __init__(self, split: Split) -> None:
        shards = [shard for shard in split.shards if shard["examples"]]
        self._paths = tf.constant([files.join(split.root, shard["file"]) for shard in shards])
        self._bounds = tf.constant(bounds_of([shard["examples"] for shard in shards]))
        self._examples, self._compression = split.examples, "GZIP" if split.gzipped else ""
        self._record_bytes = sum(s["uncompressed_bytes"] for s in shards) // split.examples

    def whole(self) -> Any:
        return tf.data.TFRecordDataset(self._paths, self._compression).batch(self._examples)

    def fetch(self, run: int, offsets: Tensor, numbers: Tensor) -> Tensor:
        """Returns some records, reading each run that has any. `offsets` say where runs start."""
        runs, places = tf.unique(numbers // run, tf.int64)
        read = tf.data.Dataset.from_tensor_slices((runs * run, tf.gather(offsets, runs))).map(
            lambda first, offset: self._read(first, offset, run), num_parallel_calls=_PARALLEL_READS
        )
        grid = read.batch(tf.size(runs, tf.int64)).get_single_element()
        return tf.gather(tf.reshape(grid, (-1,)), places * run + numbers % run)

    def _read(self, first: Tensor, offset: Tensor, count: int) -> Tensor:
        """Returns `count` records from number `first` on, with empty ones past the split's end."""
        ends = tf.stack([first, first + count - 1])
        shard, last = tf.unstack(tf.searchsorted(self._bounds, ends, "right") - 1)
        paths = self._paths[shard : last + 1]
        reader = tf.raw_ops.TFRecordDatasetV2(
            filenames=paths,
            compression_type=self._compression,
            buffer_size=min((count + 1) * self._record_bytes, 1 << 18),
            byte_offsets=tf.pad([offset], [(0, tf.size(paths) - 1)]),
        )
        stream = tf.data.experimental.from_variant(reader, tf.TensorSpec((), tf.string))
        found = stream.take(count).batch(count).get_single_element()
        return tf.concat([found, tf.fill([count - tf.size(found)], "")], 0)


class _FetchedShards(_Shards):
    """The same, read by Python."""

    def __init__(self, split: Split) -> None:
        super().__init__(split)
        self._root, self._gzipped = split.root, split.gzipped
        self._files = [files.join(split.root, shard["file"]) for shard in split.shards]
        self._firsts = bounds_of([shard["examples"] for shard in split.shards])

    def whole(self) -> Any:
        def read() -> Iterator[bytes]:
            shards = files.in_parallel(
                self._root, lambda path: list(read_records(path, self._gzipped)), self._files
            )
            return itertools.chain.from_iterable(shards)

        return tf.data.Dataset.range(1).map(lambda _: _strings_from(read, (), self._examples))

    def _read(self, first: Tensor, offset: Tensor, count: int) -> Tensor:
        def read(first: int, offset: int) -> Iterator[bytes]:
            for path in self._files[int(np.searchsorted(self._firsts, first, "right")) - 1 :]:
                yield from read_records(path, self._gzipped, offset)
                offset = 0
            yield from itertools.repeat(b"")

        return _strings_from(read, (first, offset), count)


def _strings_from(
    read: Callable[..., Iterator[bytes]], numbers: Sequence[Tensor], count: int
) -> Tensor:
    def as_array(*values: Any) -> Any:
        try:
            with explaining_os_errors():
                return np.array(list(itertools.islice(read(*map(int, values)), count)), object)
        except ShardmillError as error:
            raise RuntimeError(encode_error(error)) from None

    return tf.ensure_shape(tf.numpy_function(as_array, list(numbers), tf.string), (count,))
