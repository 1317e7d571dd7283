"""Reads documents from a column of a Parquet or Arrow file. Row numbers serve as line numbers."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import pyarrow as pa

from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.corpus_files import ARROW_FILE_MAGIC, CorpusFile, Extent
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.rows import (
    ID_FIELDS,
    METADATA_FIELDS,
    URL_FIELDS,
    RowTexts,
    field_among,
)
from shardmill.readers.json_objects import UnreadableInput
from shardmill.readers.tabular.parquet_rows import as_binary, batches_of, parquet_in

_BATCH_ROWS = 64

_last_footer: dict[InputFile, Any] = {}


@contextlib.contextmanager
def _opened(origin: CorpusFile) -> Iterator[Any]:
    """The footer lists every row group, so reading it for each would take quadratic time."""
    file = origin.file
    with origin.open() as stream, parquet_in(stream, file.path, _last_footer.get(file)) as parquet:
        _last_footer.clear()
        _last_footer[file] = parquet.metadata
        yield parquet


def row_groups(origin: CorpusFile, fields: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Returns the number of rows and the bytes of text in each row group.

    A group's metadata counts a repeated text only once, so the size of the first rows is used as a
    lower bound.
    """
    with _opened(origin) as parquet:
        name, as_bytes = _text_column(parquet.schema_arrow, origin.file.path, fields)
        rows = size = 0
        for batch in batches_of(parquet, [name], most=_BATCH_ROWS):
            rows, size = rows + len(batch), size + batch[name].cast(as_bytes).nbytes
            if rows >= _BATCH_ROWS:
                break
        least = size // max(1, rows) // 4
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        return tuple((g.num_rows, max(_size_of(g, name), least * g.num_rows)) for g in groups)


def read_parquet(extent: Extent, fields: Sequence[str]) -> Iterator[Documents]:
    """Each batch of documents counts its lines from 0.

    A batch also ends at every `step` rows of its group. So however the group is divided into
    extents, most batches are the same, and a cache still has them.
    """
    origin, rows, at, base = extent.origin, RowTexts(), 0, extent.first
    with _opened(origin) as parquet:
        schema = parquet.schema_arrow
        name, as_bytes = _text_column(schema, origin.file.path, fields)
        names = [name, *filter(None, _id_and_url_columns(schema, name))]
        group = parquet.metadata.row_group(extent.group)
        per_window = corpus_files.WINDOW_BYTES * group.num_rows // max(1, _size_of(group, name))
        step = _BATCH_ROWS * max(1, per_window * 3 // 4 // _BATCH_ROWS)
        for batch in batches_of(parquet, names, [extent.group], _BATCH_ROWS):
            first, stop = max(at, extent.first), min(at + len(batch), extent.stop)
            if first < stop:
                _add_rows(rows, batch[first - at : stop - at], name, as_bytes, first - base)
            if (at := at + len(batch)) >= extent.stop:
                break
            take = rows.taken if first < stop and at % step == 0 else rows.taken_if_full
            if full := list(take(stop - base)):
                yield from (one if one is full[-1] else replace(one, next_line=0) for one in full)
                base = stop
    *most, last = rows.documents(0)
    yield from (*most, replace(last, next_line=extent.stop - base))


def read_arrow(stream: BinaryIO, path: str, fields: Sequence[str]) -> Iterator[Documents]:
    """Reads Arrow's stream format, as `datasets` saves it, or the file format that encloses one."""
    rows, line, head = RowTexts(), 0, stream.read(8)
    source = stream if head.startswith(ARROW_FILE_MAGIC) else _Prefixed(head, stream)
    try:
        reader = pa.ipc.open_stream(source)
        name, as_bytes = _text_column(reader.schema, path, fields)
        for batch in reader:
            for first in range(0, len(batch), _BATCH_ROWS):
                _add_rows(rows, batch[first : first + _BATCH_ROWS], name, as_bytes, line + first)
                yield from rows.taken_if_full()
            line += len(batch)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # An I/O error, not a damaged file.
            raise
        raise ShardmillError(
            f"{path} cannot be read as Arrow: {str(error).strip().rstrip('.')}. Copy or export it "
            "again."
        ) from error
    yield from rows.documents(0)


class _Prefixed:
    """A stream with the bytes put back that were read from it."""

    closed = False

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int) -> bytes:
        taken, self._head = self._head[:size], self._head[size:]
        return taken + self._rest.read(size - len(taken))


def _add_rows(rows: RowTexts, batch: Any, name: str, as_bytes: Any, line: int) -> None:
    ids, urls = (_strings_in(batch, own) for own in _id_and_url_columns(batch.schema, name))
    values = batch[name].cast(as_bytes).to_pylist()
    for number, (value, id, url) in enumerate(zip(values, ids, urls, strict=False), line):
        rows.add(rows.encoded(value, number), number, id=id, url=url)


def _strings_in(batch: Any, name: str | None) -> Iterable[str]:
    if not name:
        return itertools.repeat("")
    column, _, inner = name.partition(".")
    cells = as_binary(batch[column].field(inner) if inner else batch[column]).to_pylist()
    return [(cell or b"").decode(errors="ignore") for cell in cells]


def _id_and_url_columns(schema: Any, text_name: str) -> Iterator[str | None]:
    """As in JSON, the URL may also be a field of the row's metadata."""
    structs = (one for one in schema if pa.types.is_struct(one.type))
    fields = [*schema, *(inner for one in structs for inner in one.flatten())]
    usable = [one.name for one in fields if not pa.types.is_nested(one.type)]
    for wanted in (ID_FIELDS, (*URL_FIELDS, *(f"{one}.url" for one in METADATA_FIELDS))):
        yield next((one for one in usable if one.lower() in wanted and one != text_name), None)


def _text_column(schema: Any, path: str, fields: Sequence[str]) -> tuple[str, Any]:
    """Returns the text column's name, and a binary type to read it as, in case it is not UTF-8."""
    types = {field.name: field.type for field in schema}
    try:
        name = field_among(types, fields)
    except UnreadableInput as fault:
        raise ShardmillError(
            f"{path} is not usable: {fault.detail}. Name the column as --text_field."
        ) from None
    listed = pa.types.is_list(types[name]) or pa.types.is_large_list(types[name])
    item = types[name].value_type if listed or pa.types.is_dictionary(types[name]) else types[name]
    if pa.types.is_nested(item) or not any(k in str(item) for k in ("string", "binary", "null")):
        raise ShardmillError(
            f"The column {name!r} of {path} holds {types[name]}, not text. Name "
            "another as --text_field."
        )
    return name, pa.large_list(pa.large_binary()) if listed else pa.large_binary()


def _size_of(group: Any, name: str) -> int:
    columns = map(group.column, range(group.num_columns))
    own = (c for c in columns if f"{c.path_in_schema}.".startswith(f"{name}."))
    return sum(column.total_uncompressed_size for column in own)
