"""Scans a corpus's files, and divides them into the slices that workers read."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.config.reading import ReadingConfig
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.read import copies
from shardmill.pipelines.read.chunks import SCAN
from shardmill.pipelines.read.copies import UNPACK, Unpacked
from shardmill.pipelines.units import MapSingleton, RunUnits, start_from
from shardmill.readers.corpora import members
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent, group_extents
from shardmill.readers.corpora.detecting import detect_format, reconcile_formats, refine_format

ScanUnit = Sequence[tuple[InputFile, Unpacked]]

_MAX_SLICE_BYTES, _SLICES_IN_A_STORE = 1 << 27, 16
_MAX_FILES = 256


@dataclasses.dataclass(frozen=True, slots=True)
class CorpusSlice:
    """One worker's share of a source's text.

    Extents are numbered across the whole corpus, and this slice's start at `first_extent`. If it
    joins several slices, `seams` has the places in `extents` at which the later ones begin.
    """

    source: str
    extents: list[Extent]
    first_extent: int
    block_size: int
    seams: tuple[int, ...] = ()


class SliceCorpus(beam.PTransform):
    """Outputs a collection of one list of `CorpusSlice`s, in the order of sources, files and text.

    A compressed file, or one in a legacy encoding, is copied into a seekable form, so that several
    workers can share it in later stages.
    """

    def __init__(self, build: Build[Any], stages: Sequence[Stage]) -> None:
        super().__init__()
        self._build, self._stages = build, stages

    @staticmethod
    def stages_for(inputs: Iterable[InputFile]) -> tuple[Stage, ...]:
        return (UNPACK, SCAN) if any(map(members.is_large, inputs)) else (SCAN,)

    def expand(self, root: Any) -> Any:
        build, ledger = self._build, self._build.ledger
        unpacked = start_from(root, functools.partial(Receipts, ()))
        if UNPACK in self._stages:
            unpacked = (
                unpacked
                | "ListShares" >> MapSingleton(lambda _: copies.list_shares(build))
                | RunUnits(ledger, UNPACK, functools.partial(build.run_checked, copies.unpack))
            )
        return (
            unpacked
            | "ListFiles" >> MapSingleton(functools.partial(_list_files, build))
            | RunUnits(ledger, SCAN, functools.partial(build.run_checked, scan))
            | "ListSlices" >> MapSingleton(functools.partial(list_slices, build))
        )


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
    return min(size // _SLICES_IN_A_STORE, _MAX_SLICE_BYTES)


def _joined(slices: Iterable[CorpusSlice], max_bytes: int) -> Iterator[CorpusSlice]:
    held, size = None, 0
    for one in slices:
        own = sum(extent.size for extent in one.extents)
        is_full = size + own > max_bytes or (held and len(held.extents) >= _MAX_FILES)
        if held and held.source == one.source and not is_full:
            seams = (*held.seams, len(held.extents))
            held = dataclasses.replace(held, extents=held.extents + one.extents, seams=seams)
        else:
            yield from [held] if held else []
            held, size = one, 0
        size += own
    yield from [held] if held else []


def _list_files(build: Build[Any], receipts: Receipts) -> list[ScanUnit]:
    """Groups the input files into units of work, so that small files share one."""
    inputs, units = build.inputs(), list[Any]()
    unpacked, nothing = copies.unpacked_by_file(build, receipts), Unpacked()
    most, free = slice_bytes_for(sum(file.size for file in inputs)), -1
    for number, file in enumerate(inputs):
        if file.size > free or len(units[-1]) == _MAX_FILES:
            units.append([])
            free = most
        units[-1].append((file, unpacked.get(number, nothing)))
        free -= file.size
    return units


def scan(config: ReadingConfig, attempt: Attempt, unit: ScanUnit) -> dict[str, Any]:
    detected = [(detect_format(file, config), unpacked) for file, unpacked in unit]
    origins = list(copies.copied(config, attempt, detected))
    attempt.amount = sum(file.size for file, _ in unit)
    return {"files": [refine_format(one, config).to_json(attempt.folder.root) for one in origins]}


def list_slices(build: Build[Any], receipts: Receipts) -> list[CorpusSlice]:
    found = (entry for receipt in receipts for entry in receipt.result["files"])
    origins = [
        CorpusFile.from_json(entry, file, build.folder.root)
        for file, entry in zip(build.inputs(), found, strict=True)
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
    slices = slices_of(extents, most, block_size_for(size))
    is_remote = files.is_remote(build.folder.root)
    return list(_joined(slices, joined_bytes_for(size))) if is_remote else slices
