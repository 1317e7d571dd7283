"""Chooses the ranges of each source that a vocabulary's text is drawn from."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shardmill.config.vocab import VocabConfig
from shardmill.features.mixing import allocate_budget
from shardmill.files import InputFile
from shardmill.jit import Ints
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent, group_extents
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import read_filtered
from shardmill.readers.corpora.sampling import by_source, peek, pick_bytes, sample_peeked
from shardmill.text_encoding import collecting_encodings

_SAMPLED_WINDOWS, _MIN_WINDOWS_PER_SOURCE = 1024, 32
_SLICES, _MIN_SLICE_BYTES, _MAX_SLICE_BYTES = 128, 1 << 21, 1 << 27
_MAX_FILES = 256

Pick = tuple[InputFile, int]
"""A file, and how many of its stored bytes to sample."""


@dataclasses.dataclass(frozen=True)
class PeekedFile:
    """A picked file with its format, and any detected encoding. It covers `stored` bytes."""

    origin: CorpusFile
    stored: int
    wanted: int
    encodings: dict[str, str]


@dataclasses.dataclass(frozen=True)
class SampleSlice:
    """One worker's share of a source's sample. The source is `factor` times as large as its sample.

    `duplicates` has the places of the documents to leave out, counted from the slice's start.
    """

    number: int
    source: str
    factor: float
    extents: list[Extent]
    duplicates: Ints = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))

    def read(self, config: VocabConfig) -> Iterator[tuple[CorpusFile, Documents, int]]:
        """Yields each batch's file and cleaned documents, and the slice's documents so far.

        That count includes the duplicates.
        """
        seen = 0
        for extent in self.extents:
            for documents in read_filtered(extent, config):
                first, stop = np.searchsorted(self.duplicates, [seen, seen + len(documents)])
                places = (self.duplicates[first:stop] - seen).tolist()
                seen += len(documents)
                yield extent.origin, documents.without([(n, "duplicate", "") for n in places]), seen


def pick_files(inputs: Sequence[InputFile], config: VocabConfig) -> list[list[Pick]]:
    """Picks files from all over each source, and groups them so that small ones share a worker."""
    sources = list(by_source(inputs).values())
    stored = np.array([sum(file.size for file in source) for source in sources], float)
    windows = max(_SAMPLED_WINDOWS, 2 * config.sample_mb * 1e6 / corpus_files.WINDOW_BYTES)
    counts = allocate_budget(windows, stored, config.alpha, stored / corpus_files.WINDOW_BYTES)
    picks = [
        pick
        for source, count in zip(sources, counts, strict=True)
        for pick in pick_bytes(source, max(_MIN_WINDOWS_PER_SOURCE, math.ceil(count))).items()
    ]
    groups: list[list[Pick]] = []
    most, free = _slice_bytes(sum(wanted for _, wanted in picks)), -1
    for file, wanted in picks:
        if wanted > free or len(groups[-1]) == _MAX_FILES:
            groups.append([])
            free = most
        groups[-1].append((file, wanted))
        free -= wanted
    return groups


def peek_file(pick: Pick, config: VocabConfig, scratch: str) -> PeekedFile:
    """Detects a file's format. If it needs a copy, its start is copied into `scratch`."""
    file, wanted = pick
    with collecting_encodings() as encodings:
        origin, stored = peek(file, config, wanted, scratch)
    return PeekedFile(origin, stored, wanted, encodings)


def slice_sample(
    peeked: Sequence[PeekedFile], inputs: Sequence[InputFile], config: VocabConfig
) -> list[SampleSlice]:
    """Returns the sample's slices, in the order of the sources, their files and their text."""
    slices: list[SampleSlice] = []
    most = _slice_bytes(sum(one.origin.size * min(1, one.wanted / one.stored) for one in peeked))
    for source, source_files in by_source(inputs).items():
        own = [one for one in peeked if one.origin.file.split == source]
        found = [(one.origin, one.stored) for one in own]
        sample = sample_peeked(source_files, config, found, [one.wanted for one in own])
        for group in group_extents(_joined(sample.extents, most), most):
            slices.append(SampleSlice(len(slices), source, sample.factor, group))
    return slices


def _slice_bytes(size: float) -> int:
    return int(min(max(size / _SLICES, _MIN_SLICE_BYTES), _MAX_SLICE_BYTES))


def _joined(extents: Iterable[Extent], max_bytes: int) -> list[Extent]:
    """Joins adjacent windows of a file, since the reader of an extent also reads the one before."""
    joined: list[Extent] = []
    for extent in extents:
        last = joined[-1] if joined else None
        start = (extent.origin.file, extent.group, extent.first)
        is_adjacent = last and (last.origin.file, last.group, last.stop) == start
        if last and is_adjacent and (size := last.size + extent.size) <= max_bytes:
            joined[-1] = Extent(last.origin, last.first, extent.stop, size, last.group)
        else:
            joined.append(extent)
    return joined
