"""The loader: a split as batches of NumPy arrays that are ready for a model."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import math
import operator
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.data.dynamic_masking import masked
from shardmill.data.fetching import Fetched, RecordFetcher
from shardmill.data.order import LengthBuckets, bucket_width, order_of
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.jit import Ints
from shardmill.rng import keys_at
from shardmill.tasks import registry
from shardmill.tokenization.batches import offsets_from_lengths

ArrayBatch = dict[str, NDArray[Any]]

EXAMPLE_WEIGHT = "example_weight"
_VALUES_AT_ONCE = 1 << 16  # Enough to hide Python's overhead, and few enough to stay in the cache.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoaderOptions:
    """The stream of examples ends before the position `stop`, or never."""

    batch_size: int
    seed: int | None
    stop: int | None
    rank: int = 0
    world_size: int = 1
    length_buckets: bool = False

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise ShardmillError(f"batch_size is {self.batch_size}, but it must be at least 1.")
        if not 0 <= self.rank < self.world_size:
            raise ShardmillError(
                f"rank is {self.rank} and world_size is {self.world_size}, but ranks count from 0 "
                "up to world_size - 1."
            )

    @property
    def steps(self) -> int | None:
        return None if self.stop is None else -(-self.stop // self.batch_size)


class _Part(NamedTuple):
    """What a rank has of a step's batch, or of as much of it as was fetched together."""

    step: int
    examples: ArrayBatch
    positions: Ints


