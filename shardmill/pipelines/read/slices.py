"""Divides the files of a corpus into the slices that workers read."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.pipelines.build import Build
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent, group_extents
from shardmill.readers.corpora.detecting import reconcile_formats

MAX_FILES = 256
"""The most files that one unit of work gets."""
_MAX_SLICE_BYTES, _JOINED_IN_A_STORE = 1 << 27, 6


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
    """Returns them in the order of sources, files and text. In a store, neighbours are joined."""
    size = sum(origin.size for origin in origins)
    most = slice_bytes_for(size)
    extents = {
        source: [
            extent
            for origin in reconcile_formats(list(own), build.config)
            for extent in origin.extents(most)
        ]
        for source, own in itertools.groupby(origins, lambda origin: origin.file.split)
    }
    slices = slices_of(extents, most, block_size_for(size))
    if not files.is_remote(build.folder.root):
        return slices
    return list(_joined(slices, joined_bytes_for(size)))


def slice_bytes_for(size: int) -> int:
    """Returns a slice size that aims at 64 to 128 slices, whatever the number of workers."""
    return min(max(1 << (size // 128).bit_length(), 1 << 20), _MAX_SLICE_BYTES)


def slices_of(
    extents: Mapping[str, Iterable[Extent]], max_bytes: int, block_size: int
) -> list[CorpusSlice]:
    slices, count = [], 0
    for source, own in extents.items():
        for gathered in group_extents(own, max_bytes):
            slices.append(CorpusSlice(source, gathered, count, block_size))
            count += len(gathered)
    return slices


def block_size_for(size: int) -> int:
    """Returns a size for the token store's blocks that gives each slice a few hundred."""
    return min(slice_bytes_for(size) // 512, 1 << 15)


def joined_bytes_for(size: int) -> int:
    """Returns how much of a corpus a worker takes at once, if each unit costs several requests."""
    return min(_JOINED_IN_A_STORE * slice_bytes_for(size), _MAX_SLICE_BYTES)


def _joined(slices: Iterable[CorpusSlice], max_bytes: int) -> Iterator[CorpusSlice]:
    held, size = None, 0
    for one in slices:
        is_full = size + one.size > max_bytes or (held and len(held.extents) >= MAX_FILES)
        if held and held.source == one.source and not is_full:
            seams = (*held.seams, len(held.extents))
            held = dataclasses.replace(held, extents=held.extents + one.extents, seams=seams)
        else:
            yield from [held] if held else []
            held, size = one, 0
        size += one.size
    yield from [held] if held else []
