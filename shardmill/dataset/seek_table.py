"""Reads parts of a gzipped shard.

The compressor forgets its history after every few records, so unpacking can start at each such
block. A shard's seek table has an entry for every `BLOCK_RECORDS` records, which covers the blocks
that hold them.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from shardmill import files
from shardmill.dataset.record_reading import damaged_shard_error

BLOCK_RECORDS = 8
SEEK_ENTRY = np.dtype([("start", "<u8"), ("end", "<u8"), ("offset", "<u8")])
"""The bytes of the file from `start` up to `end` unpack to those from `offset` on."""


class Span(NamedTuple):
    """A shard's records from `first` to `last`, which lie from `start` up to `end` if unpacked."""

    shard: Mapping[str, Any]
    first: int
    last: int
    start: int
    end: int


def read_spans(root: str, spans: Sequence[Span]) -> Iterator[memoryview]:
    """Yields the unpacked bytes of each span."""
    tables = files.read_ranges([_range_in_table(root, span) for span in spans])
    ranges, skipped = [], []
    for span, table in zip(spans, tables, strict=True):
        entries, path = np.frombuffer(table, SEEK_ENTRY), files.join(root, span.shard["file"])
        (start, _, offset), (_, end, _) = entries[[0, -1]].tolist()
        if not (start < end <= span.shard["bytes"] and offset <= span.start):
            raise damaged_shard_error(path)
        ranges.append((path, start, end - start))
        skipped.append(span.start - offset)
    found = zip(spans, ranges, skipped, files.read_ranges(ranges), strict=True)
    for span, (path, _, _), skip, packed in found:
        size = skip + span.end - span.start
        try:
            unpacked = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS).decompress(packed, size)
        except zlib_ng.error as error:  # type: ignore[misc]
            raise damaged_shard_error(path) from error
        if len(unpacked) != size:
            raise damaged_shard_error(path)
        yield memoryview(unpacked)[skip:]


def _range_in_table(root: str, span: Span) -> tuple[str, int, int]:
    first, last, size = span.first // BLOCK_RECORDS, span.last // BLOCK_RECORDS, SEEK_ENTRY.itemsize
    path = files.join(root, span.shard["seek_table"]["file"])
    return path, first * size, (last + 1 - first) * size
