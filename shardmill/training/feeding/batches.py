"""Fetches the records that an `Order` asks for, and parses them."""

import functools
import itertools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardmill import files
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import read_records
from shardmill.errors import ShardmillError, explaining_os_errors, pack
from shardmill.features.schema import Feature
from shardmill.tokenization.batches import bounds_of
from shardmill.training.feeding.order import POSITION, Order, is_small
from shardmill.training.model.layers import Tensor

_WIDE_FEATURES = ("example_id",)
_PARALLEL_READS, _PARSED_AT_ONCE = 16, 256


def batches(
    split: Split,
    names: Collection[str],
    size: int,
    *,
    seed: int | None,
    start: int = 0,
    worker: int = 0,
    workers: int = 1,
) -> Any:
    """Gives, without end, a worker's batches from position `start`: features and `POSITION`."""
    spec = _spec(split, names)

    def parse(positions: Tensor, records: Tensor) -> dict[str, Tensor]:
        features = tf.io.parse_example(records, spec)
        for name, values in features.items():
            if values.dtype == tf.int64 and name not in _WIDE_FEATURES:
                features[name] = tf.cast(values, tf.int32)
        return {**features, POSITION: positions}

    grouped = _records(split, seed, start, worker, workers).batch(size, drop_remainder=True)
    endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
    return grouped.map(parse).apply(endless).prefetch(4)


def as_parsed(feature: Feature, column: NDArray[Any]) -> NDArray[Any]:
    """Returns a column of a task's examples as `batches` would give it."""
    whole = np.int64 if feature.name in _WIDE_FEATURES else np.int32
    kind = np.float32 if feature.dtype == "float32" else whole
    return column.astype(kind).reshape(len(column), *feature.shape)


def parsed_records(split: Split, size: int | None, seed: int | None, epochs: int | None) -> Any:
    """Gives whole epochs, with every feature as it is stored. No `size` means no batches."""
    records, spec = _records(split, seed, 0, 0, 1), _spec(split, split.features)
    count = split.examples * epochs if epochs else tf.data.INFINITE_CARDINALITY
    grouped = records.take(count).batch(size or _PARSED_AT_ONCE)
    parsed = grouped.map(lambda _, messages: tf.io.parse_example(messages, spec))
    known = tf.data.experimental.assert_cardinality(-(-count // (size or 1)) if epochs else count)
    return (parsed if size else parsed.unbatch()).apply(known).prefetch(tf.data.AUTOTUNE)


def _spec(split: Split, names: Collection[str]) -> dict[str, Any]:
    return {name: tf.io.FixedLenFeature(**split.features[name]) for name in names}


def _records(split: Split, seed: int | None, start: int, worker: int, workers: int) -> Any:
    """Gives, without end, each position and its message."""
    shards = (_Shards if _tensorflow_reads(split.root) else _FetchedShards)(split)
    order = Order.of(split, seed)
    windows = order.windows(start, worker, workers)
    if is_small(split) and (workers == 1 or split.gzipped):
        fetched = shards.whole().flat_map(
            lambda records: windows.map(lambda at, numbers: (at, tf.gather(records, numbers)))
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
        records = stream.take(count).batch(count).get_single_element()
        return tf.concat([records, tf.fill([count - tf.size(records)], "")], 0)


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
            raise RuntimeError(pack(error)) from None

    return tf.ensure_shape(tf.numpy_function(as_array, list(numbers), tf.string), (count,))
