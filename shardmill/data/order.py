"""The order in which a split's records are used.

Epochs follow one another without a gap, so a place in that stream is one number, its position. An
epoch is a seeded permutation of runs of consecutive records. It is read one window at a time, and
each window's records are mixed. There, records of similar lengths may be gathered into batches.

Stored runs resume in this order, so nothing here may ever change it.
"""

import abc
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
"""A split of up to this size is shuffled record by record, unless it has seek tables."""
_RUN, _RUNS_IN_WINDOW = 32, 960
_GZIP_RUN, _GZIP_RUNS_IN_WINDOW = 1024, 48  # Without a seek table, a run costs all before it.
_DEALT_RUN, _DEALT_WINDOW = 128, 49_152  # With one, it costs a gzip block more than it uses.
_BATCHES_IN_WINDOW, _BUCKETS, _SORTED_AT_LEAST = 30, 16, 256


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


class Order(abc.ABC):
    """Maps positions to the numbers of records. With no `seed`, they come as they were written."""

    lanes: Ints
    """Each lane lists the rows of a batch that share a set of runs throughout a window."""
    _run: int

    def __init__(
        self, split: Split, seed: int | None, batch_size: int, buckets: LengthBuckets | None
    ) -> None:
        self._examples, self._seed = split.examples, seed
        self._batch_size, self._buckets = batch_size, buckets
        self._runs = functools.lru_cache(1)(self._runs_of_epoch)
        self._window = functools.lru_cache(2)(self._numbers_in_window)

    def window_end(self, position: int) -> int:
        return int(self._bounds(np.array([position]))[1][0])

    def numbers(self, positions: Ints) -> Ints:
        starts, numbers = self._bounds(positions)[0], np.empty_like(positions)
        for start in np.unique(starts).tolist():
            numbers[starts == start] = self._window(start)[positions[starts == start] - start]
        return numbers

    @abc.abstractmethod
    def _bounds(self, positions: Ints) -> tuple[Ints, Ints]:
        """Returns where the window of each position starts and ends."""

    @abc.abstractmethod
    def _mixed(self, numbers: Ints, start: int) -> Ints:
        """Takes the records of the window at `start`, run after run."""

    def _runs_of_epoch(self, epoch: int) -> Ints:
        """A short last run stays last."""
        whole = self._examples // self._run
        runs = np.arange(whole) if self._seed is None else self._permutation(whole, "order", epoch)
        return np.append(runs, whole)

    def _numbers_in_window(self, start: int) -> Ints:
        epoch, offset = divmod(start, self._examples)
        runs, places = np.divmod(offset + np.arange(self.window_end(start) - start), self._run)
        numbers = self._runs(epoch)[runs] * self._run + places
        if self._seed is not None:
            numbers = self._mixed(numbers, start)
        if self._buckets:
            self._sort_into_batches(numbers, start, self._buckets)
        return numbers

    def _sort_into_batches(self, numbers: Ints, start: int, buckets: LengthBuckets) -> None:
        """Reorders a window in place, lane by lane. Batches that reach beyond it stay mixed."""
        size, count = self._batch_size, len(numbers)
        first = min(-start % size, count)
        inside = numbers[first : count - (count - first) % size]
        batches, rows = inside.reshape(-1, size), self.lanes.T.ravel()
        lanes = batches[:, rows].reshape(-1, len(self.lanes))
        lengths = buckets.lengths_of(lanes.ravel()).reshape(lanes.shape)
        ranks = np.argsort(-(-lengths // buckets.width), axis=0, kind="stable")
        batches[:, rows] = np.take_along_axis(lanes, ranks, 0).reshape(-1, size)
        batches[:] = batches[self._permutation(len(batches), "batches", start)]

    def _permutation(self, size: int, purpose: str, number: int) -> Ints:
        return permutation(size, key_for(self._seed or 0, purpose), number)


class InterleavedOrder(Order):
    """A window is a number of whole runs, and takes a record from each in turn."""

    def __init__(
        self, split: Split, seed: int | None, batch_size: int, buckets: LengthBuckets | None
    ) -> None:
        super().__init__(split, seed, batch_size, buckets)
        if is_small(split):
            self._run, runs = 1, max(_RUNS_IN_WINDOW, _BATCHES_IN_WINDOW * batch_size)
        elif split.gzipped:
            self._run, runs = _GZIP_RUN, _GZIP_RUNS_IN_WINDOW
        else:
            self._run, runs = _RUN, _RUNS_IN_WINDOW
        self._window_size = self._run * runs
        lanes = math.gcd(batch_size, runs) if self._run > 1 else 1
        self.lanes = np.arange(batch_size).reshape(-1, lanes).T

    def _bounds(self, positions: Ints) -> tuple[Ints, Ints]:
        offsets = positions % self._examples
        starts = positions - offsets % self._window_size
        return starts, np.minimum(starts + self._window_size, positions - offsets + self._examples)

    def _mixed(self, numbers: Ints, start: int) -> Ints:
        places = np.arange(-(-len(numbers) // self._run) * self._run).reshape(-1, self._run).T
        return numbers[places[places < len(numbers)]]


class DealtOrder(Order):
    """A window is a number of whole batches, and each row of them gets its own stretch of runs.

    Any number of ranks can therefore share the rows without sharing gzip blocks. Sorting a short
    stretch by length would leave much padding, so with `buckets` neighbouring rows may share one.
    """

    def __init__(
        self, split: Split, seed: int | None, batch_size: int, buckets: LengthBuckets | None
    ) -> None:
        super().__init__(split, seed, batch_size, buckets)
        self._run, lanes = _DEALT_RUN, batch_size
        self._window_size = -(-_DEALT_WINDOW // batch_size) * batch_size
        if buckets:
            most = max(1, min(self._window_size, self._examples) // _SORTED_AT_LEAST)
            lanes = max(n for n in range(1, most + 1) if batch_size % n == 0)
        self.lanes = np.arange(batch_size).reshape(lanes, -1)

    def _bounds(self, positions: Ints) -> tuple[Ints, Ints]:
        """An epoch's first window also has the rest of a batch that the epoch before it began."""
        epochs, size = positions - positions % self._examples, self._window_size
        aligned = epochs + -epochs % self._batch_size
        ends = aligned + (np.maximum(positions - aligned, 0) // size + 1) * size
        starts = np.where(ends - size == aligned, epochs, ends - size)
        return starts, np.minimum(ends, epochs + self._examples)

    def _mixed(self, numbers: Ints, start: int) -> Ints:
        places, mixed = self._permutation(len(numbers), "rows", start), np.empty_like(numbers)
        lanes = (start + places) % self._batch_size // self.lanes.shape[1]
        mixed[places[np.argsort(lanes, kind="stable")]] = numbers
        return mixed


def order_of(
    split: Split, seed: int | None, batch_size: int, buckets: LengthBuckets | None = None
) -> Order:
    kind = DealtOrder if split.has_seek_tables else InterleavedOrder
    return kind(split, seed, batch_size, buckets)
