"""Divides the files of a corpus into the slices that workers read."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.pipelines.build import Build
from shardmill.readers.corpora.corpus_files import WINDOW_BYTES, CorpusFile, Extent, group_extents
from shardmill.readers.corpora.detecting import reconcile_formats
from shardmill.readers.corpora.windows import JOINED_WINDOWS

MAX_FILES = 256
"""The most files that one unit of work gets."""
MAX_SLICE_BYTES, _JOINED_IN_A_STORE = 1 << 27, 6
_MIN_SLICE_BYTES = JOINED_WINDOWS * WINDOW_BYTES
SCAN_UNITS, _READ_UNITS = 4096, 8192  # Enough for a thousand workers.


@dataclasses.dataclass(frozen=True, slots=True)
class CorpusSlice:
    """One worker's share of a source's text.

    Extents are numbered across the whole corpus, and this slice's start at `first_extent`. If it
    joins several slices, `seams` has the places in `extents` at which the later ones begin. If it
    was read while its file was being unpacked, `read_by` is the number of the unit that did so.
    """

    source: str
    extents: list[Extent]
    first_extent: int
    block_size: int
    seams: tuple[int, ...] = ()
    read_by: int | None = None

    @property
    def size(self) -> int:
        return sum(extent.size for extent in self.extents)


def list_slices(build: Build[Any], origins: Sequence[CorpusFile]) -> list[CorpusSlice]:
    """Returns them in the order of sources, files and text. Neighbours may be joined."""
    size = sum(origin.size for origin in origins)
    most = slice_bytes_for(size)
    extents = {
        source: _extents_of(reconcile_formats(list(own), build.config), most)
        for source, own in itertools.groupby(origins, lambda origin: origin.file.split)
    }
    slices = slices_of(extents, most, block_size_for(size))
    return list(_joined(slices, joined_bytes_for(size, files.is_remote(build.folder.root))))


def _extents_of(origins: Iterable[CorpusFile], max_bytes: int) -> Iterator[Extent]:
    return (extent for origin in origins for extent in origin.extents(max_bytes))


def slice_bytes_for(size: int) -> int:
    """Returns a slice size that aims at 64 to 128 slices, whatever the number of workers."""
    return min(max(1 << (size // 128).bit_length(), _MIN_SLICE_BYTES), MAX_SLICE_BYTES)


def slices_of(
    extents: Mapping[str, Iterable[Extent]], max_bytes: int, block_size: int
) -> Iterator[CorpusSlice]:
    count = 0
    for source, own in extents.items():
        for gathered in group_extents(own, max_bytes):
            yield CorpusSlice(source, gathered, count, block_size)
            count += len(gathered)


def block_size_for(size: int) -> int:
    """Returns a size for the token store's blocks that gives each slice a few hundred."""
    return min(slice_bytes_for(size) // 512, 1 << 15)


def scanned_bytes_for(size: int) -> int:
    """Returns how many of a corpus's stored bytes one unit of the scan takes."""
    return max(slice_bytes_for(size), size // SCAN_UNITS)


def joined_bytes_for(size: int, is_remote: bool) -> int:
    """Returns how much of a corpus a worker takes at once, if that is more than a slice.

    In a store each unit costs several requests. Anywhere, the plan must read every unit's receipt.
    """
    fewer_requests = min(_JOINED_IN_A_STORE * slice_bytes_for(size), MAX_SLICE_BYTES) * is_remote
    return max(fewer_requests, size // _READ_UNITS)


def _joined(slices: Iterable[CorpusSlice], max_bytes: int) -> Iterator[CorpusSlice]:
    held: list[CorpusSlice] = []
    size = extents = 0
    for one in slices:
        own = one.size
        if held and (
            size + own > max_bytes or extents >= MAX_FILES or held[0].source != one.source
        ):
            yield _as_one(held)
            held, size, extents = [], 0, 0
        held.append(one)
        size, extents = size + own, extents + len(one.extents)
    yield from [_as_one(held)] if held else []


def _as_one(slices: Sequence[CorpusSlice]) -> CorpusSlice:
    first, *later = slices
    seams = tuple(one.first_extent - first.first_extent for one in later)
    extents = [extent for one in slices for extent in one.extents]
    return dataclasses.replace(first, extents=extents, seams=seams)
