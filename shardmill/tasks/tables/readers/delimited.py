"""Reads questions in the TSV formats of SQA and WikiTableQuestions."""

import ast
import bisect
import dataclasses
import functools
import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from shardmill.errors import BadInput, counted, quoted
from shardmill.readers.chunks import repair_utf8
from shardmill.readers.tabular.cells import is_empty
from shardmill.readers.tabular.columns import A, ColumnRequest, key_of
from shardmill.readers.tabular.delimited import DelimitedFile
from shardmill.tasks.tables.features.answer_text import normalize_all_wtq
from shardmill.tasks.tables.features.cell_styles import styled_number_in
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, Answer, Cell, Question, Table
from shardmill.tasks.tables.features.packed_rows import PackedRows
from shardmill.tasks.tables.readers.grouping import GroupedFile, QuestionRow
from shardmill.tasks.tables.readers.table_files import path_inside, read_table

_ANSWER_COLUMNS = (
    "answer_coordinates",
    "answer_text",
    "aggregation",
    "float_answer",
    "class_index",
    "aggregation_label",
    "aggregation_function",
)
_OPTIONAL = ("id", "annotator", "position", *_ANSWER_COLUMNS)
SQA_COLUMNS = ColumnRequest(
    {A: "question", "table": "table_file", **{name: name for name in _OPTIONAL}},
    optional=frozenset(_OPTIONAL),
    quoted_tsv=True,
    labelled=False,
)
WTQ_COLUMNS = ColumnRequest(
    {A: "utterance", "table": "context", "id": "id", "answers": "targetValue"},
    optional=frozenset({"answers"}),
    quoted_tsv=False,
    labelled=False,
)
_CELL = re.compile(r"[(\[]\s*(-?\d{1,9})\s*,\s*(-?\d{1,9})\s*[)\]]")
_AROUND_CELLS = re.compile(r"""[\s\[\](),;'"u]*""")
_PLAIN_TEXTS = re.compile(r"\['[^'\\\r\n\0]*+'(?:, '[^'\\\r\n\0]*+')*+\]")
_MAX_CACHED_CHARS = 1000
_WHOLE = re.compile(r"\d{1,9}(\.0*)?")
_ESCAPES = {"\\n": "\n", "\\p": "|", "\\\\": "\\"}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))


@dataclasses.dataclass(frozen=True)
class SqaFile(GroupedFile):
    source: DelimitedFile

    def rows(self) -> Iterator[QuestionRow]:
        """Yields each row. As in TAPAS's files, last fields like `aggregation` may be absent."""
        source = self.source
        places = source.places
        least = 1 + max(place for role, place in places.items() if role not in _ANSWER_COLUMNS[2:])
        before, header = None, {role: key_of(source.names[role]) for role in (A, "table")}
        for chunk in source.chunks():
            data, repairs = repair_utf8(chunk.data, chunk.line)
            fields = source.fields_in(data)
            texts, lines = fields.cells.strings(), (chunk.line + fields.lines).tolist()
            repaired: dict[int, list[str]] = {}
            for issue in repairs:
                repaired.setdefault(bisect.bisect(lines, issue.line) - 1, []).append(issue.reason)
            firsts = fields.firsts.tolist()
            for number, line in enumerate(lines):
                cells = texts[firsts[number] : firsts[number + 1]]
                found: dict[str, Any] = {
                    r: cells[at] for r, at in places.items() if at < len(cells)
                }
                if len(cells) < least or "".join(cells[source.width :]).strip():
                    # The fields before the question's free text are still in the right columns.
                    found = {role: text for role, text in found.items() if places[role] < places[A]}
                    detail = f"it has {counted(len(cells), 'field')}, not {source.width}"
                    found["fault"] = ["wrong_field_count", detail]
                elif key_of(found["table"]) == header["table"] and key_of(found[A]) == header[A]:
                    continue
                yield (before := _row(found | {"repairs": repaired.get(number, [])}, line, before))

    def table_names(self) -> Iterator[str]:
        """The driver waits for these, so it reads only their column."""
        place = self.source.places["table"]
        for chunk in self.source.chunks():
            fields = self.source.fields_in(repair_utf8(chunk.data, chunk.line)[0])
            names = fields.cells.select(fields.firsts[:-1][fields.widths > place] + place)
            yield from map(str.strip, names.strings())

    def question(self, id: str, row: QuestionRow) -> Question:
        cells, texts, aggregation, number, label, *other_names = [
            "" if cell and name != "answer_text" and is_empty(cell) else cell
            for name in _ANSWER_COLUMNS
            for cell in [row.fields.get(name, "").strip()]
        ]
        aggregation = next(filter(None, (aggregation, *other_names)), "")
        if _WHOLE.fullmatch(aggregation) and float(aggregation) < len(AGGREGATIONS):
            aggregation = AGGREGATIONS[int(float(aggregation))]
        if aggregation.upper() not in ("", *AGGREGATIONS):
            raise _invalid("aggregation", aggregation, f"one of {', '.join(AGGREGATIONS)}")
        value = styled_number_in(number) if number else None
        if number and value is None:
            raise _invalid("float_answer", number, "a number")
        if label and not _WHOLE.fullmatch(label):
            raise _invalid("class_index", label, "0 or 1")
        answer = Answer(
            _cached_cells_in(cells) if len(cells) <= _MAX_CACHED_CHARS else _cells_in(cells),
            _texts_in(texts),
            value,
            AGGREGATIONS.index(aggregation.upper() or "NONE"),
            int(float(label)) if label else None,
        )
        labelled = answer.cells or answer.texts or number or label
        return Question(id, row.fields[A], row.line, answer if labelled else None)

    def table(self, name: str, stored: str | None) -> Table:
        return read_table(path_inside(self.root, name), name, name, self.file.encoding)


