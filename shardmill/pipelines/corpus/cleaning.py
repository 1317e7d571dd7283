"""The stage that stores the clean documents of each slice, until the shards can be planned.

A slice's file has a frame for each batch: one line of JSON, and then the compressed batch.
"""

import dataclasses
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from shardmill import files
from shardmill.builds.ledger import Attempt, Stage
from shardmill.compression import compress, decompress
from shardmill.config.corpus import CorpusConfig
from shardmill.dataset.folder import DatasetFolder, work_name
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.dedup import Duplicates
from shardmill.pipelines.read.documents import EMPTY, SliceReader
from shardmill.pipelines.read.hold_out import keyed_hashes
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.readers.corpora.documents import Documents

CLEAN = Stage("clean", "Cleaning", "bytes")


class _Row(NamedTuple):
    id: str
    text: bytes
    url: str
    language: str
    suffix: str
    line: int


_decode = msgspec.msgpack.Decoder(list[_Row]).decode


def clean_slice(
    build: Build[CorpusConfig], attempt: Attempt, unit: CorpusSlice, *duplicates: Duplicates
) -> dict[str, Any]:
    """Returns the reader's counts, and at each seam the file's size and the documents so far."""
    build.require_same_versions()
    reader, seams = SliceReader(build.config, unit, build.config.splits), []
    with attempt.publishing(_name(attempt.unit)) as output:
        for number, (extent, batches) in enumerate(reader.extents(attempt, duplicates)):
            if number in unit.seams:
                used = {split: own.counts["inputs_used"] for split, own in reader.tallies.items()}
                seams.append((output.size, used))
            for documents in batches:
                for split, rows in _rows_by_split(build.config, documents, reader):
                    data = msgspec.msgpack.encode(rows)
                    stored = compress(data, "lz4")
                    header = [split, extent.origin.file.name, len(rows), len(data), len(stored)]
                    output.write(f"{json.dumps(header)}\n".encode() + stored)
    return reader.result() | {"seams": seams}


def _rows_by_split(
    config: CorpusConfig, documents: Documents, reader: SliceReader
) -> Iterator[tuple[str, list[Any]]]:
    texts = documents.texts()
    sizes, contents = texts.ends - texts.starts, texts.as_bytes()
    drops = [(place, EMPTY, "it has no text") for place in np.flatnonzero(sizes == 0).tolist()]
    for issue in documents.issues(drops):
        reader.drop("train", issue)
    ids, *others = map(documents.column, ("id", "url", "language", "suffix"))
    rows = list(zip(ids, contents, *others, documents.lines.tolist(), strict=True))
    draws = np.zeros(len(sizes))
    if config.held_out():
        draws = keyed_hashes(contents, config.random_seed) / 2.0**64
    for split, own in config.masks_of_splits(draws).items():
        reader.use(split, documents, used := own & (sizes > 0), text_bytes=sizes)
        if used.any():
            yield split, list(itertools.compress(rows, used.tolist()))


@dataclasses.dataclass(frozen=True)
class StoredRange:
    """Some of a split's documents in one unit, counted from `offset` in the unit's file.

    `lines_before` is for the input that the unit starts in.
    """

    split: str
    unit: int
    documents: range
    lines_before: Mapping[str, int]
    offset: int = 0

    def read(self, folder: DatasetFolder) -> Iterator[dict[str, list[str | None]]]:
        """Yields the columns of each batch. A document without an id is named by its place."""
        first, stop, seen = self.documents.start, self.documents.stop, 0
        with files.open_file(folder.path(_name(self.unit)), files.MAX_READ_BYTES) as stream:
            stream.seek(self.offset)
            while seen < stop:
                split, file, count, size, stored = json.loads(stream.readline())
                count *= split == self.split
                if not count or seen + count <= first:
                    stream.seek(stored, io.SEEK_CUR)
                else:
                    rows = _decode(decompress(stream.read(stored), size, "lz4"))
                    yield self._columns(rows[max(0, first - seen) : stop - seen], file)
                seen += count

    def _columns(self, rows: Sequence[_Row], file: str) -> dict[str, list[str | None]]:
        before = self.lines_before.get(file, 0) + 1
        return {
            "id": [(row.id or f"{file}:{before + row.line}") + row.suffix for row in rows],
            "text": [row.text.decode() for row in rows],
            "url": [row.url or None for row in rows],
            "language": [row.language or None for row in rows],
        }


def _name(unit: int) -> str:
    return work_name("documents", str(unit))
