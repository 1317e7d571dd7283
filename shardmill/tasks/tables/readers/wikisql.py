"""Reads WikiSQL, which has a question on each line and its tables in a separate file."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from shardmill import files
from shardmill.errors import BadInput, ShardmillError
from shardmill.readers.chunks import cut_text, repair_utf8, whole_lines
from shardmill.readers.json_objects import UnreadableInput, field, lines_of, parse_object
from shardmill.readers.text_files import TextFile
from shardmill.tasks.tables.features.inputs import Question, Table
from shardmill.tasks.tables.readers.grouping import GroupedFile, QuestionRow
from shardmill.tasks.tables.readers.table_files import MAX_TABLE_BYTES, regular_table


@dataclasses.dataclass(frozen=True)
class WikiSqlFile(GroupedFile):
    text: TextFile

    @property
    def _tag(self) -> str:
        return os.path.basename(self.file.path).partition(".")[0]

    def other_files(self) -> Iterator[str]:
        """Yields the tables' file, which is beside the questions or else in the data folder."""
        for folder in (os.path.dirname(self.file.path), self.root):
            names = (
                n for n in files.list_folder(folder) if n.startswith(f"{self._tag}.tables.jsonl")
            )
            if name := next(names, None):
                return iter([files.join(folder, name)])
        raise ShardmillError(
            f"{self.file.path} has WikiSQL's questions, but no {self._tag}.tables.jsonl lies "
            "beside it. Put its tables there."
        )

    def rows(self) -> Iterator[QuestionRow]:
        for index, (line, source) in enumerate(_lines(self.text)):
            try:
                row = parse_object(source)
            except UnreadableInput as fault:
                yield QuestionRow.unreadable(line, fault.reason, fault.detail)
                continue
            table, text = field(row, "table_id"), field(row, "question")
            if isinstance(text, str) and table is not None:
                fields = {"question": text, "sql": field(row, "sql")}
                yield QuestionRow(str(table), f"{self._tag}-{index}-0", 0, line, fields)
            else:
                yield QuestionRow.unreadable(
                    line, "missing_field", "it lacks its question or table_id"
                )

    def stored_tables(self) -> Iterator[tuple[str, str]]:
        (file,) = files.describe(list(self.other_files()), self.file.encoding)
        for line, source in _lines(TextFile.open(file)):
            try:
                yield str(field(parse_object(source), "id")), source
            except UnreadableInput as fault:
                raise ShardmillError(
                    f"{file.path}, line {line}: {fault.detail}. Mend or remove that table."
                ) from None

    def question(self, id: str, row: QuestionRow) -> Question:
        return Question(id, row.fields["question"], row.line, sql=row.fields["sql"])

    def table(self, name: str, stored: str | None) -> Table:
        if stored is None:
            raise BadInput(
                "missing_table", f"its table {name!r} is not in {self._tag}.tables.jsonl"
            )
        found = parse_object(stored)
        try:
            header, *rows = (_texts(row) for row in (found["header"], *found["rows"]))
            numeric = [kind == "real" for kind in found.get("types") or ()]
        except (KeyError, TypeError):
            raise BadInput(
                "unreadable_table", f"its table {name!r} lacks a header or rows"
            ) from None
        numeric += [False] * (len(header) - len(numeric))
        return regular_table(f"table_csv/{name}.csv", header, rows, name=name, numeric=numeric)


def _texts(row: Any) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _lines(text: TextFile) -> Iterator[tuple[int, str]]:
    for chunk in cut_text(text, whole_lines, limit=MAX_TABLE_BYTES):
        yield from lines_of(repair_utf8(chunk.data, chunk.line)[0], chunk.line)
