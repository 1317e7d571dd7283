"""The order in which a split's records are used.

Epochs follow one another without a gap, so a place in that stream is one number, its position. An
epoch is a seeded permutation of runs of consecutive records. It is read one window of runs at a
time, taking a record from each run in turn. Within a window, records of similar lengths may be
gathered into batches.

Stored runs resume in this order, so nothing here may ever change it.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from shardmill.dataset.reading import Split
from shardmill.jit import Ints
from shardmill.philox import permutation
from shardmill.rng import key_for

SMALL_SPLIT_BYTES = 256 << 20
"""A split of up to this size is shuffled record by record."""
_RUN, _RUNS_IN_WINDOW = 32, 960
_BLOCKS_RUN, _BLOCKS_RUNS_IN_WINDOW = 128, 384  # A run costs a gzip block more than it uses.
_GZIP_RUN, _GZIP_RUNS_IN_WINDOW = 1024, 48  # Without a seek table, it costs all before it.
_BATCHES_IN_WINDOW, _BUCKETS = 30, 16


def is_small(split: Split) -> bool:
    return split.uncompressed_bytes <= SMALL_SPLIT_BYTES


def bucket_width(length: int, buckets: int = _BUCKETS) -> int:
    """Returns the multiple of 8 that divides a length into at most so many buckets."""
    return 8 * -(-length // (8 * buckets))


@dataclasses.dataclass(frozen=True)
class LengthBuckets:
    """Each batch is to have lengths within one multiple of `width`. `lengths_of` takes records."""

    width: int
    lengths_of: Callable[[Ints], Ints]


class Order:
    """Maps positions to the numbers of records. With no `seed`, they come as they were written."""

    def __init__(
        self, split: Split, seed: int | None, batch_size: int, buckets: LengthBuckets | None = None
    ) -> None:
        self._examples, self._seed = split.examples, seed
        self._batch_size, self._buckets = batch_size, buckets
        if is_small(split):
            self._run = 1
            self._runs_in_window = max(_RUNS_IN_WINDOW, _BATCHES_IN_WINDOW * batch_size)
        elif split.has_seek_tables:
            self._run, self._runs_in_window = _BLOCKS_RUN, _BLOCKS_RUNS_IN_WINDOW
        elif split.gzipped:
            self._run, self._runs_in_window = _GZIP_RUN, _GZIP_RUNS_IN_WINDOW
        else:
            self._run, self._runs_in_window = _RUN, _RUNS_IN_WINDOW
        self._has_blocks = split.has_seek_tables and not is_small(split)
        self._window_size = self._run * self._runs_in_window
        self._runs = functools.lru_cache(1)(self._runs_of_epoch)
        self._window = functools.lru_cache(2)(self._numbers_in_window)

    @property
    def lanes(self) -> int:
        """Positions in a window that are equal modulo this number share a set of whole runs."""
        return math.gcd(self._batch_size, self._runs_in_window) if self._run > 1 else 1

    def window_end(self, position: int) -> int:
        offset = position % self._examples
        end = (offset // self._window_size + 1) * self._window_size
        return position - offset + min(end, self._examples)

    def numbers(self, positions: Ints) -> Ints:
        places = positions % self._examples % self._window_size
        starts, numbers = positions - places, np.empty_like(positions)
        for start in np.unique(starts).tolist():
            numbers[starts == start] = self._window(start)[places[starts == start]]
        return numbers

    def _runs_of_epoch(self, epoch: int) -> Ints:
        """A short last run stays last, so that every other window has the same size."""
        whole = self._examples // self._run
        runs = np.arange(whole) if self._seed is None else self._permutation(whole, "order", epoch)
        return np.append(runs, whole)

    def _numbers_in_window(self, start: int) -> Ints:
        epoch, offset = divmod(start, self._examples)
        runs = self._runs(epoch)[offset // self._run :][: self._runs_in_window]
        grid = runs[:, None] * self._run + np.arange(self._run)
        if self._seed is None:
            numbers = grid[grid < self._examples]
        elif self._has_blocks:
            numbers = _interleaved(grid[grid < self._examples], self._runs_in_window)
        else:
            numbers = grid.T[self._examples > grid.T]
        if self._buckets:
            self._sort_into_batches(numbers, start, self._buckets)
        return numbers

    def _sort_into_batches(self, numbers: Ints, start: int, buckets: LengthBuckets) -> None:
        """Reorders a window in place, lane by lane. Batches that reach beyond it stay mixed."""
        size, count = self._batch_size, len(numbers)
        first = min(-start % size, count)
        inside = numbers[first : count - (count - first) % size]
        lengths = buckets.lengths_of(inside).reshape(-1, self.lanes)
        ranks = np.argsort(-(-lengths // buckets.width), axis=0, kind="stable")
        batches = np.take_along_axis(inside.reshape(ranks.shape), ranks, 0).reshape(-1, size)
        inside[:] = batches[self._permutation(len(batches), "batches", start)].ravel()

    def _permutation(self, size: int, purpose: str, number: int) -> Ints:
        return permutation(size, key_for(self._seed or 0, purpose), number)


def _interleaved(numbers: Ints, count: int) -> Ints:
    """Cuts a window into `count` equal runs, and takes a record from each in turn.

    So even an epoch's short last window gives each lane whole runs, and ranks share few blocks.
    """
    even = len(numbers) // count * count
    return np.append(numbers[:even].reshape(count, -1).T, numbers[even:])
