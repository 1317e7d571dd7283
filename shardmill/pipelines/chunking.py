"""Cuts files of rows into chunks, so that many workers can share one file."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from shardmill import files
from shardmill.dataset.folder import WORK, DatasetFolder
from shardmill.dataset.ledger import Attempt, Ledger, Receipt, Stage
from shardmill.pipelines.units import Decide, RunUnits
from shardmill.readers.rows import RowFile, Rows

SCAN = Stage("scan", "Scanning", "bytes")


@dataclasses.dataclass(frozen=True)
class ChunkPlace:
    """Where a chunk of input number `source` lies: in that file, or else in a `copy` of it."""

    source: int
    rows: RowFile
    copy: str | None
    offset: int
    size: int
    line: int

    def read(self, folder: DatasetFolder) -> Rows:
        file = self.rows.file
        with (
            files.open_file(folder.path(self.copy))
            if self.copy
            else files.open_input(file) as stream
        ):
            stream.seek(self.offset)
            return self.rows.parse(stream.read(self.size), self.line)


class CutIntoChunks(beam.PTransform):
    """A root transform that gives one list of `ChunkPlace`s, in the order of files and rows.

    Each file is read through once, since only that tells a row's end from a quoted line break.
    One in which workers cannot seek, such as a gzipped file, is copied on the way.
    """

    def __init__(self, ledger: Ledger, sources: Sequence[RowFile]) -> None:
        super().__init__()
        self._ledger, self._sources = ledger, list(sources)

    def expand(self, root: Any) -> Any:
        return (
            root
            | "Inputs" >> beam.Create([self._sources])
            | RunUnits(self._ledger, SCAN, _scan)
            | "ListChunks" >> Decide(functools.partial(_list_chunks, self._sources))
        )


def _scan(attempt: Attempt, source: RowFile) -> dict[str, Any]:
    surveyed, copy, places = source.survey(), None, []
    with contextlib.ExitStack() as stack:
        for chunk in dataclasses.replace(source, **surveyed).chunks():
            offset = chunk.offset
            if offset is None:
                if copy is None:
                    copy = f"{WORK}/copies/{attempt.unit}"
                    output = stack.enter_context(attempt.publishing(copy))
                offset = output.size
                output.write(chunk.data)
            places.append((offset, len(chunk.data), chunk.line))
    attempt.amount = source.file.size
    return {"surveyed": surveyed, "copy": copy, "places": places}


def _list_chunks(sources: Sequence[RowFile], receipts: Sequence[Receipt]) -> list[ChunkPlace]:
    chunks = []
    for receipt, source in zip(receipts, sources, strict=True):
        found = receipt.result
        rows = dataclasses.replace(source, **found["surveyed"])
        chunks += [ChunkPlace(receipt.unit, rows, found["copy"], *at) for at in found["places"]]
    return chunks