class BatchReader:
    """Makes one rank's share of the batch of any step. What a batch holds follows from its step.

    `regroup` orders each batch's rows so that a rank's share lies in whole runs of records, which
    saves requests. It does not change which examples a batch has. `readers` is the number of
    processes that take this rank's batches in turn.
    """

    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        options: LoaderOptions,
        regroup: bool = True,
        readers: int = 1,
    ) -> None:
        if not split.examples:
            raise ShardmillError(f"The split {split.name} has no examples. Choose another.")
        self._split, self._options = split, options
        self._records = registry.records_for(dataset.manifest)
        self._length = dataset.manifest["max_seq_length"]
        planned = math.inf if options.stop is None else options.stop / options.world_size / readers
        self._fetcher = RecordFetcher(split, planned)
        buckets = LengthBuckets(bucket_width(self._length), self._fetcher.index.lengths_of)
        size = options.batch_size
        self._order = order_of(
            split, options.seed, size, buckets if options.length_buckets else None
        )
        is_regrouped = regroup and options.seed is not None
        self._rows = -(-size // options.world_size)
        self._offsets = self._order.lanes.ravel() if is_regrouped else np.arange(size)

    def read(self, first: int = 0, stride: int = 1) -> Iterator[tuple[ArrayBatch, Ints]]:
        """Yields every `stride`-th batch from step `first` on, with the positions of its examples.

        Rows beyond those positions are padding.
        """
        with contextlib.closing(self._parts(first, stride)) as parts, explaining_os_errors():
            for step, own in itertools.groupby(parts, operator.attrgetter("step")):
                _, examples, positions = self._joined(step, list(own))
                yield self._padded(examples) if len(positions) < self._rows else examples, positions

    def longest(self, step: int) -> int:
        """Returns the tokens of the longest example in a step's batch, over all ranks."""
        size, stop = self._options.batch_size, self._options.stop or math.inf
        positions = np.arange(step * size, int(min((step + 1) * size, stop)))
        return int(self._fetcher.index.lengths_of(self._order.numbers(positions)).max())

    def trimmed(self, batch: ArrayBatch, step: int) -> ArrayBatch:
        """Cuts off the padding that no rank needs, down to a multiple of the buckets' width."""
        width = bucket_width(self._length)
        length = -(-self.longest(step) // width) * width
        return {
            name: np.ascontiguousarray(rows[:, :length]) if self._is_by_token(name, rows) else rows
            for name, rows in batch.items()
        }

    def _is_by_token(self, name: str, rows: NDArray[Any]) -> bool:
        return rows.shape[1:] == (self._length,) and self._records.may_trim(name)

    def _positions(self, step: int) -> Ints:
        options = self._options
        positions = step * options.batch_size + self._offsets
        if options.stop is not None:
            positions = positions[positions < options.stop]
        return positions[options.rank * self._rows :][: self._rows]

    def _parts(self, first: int, stride: int) -> Generator[_Part, None, None]:
        """The next window is fetched while this one is used."""
        pool = concurrent.futures.ThreadPoolExecutor(1, "loader")
        windows = (pool.submit(self._fetch, *window) for window in self._windows(first, stride))
        try:
            for window, _ in itertools.pairwise(itertools.chain(windows, [None])):
                assert window
                yield from self._parsed(*window.result())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _windows(self, first: int, stride: int) -> Iterator[tuple[range, int, int]]:
        """Yields the steps that reach into each window of the order, and the window's bounds.

        A batch that spans two windows is fetched in two parts, since its records lie among those of
        each. Windows that are shorter than a batch are taken together.
        """
        size, stop = self._options.batch_size, self._options.stop
        start = first * size
        while stop is None or start < stop:
            end = self._order.window_end(start + size - 1)
            yield (steps := range(first, -(-min(end, stop or end) // size), stride)), start, end
            first = steps[-1] if steps[-1] == end // size else steps[-1] + stride
            start = max(end, first * size)

    def _fetch(self, steps: range, start: int, end: int) -> tuple[range, Fetched, Ints, list[int]]:
        """Returns the steps, their records in a window, the positions, and each step's bounds."""
        batches = [own[(start <= own) & (own < end)] for own in map(self._positions, steps)]
        positions, bounds = np.concatenate(batches), offsets_from_lengths(list(map(len, batches)))
        fetched = self._fetcher.fetch(self._order.numbers(positions))
        return steps, fetched, positions, bounds.tolist()

    def _parsed(
        self, steps: range, fetched: Fetched, positions: Ints, bounds: Sequence[int]
    ) -> Iterator[_Part]:
        """Parses a few batches at a time."""
        together = max(1, _VALUES_AT_ONCE // (self._length * self._rows))
        for first in range(0, len(steps), together):
            edges = bounds[first : first + together + 1]
            span = slice(edges[0], edges[-1])
            columns = self._examples(fetched[span], positions[span])
            for step, (start, end) in zip(steps[first:], itertools.pairwise(edges), strict=False):
                rows = slice(start - span.start, end - span.start)
                examples = {name: column[rows] for name, column in columns.items()}
                yield _Part(step, examples, positions[start:end])

    def _joined(self, step: int, parts: Sequence[_Part]) -> _Part:
        if len(parts) == 1:
            return parts[0]
        found, positions = np.concatenate([part.positions for part in parts]), self._positions(step)
        rows = np.argsort(found)[np.argsort(np.argsort(positions))]
        examples = {
            name: np.concatenate([part.examples[name] for part in parts])[rows]
            for name in parts[0].examples
        }
        return _Part(step, examples, positions)

    def _examples(self, fetched: Fetched, positions: Ints) -> ArrayBatch:
        """Lists of integers are int32. A single integer stays int64, since it may be an id."""
        columns = self._fetcher.parse(fetched)
        if masking := self._split.masking:
            columns = masked(columns, keys_at(self._options.seed or 0, "masks", positions), masking)
        for name, rows in columns.items():
            if rows.dtype.kind in "ib":
                is_list = math.prod(rows.shape[1:]) > 1
                columns[name] = rows.astype(np.int32 if is_list else np.int64, copy=False)
        return columns | {EXAMPLE_WEIGHT: np.ones(len(positions), np.float32)}

    def _padded(self, batch: ArrayBatch) -> ArrayBatch:
        padded = {}
        for name, rows in batch.items():
            filler = b"" if rows.dtype == object else 0
            padded[name] = np.full((self._rows, *rows.shape[1:]), filler, rows.dtype)
            padded[name][: len(rows)] = rows
        return padded


class Loader:
    """Yields dicts of NumPy arrays. An iteration starts at the beginning, or at a loaded state."""

    def __init__(self, dataset: Dataset, split: Split, options: LoaderOptions) -> None:
        self._reader, self._options = BatchReader(dataset, split, options), options
        self._stream = {
            "data": dataset.digest_of(split),
            **{name: getattr(options, name) for name in ("seed", "batch_size", "length_buckets")},
        }
        self._start = self._step = 0

    def __iter__(self) -> Iterator[ArrayBatch]:
        self._step, self._start = self._start, 0
        return self._batches(self._step)

    def __len__(self) -> int:
        """Returns the number of batches in all epochs."""
        if self._options.steps is None:
            raise TypeError("A loader without a number of epochs has no length.")
        return self._options.steps

    def __bool__(self) -> bool:
        return True

    def state_dict(self) -> dict[str, Any]:
        """Returns the place after the last batch that was yielded. It is the same on every rank."""
        return {"step": self._step, **self._stream}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration go on from a state. The number of ranks may have changed."""
        if type(step := state.get("step")) is not int or step < 0:
            raise ShardmillError("This is no state of a loader. Pass what state_dict() returned.")
        for name, own in self._stream.items():
            if state.get(name) != own:
                cause = (
                    "other records" if name == "data" else f"{name}={state.get(name)}, not {own}"
                )
                raise ShardmillError(
                    f"The state is that of a loader with {cause}, whose batches are others. Make "
                    "this loader as that one was made."
                )
        self._start = self._step = step

    def _batches(self, first: int) -> Iterator[ArrayBatch]:
        for step, (batch, _) in enumerate(self._reader.read(first), first):
            self._step = step + 1
            yield self._reader.trimmed(batch, step) if self._options.length_buckets else batch
