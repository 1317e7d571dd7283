"""Reads the rows of Parquet files. Row numbers, from 1, serve as line numbers.

A row group can be a whole file and can only be read from its start, so the columns in use are
copied, as text, into chunks in Arrow's stream format.
"""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.chunks import MAX_ROW_BYTES, Chunk, repair_utf8
from shardmill.readers.tabular.columns import ColumnRequest, HeaderMismatch
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.tokenization.batches import Texts, as_array

_BATCH_ROWS, _READ_BUFFER_BYTES = 256, 1 << 20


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
        for field in fields.values():
            if pa.types.is_nested(field.type):
                raise ShardmillError(
                    f"The column {field.name!r} of {file.path} holds {field.type}, not one value "
                    "for each row. Choose another, or flatten it."
                )
        return cls(file, {role: field.name for role, field in fields.items()})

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
        for role in self.names:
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
        return Rows(columns, line + numbers, numbers, [], repaired)

    def _batches(self) -> Iterator[list[Any]]:
        """Yields the columns in use as bytes, in lists of batches that make up a chunk each."""
        gathered, size, line = [], 0, 1
        with reading_parquet(self.file) as parquet:
            names = list(self.names.values())
            for read in parquet.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
                batch = pa.record_batch([as_binary(read[n]) for n in names], list(self.names))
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
        sizes = sum(pc.binary_length(column).to_numpy() for column in batch.columns)
        if np.max(sizes) > MAX_ROW_BYTES:
            raise ShardmillError(
                f"{self.file.path}, row {line + np.argmax(sizes)}: the row is over the limit of "
                f"{MAX_ROW_BYTES >> 20} MiB. Shorten it."
            )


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
def parquet_in(stream: BinaryIO, path: str) -> Iterator[Any]:
    try:
        yield pq.ParquetFile(stream, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # An I/O error, not a damaged file.
            raise
        raise ShardmillError(
            f"{path} cannot be read as Parquet: {str(error).strip().rstrip('.')}. "
            "Copy or export it again."
        ) from error
