"""Cuts files of rows or questions into chunks, so that many workers can share one file."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Generic

import apache_beam as beam
import pyarrow as pa

from shardmill import files
from shardmill.dataset.folder import WORK, DatasetFolder
from shardmill.dataset.ledger import Attempt, Ledger, Receipt, Stage
from shardmill.pipelines.units import Decide, RunUnits
from shardmill.readers.chunks import ChunkedFile, Parsed

SCAN = Stage("scan", "Scanning", "bytes")
_CODEC = "zstd"


@dataclasses.dataclass(frozen=True)
class ChunkPlace(Generic[Parsed]):
    """Where a chunk of `size` bytes lies: in its file, or as `stored` bytes in a packed `copy`."""

    source: ChunkedFile[Parsed]
    copy: str | None
    offset: int
    stored: int
    size: int
    line: int

    def read(self, folder: DatasetFolder) -> Parsed:
        with (
            files.open_file(folder.path(self.copy))
            if self.copy
            else files.open_input(self.source.file) as stream
        ):
            stream.seek(self.offset)
            data = stream.read(self.stored)
        if self.copy:
            data = pa.decompress(data, self.size, _CODEC, asbytes=True)
        return self.source.parse(data, self.line)


class CutIntoChunks(beam.PTransform):
    """A root transform that gives one list of `ChunkPlace`s, in the order of files and rows.

    Each file is read through once, since only that tells a row's end from a quoted line break.
    One in which workers cannot seek, such as a gzipped file, is copied on the way, with each chunk
    compressed on its own.
    """

    def __init__(self, ledger: Ledger, sources: Sequence[ChunkedFile[Any]]) -> None:
        super().__init__()
        self._ledger, self._sources = ledger, list(sources)

    def expand(self, root: Any) -> Any:
        return (
            root
            | "Inputs" >> beam.Create([self._sources])
            | RunUnits(self._ledger, SCAN, _scan)
            | "ListChunks" >> Decide(functools.partial(_list_chunks, self._sources))
        )


def _scan(attempt: Attempt, source: ChunkedFile[Any]) -> dict[str, Any]:
    surveyed, copy, places = source.survey(), None, []
    with contextlib.ExitStack() as stack:
        for chunk in dataclasses.replace(source, **surveyed).chunks():
            offset, stored = chunk.offset, chunk.data
            if offset is None:
                if copy is None:
                    copy = f"{WORK}/copies/{attempt.unit}"
                    output = stack.enter_context(attempt.publishing(copy))
                offset, stored = output.size, pa.compress(chunk.data, _CODEC, asbytes=True)
                output.write(stored)
            places.append((offset, len(stored), len(chunk.data), chunk.line))
    attempt.amount = source.file.size
    return {"surveyed": surveyed, "copy": copy, "places": places}


def _list_chunks(
    sources: Sequence[ChunkedFile[Parsed]], receipts: Sequence[Receipt]
) -> list[ChunkPlace[Parsed]]:
    chunks = []
    for receipt, source in zip(receipts, sources, strict=True):
        found = receipt.result
        surveyed = dataclasses.replace(source, **found["surveyed"])
        chunks += [ChunkPlace(surveyed, found["copy"], *at) for at in found["places"]]
    return chunks
