"""Reads a split's records as NumPy arrays, in order or by index."""

import functools
import io
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.dataset.parsing import Columns, ExampleParser
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import (
    DAMAGE_ERRORS,
    damaged_shard_error,
    offsets_in,
    open_shard,
)
from shardmill.dataset.record_scanner import RecordScanner
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.jit import Ints
from shardmill.readers.frames import messages_in
from shardmill.tokenization.batches import as_array, offsets_from_lengths

_MAX_CACHED_SHARD_BYTES, _CACHED_SHARDS = 128 << 20, 4


class SplitRecords:
    """The records of a split. Each is a dict from a feature's name to its array."""

    def __init__(self, split: Split) -> None:
        self._split, self._parser = split, ExampleParser(split.features, split.template)
        self._firsts = offsets_from_lengths([shard["examples"] for shard in split.shards])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __getitem__(self, number: int | slice) -> dict[str, Any]:
        if isinstance(number, slice):
            return self.take(range(len(self))[number])
        return self.__getitems__([number])[0]

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        """Returns several records. PyTorch's `DataLoader` calls this to fetch a batch."""
        return list(_rows(self.take(numbers)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (row for batch in self.batches(self._parser.batch_size) for row in _rows(batch))

    @explaining_os_errors()
    def take(self, numbers: Sequence[int]) -> Columns:
        """Returns some records as one batch, with a row for each number."""
        wanted = np.array([operator.index(number) for number in numbers], np.int64)
        if len(outside := wanted[(wanted >= len(self)) | (wanted < -len(self))]):
            raise IndexError(f"There is no record {outside[0]} among {len(self):,}.")
        distinct, places = np.unique(wanted % len(self), return_inverse=True)
        shards = np.searchsorted(self._firsts, distinct, "right") - 1

        def read(shard: int) -> list[bytes]:
            own = distinct[shards == shard] - self._firsts[shard]
            return self._messages(self._split.shards[shard], own)

        runs = files.in_parallel(self._split.root, read, np.unique(shards).tolist())
        messages = [message for run in runs for message in run]
        bounds = offsets_from_lengths(list(map(len, messages)))
        parsed = self._parser.parse(as_array(b"".join(messages)), bounds[:-1], bounds[1:])
        if not parsed.valid.all():
            raise damaged_shard_error(self._path(self._split.shards[shards[parsed.valid.argmin()]]))
        return {name: column[places] for name, column in parsed.columns.items()}

    def batches(self, size: int) -> Iterator[Columns]:
        """Yields all records in their order. The last batch may be smaller."""
        if size < 1:
            raise ShardmillError(f"The batch size is {size}, but it must be at least 1.")
        buffer: list[Columns] = []
        count = 0
        for block in self._blocks():
            buffer.append(block)
            count += len(next(iter(block.values())))
            if count >= size:
                joined, whole = _joined(buffer), count - count % size
                yield from (_cut(joined, first, first + size) for first in range(0, whole, size))
                buffer, count = [_cut(joined, whole, count)], count - whole
        if count:
            yield _joined(buffer)

    def _blocks(self) -> Iterator[Columns]:
        split = self._split
        for shard in split.shards:
            scanner = RecordScanner(
                self._path(shard), split.gzipped, split.features, template=split.template
            )
            with explaining_os_errors():
                for block in scanner:
                    if scanner.faults:
                        break
                    yield block.columns
            if scanner.faults or scanner.scan.checksum != shard["crc32c"]:
                raise damaged_shard_error(self._path(shard))

    def _messages(self, shard: Mapping[str, Any], numbers: Ints) -> list[bytes]:
        """Reads records of one shard. Gzip is read from the start, so a few stay unzipped."""
        path, gzipped, found = self._path(shard), self._split.gzipped, []
        offsets = offsets_in(files.join(self._split.root, shard["index"]), numbers.tolist())
        kept = gzipped and shard["uncompressed_bytes"] <= _MAX_CACHED_SHARD_BYTES
        try:
            with (
                io.BytesIO(_unpacked(path, shard["crc32c"])) if kept else open_shard(path, gzipped)
            ) as stream:
                for offset in offsets:
                    stream.seek(min(offset, shard["uncompressed_bytes"]))
                    found.append(next(messages_in(stream)))
        except (*DAMAGE_ERRORS, StopIteration) as error:
            raise damaged_shard_error(path) from error
        return found

    def _path(self, shard: Mapping[str, Any]) -> str:
        return files.join(self._split.root, shard["file"])


@functools.lru_cache(_CACHED_SHARDS)
def _unpacked(path: str, version: str) -> bytes:
    with open_shard(path, gzipped=True) as stream:
        return stream.read(_MAX_CACHED_SHARD_BYTES)


def _rows(batch: Columns) -> Iterator[dict[str, Any]]:
    """Splits a batch into records. Strings become lists, as PyTorch can't stack object arrays."""
    columns = (rows.tolist() if rows.dtype == object else rows for rows in batch.values())
    return (dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True))


def _joined(batches: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _cut(batch: Columns, start: int, stop: int) -> Columns:
    return {name: rows[start:stop] for name, rows in batch.items()}
