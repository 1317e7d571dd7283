"""Stores the tokenized corpus between tokenizing and writing examples.

For each split, each slice of the corpus writes a file of packed documents and a table of
where its blocks start and end. A block has whole documents of one source, which a part fetches in
one read.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt, ChecksumWriter
from shardmill.builds.shuffle import Blocks
from shardmill.compression import compress, decompress
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.jit import Bools, Ids, Ints
from shardmill.memory import own_pages
from shardmill.tokenization.batches import as_array, offsets_from_lengths

ID_BYTES = 4
COMPRESSED_ID_BYTES = 1.8
"""About what a token takes in a compressed block."""


def _name(split: str, unit: int, kind: str) -> str:
    return work_name("tokens", f"{split}-{unit}.{kind}")


@dataclasses.dataclass
class _SourceBlocks:
    """A source's blocks in a file, the ids of the next one, and its ids since the slice began."""

    spans: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    pending: list[Ids] = dataclasses.field(default_factory=list)
    size: int = 0
    last_stretch: int = -1


class BlockWriter:
    """Appends documents. A source's first one to start in each `block_size` ids begins a block."""

    def __init__(self, output: ChecksumWriter, block_size: int) -> None:
        self._output, self._block_size = output, block_size
        self._sources = collections.defaultdict[str, _SourceBlocks](_SourceBlocks)

    def start_slice(self) -> None:
        """Goes on as at the start of a file, so that joining slices changes no block."""
        for own in self._sources.values():
            self._end_block(own)
            own.size, own.last_stretch = 0, -1

    def add(self, source: str, packed: Ids, bounds: Ints, wanted: Bools) -> None:
        if not wanted.any():
            return
        own, sizes = self._sources[source], np.diff(bounds)
        kept = packed if wanted.all() else packed[np.repeat(wanted, sizes)]
        starts = offsets_from_lengths(sizes[wanted])[:-1]
        stretches = (own.size + starts) // self._block_size
        first, *later = np.split(kept, starts[np.diff(stretches, prepend=own.last_stretch) > 0])
        own.pending.append(first)
        for opening in later:
            self._end_block(own)
            own.pending.append(opening)
        own.pending[-1] = own.pending[-1].copy()  # A view would keep the whole batch in memory.
        own.size, own.last_stretch = own.size + len(kept), int(stretches[-1])

    def spans(self) -> dict[str, list[tuple[int, int]]]:
        """Ends all blocks. Returns where each source's blocks start and end, in ids."""
        self.start_slice()
        return {name: own.spans for name, own in sorted(self._sources.items())}

    def _end_block(self, own: _SourceBlocks) -> None:
        start = self._output.size
        for ids in own.pending:
            self._output.write(ids.view(np.uint8))
        own.spans += [(start // ID_BYTES, self._output.size // ID_BYTES)] * (
            self._output.size > start
        )
        own.pending = []


@contextlib.contextmanager
def writing_blocks(attempt: Attempt, split: str, block_size: int) -> Iterator[BlockWriter]:
    with attempt.publishing(_name(split, attempt.unit, "ids")) as output:
        yield (writer := BlockWriter(output, block_size))
        spans = [span for own in writer.spans().values() for span in own]
    with attempt.publishing(_name(split, attempt.unit, "blocks")) as table:
        table.write(np.array(spans, "<i8").tobytes())


class Run(NamedTuple):
    """The blocks that one unit has of one source. They start at `row` in the unit's table."""

    unit: int
    row: int
    blocks: int


@dataclasses.dataclass(frozen=True)
class TokenStore:
    """One split's blocks, in `file_count` files, numbered by source and then in corpus order.

    Run `r` starts with block `first_blocks[r]`, at row `rows[r]` of the table of `units[r]`.
    """

    folder: DatasetFolder
    split: str
    file_count: int
    units: Ids
    rows: Ids
    first_blocks: Ints

    @classmethod
    def of(cls, folder: DatasetFolder, split: str, count: int, runs: Sequence[Run]) -> Self:
        units, rows, blocks = np.array(runs, np.int32).reshape(-1, 3).T
        return cls(folder, split, count, units.copy(), rows.copy(), offsets_from_lengths(blocks))

    def read(self, blocks: Ints) -> tuple[Ids, Ints]:
        """Returns the packed documents of `blocks`, which must ascend, and each block's bounds."""
        runs = np.searchsorted(self.first_blocks, blocks, "right") - 1
        units, rows = self.units[runs].tolist(), self.rows[runs] + blocks - self.first_blocks[runs]
        tables, stores = (
            {one: self._path(one, kind) for one in set(units)} for kind in ("blocks", "ids")
        )
        # Only a block's own two bounds are read, so a part's cost does not grow with the corpus.
        places = zip(units, rows.tolist(), strict=True)
        edges = files.read_nearby([(tables[unit], 16 * row, 16) for unit, row in places])
        starts, ends = np.frombuffer(b"".join(edges), "<i8").reshape(-1, 2).T
        ranges = [
            (stores[unit], start * ID_BYTES, (end - start) * ID_BYTES)
            for unit, start, end in zip(units, starts.tolist(), ends.tolist(), strict=True)
        ]
        return _joined(ends - starts, files.read_nearby(ranges))

    def compressed(self, units: range, share: int, shares: int) -> Iterator[tuple[int, bytes]]:
        """Yields the blocks in one of several equal shares of some files, each with its number."""
        for unit in units:
            if not len(runs := np.flatnonzero(self.units == unit)):
                continue
            runs = runs[np.argsort(self.rows[runs])]
            numbers = np.concatenate([np.arange(*self.first_blocks[r : r + 2]) for r in runs])
            table = np.frombuffer(files.read_bytes(self._path(unit, "blocks")), "<i8") * ID_BYTES
            starts, sizes = table[::2], table[1::2] - table[::2]
            order = np.argsort(starts)
            if not len(order := order[starts[order] * shares // table.max() == share]):
                continue
            with files.open_file(self._path(unit, "ids"), int(sizes[order].sum())) as stream:
                stream.seek(int(starts[order[0]]))
                for number, size in zip(
                    numbers[order].tolist(), sizes[order].tolist(), strict=True
                ):
                    # Like bytes compress better side by side.
                    planes = as_array(stream.read(size)).reshape(-1, ID_BYTES).T.tobytes()
                    stored = compress(planes)
                    yield number, size.to_bytes(8, "little") + stored

    def sizes(self, first: int, count: int) -> Ints:
        """Returns the sizes of `count` blocks from `first`, which must cover whole runs."""
        starts, counts = self.first_blocks[:-1], np.diff(self.first_blocks)
        tables = [
            (
                self._path(int(self.units[run]), "blocks"),
                16 * int(self.rows[run]),
                16 * int(counts[run]),
            )
            for run in np.flatnonzero((starts >= first) & (starts < first + count))
        ]
        spans = np.frombuffer(b"".join(files.read_ranges(tables)), "<i8")
        return np.diff(spans)[::2]

    def _path(self, unit: int, kind: str) -> str:
        return self.folder.path(_name(self.split, unit, kind))


def decompressed(stored: Blocks, blocks: Ints) -> tuple[Ids, Ints]:
    """Returns what `TokenStore.read` does, from the blocks that `compressed` yielded."""

    def restored(data: bytes | memoryview, size: int) -> bytes:
        planes = as_array(decompress(data[8:], size))
        return np.stack(list(planes.reshape(ID_BYTES, -1)), axis=1).tobytes()

    chosen = [stored[block] for block in blocks.tolist()]
    sizes = [int.from_bytes(data[:8], "little") for data in chosen]
    return _joined(np.array(sizes, np.int64) // ID_BYTES, map(restored, chosen, sizes))


def _joined(lengths: Ints, blocks: Iterable[bytes]) -> tuple[Ids, Ints]:
    bounds = offsets_from_lengths(lengths)
    pages = own_pages(int(bounds[-1]) * ID_BYTES)
    packed = np.frombuffer(pages, np.int32, bounds[-1])
    for data in blocks:
        pages.write(data)
    return packed, bounds
