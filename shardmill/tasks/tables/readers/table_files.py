"""Reads the tables that questions name."""

import array
import csv
import dataclasses
import errno
import io
import itertools
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill import files, text_encoding
from shardmill.errors import BadInput, ShardmillError, quoted
from shardmill.readers.tabular.separators import SEPARATORS, SeparatedRows, rank_separators
from shardmill.tasks.tables.features.inputs import Table
from shardmill.tasks.tables.features.packed_rows import PackedRows
from shardmill.tasks.tables.readers.table_text import as_plain_csv, with_doubled_quotes

MAX_TABLE_BYTES = 16 << 20
_PACKED_FROM = 1 << 20  # The rows of a table with this many characters are packed.
_LOST = "\N{REPLACEMENT CHARACTER}"


def path_inside(root: str, name: str) -> str:
    """Returns the path of `name` under `root`, or raises if `..`, `/` or a link leads outside."""
    relative = posixpath.normpath(name.strip().replace("\\", "/"))
    path = files.join(root, relative)
    outside = relative.startswith(("/", "../")) or "://" in name or "\0" in name or relative == ".."
    steps = itertools.accumulate(relative.split("/"), "{}/{}".format, initial=root)
    next(steps)  # The root itself may be a link.
    if not (outside or files.is_remote(root)) and any(map(os.path.islink, steps)):
        outside = not os.path.realpath(path).startswith(os.path.join(os.path.realpath(root), ""))
    if outside:
        raise BadInput(
            "table_outside_folder",
            f"its table {name!r} lies outside the data folder; give a path within --data_dir",
        )
    return path


def read_table(
    path: str, name: str, table_id: str, encoding: str | None = None, **dialect: Any
) -> Table:
    """Reads a CSV table. Without a `dialect`, it picks the separator that gives even rows."""
    try:
        if (size := files.size(path)) is None:
            raise BadInput("missing_table", f"its table {name!r} is not in the data folder")
        data = files.read_bytes(path, min(size, MAX_TABLE_BYTES) + 1)  # It allocates that much.
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP):
            raise
        raise BadInput("missing_table", f"its table {quoted(name)} cannot be a file") from None
    if len(data) > MAX_TABLE_BYTES:
        raise BadInput(
            "table_too_large", f"{name} is over the limit of {MAX_TABLE_BYTES >> 20} MiB"
        )
    try:
        lines, rows = _parse(_decode(data, name, encoding), dialect)
    except (ShardmillError, csv.Error) as error:
        raise BadInput(
            "unreadable_table", f"{name} cannot be read: {str(error).rstrip('.')}"
        ) from None
    if not rows:
        raise BadInput("unreadable_table", f"{name} is empty")
    return regular_table(table_id, rows[0], rows[1:], lines[1:], name)


def regular_table(
    table_id: str,
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    lines: Sequence[int] = (),
    name: str = "",
    numeric: Sequence[bool] = (),
) -> Table:
    if not header:
        raise BadInput("unreadable_table", f"{name or table_id or 'its table'} has no columns")
    wanted = len(header)
    for number, width in enumerate(map(len, rows)):
        if width != wanted:
            place = f"line {lines[number]}" if lines else f"row {number}"
            raise BadInput(
                "ragged_table",
                f"{name or table_id}, {place}, is {width} wide, and its header {len(header)}",
            )
    return Table(table_id, header, rows, numeric)


@dataclasses.dataclass(frozen=True)
class _ParsedTable(SeparatedRows):
    """The rows that are not blank lines, the line on which each ends, and whether quotes close."""

    lines: Sequence[int]
    closed: bool


def _decode(data: bytes, name: str, encoding: str | None) -> str:
    text = text_encoding.decode(data, name, encoding)
    if _LOST in text and _LOST.encode() not in data:
        line = text.count("\n", 0, text.index(_LOST)) + 1
        raise ShardmillError(
            f"line {line} is in an unknown encoding; name it as --encoding, or save the table as "
            "UTF-8"
        )
    return text


def _parse(text: str, dialect: dict[str, Any]) -> tuple[Sequence[int], Sequence[list[str]]]:
    if text[:4].lower() == "sep=" and text[5:6] in ("\r", "\n"):  # Excel's hint.
        best = _read_own(as_plain_csv(text[5:]), text[4])
    else:
        best = (
            _read(text, dialect) if dialect else _read_with_likeliest_separator(as_plain_csv(text))
        )
    if not best.closed:
        line = [0, *best.lines][-2] + 1
        raise ShardmillError(f"a quote on or after line {line} is never closed")
    return best.lines, best.rows


def _read_with_likeliest_separator(text: str) -> _ParsedTable:
    """Parses with the separator that splits the header and gives the most even rows.

    It raises if more than one separator fits every row.
    """
    opening = text.lstrip().partition("\n")[0]
    tried = {one: _read_own(text, one) for one in SEPARATORS if one in f"{opening},"}
    ranked = rank_separators((t for t in tried.values() if t.rows and len(t.rows[0]) > 1), 1)
    if len(fitting := [table.separator for table in ranked if table.regularity == 1]) > 1:
        raise ShardmillError(
            f"{' and '.join(map(repr, sorted(fitting)))} each part it evenly; name its "
            f"separator in a first line, such as sep={fitting[0]}"
        )
    return ranked[0] if ranked else tried[","]


def _read_own(text: str, separator: str) -> _ParsedTable:
    return _read(with_doubled_quotes(text, separator), {"delimiter": separator})


def _read(text: str, dialect: dict[str, Any]) -> _ParsedTable:
    """Parses CSV text, with a blank line appended to detect an unclosed quote that swallows it."""
    source = io.TextIOWrapper(io.BytesIO(text.encode(errors="ignore")), "utf-8", newline="")
    reader = csv.reader(itertools.chain(source, ["\n"]), **dialect)
    lines, row, filled = array.array("i"), list[str](), 1

    def without_blank_lines() -> Iterator[list[str]]:
        nonlocal row, filled
        for row in reader:
            if len(row) > 1 or "".join(row).strip() or row == [""]:
                lines.append(reader.line_num)
                filled = len(lines) if any(row) else filled
                yield row

    try:
        found = without_blank_lines()
        rows: Sequence[list[str]] = (
            PackedRows.of(found) if len(text) >= _PACKED_FROM else list(found)
        )
    except csv.Error as error:
        raise ShardmillError(
            f"line {reader.line_num}: {error}; shorten the cell, or close its quote"
        ) from None
    if rows and len(rows[0]) > 1:
        rows = rows[:filled]  # Spreadsheets leave empty rows at the end.
    return _ParsedTable(reader.dialect.delimiter, rows, lines, closed=not row)
