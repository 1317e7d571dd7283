"""Writes predictions as JSON Lines, CSV or Parquet."""

import csv
import io
import json
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

from shardmill.errors import ShardmillError
from shardmill.training.engines.base import NOT_FINITE

Row = Mapping[str, Any]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_ROW_GROUP_BYTES = 16 << 20


def write_predictions(rows: Iterable[Row], stream: BinaryIO, format: str, example: Row) -> None:
    """`example` shows the types of any values that may be absent or empty in all of the rows."""
    if format == "jsonl":
        for row in rows:
            stream.write(json_line(row))
        return
    with tempfile.TemporaryFile() as spool:  # The columns are known only after the last row.
        count = 0
        for batch in _in_batches(rows):
            pickle.dump(batch, spool)  # JSON would lose the types of a Parquet file's columns.
            count += 1

        def batches() -> Iterator[list[Row]]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        if format == "csv":
            _write_csv(batches, stream)
        else:
            _write_parquet(batches, stream, example)


def _in_batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(json_line(row))) >= _ROW_GROUP_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _as_text(value: Any) -> str:
    return value.hex() if isinstance(value, bytes) else str(value)


def json_line(value: Row) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:
        raise ShardmillError(NOT_FINITE) from None
    return f"{text}\n".encode(errors="backslashreplace")


def as_text_cell(text: str) -> str:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _write_csv(batches: Callable[[], Iterator[list[Row]]], stream: BinaryIO) -> None:
    names = {name: None for batch in batches() for row in batch for name, _ in _cells(row)}
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(as_text_cell, names))
    for batch in batches():
        writer.writerows(map(dict(_cells(row)).get, names) for row in batch)
        stream.write(text.getvalue().encode(errors="replace"))
        text.truncate(text.seek(0))


def _cells(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An object gets a column for each key, such as `probabilities.good`. A list is JSON."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield prefix + name, json.dumps(value, ensure_ascii=False, default=_as_text)
        elif isinstance(value, bytes):
            yield prefix + name, value.hex()
        else:
            yield prefix + name, as_text_cell(value) if isinstance(value, str) else value


def _write_parquet(
    batches: Callable[[], Iterator[list[Row]]], stream: BinaryIO, example: Row
) -> None:
    import pyarrow as pa  # It is slow to import.
    from pyarrow import parquet

    try:
        found = [pa.schema(pa.infer_type(batch)) for batch in batches()] or [pa.schema([])]
        fields = {one.name: one for one in pa.unify_schemas(found, promote_options="permissive")}
        schema = pa.schema((fields | {one.name: one for one in pa.infer_type([example])}).values())
        with parquet.ParquetWriter(stream, schema, compression="zstd") as writer:
            for batch in batches():
                writer.write_table(pa.Table.from_pylist(batch, schema))
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise ShardmillError(
            f"A column that the predictions repeat does not fit one Parquet type: {error}. Pass "
            "--output_format=jsonl."
        ) from None
