"""Groups records by a uniformly distributed 64-bit `key`, using files and any number of workers.

Each unit writes its records as runs. A run is a file with a table of offsets, followed by records
sorted by the leading bits of their keys. A reader of a key range reads its slice of every run. With
very many runs that takes too many reads, so they are first regrouped into runs that each cover
fewer keys.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.jit import Records

RUN_BYTES, SMALL_RUN_BYTES = 32 << 20, 64 << 10
_BUCKET_BITS = 12
TABLE_BYTES = 4 * (2**_BUCKET_BITS + 1)
_MAX_RUNS_READ = 256


class KeyRange(NamedTuple):
    """The keys whose first `bits` bits are `prefix`."""

    prefix: int = 0
    bits: int = 0

    @classmethod
    def split(cls, count: int) -> list["KeyRange"]:
        """Divides all keys into `count` ranges, rounded up to a power of two."""
        bits = (max(1, count) - 1).bit_length()
        return [cls(prefix, bits) for prefix in range(1 << bits)]

    @property
    def first(self) -> int:
        return self.prefix << 64 - self.bits

    @property
    def last(self) -> int:
        return (self.prefix + 1 << 64 - self.bits) - 1

    def bucket_of(self, keys: Any) -> Any:
        return (keys - self.first) >> 64 - self.bits - _BUCKET_BITS


class SortedRun(NamedTuple):
    name: str
    records: int
    prefix: int
    bits: int

    @property
    def keys(self) -> KeyRange:
        return KeyRange(self.prefix, self.bits)


class RunWriter:
    """Writes runs. Records with the same key keep their order, within and across runs."""

    def __init__(self, attempt: Attempt, kind: str, keys: KeyRange | None = None) -> None:
        self._attempt, self._kind, self._keys = attempt, kind, keys or KeyRange()
        self._buffer: list[Records] = []
        self._buffer_bytes = 0
        self._runs: list[SortedRun] = []

    def add(self, records: Records) -> None:
        self._buffer.append(records)
        self._buffer_bytes += records.nbytes
        if self._buffer_bytes >= RUN_BYTES:
            self._flush()

    def finish(self) -> list[SortedRun]:
        if self._buffer_bytes:
            self._flush()
        return self._runs

    def _flush(self) -> None:
        records, self._buffer, self._buffer_bytes = np.concatenate(self._buffer), [], 0
        buckets = self._keys.bucket_of(records["key"]).astype(np.uint16)
        table = np.cumsum([0, *np.bincount(buckets, minlength=2**_BUCKET_BITS)], dtype="<u4")
        name = work_name(self._kind, f"{self._attempt.unit}-{len(self._runs)}")
        with self._attempt.publishing(name) as output:
            output.write(table.tobytes())
            output.write(records[np.argsort(buckets, kind="stable")].view(np.uint8))
        self._runs.append(SortedRun(name, len(records), *self._keys))


@dataclasses.dataclass(frozen=True)
class SortedRuns:
    folder: DatasetFolder
    dtype: np.dtype[np.void]
    runs: Sequence[SortedRun]

    @property
    def size(self) -> int:
        return self.dtype.itemsize * sum(run.records for run in self.runs)

    def read(self, first: int, last: int) -> Iterator[Records]:
        """Yields the records whose keys are from `first` to `last`, run by run."""
        runs = [run for run in self.runs if run.keys.first <= last and first <= run.keys.last]
        bounds = self._bounds_in(runs, first, last)
        width = self.dtype.itemsize
        ranges = [
            (self.folder.path(run.name), TABLE_BYTES + width * start, width * (end - start))
            for run, (start, end) in zip(runs, bounds, strict=True)
            if start < end
        ]
        # An object store fetches all given ranges at once, and one key can fill whole runs, so
        # request about one run's worth at a time.
        reached = itertools.accumulate(size for _, _, size in ranges)
        for _, some in itertools.groupby(
            zip(ranges, reached, strict=True), lambda r: r[1] // RUN_BYTES
        ):
            for data in files.read_ranges([wanted for wanted, _ in some]):
                records = np.frombuffer(data, self.dtype)
                yield records[(records["key"] >= first) & (records["key"] <= last)]

    def _bounds_in(self, runs: Sequence[SortedRun], first: int, last: int) -> list[list[int]]:
        """Returns which records of each run to read. A small run is not worth looking up."""
        large = [run for run in runs if run.records * self.dtype.itemsize > SMALL_RUN_BYTES]
        entries = [
            (self.folder.path(run.name), 4 * bucket, 4)
            for run in large
            for bucket in (
                run.keys.bucket_of(max(first, run.keys.first)),
                run.keys.bucket_of(min(last, run.keys.last)) + 1,
            )
        ]
        found = np.frombuffer(b"".join(files.read_nearby(entries)), "<u4").reshape(-1, 2)
        bounds = dict(zip(large, found.tolist(), strict=True))
        return [bounds.get(run, [0, run.records]) for run in runs]

    def regroupings(self) -> list[tuple[range, KeyRange]]:
        return regroupings_of(len(self.runs))

    def regroup(self, attempt: Attempt, kind: str, group: range, keys: KeyRange) -> list[SortedRun]:
        writer = RunWriter(attempt, kind, keys)
        subset = dataclasses.replace(self, runs=self.runs[group.start : group.stop])
        for records in subset.read(keys.first, keys.last):
            writer.add(records)
            attempt.amount += records.nbytes
        return writer.finish()


def regroupings_of(count: int) -> list[tuple[range, KeyRange]]:
    """Returns the runs and keys for each unit that regroups `count` runs, if they need that."""
    if count <= _MAX_RUNS_READ:
        return []
    step = math.isqrt(count)
    groups = (range(first, min(first + step, count)) for first in range(0, count, step))
    return [(group, keys) for group in groups for keys in KeyRange.split(step // 2)]


def ranges_for(size: float) -> list[KeyRange]:
    """Divides the keys so that each range has at most about a run of `size` bytes of records."""
    return KeyRange.split(math.ceil(size / RUN_BYTES))


def batched(arrays: Iterable[Records]) -> Iterator[Records]:
    """Joins what `SortedRuns.read` yields into arrays of about a run's size."""
    buffer, size = [], 0
    for records in arrays:
        buffer.append(records)
        if (size := size + records.nbytes) >= RUN_BYTES:
            yield np.concatenate(buffer)
            buffer, size = [], 0
    if size:
        yield np.concatenate(buffer)
