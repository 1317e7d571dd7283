"""Documents in a column of a Parquet file. A row's line is its number."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shardmill.errors import ShardmillError
from shardmill.readers.corpora import places
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.places import CorpusFile, Extent
from shardmill.readers.corpora.rows import RowTexts, field_among
from shardmill.readers.json_objects import Unreadable
from shardmill.readers.parquet_rows import parquet_in

_MOST_BATCH_ROWS = 1024


def row_groups(origin: CorpusFile, fields: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Returns the rows and the bytes of text in each."""
    with origin.open() as stream, parquet_in(stream, origin.file.path) as parquet:
        name, _ = _text_column(parquet, origin, fields)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return tuple((group.num_rows, _size_of(group, name)) for group in groups)


def read_rows(extent: Extent, fields: Sequence[str]) -> Iterator[Documents]:
    origin = extent.origin
    fitting = places.WINDOW_BYTES * (extent.stop - extent.first) // max(1, extent.size)
    with origin.open() as stream, parquet_in(stream, origin.file.path) as parquet:
        name, as_bytes = _text_column(parquet, origin, fields)
        size, at = min(max(1, fitting), _MOST_BATCH_ROWS), 0
        for batch in parquet.iter_batches(size, [extent.group], [name], use_threads=False):
            first, stop = max(at, extent.first), min(at + len(batch), extent.stop)
            if first < stop:
                rows, values = RowTexts(), batch[name][first - at : stop - at].cast(as_bytes)
                for line, value in enumerate(values.to_pylist(), first - extent.first):
                    rows.add(rows.encoded(value, line), line)
                yield from rows.documents(stop - extent.first)
            if (at := at + len(batch)) >= extent.stop:
                return


def _text_column(parquet: Any, origin: CorpusFile, fields: Sequence[str]) -> tuple[str, Any]:
    """Returns the column's name, and its type with bytes for strings, which may be invalid."""
    types = {field.name: field.type for field in parquet.schema_arrow}
    try:
        name = field_among(types, fields)
    except Unreadable as fault:
        raise ShardmillError(
            f"{origin.file.path} is not usable: {fault.args[1]}. Name the column as --text_field."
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
