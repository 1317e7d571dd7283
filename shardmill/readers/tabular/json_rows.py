"""Rows of JSON Lines files, and of files that hold a JSON array of objects."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.jit import Bytes, Ints, compiled
from shardmill.readers.chunks import Chunk, cut_text, repair_utf8, whole_lines
from shardmill.readers.json_objects import (
    MAX_DEPTH,
    UnreadableInput,
    field,
    lines_of,
    parse_object,
)
from shardmill.readers.preamble import FENCES, preamble_size, without_closing_fence
from shardmill.readers.tabular.columns import (
    LABEL,
    ColumnRequest,
    HeaderMismatch,
    find_kept,
    key_of,
)
from shardmill.readers.tabular.rows import RowFile, Rows
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import Texts, as_array

_SAMPLE_ROWS = 1000
_OPENS_ARRAY = re.compile(rb"\s*\[(?=\s*[{\]])")
_OPENS_OBJECT = re.compile(rb'\s*\{\s*["}\']')
_OPENS_WRAPPED = re.compile(rb'\s*\{\s*"(data|rows|records|items|examples)"\s*:\s*\[\s*\{')
_OPENS_INDENTED = re.compile(rb"\s*\{\s*\n")
_NEWLINE, _SPACE, _QUOTE, _COMMA, _BACKSLASH, _OPEN, _CLOSE = b'\n ",\\[]'
_CURLY = ord("{") - _OPEN  # The bit by which braces differ from brackets.
# Numbers stay as they were written, however long.
_decode = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
).decode
_WORDS = {None: "", True: "true", False: "false"}


def is_json(head: bytes) -> bool:
    start = preamble_size(head)
    return bool(_OPENS_ARRAY.match(head, start) or _OPENS_OBJECT.match(head, start))


@dataclasses.dataclass(frozen=True)
class JsonFile(RowFile):
    """A file with one JSON object on each line or, if not `by_line`, objects that may span lines.

    The first `skip` bytes, if any, are the opening of an array, or comments above the objects.
    """

    text: TextFile
    by_line: bool
    skip: int
    line: int
    is_array: bool

    @classmethod
    def unnamed(cls, text: TextFile, head: bytes) -> Self:
        """Returns a file that gives the `sources` of its rows, but has no columns."""
        array = _OPENS_ARRAY.match(head, start := preamble_size(head))
        by_line = not (array or _OPENS_INDENTED.match(head, start))
        skip = array.end() if array else 0 if by_line else start
        return cls(text.file, {}, text, by_line, skip, 1 + head.count(b"\n", 0, skip), bool(array))

    @classmethod
    def open(cls, text: TextFile, head: bytes, wanted: ColumnRequest) -> Self:
        unnamed = cls.unnamed(text, head)
        keys = unnamed._first_keys()
        try:
            names = {role: keys[place] for role, place in wanted.find(keys).items()}
        except HeaderMismatch as mismatch:
            if _OPENS_WRAPPED.match(head, preamble_size(head)):
                raise ShardmillError(
                    f"{text.file.path} {mismatch.args[0]}. If its rows are inside {keys[0]!r}, "
                    "save that array alone."
                ) from None
            raise mismatch.error(text.file.path, keys) from None
        if LABEL in wanted.optional:  # A later row may have a label even if the first do not.
            names.setdefault(LABEL, wanted.names.get(LABEL, LABEL))
        return dataclasses.replace(unnamed, names=names, structured=wanted.structured_among(names))

    def keeping(self, names: Sequence[str]) -> Self:
        keys = self._first_keys()
        return self._also_reading(find_kept(names, keys, self.file.path), keys)

    @property
    def form(self) -> str:
        return "a JSON array" if self.is_array else "JSON Lines"

    def chunks(self) -> Iterator[Chunk]:
        if self.by_line:
            yield from cut_text(self.text, whole_lines)
            return
        rest, line = b"", self.line
        for chunk in cut_text(self.text, self._whole_values, self.skip, self.line):
            size = self._whole_values(chunk.data, chunk.line)
            rest, line = chunk.data[size:], chunk.line + chunk.data.count(b"\n", 0, size)
            if size:
                yield chunk
        if without_closing_fence(b"\n" + rest).strip() != (b"]" if self.is_array else b""):
            raise self._broken(line, "the file is cut short, or its brackets do not match")

    def parse(self, data: bytes, line: int) -> Rows:
        data, repaired = repair_utf8(data, line)
        cells: list[str] = []
        lines, numbers, dropped = [], [], []
        plain = {role: name for role, name in self.names.items() if role not in self.structured}
        objects: dict[str, list[Any]] = {role: [] for role in self.names if role not in plain}
        for number, (row_line, source) in enumerate(self.sources(data, line)):
            try:
                row = parse_object(source) if objects else {}
                cells += _cells(parse_object(source, _decode), plain) if plain else []
            except UnreadableInput as why:
                dropped.append(why.as_issue(row_line))
                continue
            lines.append(row_line)
            numbers.append(number)
            for role, values in objects.items():
                values.append(field(row, self.names[role]))
        texts, width = Texts.of(cells), len(plain)
        columns = {role: texts.select(slice(n, None, width)) for n, role in enumerate(plain)}
        places = np.array(lines, np.int64), np.array(numbers, np.int64)
        return Rows(columns, *places, dropped, repaired, objects)

    def sources(self, data: bytes, line: int) -> Iterator[tuple[int, str]]:
        """Yields the line and the text of each row."""
        if self.by_line:
            return lines_of(data, line)
        array = as_array(data)
        starts, ends, _, _ = _find_values(array)
        lines = line + np.searchsorted(np.flatnonzero(array == _NEWLINE), starts)
        found = zip(lines.tolist(), Texts(array, starts, ends).strings(), strict=True)
        return (pair for pair in found if pair[1] not in FENCES)

    def _whole_values(self, data: bytes, line: int) -> int:
        _, _, size, fault = _find_values(as_array(data))
        if fault >= 0:
            cause = (
                "a string is not closed"
                if data[fault] == _NEWLINE
                else f"values are nested over {MAX_DEPTH} deep"
            )
            raise self._broken(line + data.count(b"\n", 0, fault), cause)
        return size

    def _broken(self, line: int, cause: str) -> ShardmillError:
        return ShardmillError(
            f"{self.file.path}, line {line}: {cause}, so the rows from there on cannot be told "
            "apart. Mend the JSON, or export it again."
        )

    def _first_keys(self) -> list[str]:
        keys: dict[str, str] = {}
        fault = "it has no rows"
        for chunk in self.chunks():
            sources = self.sources(repair_utf8(chunk.data, chunk.line)[0], chunk.line)
            for _, (line, source) in zip(range(_SAMPLE_ROWS), sources, strict=False):
                try:
                    row = parse_object(source, _decode)
                except UnreadableInput as why:
                    fault = f"at line {line}, {why.detail}"
                    continue
                keys |= {key_of(key): key for key in row if key_of(key) not in keys}
            if keys:
                return list(keys.values())
            if not chunk.data.isspace():
                break
        raise ShardmillError(
            f"{self.file.path} is not usable: {fault}. Give an object for each row."
        )


def _cells(row: Mapping[str, Any], names: Mapping[str, str]) -> list[str]:
    cells = []
    for role, name in names.items():
        value = row.get(name)
        if not isinstance(value, str):
            value = _unusual_cell(row, name, required=role != LABEL)
        cells.append(value)
    return cells


def _unusual_cell(row: Mapping[str, Any], name: str, required: bool) -> str:
    """Returns a cell's text when its value is not a string, or its key is spelled differently."""
    keys = [name] if name in row else [key for key in row if key_of(key) == key_of(name)]
    if not keys and required:
        raise UnreadableInput("missing_field", f"it has no {name!r}")
    value = row[keys[0]] if keys else None
    if isinstance(value, list | dict):
        hint = "; for several labels, pass --multi_label" * (not required)
        if isinstance(value, dict):
            hint = "; from pandas, export with orient='records'" * ("0" in value)
        raise UnreadableInput(
            "nested_field", f"its {name!r} is a list or an object, not one value{hint}"
        )
    return value if isinstance(value, str) else _WORDS[value]