@dataclasses.dataclass(frozen=True)
class WtqFile(SqaFile):
    """A WikiTableQuestions file. As in TAPAS, its cells lose their case, accents and notes."""

    def question(self, id: str, row: QuestionRow) -> Question:
        given = row.fields.get("answers", "").rstrip("\r")
        answer = Answer(texts=list(map(_unescaped, given.split("|")))) if given else None
        return Question(id, _unescaped(row.fields[A]), row.line, answer)

    def table(self, name: str, stored: str | None) -> Table:
        short = name.removeprefix("csv/").replace("-csv/", "-")
        table = read_table(
            path_inside(self.root, name),
            name,
            f"table_csv/{short}",
            self.file.encoding,
            escapechar="\\",
        )
        cells = itertools.chain.from_iterable(map(normalize_all_wtq, table.blocks_of_cells()))
        rows = map(list, zip(*[cells] * len(table.header), strict=True))
        is_large = isinstance(table.rows, PackedRows)
        return dataclasses.replace(table, rows=PackedRows.of(rows) if is_large else list(rows))


def _row(fields: dict[str, Any], line: int, before: QuestionRow | None) -> QuestionRow:
    """Parses a row. A faulty one stays in its conversation, so its neighbours are not linked."""
    name, annotator, given, table = (
        fields.pop(role, "").strip() for role in ("id", "annotator", "position", "table")
    )
    conversation = f"{name or f'line{line}'}-{annotator or 0}"
    if _WHOLE.fullmatch(given or "0"):
        position = int(float(given or 0))
    else:
        position = before.position + 1 if before and before.conversation == conversation else 0
        fields.setdefault("fault", ["invalid_position", f"its position is {quoted(given)}"])
    if not table:
        fields.setdefault("fault", ["missing_field", "it names no table"])
    return QuestionRow(table, conversation, position, line, fields)


def _cells_in(text: str) -> tuple[Cell, ...]:
    if not _AROUND_CELLS.fullmatch(_CELL.sub("", text)):
        raise _invalid("answer_coordinates", text, "a list such as ['(0, 1)', '(2, 1)']")
    return tuple((int(row), int(column)) for row, column in _CELL.findall(text))


_cached_cells_in = functools.lru_cache(1024)(_cells_in)  # Many answers are a whole column.


def _texts_in(text: str) -> list[str]:
    """Parses `answer_text`, which is a Python list literal or else a single answer."""
    if not (text.startswith("[") and text.endswith("]")):
        return [text] if text else []
    if _PLAIN_TEXTS.fullmatch(text):
        return text.split("'")[1::2]
    try:
        with warnings.catch_warnings(action="ignore"):
            items = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        items = None
    if not (isinstance(items, list) and all(isinstance(one, str | int | float) for one in items)):
        raise _invalid("answer_text", text, "a list such as ['Rome', 'Oslo']")
    return list(map(str, items))


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPES[found[0]], text)


def _invalid(column: str, text: str, wanted: str) -> BadInput:
    return BadInput("invalid_answer", f"its {column} is {quoted(text)}, not {wanted}")
