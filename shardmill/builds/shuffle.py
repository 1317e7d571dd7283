"""Carries blocks of data to the parts that need them, in few and large requests.

A part needs blocks from all over the corpus, and to fetch each alone would overwhelm an object
store. So the blocks pass through one or more levels. A unit of a level holds some blocks in memory,
and writes one file, with a segment for each range of parts. The ranges narrow from level to level,
until each is a single part.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.jit import Ints
from shardmill.tokenization.batches import offsets_from_lengths

UNIT_BYTES = 192 << 20
MAX_READS = 100
"""The most segments, over all levels, in which a unit's worth of data may be read."""

Blocks = Mapping[int, bytes | memoryview]
"""The contents of blocks, by their numbers."""


def levels_for(parts: int) -> int:
    """More levels need fewer requests, but each moves all the data once more."""
    costs = {levels: levels * parts ** (1 / levels) for levels in range(1, 9)}
    return next(levels for levels, reads in costs.items() if reads <= MAX_READS or levels == 8)


def widths_for(parts: int, levels: int) -> list[int]:
    """Returns how many parts share a segment at each level."""
    fan_out = math.ceil(round(parts ** (1 / levels), 9))
    return [fan_out**level for level in reversed(range(levels))]


def in_units(sizes: Iterable[float]) -> Iterator[range]:
    """Groups consecutive things, so that each group fits in a unit's memory."""
    first = stop = 0
    held = 0.0
    for stop, size in enumerate(sizes, 1):
        if held and held + size > UNIT_BYTES:
            yield range(first, stop - 1)
            first, held = stop - 1, 0
        held += size
    if stop:
        yield range(first, stop)


def write_segments(
    attempt: Attempt, level: int, blocks: Blocks, numbers: Ints, ranges: Ints
) -> list[tuple[int, int]]:
    """Sends block `numbers[i]` to range `ranges[i]`. Returns each segment's range and size.

    A segment has the count of its blocks, their numbers, their sizes, and then their contents.
    """
    pairs, written = np.unique(np.stack([ranges, numbers], axis=1), axis=0).tolist(), []
    with attempt.publishing(_name(level, attempt.unit)) as output:
        for target, own in itertools.groupby(pairs, lambda pair: pair[0]):
            start, chosen = output.size, [number for _, number in own]
            sizes = [len(blocks[number]) for number in chosen]
            output.write(np.array([len(chosen), *chosen, *sizes], "<i8").tobytes())
            for number in chosen:
                output.write(bytes(blocks[number]))
            written.append((target, output.size - start))
    attempt.amount = output.size
    return written


@dataclasses.dataclass(frozen=True)
class Segments:
    """Where some of a level's segments are. A row has a range, a unit, an offset and a size."""

    folder: DatasetFolder
    level: int
    rows: Ints

    @classmethod
    def of(cls, folder: DatasetFolder, level: int, written: Iterable[tuple[int, Any]]) -> Self:
        """Takes each unit's number, with what `write_segments` returned."""
        found = [np.empty((0, 4), np.int64)]
        for unit, segments in written:
            ranges, sizes = np.array(segments, np.int64).reshape(-1, 2).T
            starts = offsets_from_lengths(sizes)[:-1]
            found.append(np.stack([ranges, np.full_like(ranges, unit), starts, sizes], axis=1))
        rows = np.concatenate(found)
        return cls(folder, level, rows[np.argsort(rows[:, 0], kind="stable")])

    def of_range(self, number: int) -> Self:
        first, stop = np.searchsorted(self.rows[:, 0], [number, number + 1])
        return dataclasses.replace(self, rows=self.rows[first:stop])

    def in_units(self) -> Iterator[tuple[int, Self]]:
        """Yields what each unit of the next level reads: a range, and some of its segments."""
        bounds = np.flatnonzero(np.diff(self.rows[:, 0])) + 1
        for rows in np.split(self.rows, bounds):
            for own in in_units(rows[:, 3].tolist()):
                yield int(rows[0, 0]), dataclasses.replace(self, rows=rows[own.start : own.stop])

    def read(self) -> Blocks:
        places = [
            (self.folder.path(_name(self.level, unit)), start, size)
            for _, unit, start, size in self.rows.tolist()
        ]
        blocks: dict[int, memoryview] = {}
        for data in (memoryview(one) for one in files.read_ranges(places)):
            count = int.from_bytes(data[:8], "little")
            numbers, sizes = np.frombuffer(data, "<i8", 2 * count, 8).reshape(2, count)
            bounds = itertools.pairwise((8 + 16 * count + offsets_from_lengths(sizes)).tolist())
            blocks |= {n: data[a:b] for n, (a, b) in zip(numbers.tolist(), bounds, strict=True)}
        return blocks


def _name(level: int, unit: int) -> str:
    return work_name("shuffle", f"{level}-{unit}")
