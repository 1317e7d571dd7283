"""Scans a corpus's files, and lists the slices that workers read."""

import functools
from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.config.reading import ReadingConfig
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.read import copies, piping, slices
from shardmill.pipelines.read.chunks import SCAN
from shardmill.pipelines.read.copies import UNPACK, Unpacked
from shardmill.pipelines.units import MapSingleton, RunUnits, start_from
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.detecting import detect_format, refine_format

ScanUnit = tuple[list[InputFile], dict[InputFile, Unpacked]]
"""Some files, and what has been unpacked of them."""


class SliceCorpus(beam.PTransform):
    """Outputs a collection of one list of `CorpusSlice`s.

    A compressed file, or one in a legacy encoding, is copied into a seekable form, so that several
    workers can share it in later stages. `first_pass` is the work of the first such stage.
    """

    def __init__(self, build: Build[Any], stages: Sequence[Stage], first_pass: piping.Read) -> None:
        super().__init__()
        self._build, self._stages, self._first_pass = build, stages, first_pass

    @staticmethod
    def stages_for(inputs: Sequence[InputFile]) -> tuple[Stage, ...]:
        return (UNPACK, SCAN) if copies.worth_sharing(inputs) else (SCAN,)

    def expand(self, root: Any) -> Any:
        build, ledger = self._build, self._build.ledger
        unpacked = start_from(root, functools.partial(Receipts, ()))
        if UNPACK in self._stages:
            unpacked = (
                unpacked
                | "ListShares" >> MapSingleton(lambda _: piping.list_units(build))
                | RunUnits(ledger, UNPACK, functools.partial(piping.run, build, self._first_pass))
            )
        return (
            unpacked
            | "ListFiles" >> MapSingleton(functools.partial(_list_files, build))
            | RunUnits(ledger, SCAN, functools.partial(build.run_checked, scan))
            | "ListSlices" >> MapSingleton(functools.partial(_list_slices, build), unpacked)
        )


def _list_files(build: Build[Any], receipts: Receipts) -> list[ScanUnit]:
    """Groups the input files into units of work, so that small files share one."""
    inputs, units = build.inputs(), list[ScanUnit]()
    unpacked = copies.unpacked_by_file(build, receipts)
    most, free = slices.scanned_bytes_for(sum(file.size for file in inputs)), -1
    for number, file in enumerate(inputs):
        if file.size > free or len(units[-1][0]) == slices.MAX_FILES:
            units.append(([], {}))
            free = most
        units[-1][0].append(file)
        if number in unpacked:
            units[-1][1][file] = unpacked[number]
        free -= file.size
    return units


def scan(config: ReadingConfig, attempt: Attempt, unit: ScanUnit) -> dict[str, Any]:
    (inputs, unpacked), nothing = unit, Unpacked()
    detected = [(detect_format(file, config), unpacked.get(file, nothing)) for file in inputs]
    origins = list(copies.copied(config, attempt, detected))
    attempt.amount = sum(file.size for file in inputs)
    return {"files": [refine_format(one, config).to_json(attempt.folder.root) for one in origins]}


def _list_slices(
    build: Build[Any], scanned: Receipts, unpacked: Receipts
) -> list[slices.CorpusSlice]:
    found = (entry for receipt in scanned for entry in receipt.result["files"])
    origins = [
        CorpusFile.from_json(entry, file, build.folder.root)
        for file, entry in zip(build.inputs(), found, strict=True)
    ]
    return piping.list_slices(build, origins, unpacked)
