"""Writes examples into shards, each with its index.

A part is one worker's unit of writing, sized for memory and parallelism, while the user chooses the
number of shards. A piece is the overlap of one part and one shard. A piece that fills its shard is
written directly as that shard, and the others are concatenated afterwards. Either way, the records
and their order are the same.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds.gzip_writer import GzipWriter
from shardmill.builds.ledger import Attempt, ChecksumWriter
from shardmill.builds.tally import Tally
from shardmill.dataset.folder import (
    INDEX_ENTRY,
    INTERACTION_KINDS,
    SIDECAR_KIND,
    WORK,
    DatasetFolder,
    index_name,
    seek_table_name,
    shard_name,
    sidecar_name,
    work_name,
)
from shardmill.dataset.records import encode_records
from shardmill.features.schema import Examples, Schema
from shardmill.jit import Bytes, Ints

# A batch's arrays should stay in the CPU cache. A table's example has a dozen long features.
_BATCH_TOKENS, _BATCH_VALUES = 1 << 18, 3 << 19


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
            yield from files_of_shard(shard)


def files_of_shard(shard: str) -> tuple[str, ...]:
    """Returns the names of a shard, its index and the seek table that it has if it is gzipped."""
    if shard.startswith(WORK):
        return shard, f"{shard}.index", f"{shard}.seek"
    return shard, index_name(shard), seek_table_name(shard)


class ShardWriter:
    """Writes a shard and its index. After closing, `entry` is the file's entry for the manifest."""

    entry: dict[str, Any]

    def __init__(
        self, records: ChecksumWriter, index: ChecksumWriter, gzip: GzipWriter | None
    ) -> None:
        self._records, self._index, self._gzip = records, index, gzip
        self.examples = self.offset = 0

    def add(self, frames: Bytes, bounds: Ints, lengths: Ints) -> None:
        """Appends TFRecord frames, given their bounds and each example's length in tokens."""
        if self._gzip:
            self._gzip.add(frames, bounds)
        else:
            self._records.write(frames)
        self._add_to_index(bounds[:-1], lengths, len(frames))

    def add_piece(self, folder: DatasetFolder, piece: Mapping[str, Any]) -> None:
        """Appends a piece, given its entry."""
        path, index, table = map(folder.path, files_of_shard(piece["file"]))
        size = piece["uncompressed_bytes"]
        if self._gzip:
            self._gzip.add_piece(
                path, files.read_bytes(table), piece["examples"], size, piece["crc32"]
            )
        else:
            self._records.copy(path)
        entries = np.frombuffer(files.read_bytes(index), INDEX_ENTRY)
        self._add_to_index(entries["offset"], entries["tokens"], size)

    def _add_to_index(self, offsets: Ints, lengths: Ints, size: int) -> None:
        self._index.write(index_entries(self.offset + offsets, lengths))
        self.examples, self.offset = self.examples + len(lengths), self.offset + size


@contextlib.contextmanager
def writing_shard(attempt: Attempt, file: str, compression: str) -> Iterator[ShardWriter]:
    """The shard is published last, so one that exists always has its index and its seek table."""
    (_, index, table), is_piece = files_of_shard(file), file.startswith(WORK)
    more: dict[str, Any] = {}
    with attempt.publishing(file) as records, attempt.publishing(index) as entries:
        gzip = GzipWriter(records, is_piece) if compression == "gzip" else None
        yield (writer := ShardWriter(records, entries, gzip))
        if gzip:
            with attempt.publishing(table) as output:
                output.write(gzip.finish())
            listed = {"file": table, **attempt.outputs[table]}
            more = {"crc32": gzip.crc32} if is_piece else {"seek_table": listed}
    writer.entry = {
        "file": file,
        "examples": writer.examples,
        **attempt.outputs[file],
        "uncompressed_bytes": writer.offset,
        "index": index,
        **more,
    }


def index_entries(offsets: Ints, lengths: Ints) -> bytes:
    entries = np.empty(len(offsets), INDEX_ENTRY)
    entries["offset"], entries["tokens"] = offsets, lengths
    return entries.tobytes()


def write_part(
    attempt: Attempt, part: Part, examples: Examples, schema: Schema, compression: str
) -> dict[str, Any]:
    """Writes a part's pieces, and returns their entries and the part's counts."""
    tally = Tally()
    sizes = [math.prod(feature.shape) for feature in schema]
    step = max(1, min(_BATCH_TOKENS // max(sizes), _BATCH_VALUES // sum(sizes)))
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


def join_pieces(
    compression: str, attempt: Attempt, pieces: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    with writing_shard(attempt, pieces[0]["shard"], compression) as writer:
        for piece in pieces:
            writer.add_piece(attempt.folder, piece)
    attempt.amount = writer.entry["bytes"]
    return writer.entry
