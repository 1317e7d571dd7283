"""Finds where records lie in their shards, and how long they are."""

import bisect
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.data.order import is_small
from shardmill.dataset.folder import INDEX_ENTRY
from shardmill.dataset.reading import Split
from shardmill.dataset.record_reading import damaged_shard_error
from shardmill.jit import Ints
from shardmill.tokenization.batches import offsets_from_lengths

_BLOCK, _BLOCKS_KEPT = 32, 1 << 13
_MAX_HELD, _MAX_HELD_SHARE = 1 << 22, 0.05
_MAX_SHARE_WITHOUT_RUNS = 0.18  # There the alternative is a request for each record.
START, END, TOKENS = range(3)
"""The columns of the entries. Offsets count uncompressed bytes."""


class SplitIndex:
    """Holds a modest index whole. Of a large one, it reads the blocks that are asked for.

    `planned_bytes` of records will be read, and the index should add little to that.
    """

    def __init__(self, split: Split, planned_bytes: float) -> None:
        self._split = split
        self.firsts = offsets_from_lengths([shard["examples"] for shard in split.shards])
        share = split.examples * INDEX_ENTRY.itemsize / max(1, planned_bytes)
        if is_small(split) and not split.has_seek_tables:
            is_free = split.gzipped or not files.is_remote(split.root)
            self._block, self._is_held = 1, is_free or share <= _MAX_SHARE_WITHOUT_RUNS
        else:
            self._block = _BLOCK
            self._is_held = split.examples <= _MAX_HELD and share <= _MAX_HELD_SHARE
        self._blocks: dict[int, Ints] = {}
        self._lock = threading.Lock()

    def shards_of(self, numbers: Ints) -> Ints:
        return np.searchsorted(self.firsts, numbers, "right") - 1

    def lengths_of(self, numbers: Ints) -> Ints:
        """Every rank asks for the lengths of all records, and so uses all of the index."""
        self._is_held |= is_small(self._split)
        return self.entries(numbers)[:, TOKENS]

    def entries(self, numbers: Ints) -> Ints:
        if self._is_held:
            return self._whole[numbers]
        with self._lock:
            return self._from_blocks(numbers)

    def _from_blocks(self, numbers: Ints) -> Ints:
        if len(self._blocks) > _BLOCKS_KEPT:
            self._blocks.clear()
        size = self._block
        wanted, places = np.unique(numbers // size, return_inverse=True)
        missing = [block for block in wanted.tolist() if block not in self._blocks]
        read = self._read([(block * size, (block + 1) * size) for block in missing])
        self._blocks |= {n: read[size * at :][:size] for at, n in enumerate(missing)}
        blocks = np.concatenate([read[:0], *(self._blocks[block] for block in wanted.tolist())])
        return blocks.take(places * size + numbers % size, axis=0)

    @functools.cached_property
    def _whole(self) -> Ints:
        return self._read([(0, self._split.examples)])

    def _read(self, spans: Sequence[tuple[int, int]]) -> Ints:
        """Returns the entries of some ascending spans of records, end to end."""
        pieces = [piece for span in spans for piece in self._by_shard(*span)]
        size, found = INDEX_ENTRY.itemsize, [np.empty((0, 3), np.int64)]
        ranges = [  # A record ends where the next one starts.
            (self._path(shard), first * size, (min(stop + 1, shard["examples"]) - first) * size)
            for shard, first, stop in pieces
        ]
        for (shard, first, stop), data in zip(pieces, files.read_ranges(ranges), strict=True):
            stored, count = np.frombuffer(data, INDEX_ENTRY), stop - first
            offsets = np.append(stored["offset"].astype(np.int64), shard["uncompressed_bytes"])
            if offsets[0] < 0 or (np.diff(offsets) <= 0).any():
                raise damaged_shard_error(files.join(self._split.root, shard["file"]))
            columns = offsets[:count], offsets[1 : count + 1], stored["tokens"][:count]
            found.append(np.stack(columns, axis=1))
        return np.concatenate(found)

    def _by_shard(self, first: int, stop: int) -> Iterator[tuple[Mapping[str, Any], int, int]]:
        stop = min(stop, int(self.firsts[-1]))
        while first < stop:
            number = bisect.bisect_right(self.firsts, first) - 1
            start, end = self.firsts[number : number + 2].tolist()
            yield self._split.shards[number], first - start, min(stop, end) - start
            first = end

    def _path(self, shard: Mapping[str, Any]) -> str:
        return files.join(self._split.root, shard["index"])
