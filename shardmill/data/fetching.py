"""Reads the records that are asked for, with one request for each run of neighbours."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.data.index import END, START, SplitIndex
from shardmill.data.order import is_small
from shardmill.dataset.checksums import frame_checksum
from shardmill.dataset.parsing import Columns, ExampleParser
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import DAMAGE_ERRORS, damaged_shard_error, open_shard
from shardmill.dataset.seek_table import BLOCK_RECORDS, Span, read_spans
from shardmill.jit import Bools, Bytes, Ints, compiled
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES
from shardmill.tokenization.batches import offsets_from_lengths
from shardmill.unaligned import load

# Reading a small split whole takes far fewer requests. It may cost this much more than is used.
_MAX_OVER_READ = 1.15


@dataclasses.dataclass(frozen=True)
class Fetched:
    """The frame of record `numbers[i]` lies in `data` from `starts[i]` up to `ends[i]`."""

    numbers: Ints
    data: Bytes
    starts: Ints
    ends: Ints

    def __getitem__(self, which: slice | Ints) -> "Fetched":
        return Fetched(self.numbers[which], self.data, self.starts[which], self.ends[which])


class RecordFetcher:
    """`planned` is how many records will be asked for in all."""

    def __init__(self, split: Split, planned: float) -> None:
        self._split, self._parser = split, ExampleParser(split.features)
        stored = sum(shard["bytes"] for shard in split.shards)
        self.index = SplitIndex(split, planned * stored / max(1, split.examples))
        can_seek = split.has_seek_tables or not split.gzipped
        is_used_up = not can_seek or planned * _MAX_OVER_READ >= split.examples
        self._is_held = is_small(split) and is_used_up

    def fetch(self, numbers: Ints) -> Fetched:
        if self._is_held:
            return self._whole[numbers]
        distinct, places = np.unique(numbers, return_inverse=True)
        return self._read(distinct)[places]

    def parse(self, fetched: Fetched) -> Columns:
        """Checks the records' checksums, and returns an array for each feature."""
        valid = _check_frames(fetched.data, fetched.starts, fetched.ends)
        if valid.all():
            messages = fetched.starts + HEADER_BYTES, fetched.ends - FOOTER_BYTES
            parsed = self._parser.parse(fetched.data, *messages)
            if (valid := parsed.valid).all():
                return parsed.columns
        shard = self.index.shards_of(fetched.numbers[~valid])[0]
        raise damaged_shard_error(self._path(self._split.shards[shard]))

    @functools.cached_property
    def _whole(self) -> Fetched:
        return self._read(np.arange(self._split.examples))

    def _read(self, numbers: Ints) -> Fetched:
        """Takes ascending numbers. Records in the same or the next gzip block share a request."""
        entries, shards = self.index.entries(numbers), self.index.shards_of(numbers)
        places = numbers - self.index.firsts[shards]
        reach = 2 * BLOCK_RECORDS if self._split.has_seek_tables else 1
        opens = (np.diff(numbers, prepend=-1 - reach) > reach) | (np.diff(shards, prepend=-1) != 0)
        closes = np.roll(opens, -1)
        starts, ends = entries[opens, START], entries[closes, END]
        own = (self._split.shards[shard] for shard in shards[opens].tolist())
        columns = (places[opens], places[closes], starts, ends)
        spans = list(map(Span, own, *(column.tolist() for column in columns)))
        bounds = offsets_from_lengths(ends - starts)
        data, filled = np.empty(bounds[-1], np.uint8), 0
        for piece in self._bytes_of(spans):
            data.data[filled : (filled := filled + len(piece))] = piece
        shifts = (bounds[:-1] - starts)[np.cumsum(opens) - 1]
        return Fetched(numbers, data, entries[:, START] + shifts, entries[:, END] + shifts)

    def _bytes_of(self, spans: Sequence[Span]) -> Iterator[bytes | memoryview]:
        split = self._split
        if split.has_seek_tables:
            return read_spans(split.root, spans)
        ranges = [(self._path(one.shard), one.start, one.end - one.start) for one in spans]
        return self._unpack(ranges) if split.gzipped else files.read_ranges(ranges)

    def _unpack(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[bytes]:
        """Without a seek table, each shard is unpacked once, as far as its last range."""

        def of_shard(own: list[tuple[str, int, int]]) -> bytes:
            path, pieces = own[0][0], []
            try:
                with open_shard(path, gzipped=True) as stream:
                    for _, start, count in own:
                        stream.seek(start)
                        pieces.append(stream.read(count))
            except DAMAGE_ERRORS as error:
                raise damaged_shard_error(path) from error
            if sum(map(len, pieces)) != sum(count for _, _, count in own):
                raise damaged_shard_error(path)
            return b"".join(pieces)

        by_shard = [list(own) for _, own in itertools.groupby(ranges, operator.itemgetter(0))]
        return files.in_parallel(self._split.root, of_shard, by_shard)

    def _path(self, shard: Mapping[str, Any]) -> str:
        return files.join(self._split.root, shard["file"])


@compiled
def _check_frames(data: Bytes, starts: Ints, ends: Ints) -> Bools:
    valid = np.zeros(len(starts), np.bool_)
    for row in range(len(starts)):
        message, footer = starts[row] + HEADER_BYTES, ends[row] - FOOTER_BYTES
        if message <= footer and load(data, starts[row], 8) == footer - message:
            valid[row] = frame_checksum(data, message, footer) == load(data, footer, 4)
    return valid
