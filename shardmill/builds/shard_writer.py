"""Writes examples into shards, each with its index.

A part is one worker's unit of writing, sized for memory and parallelism, while the user chooses the
number of shards. A piece is the overlap of one part and one shard. A piece that fills its shard is
written directly as that shard, and the others are concatenated afterwards. Either way, the records
and their order are the same.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from shardmill import files
from shardmill.builds.ledger import Attempt, ChecksumWriter
from shardmill.builds.tally import Tally
from shardmill.dataset.folder import (
    INDEX_ENTRY,
    INTERACTION_KINDS,
    SIDECAR_KIND,
    WORK,
    index_name,
    shard_name,
    sidecar_name,
    work_name,
)
from shardmill.dataset.records import encode_records
from shardmill.features.schema import Examples, Schema
from shardmill.jit import Bytes, Ints

_BATCH_TOKENS = 1 << 18  # Small enough that a batch's arrays stay in the CPU cache.
_GZIP_LEVEL, _GZIP_WINDOW = 1, 31  # The next level takes nearly twice as long, to save an eighth.


@dataclasses.dataclass(frozen=True, slots=True)
class Part:
    """One of a split's `parts`, whose examples are together divided into `shards` files."""

    split: str
    number: int
    parts: int
    shards: int

    def pieces(self, examples: int) -> Iterator[tuple[str, str, range]]:
        """Yields each piece's shard, the file to write it to, and its range of examples."""
        # Measure the split in parts x shards steps: a part is `shards` long, a shard `parts` long.
        start, end = self.number * self.shards, (self.number + 1) * self.shards
        for shard in range(start // self.parts, -(-end // self.parts)):
            low, high = max(start, shard * self.parts), min(end, (shard + 1) * self.parts)
            name = shard_name(self.split, shard, self.shards)
            file = (
                name if high - low == self.parts else work_name("pieces", f"{self.number}-{name}")
            )
            first, stop = (-(-(edge - start) * examples // self.shards) for edge in (low, high))
            yield name, file, range(first, stop)

    def final_files(self) -> Iterator[str]:
        """Yields the files of the finished dataset that this part may add to."""
        for kind in (SIDECAR_KIND, *INTERACTION_KINDS.values()):
            yield sidecar_name(kind, self.split, self.number, self.parts)
        for shard, _, _ in self.pieces(0):
            yield from (shard, index_name(shard))


class ShardWriter:
    """Writes a shard and its index. After closing, `entry` is the file's entry for the manifest."""

    entry: dict[str, Any]

    def __init__(self, records: ChecksumWriter, index: ChecksumWriter, compression: str) -> None:
        self._records, self._index, self.examples, self.offset = records, index, 0, 0
        gzipped = compression == "gzip"
        self._gzip = zlib_ng.compressobj(_GZIP_LEVEL, wbits=_GZIP_WINDOW) if gzipped else None

    def add(self, frames: Bytes, bounds: Ints, lengths: Ints) -> None:
        """Appends TFRecord frames, given their bounds and each example's length in tokens."""
        self._records.write(self._gzip.compress(frames.data) if self._gzip else frames)
        self._index.write(index_entries(self.offset + bounds[:-1], lengths))
        self.examples, self.offset = self.examples + len(lengths), self.offset + len(frames)

    def flush(self) -> None:
        if self._gzip:
            self._records.write(self._gzip.flush())


@contextlib.contextmanager
def writing_shard(attempt: Attempt, file: str, compression: str) -> Iterator[ShardWriter]:
    # The index is published first, so a shard that exists always has one.
    with attempt.publishing(file) as records, attempt.publishing(_index_of(file)) as index:
        yield (writer := ShardWriter(records, index, compression))
        writer.flush()
    writer.entry = _entry(attempt, file, writer.examples, writer.offset)


def index_entries(offsets: Ints, lengths: Ints) -> bytes:
    entries = np.empty(len(offsets), INDEX_ENTRY)
    entries["offset"], entries["tokens"] = offsets, lengths
    return entries.tobytes()


def write_part(
    attempt: Attempt, part: Part, examples: Examples, schema: Schema, compression: str
) -> dict[str, Any]:
    """Writes a part's pieces, and returns their entries and the part's counts."""
    tally = Tally()
    step = max(1, _BATCH_TOKENS // max(np.prod(feature.shape, dtype=int) for feature in schema))
    pieces = []
    for shard, file, numbers in part.pieces(len(examples)):
        with writing_shard(attempt, file, compression) as writer:
            for start in numbers[::step]:
                batch = examples.batch(start, min(start + step, numbers.stop))
                writer.add(*encode_records(schema, batch.columns, batch.lengths), batch.lengths)
                tally.count(examples=len(batch.lengths), tokens=batch.lengths.sum(), **batch.counts)
        pieces.append({"shard": shard, **writer.entry})
    attempt.amount = len(examples)
    return {"split": part.split, "pieces": pieces, "tally": tally.to_json()}


def write_sidecar(
    attempt: Attempt, part: Part, kind: str, lines: Iterable[bytes]
) -> dict[str, Any]:
    """Writes a sidecar, a file that describes a part's inputs, and returns its manifest entry."""
    name = sidecar_name(kind, part.split, part.number, part.parts)
    with attempt.publishing(name) as output:
        for run in lines:
            output.write(run)
    return {"file": name, **attempt.outputs[name]}


def join_pieces(attempt: Attempt, pieces: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Concatenates pieces into a shard. Concatenated gzip files are a valid gzip file."""
    shard = pieces[0]["shard"]
    offset = 0
    with attempt.publishing(shard) as records, attempt.publishing(index_name(shard)) as index:
        for piece in pieces:
            records.copy(attempt.folder.path(piece["file"]))
            stored = files.read_bytes(attempt.folder.path(piece["index"]))
            entries = np.frombuffer(stored, INDEX_ENTRY).copy()
            entries["offset"] += offset
            index.write(entries.tobytes())
            offset += piece["uncompressed_bytes"]
    attempt.amount = records.size
    return _entry(attempt, shard, sum(piece["examples"] for piece in pieces), offset)


def _index_of(file: str) -> str:
    return f"{file}.index" if file.startswith(WORK) else index_name(file)


def _entry(attempt: Attempt, file: str, examples: int, uncompressed: int) -> dict[str, Any]:
    return {
        "file": file,
        "examples": examples,
        **attempt.outputs[file],
        "uncompressed_bytes": uncompressed,
        "index": _index_of(file),
    }