@compiled
def _find_values(data: Bytes) -> tuple[Ints, Ints, int, int]:
    """Finds consecutive JSON values, up to an incomplete one or the end of their array.

    Returns their starts and ends, the number of bytes consumed, and the offset of any syntax error,
    or -1.
    """
    starts, ends = np.empty(len(data) // 2 + 1, np.int64), np.empty(len(data) // 2 + 1, np.int64)
    at = count = depth = size = 0
    start = fault = -1
    while at < len(data) and fault < 0:
        byte = data[np.uint64(at)]
        gap, closes = byte <= _SPACE or byte == _COMMA, byte & ~_CURLY == _CLOSE
        if depth == 0 and (gap or closes):
            if start >= 0:  # The end of a value that has no brackets.
                starts[count], ends[count], start, count = start, at, -1, count + 1
            size = at + gap
            if closes:
                break
        elif start < 0:
            start = at
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[np.uint64(at)] != _QUOTE and fault < 0:
                fault = at if data[np.uint64(at)] == _NEWLINE else -1
                at += 1 + (data[np.uint64(at)] == _BACKSLASH)
        elif byte & ~_CURLY == _OPEN:
            depth += 1
            fault = at if depth > MAX_DEPTH else -1
        elif closes:
            depth -= 1
            if depth == 0:
                starts[count], ends[count], start, count = start, at + 1, -1, count + 1
                size = at + 1
        at += 1
    return starts[:count], ends[:count], size, fault
