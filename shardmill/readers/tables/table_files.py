"""Reads the tables that questions name."""

import csv
import errno
import io
import os
import posixpath
from collections.abc import Sequence
from typing import Any

from shardmill import decoding, files
from shardmill.errors import ShardmillError, quoted
from shardmill.features.tables.inputs import Fault, Table

MAX_TABLE_BYTES = 16 << 20
_SEPARATORS = ",;\t|"


def path_inside(root: str, name: str) -> str:
    """Refuses a name that leads out of the folder, by dots, a root or a link."""
    relative = posixpath.normpath(name.strip().replace("\\", "/"))
    path = files.join(root, relative)
    outside = relative.startswith(("/", "../")) or "://" in name or "\0" in name or relative == ".."
    if not (outside or files.is_remote(root)):
        outside = not os.path.realpath(path).startswith(os.path.join(os.path.realpath(root), ""))
    if outside:
        raise Fault(
            "table_outside_folder",
            f"its table {name!r} lies outside the data folder; give a path within --data_dir",
        )
    return path


def read_table(path: str, name: str, table_id: str, **dialect: Any) -> Table:
    """Without a `dialect`, the separator is the one that gives the widest regular table."""
    try:
        if files.size(path) is None:
            raise Fault("missing_table", f"its table {name!r} is not in the data folder")
        data = files.read_bytes(path, MAX_TABLE_BYTES + 1)
    except OSError as error:
        if error.errno not in (errno.ENAMETOOLONG, errno.ENOTDIR, errno.ELOOP):
            raise
        raise Fault("missing_table", f"its table {quoted(name)} cannot be a file") from None
    if len(data) > MAX_TABLE_BYTES:
        raise Fault("table_too_large", f"{name} is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
    try:
        text = decoding.decode(data, name)
        if text[:4].lower() == "sep=" and text[5:6] in ("\r", "\n"):  # Excel's hint.
            dialect, text = {"delimiter": text[4]}, text[5:]
        opening = text.lstrip().partition("\n")[0]
        others = [{"delimiter": other} for other in _SEPARATORS[1:] if other in opening]
        readings = [_rows(text, way) for way in ([dialect] if dialect else [{}, *others])]
    except (ShardmillError, csv.Error) as error:
        raise Fault(
            "unreadable_table", f"{name} cannot be read: {str(error).rstrip('.')}"
        ) from None
    lines, rows = max(readings, key=lambda reading: _merit(reading[1]))
    if not rows:
        raise Fault("unreadable_table", f"{name} is empty")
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
        raise Fault("unreadable_table", f"{name or table_id or 'its table'} has no columns")
    for number, row in enumerate(rows):
        if len(row) != len(header):
            place = f"line {lines[number]}" if lines else f"row {number}"
            raise Fault(
                "ragged_table",
                f"{name or table_id}, {place}, has {len(row)} cells, and its header {len(header)}",
            )
    return Table(table_id, header, rows, numeric)


def _rows(text: str, dialect: dict[str, Any]) -> tuple[list[int], list[list[str]]]:
    """Returns the rows that are not blank lines, and the line on which each ends."""
    reader = csv.reader(io.StringIO(text, newline=""), **dialect)
    found = [
        (reader.line_num, row)
        for row in reader
        if len(row) > 1 or "".join(row).strip() or row == [""]
    ]
    return [line for line, _ in found], [row for _, row in found]


def _merit(rows: Sequence[Sequence[str]]) -> tuple[bool, int]:
    width = len(rows[0]) if rows else 0
    return width > 1 and all(len(row) == width for row in rows), width
