"""Reads documents from a column of a Parquet file. Row numbers serve as line numbers."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shardmill.errors import ShardmillError
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.corpus_files import CorpusFile, Extent
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.rows import RowTexts, field_among
from shardmill.readers.json_objects import UnreadableInput
from shardmill.readers.tabular.parquet_rows import parquet_in

_BATCH_ROWS = 64  # A row's size is not known before it is decoded.


def row_groups(origin: CorpusFile, fields: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Returns the number of rows and the bytes of text in each row group.

    A group's metadata counts a repeated text only once, so the size of the first rows is used as a
    lower bound.
    """
    with origin.open() as stream, parquet_in(stream, origin.file.path) as parquet:
        name, as_bytes = _text_column(parquet, origin, fields)
        first = next(parquet.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False), None)
        least = first[name].cast(as_bytes).nbytes // len(first) // 4 if first else 0
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return tuple((g.num_rows, max(_size_of(g, name), least * g.num_rows)) for g in groups)


def read_rows(extent: Extent, fields: Sequence[str]) -> Iterator[Documents]:
    origin, rows, at = extent.origin, RowTexts(), 0
    with origin.open() as stream, parquet_in(stream, origin.file.path) as parquet:
        name, as_bytes = _text_column(parquet, origin, fields)
        for batch in parquet.iter_batches(_BATCH_ROWS, [extent.group], [name], use_threads=False):
            first, stop = max(at, extent.first), min(at + len(batch), extent.stop)
            if first < stop:
                values = batch[name][first - at : stop - at].cast(as_bytes)
                for line, value in enumerate(values.to_pylist(), first - extent.first):
                    rows.add(rows.encoded(value, line), line)
            if (at := at + len(batch)) >= extent.stop:
                break
            if rows.size >= corpus_files.WINDOW_BYTES:
                yield from rows.documents(stop - extent.first)
                rows = RowTexts()
    yield from rows.documents(extent.stop - extent.first)


def _text_column(parquet: Any, origin: CorpusFile, fields: Sequence[str]) -> tuple[str, Any]:
    """Returns the text column's name, and a binary type to read it as, in case it is not UTF-8."""
    types = {field.name: field.type for field in parquet.schema_arrow}
    try:
        name = field_among(types, fields)
    except UnreadableInput as fault:
        raise ShardmillError(
            f"{origin.file.path} is not usable: {fault.detail}. Name the column as --text_field."
        ) from None
    listed = pa.types.is_list(types[name]) or pa.types.is_large_list(types[name])
    item = types[name].value_type if listed or pa.types.is_dictionary(types[name]) else types[name]
    if pa.types.is_nested(item) or not any(k in str(item) for k in ("string", "binary", "null")):
        raise ShardmillError(
            f"The column {name!r} of {origin.file.path} holds {types[name]}, not text. Name "
            "another as --text_field."
        )
    return name, pa.large_list(pa.large_binary()) if listed else pa.large_binary()


def _size_of(group: Any, name: str) -> int:
    columns = map(group.column, range(group.num_columns))
    own = (c for c in columns if f"{c.path_in_schema}.".startswith(f"{name}."))
    return sum(column.total_uncompressed_size for column in own)
