"""The stage that stores the clean documents of each slice, until the shards can be planned.

A slice's file has a frame for each batch: one line of JSON, and then the compressed batch.
"""

import dataclasses
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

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

_STORED = pa.schema(
    [
        *((name, pa.large_string()) for name in ("id", "text", "url", "language", "suffix")),
        ("line", pa.int64()),
    ]
)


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
                    data = rows.serialize()
                    stored = compress(data, "lz4")
                    header = [split, extent.origin.file.name, len(rows), data.size, len(stored)]
                    output.write(f"{json.dumps(header)}\n".encode() + stored)
    return reader.result() | {"seams": seams}


def _rows_by_split(
    config: CorpusConfig, documents: Documents, reader: SliceReader
) -> Iterator[tuple[str, Any]]:
    texts = documents.texts()
    sizes, contents = texts.ends - texts.starts, texts.as_bytes()
    drops = [(place, EMPTY, "it has no text") for place in np.flatnonzero(sizes == 0).tolist()]
    for issue in documents.issues(drops):
        reader.drop("train", issue)
    columns = {name: documents.column(name) for name in ("id", "url", "language", "suffix")}
    rows = pa.record_batch({**columns, "text": contents, "line": documents.lines}, _STORED)
    draws = np.zeros(len(sizes))
    if config.held_out():
        draws = keyed_hashes(contents, config.random_seed) / 2.0**64
    for split, own in config.masks_of_splits(draws).items():
        reader.use(split, documents, used := own & (sizes > 0), text_bytes=sizes)
        if used.any():
            yield split, rows if used.all() else rows.filter(used)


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
                    data = decompress(stream.read(stored), size, "lz4")
                    rows = pa.ipc.read_record_batch(data, _STORED)
                    yield self._columns(rows[max(0, first - seen) : stop - seen].to_pydict(), file)
                seen += count

    def _columns(self, stored: Mapping[str, list[Any]], file: str) -> dict[str, list[str | None]]:
        before = self.lines_before.get(file, 0) + 1
        places = zip(stored["id"], stored["line"], stored["suffix"], strict=True)
        return {
            "id": [(id or f"{file}:{before + line}") + suffix for id, line, suffix in places],
            "text": stored["text"],
            **{name: [value or None for value in stored[name]] for name in ("url", "language")},
        }


def _name(unit: int) -> str:
    return work_name("documents", str(unit))
