"""Reads the rows of Parquet files. Row numbers, from 1, serve as line numbers.

A row group can be a whole file and can only be read from its start, so the columns in use are
copied, as text, into chunks in Arrow's stream format.
"""

import collections
import contextlib
import dataclasses
import json
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.chunks import MAX_ROW_BYTES, Chunk, repair_utf8
from shardmill.readers.tabular.columns import LABEL, ColumnRequest, HeaderMismatch, find_kept
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tokenization.batches import Texts, as_array

_BATCH_ROWS, _BATCH_BYTES, _READ_BUFFER_BYTES = 256, 1 << 20, 1 << 20


@dataclasses.dataclass(frozen=True)
class ParquetFile(RowFile):
    @classmethod
    def open(cls, file: InputFile, wanted: ColumnRequest) -> Self:
        with reading_parquet(file) as parquet:
            schema = parquet.schema_arrow
        try:
            fields = {role: schema.field(n) for role, n in wanted.find(schema.names).items()}
        except HeaderMismatch as mismatch:
            raise mismatch.error(file.path, schema.names) from None
        structured = wanted.structured_among(fields)
        for role, field in fields.items():
            if pa.types.is_nested(field.type) and role not in structured:
                way = "Pass --multi_label, choose" if role == LABEL else "Choose"
                raise ShardmillError(
                    f"The column {field.name!r} of {file.path} holds {field.type}, not one value "
                    f"for each row. {way} another, or flatten it."
                )
        return cls(file, {role: one.name for role, one in fields.items()}, structured=structured)

    def keeping(self, names: Sequence[str]) -> Self:
        with reading_parquet(self.file) as parquet:
            header = parquet.schema_arrow.names
        return self._also_reading(find_kept(names, header, self.file.path), header)

    def class_names(self, role: str) -> tuple[str, ...]:
        """Hugging Face's `datasets` keeps the names of a `ClassLabel` in the schema's metadata."""
        with reading_parquet(self.file) as parquet:
            metadata = parquet.schema_arrow.metadata or {}
        with contextlib.suppress(KeyError, TypeError, AttributeError, ValueError):
            feature = json.loads(metadata[b"huggingface"])["info"]["features"][self.names[role]]
            return tuple(map(str, feature.get("feature", feature)["names"]))
        return ()

    @property
    def form(self) -> str:
        return "Parquet"

    def chunks(self) -> Iterator[Chunk]:
        line = 1
        for batches in self._batches():
            batch = pa.concat_batches(batches)
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as stream:
                stream.write_batch(batch)
            yield Chunk(sink.getvalue().to_pybytes(), line, None)
            line += len(batch)

    def parse(self, data: bytes, line: int) -> Rows:
        batch = pa.ipc.open_stream(data).read_next_batch()
        columns, repaired = {}, []
        objects = {role: self._values(batch, role, line) for role in sorted(self.structured)}
        for role in (role for role in self.names if role not in objects):
            column = batch.column(role)
            try:
                column.cast(pa.large_string())
            except pa.ArrowInvalid:
                cells = enumerate(column.to_pylist(), line)
                results = [repair_utf8(cell.replace(b"\n", b" "), number) for number, cell in cells]
                column = pa.array([cell for cell, _ in results], pa.large_binary())
                repaired += [issue for _, issues in results for issue in issues]
            _, offsets, contents = column.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(batch) + 1).copy()
            columns[role] = Texts(as_array(contents or b""), bounds[:-1], bounds[1:])
        numbers = np.arange(len(batch))
        return Rows(columns, line + numbers, numbers, [], repaired, objects)

    def _values(self, batch: Any, role: str, line: int) -> list[Any]:
        try:
            return list(batch.column(role).to_pylist())
        except UnicodeDecodeError:
            raise ShardmillError(
                f"{self.file.path}, from row {line}: some text is not UTF-8. Export it again."
            ) from None

    def _batches(self) -> Iterator[list[Any]]:
        """Yields the columns in use as bytes, in lists of batches that make up a chunk each."""
        gathered, size, line = [], 0, 1
        with reading_parquet(self.file) as parquet:
            for read in batches_of(parquet, list(dict.fromkeys(self.names.values()))):
                columns = {
                    role: read[name] if role in self.structured else as_binary(read[name])
                    for role, name in self.names.items()
                }
                batch = pa.record_batch(columns)
                if batch.nbytes > MAX_ROW_BYTES:
                    self._refuse_long_rows(batch, line)
                gathered.append(batch)
                size, line = size + batch.nbytes, line + len(batch)
                if size >= text_files.BLOCK_BYTES:
                    yield gathered
                    gathered, size = [], 0
        if gathered:
            yield gathered

    def _refuse_long_rows(self, batch: Any, line: int) -> None:
        sizes = [batch.slice(row, 1).nbytes for row in range(len(batch))]
        if np.max(sizes) > MAX_ROW_BYTES:
            raise ShardmillError(
                f"{self.file.path}, row {line + np.argmax(sizes)}: the row is over the limit of "
                f"{MAX_ROW_BYTES >> 20} MiB. Shorten it."
            )


def batches_of(
    parquet: Any,
    columns: Sequence[str] | None = None,
    groups: Sequence[int] | None = None,
    most: int = _BATCH_ROWS,
) -> Iterator[Any]:
    """Yields batches of about a megabyte, or of one row.

    A row's size is known only once it is decoded, so each batch is sized by the one before. Its
    rows are a power of two, so a batch ends at every multiple of the `most`.
    """
    rows, seen = 1, 0
    for group in map(parquet.metadata.row_group, groups or range(parquet.num_row_groups)):
        # Long rows may follow short ones without notice, but they show in their group's mean.
        fitting = 4 * _BATCH_BYTES * group.num_rows // (group.total_byte_size or 1)
        most = min(most, 1 << max(0, fitting.bit_length() - 1)) if group.num_rows else most
    for batch in parquet.iter_batches(rows, groups, columns, use_threads=False):
        seen, fitting = seen + len(batch), max(1, len(batch) * _BATCH_BYTES // (batch.nbytes or 1))
        rows = min(2 * rows, most, math.gcd(seen, 1 << fitting.bit_length() - 1))
        parquet.reader.set_batch_size(rows)
        yield batch


def as_binary(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if "binary" not in str(column.type):
        column = column.cast(pa.large_string())
    return column.cast(pa.large_binary()).fill_null(b"")


@contextlib.contextmanager
def reading_parquet(file: InputFile) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(text_files.unpacking(file))
        if text_files.compression_of(file):  # Parquet is read from its end, and by seeking.
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, unpacked)
            stream = unpacked
        yield stack.enter_context(parquet_in(stream, file.path))


@contextlib.contextmanager
def parquet_in(stream: BinaryIO, path: str, footer: Any = None) -> Iterator[Any]:
    """`footer` is the file's `metadata`, if that has been read before."""
    try:
        parquet = pq.ParquetFile(
            stream, metadata=footer, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False
        )
        for name, count in collections.Counter(parquet.schema_arrow.names).most_common(1):
            if count > 1:
                raise ShardmillError(
                    f"{path} has {count} columns named {name!r}. Rename all but one."
                )
        yield parquet
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # An I/O error, not a damaged file.
            raise
        raise ShardmillError(
            f"{path} cannot be read as Parquet: {str(error).strip().rstrip('.')}. "
            "Copy or export it again."
        ) from error
