"""The order in which a split's records are used.

Epochs follow one another without a gap, so a position in that stream is one number, and a batch
is the next so many positions. An epoch is a keyed permutation of runs of consecutive records. It
is read a window of runs at a time, taking one record from each run in turn.
"""

import dataclasses
from typing import Any, Self

import tensorflow as tf

from shardmill.dataset.reading import Split
from shardmill.draws import key_for
from shardmill.training.model.layers import Tensor

POSITION = "position"
SMALL_SPLIT_BYTES = 256 << 20
# Worker w of W takes every Wth position. If W divides the runs in a window, it has whole runs.
_RUN, _RUNS_IN_WINDOW = 32, 960
_GZIP_RUN, _GZIP_RUNS_IN_WINDOW = 1024, 48  # To reach a run, gzip must unpack all before it.


def is_small(split: Split) -> bool:
    return sum(shard["uncompressed_bytes"] for shard in split.shards) <= SMALL_SPLIT_BYTES


@dataclasses.dataclass(frozen=True)
class Order:
    """With no `seed`, records come as they were written."""

    examples: int
    run: int
    runs_in_window: int
    seed: int | None

    @classmethod
    def of(cls, split: Split, seed: int | None) -> Self:
        if is_small(split):
            return cls(split.examples, 1, _RUNS_IN_WINDOW, seed)
        if split.gzipped:
            return cls(split.examples, _GZIP_RUN, _GZIP_RUNS_IN_WINDOW, seed)
        return cls(split.examples, _RUN, _RUNS_IN_WINDOW, seed)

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
            key = tf.stack([tf.constant(key_for(self.seed, "order"), tf.int64), epoch])
            runs = tf.random.experimental.stateless_shuffle(runs, key, alg="philox")
        return tf.concat([runs, tf.constant([whole], tf.int64)], 0)

    def _numbers(self, runs: Tensor) -> Tensor:
        grid = runs[:, None] * self.run + tf.range(self.run, dtype=tf.int64)
        numbers = tf.reshape(grid if self.seed is None else tf.transpose(grid), (-1,))
        return numbers[numbers < self.examples]
