"""Stores the tokenized corpus between tokenizing and writing examples.

For each split, each slice of the corpus writes a file of packed documents and a file of block
offsets. A block is a run of whole documents, which a part fetches in one read.
"""

import contextlib
import dataclasses
import mmap
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from shardmill import files
from shardmill.builds.ledger import Attempt, ChecksumWriter
from shardmill.builds.shuffle import Blocks
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.jit import Bools, Ids, Ints
from shardmill.tokenization.batches import as_array, offsets_from_lengths

ID_BYTES, _CODEC = 4, "zstd"
COMPRESSED_ID_BYTES = 1.8
"""About what a token takes in a compressed block."""


def _name(split: str, unit: int, kind: str) -> str:
    return work_name("tokens", f"{split}-{unit}.{kind}")


class BlockWriter:
    """Appends documents. The first one to start in each `block_size` ids begins a new block."""

    def __init__(self, output: ChecksumWriter, block_size: int) -> None:
        self._output, self._block_size = output, block_size
        self.starts: list[int] = []
        self.start_slice()

    def start_slice(self) -> None:
        """Goes on as at the start of a file, so that joining slices changes no block."""
        self._origin, self._last_stretch = self._output.size // ID_BYTES, -1

    def add(self, packed: Ids, bounds: Ints, wanted: Bools) -> None:
        if not wanted.any():
            return
        sizes = np.diff(bounds)
        starts = self._output.size // ID_BYTES + offsets_from_lengths(sizes[wanted])[:-1]
        stretches = (starts - self._origin) // self._block_size
        self.starts += starts[np.diff(stretches, prepend=self._last_stretch) > 0].tolist()
        self._last_stretch = int(stretches[-1])
        kept = packed if wanted.all() else packed[np.repeat(wanted, sizes)]
        self._output.write(kept.view(np.uint8))


@contextlib.contextmanager
def writing_blocks(attempt: Attempt, split: str, block_size: int) -> Iterator[BlockWriter]:
    with attempt.publishing(_name(split, attempt.unit, "ids")) as output:
        writer = BlockWriter(output, block_size)
        yield writer
    with attempt.publishing(_name(split, attempt.unit, "blocks")) as table:
        table.write(np.array([*writer.starts, output.size // ID_BYTES], "<i8").tobytes())


@dataclasses.dataclass(frozen=True)
class TokenStore:
    """One split's blocks, numbered in corpus order. Slice `u` starts at `first_blocks[u]`."""

    folder: DatasetFolder
    split: str
    first_blocks: Ints

    @property
    def blocks(self) -> int:
        return int(self.first_blocks[-1])

    def read(self, blocks: Ints) -> tuple[Ids, Ints]:
        """Returns the packed documents of `blocks`, which must ascend, and each block's bounds."""
        units = np.searchsorted(self.first_blocks, blocks, "right") - 1
        places = list(
            zip(units.tolist(), (blocks - self.first_blocks[units]).tolist(), strict=True)
        )
        tables, stores = (
            {unit: self._path(unit, kind) for unit in np.unique(units).tolist()}
            for kind in ("blocks", "ids")
        )
        # Only a block's own two bounds are read, so a part's cost does not grow with the corpus.
        edges = files.read_nearby([(tables[unit], 8 * at, 16) for unit, at in places])
        starts, ends = np.frombuffer(b"".join(edges), "<i8").reshape(-1, 2).T
        ranges = [
            (stores[unit], start * ID_BYTES, (end - start) * ID_BYTES)
            for unit, start, end in zip(units.tolist(), starts.tolist(), ends.tolist(), strict=True)
        ]
        return _joined(ends - starts, files.read_nearby(ranges))

    def compressed(self, units: range) -> Iterator[tuple[int, bytes]]:
        """Yields each block of some slices, with its number."""
        for unit in (one for one in units if self.first_blocks[one] < self.first_blocks[one + 1]):
            table = np.frombuffer(files.read_bytes(self._path(unit, "blocks")), "<i8") * ID_BYTES
            with files.open_file(self._path(unit, "ids"), int(table[-1])) as stream:
                for number, size in enumerate(np.diff(table).tolist(), self.first_blocks[unit]):
                    # Like bytes compress better side by side.
                    planes = as_array(stream.read(size)).reshape(-1, ID_BYTES).T.tobytes()
                    stored = pa.compress(planes, _CODEC, asbytes=True)
                    yield number, size.to_bytes(8, "little") + stored

    def sizes(self, first: int, count: int) -> Ints:
        """Returns the sizes of `count` blocks from `first`, which must cover whole slices."""
        starts, counts = self.first_blocks[:-1], np.diff(self.first_blocks)
        units = np.flatnonzero((starts >= first) & (starts < first + count) & (counts > 0)).tolist()
        tables = [(self._path(unit, "blocks"), 0, 8 * int(counts[unit] + 1)) for unit in units]
        return np.concatenate([np.diff(np.frombuffer(t, "<i8")) for t in files.read_ranges(tables)])

    def _path(self, unit: int, kind: str) -> str:
        return self.folder.path(_name(self.split, unit, kind))


def decompressed(stored: Blocks, blocks: Ints) -> tuple[Ids, Ints]:
    """Returns what `TokenStore.read` does, from the blocks that `compressed` yielded."""

    def restored(data: bytes | memoryview, size: int) -> bytes:
        planes = as_array(pa.decompress(data[8:], size, _CODEC, asbytes=True))
        return np.stack(list(planes.reshape(ID_BYTES, -1)), axis=1).tobytes()

    chosen = [stored[block] for block in blocks.tolist()]
    sizes = [int.from_bytes(data[:8], "little") for data in chosen]
    return _joined(np.array(sizes, np.int64) // ID_BYTES, map(restored, chosen, sizes))


def _joined(lengths: Ints, blocks: Iterable[bytes]) -> tuple[Ids, Ints]:
    bounds = offsets_from_lengths(lengths)
    # An anonymous mapping is returned to the system when it is freed. On the heap, arrays of this
    # size can cause fragmentation, which raises a worker's peak memory.
    pages = mmap.mmap(-1, max(1, bounds[-1]) * ID_BYTES, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # Huge pages mean fewer page faults.
        pages.madvise(mmap.MADV_HUGEPAGE)
    packed = np.frombuffer(pages, np.int32, bounds[-1])
    for data in blocks:
        pages.write(data)
    return packed, bounds
