"""A split as a `tf.data.Dataset`, for TensorFlow programs of one's own."""

import threading
from typing import Any

from numpy.typing import NDArray

from shardmill.data.loader import ArrayBatch, BatchReader, LoaderOptions
from shardmill.dataset.manifest import feature_entries
from shardmill.dataset.reading import Dataset, Split
from shardmill.features.masked_lm import pretraining_schema
from shardmill.framework import import_tensorflow

tf = import_tensorflow("tf_dataset")

_CHUNK = 256


def as_tf_dataset(
    dataset: Dataset, split: Split, batch_size: int | None, seed: int | None, stop: int | None
) -> Any:
    """Gives every feature in its stored type. Without a `batch_size` it gives single examples."""
    options = LoaderOptions(batch_size=_CHUNK, seed=seed, stop=stop)
    chunks = _Chunks(BatchReader(dataset, split, options, regroup=False))
    features = dict(split.features)
    if split.masking:
        sizes = (dataset.manifest["max_seq_length"], split.masking.recipe.slots)
        features = feature_entries(pretraining_schema(*sizes)) | features
    types = [tf.as_dtype(one["dtype"]) for one in features.values()]

    def read(step: Any) -> list[NDArray[Any]]:
        chunk = chunks.at(int(step))
        return [
            chunk[n].astype(kind.as_numpy_dtype) for n, kind in zip(features, types, strict=True)
        ]

    def as_features(step: Any) -> dict[str, Any]:
        columns = tf.numpy_function(read, [step], types, stateful=False)
        pairs = zip(features.items(), columns, strict=True)
        return {name: tf.ensure_shape(rows, (None, *one["shape"])) for (name, one), rows in pairs}

    steps = tf.data.Dataset.range(options.steps) if stop else tf.data.Dataset.counter()
    count = tf.data.experimental.assert_cardinality(stop or tf.data.INFINITE_CARDINALITY)
    examples = steps.map(as_features).unbatch().apply(count)
    return (examples.batch(batch_size) if batch_size else examples).prefetch(tf.data.AUTOTUNE)


class _Chunks:
    """Gives any batch by its step, and is fastest when asked for one after another."""

    def __init__(self, reader: BatchReader) -> None:
        self._reader, self._lock = reader, threading.Lock()
        self._next, self._batches = 0, reader.read()

    def at(self, step: int) -> ArrayBatch:
        with self._lock:
            if step != self._next:
                self._batches = self._reader.read(step)
            self._next = -1  # If reading fails, the next call starts afresh.
            batch, positions = next(self._batches)
            self._next = step + 1
        return {name: rows[: len(positions)] for name, rows in batch.items()}
