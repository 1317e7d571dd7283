"""Parses the records that an `Order` asks for, and masks those that are dynamic."""

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardmill.dataset.reading import Split
from shardmill.features.packing import LENGTHS
from shardmill.features.schema import Feature
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.models.layers import Tensor
from shardmill.rng import key_for
from shardmill.training.input_pipeline.fetching import records
from shardmill.training.input_pipeline.masking import derive, masked
from shardmill.training.input_pipeline.order import POSITION, Grouping, Order

_WIDE_FEATURES = ("example_id", POSITION)
_PARSED_AT_ONCE, _TOKENS_MASKED_AT_ONCE = 256, 1 << 17


def batches(
    split: Split,
    names: Collection[str],
    size: int,
    *,
    seed: int | None,
    grouping: Grouping | None = None,
    start: int = 0,
    worker: int = 0,
    workers: int = 1,
) -> Any:
    """Gives, without end, a worker's batches from position `start`: features and `POSITION`.

    Packed sequences come with their `EXAMPLE_LENGTHS`.
    """
    stream = records(split, Order.of(split, seed, grouping), start, worker, workers)
    packed = split.features.get(LENGTHS[0], {"shape": [1]})["shape"] != [1]

    def chosen(features: dict[str, Tensor]) -> dict[str, Tensor]:
        found = {name: features[name] for name in (*names, POSITION)}
        if packed:
            found[EXAMPLE_LENGTHS] = tf.add(*(features[name] for name in LENGTHS))
        return _narrowed(found)

    parsed = _parsed(split, stream, (*names, *LENGTHS * packed), size, seed)
    endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
    return parsed.map(chosen).apply(endless).prefetch(4)


def as_parsed(feature: Feature, column: NDArray[Any]) -> NDArray[Any]:
    """Returns a column of a task's examples as `batches` would give it."""
    whole = np.int64 if feature.name in _WIDE_FEATURES else np.int32
    kind = np.float32 if feature.dtype == "float32" else whole
    return column.astype(kind).reshape(len(column), *feature.shape)


def parsed_records(split: Split, size: int | None, seed: int | None, epochs: int | None) -> Any:
    """Gives whole epochs, with every feature in its stored type. No `size` means no batches."""

    def as_stored(features: dict[str, Tensor]) -> dict[str, Tensor]:
        own = ((name, rows) for name, rows in features.items() if name != POSITION)
        return {n: tf.cast(rows, tf.int64) if rows.dtype == tf.int32 else rows for n, rows in own}

    stream = records(split, Order.of(split, seed), 0, 0, 1)
    count = split.examples * epochs if epochs else tf.data.INFINITE_CARDINALITY
    rows = _parsed(split, stream, split.features, _PARSED_AT_ONCE, seed).map(as_stored).unbatch()
    known = rows.take(count).apply(tf.data.experimental.assert_cardinality(count))
    return (known.batch(size) if size else known).prefetch(tf.data.AUTOTUNE)


def _parsed(split: Split, stream: Any, names: Collection[str], size: int, seed: int | None) -> Any:
    """Masks follow from the seed and the position. Making them needs every feature."""
    spec = {
        name: _spec(**split.features[name]) for name in (split.features if split.masking else names)
    }

    def parse(positions: Tensor, messages: Tensor) -> dict[str, Tensor]:
        return {**tf.io.parse_example(messages, spec), POSITION: positions}

    if not (masking := split.masking):
        return stream.batch(size, drop_remainder=True).map(parse)
    (length,), key = split.features["input_ids"]["shape"], key_for(seed or 0, "masks")

    def mask(positions: Tensor, messages: Tensor) -> dict[str, Tensor]:
        keys = derive(tf.constant(key, tf.int64), positions)
        return masked(_narrowed(parse(positions, messages)), keys, masking, length)

    # The recipe takes as many turns for many examples as for a few.
    count = size * max(1, _TOKENS_MASKED_AT_ONCE // (length * size))
    many = stream.batch(count, drop_remainder=True).map(mask, tf.data.AUTOTUNE, deterministic=True)
    return many.rebatch(size, drop_remainder=True)


def _spec(dtype: str, shape: list[int], padded: bool = True) -> Any:
    return tf.io.FixedLenFeature(shape, dtype) if padded else tf.io.RaggedFeature(dtype)


def _narrowed(features: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: tf.cast(rows, tf.int32)
        if rows.dtype == tf.int64 and name not in _WIDE_FEATURES
        else rows
        for name, rows in features.items()
    }
