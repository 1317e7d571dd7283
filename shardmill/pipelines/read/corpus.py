"""Scans a corpus's files, and divides them into the slices that workers read."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam

from shardmill.builds.ledger import Attempt, Receipts
from shardmill.config.corpus import CorpusConfig
from shardmill.dataset.folder import WORK
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.chunks import SCAN
from shardmill.pipelines.units import MapSingleton, RunUnits
from shardmill.readers import text_files
from shardmill.readers.corpora.copying import blocks_to_copy, needs_copy, with_copy
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent, group_extents
from shardmill.readers.corpora.detecting import detect_format, reconcile_formats, refine_format
from shardmill.readers.corpora.seekable import write_copy

_MAX_FILES = 256


@dataclasses.dataclass(frozen=True, slots=True)
class CorpusSlice:
    """One worker's share of a source's text.

    Extents are numbered across the whole corpus, and this slice's start at `first_extent`.
    """

    source: str
    extents: list[Extent]
    first_extent: int
    block_size: int


class SliceCorpus(beam.PTransform):
    """Outputs a collection of one list of `CorpusSlice`s, in the order of sources, files and text.

    A compressed file, or one in a legacy encoding, is copied into a seekable form, so that several
    workers can share it in later stages.
    """

    def __init__(self, build: Build[Any]) -> None:
        super().__init__()
        self._build = build

    def expand(self, root: Any) -> Any:
        return (
            root
            | "Start" >> beam.Create([self._build])
            | "ListFiles" >> MapSingleton(_list_files)
            | RunUnits(self._build.ledger, SCAN, functools.partial(self._build.run_checked, scan))
            | "ListSlices" >> MapSingleton(functools.partial(list_slices, self._build))
        )


def slice_bytes_for(size: int) -> int:
    """Returns a slice size that aims at 64 to 128 slices, whatever the number of workers."""
    return min(max(1 << (size // 128).bit_length(), 1 << 20), 1 << 27)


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


def _list_files(build: Build[Any]) -> list[list[InputFile]]:
    """Groups the input files into units of work, so that small files share one."""
    inputs, units = build.inputs(), list[list[InputFile]]()
    most, free = slice_bytes_for(sum(file.size for file in inputs)), -1
    for file in inputs:
        if file.size > free or len(units[-1]) == _MAX_FILES:
            units.append([])
            free = most
        units[-1].append(file)
        free -= file.size
    return units


def scan(config: CorpusConfig, attempt: Attempt, unit: Sequence[InputFile]) -> dict[str, Any]:
    origins = list(_copied(attempt, [detect_format(file, config) for file in unit]))
    attempt.amount = sum(file.size for file in unit)
    return {"files": [refine_format(origin, config).to_json() for origin in origins]}


def _copied(attempt: Attempt, origins: Sequence[CorpusFile]) -> Iterator[CorpusFile]:
    name, output = _copy_name(attempt.unit), None
    with contextlib.ExitStack() as stack:
        for origin in origins:
            if needs_copy(origin):
                output = output or stack.enter_context(attempt.publishing(name))
                with text_files.unpacking(origin.file) as stream:
                    blocks = blocks_to_copy(origin, stream)
                    table, length = write_copy(blocks, output.write, output.size)
                origin = with_copy(origin, attempt.folder.path(name), table, length)
            yield origin


def _copy_name(unit: int) -> str:
    return f"{WORK}/copies/{unit}"


def list_slices(build: Build[Any], receipts: Receipts) -> list[CorpusSlice]:
    found = (
        (entry, build.folder.path(_copy_name(receipt.unit)))
        for receipt in receipts
        for entry in receipt.result["files"]
    )
    origins = [
        CorpusFile.from_json(entry, file, copy)
        for file, (entry, copy) in zip(build.inputs(), found, strict=True)
    ]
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
    return slices_of(extents, most, block_size_for(size))
