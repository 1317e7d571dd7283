"""The order in which a split's records are used.

Epochs follow one another without a gap, so a position in that stream is one number, and a batch
is the next so many positions. An epoch is a keyed permutation of runs of consecutive records. It
is read a window of runs at a time, taking one record from each run in turn. Within a window,
records of like lengths may be gathered into batches.
"""

import dataclasses
import math
from typing import Any, Self

import tensorflow as tf

from shardmill.dataset.reading import Split
from shardmill.models.layers import Tensor
from shardmill.rng import key_for

POSITION = "position"
SMALL_SPLIT_BYTES = 256 << 20
# Worker w of W takes every Wth position. If W divides the runs in a window, it has whole runs.
_RUN, _RUNS_IN_WINDOW = 32, 960
_BATCHES_IN_WINDOW = 30
_GZIP_RUN, _GZIP_RUNS_IN_WINDOW = 1024, 48  # To reach a run, gzip must unpack all before it.


def is_small(split: Split) -> bool:
    return sum(shard["uncompressed_bytes"] for shard in split.shards) <= SMALL_SPLIT_BYTES


@dataclasses.dataclass(frozen=True)
class Grouping:
    """Batches of `size` positions are to have lengths within one multiple of `width` tokens."""

    size: int
    width: int


@dataclasses.dataclass(frozen=True)
class Order:
    """With no `seed`, records come as they were written.

    If it has each record's length, as `buckets`, it makes batches of `batch_size` by those.
    """

    examples: int
    run: int
    runs_in_window: int
    seed: int | None
    batch_size: int = 1
    buckets: Tensor | None = None

    @classmethod
    def of(cls, split: Split, seed: int | None, grouping: Grouping | None = None) -> Self:
        shape = (_GZIP_RUN, _GZIP_RUNS_IN_WINDOW) if split.gzipped else (_RUN, _RUNS_IN_WINDOW)
        order = cls(split.examples, *((1, _RUNS_IN_WINDOW) if is_small(split) else shape), seed)
        if not grouping:
            return order
        if order.run == 1:  # Then a wider window costs nothing, and leaves the order as it is.
            wide = max(order.runs_in_window, _BATCHES_IN_WINDOW * grouping.size)
            order = dataclasses.replace(order, runs_in_window=wide)
        buckets = tf.constant(split.buckets(grouping.width))
        return dataclasses.replace(order, batch_size=grouping.size, buckets=buckets)

    def windows(self, start: int, worker: int, workers: int) -> Any:
        """Gives, without end, a worker's positions in each window, and the records' numbers."""
        size = self.run * self.runs_in_window
        first_epoch, offset = divmod(start, self.examples)

        def of_epoch(epoch: Tensor) -> Any:
            runs = self._runs(epoch)

            def of_window(window: Tensor) -> tuple[Tensor, Tensor]:
                first = window * self.runs_in_window
                numbers = self._numbers(runs[first : first + self.runs_in_window])
                positions = epoch * self.examples + window * size
                if self.buckets is not None:
                    numbers = self._grouped(numbers, positions)
                positions += tf.range(tf.size(numbers, tf.int64))
                ours = (positions >= start) & (positions % workers == worker)
                return positions[ours], numbers[ours]

            skipped = tf.cast(epoch == first_epoch, tf.int64) * (offset // size)
            return tf.data.Dataset.range(skipped, -(-self.examples // size)).map(of_window)

        windows = tf.data.Dataset.counter(first_epoch).flat_map(of_epoch)
        return windows.filter(lambda positions, _: tf.size(positions) > 0)

    def _runs(self, epoch: Tensor) -> Tensor:
        """A short last run stays last, so that every other window has the same size."""
        whole = self.examples // self.run
        runs = tf.range(whole, dtype=tf.int64)
        if self.seed is not None:
            runs = self._shuffled(runs, "order", epoch)
        return tf.concat([runs, tf.constant([whole], tf.int64)], 0)

    def _numbers(self, runs: Tensor) -> Tensor:
        grid = runs[:, None] * self.run + tf.range(self.run, dtype=tf.int64)
        numbers = tf.reshape(grid if self.seed is None else tf.transpose(grid), (-1,))
        return numbers[numbers < self.examples]

    def _grouped(self, numbers: Tensor, position: Tensor) -> Tensor:
        """Reorders a window that starts at `position`. Batches that reach beyond it stay mixed.

        A record keeps its position modulo `lanes`, and so stays with the worker that has its run.
        """
        size, count = self.batch_size, tf.size(numbers, tf.int64)
        lanes = math.gcd(size, self.runs_in_window) if self.run > 1 else 1
        start = tf.minimum(-position % size, count)
        stop = count - (count - start) % size
        by_lane = tf.transpose(tf.reshape(numbers[start:stop], (-1, lanes)))
        ranks = tf.argsort(tf.cast(tf.gather(self.buckets, by_lane), tf.int32), stable=True)
        batches = tf.reshape(tf.transpose(tf.gather(by_lane, ranks, batch_dims=1)), (-1, size))
        grouped = tf.reshape(self._shuffled(batches, "batches", position), (-1,))
        return tf.concat([numbers[:start], grouped, numbers[stop:]], 0)

    def _shuffled(self, rows: Tensor, purpose: str, number: Tensor) -> Tensor:
        key = tf.stack([tf.constant(key_for(self.seed or 0, purpose), tf.int64), number])
        return tf.random.experimental.stateless_shuffle(rows, key, alg="philox")
