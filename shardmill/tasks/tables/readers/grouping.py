"""Reads files whose questions refer to tables by name, and groups the questions by table."""

import abc
import contextlib
import dataclasses
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from shardmill import files
from shardmill.errors import BadInput
from shardmill.readers.chunks import Chunk, ChunkedFile
from shardmill.readers.json_objects import parse_json
from shardmill.tasks.tables.features.inputs import Answer, Conversation, Question, Table
from shardmill.tasks.tables.readers.table_files import path_inside

_CHUNK_QUESTIONS, _CHUNK_TABLES, _CHUNK_BYTES = 1024, 64, 4 << 20
_MAX_QUESTIONS = 8192  # Only a table with more is read by several chunks.
_FILL_IN_TABLES = """
    UPDATE questions SET name = known.name FROM (
        SELECT conversation, min(name) AS name FROM questions WHERE name != '""'
        GROUP BY conversation
    ) AS known WHERE questions.name = '""' AND questions.conversation = known.conversation
"""
"""Gives a row whose table name could not be read the table of the rest of its conversation."""
_IN_ORDER = """
    SELECT name, conversation, position, line, fields FROM (
        SELECT *, rowid AS number, min(rowid) OVER (PARTITION BY name) AS first_use,
            min(rowid) OVER (PARTITION BY name, conversation) AS opening
        FROM questions
    ) ORDER BY first_use, opening, position, number
"""


class QuestionRow(NamedTuple):
    """A question's raw fields. If it could not be read, `fields` has a `fault`."""

    table: str
    conversation: str
    position: int
    line: int
    fields: dict[str, Any]

    @classmethod
    def unreadable(cls, line: int, reason: str, detail: str) -> "QuestionRow":
        return cls("", f"line{line}-0", 0, line, {"fault": [reason, detail]})


@dataclasses.dataclass(frozen=True)
class GroupedFile(ChunkedFile[list[Conversation]]):
    """A file of questions whose tables are found under `root`."""

    root: str

    @abc.abstractmethod
    def rows(self) -> Iterator[QuestionRow]: ...

    @abc.abstractmethod
    def question(self, id: str, row: QuestionRow) -> Question:
        """Returns the question in a row, or raises `BadInput`."""

    @abc.abstractmethod
    def table(self, name: str, stored: str | None) -> Table:
        """Reads a table, from its `stored_tables` source if it has one. May raise `BadInput`."""

    def stored_tables(self) -> Iterable[tuple[str, str]]:
        """Yields the name and the source of the tables that have no files of their own."""
        return ()

    def table_names(self) -> Iterable[str]:
        """Yields at least the names that the `rows` have."""
        return (row.table for row in self.rows())

    def other_files(self) -> Iterator[str]:
        """Yields the paths of the files that the questions need, as far as those exist."""
        for name in dict.fromkeys(self.table_names()):
            path, size = self._file_of(name)
            if size is not None:
                yield path

    def _file_of(self, name: str) -> tuple[str, int | None]:
        """Returns the path of a table's file, and its size if it exists."""
        with contextlib.suppress(BadInput, OSError):
            return (path := path_inside(self.root, name)), files.size(path) if name else None
        return "", None

    def chunks(self) -> Iterator[Chunk]:
        """Yields questions grouped by table. SQLite sorts them on disk, to keep memory bounded."""
        with contextlib.closing(sqlite3.connect("")) as base:
            base.execute("CREATE TABLE questions (name, conversation, position, line, fields)")
            base.execute("CREATE TABLE tables (name PRIMARY KEY, source)")
            rows = (
                (json.dumps(table), json.dumps(conversation), position, line, json.dumps(fields))
                for table, conversation, position, line, fields in self.rows()
            )
            base.executemany("INSERT INTO questions VALUES (?, ?, ?, ?, ?)", rows)
            base.execute(_FILL_IN_TABLES)
            stored = ((json.dumps(name), source) for name, source in self.stored_tables())
            base.executemany("INSERT OR IGNORE INTO tables VALUES (?, ?)", stored)
            lines, questions, size = list[str](), 0, 0
            for name, own in _by_table(base.execute(_IN_ORDER)):
                source = base.execute("SELECT source FROM tables WHERE name = ?", [name]).fetchone()
                lines.append(f"[{json.dumps(source and source[0])}, [{', '.join(own)}]]\n")
                questions, size = questions + len(own), size + len(lines[-1])
                size += 0 if source else self._file_of(json.loads(name))[1] or 0
                if (
                    questions >= _CHUNK_QUESTIONS
                    or len(lines) >= _CHUNK_TABLES
                    or size >= _CHUNK_BYTES
                ):
                    yield Chunk("".join(lines).encode(), 0, None)
                    lines, questions, size = [], 0, 0
            if lines:
                yield Chunk("".join(lines).encode(), 0, None)

    def parse(self, data: bytes, line: int) -> list[Conversation]:
        conversations = []
        for stored, found in map(parse_json, data.decode().splitlines()):
            rows = [QuestionRow(*row) for row in found]
            try:
                table: Table | BadInput = self.table(rows[0].table, stored)
            except BadInput as fault:
                table = fault
            for name, own in itertools.groupby(rows, lambda row: row.conversation):
                conversations.append(Conversation(name, table, list(self._questions(own))))
        return conversations

    def _questions(self, rows: Iterable[QuestionRow]) -> Iterator[Question]:
        for before, row in itertools.pairwise([None, *rows]):
            assert row
            id = f"{row.conversation}_{row.position}"
            try:
                if "fault" in row.fields:
                    raise BadInput(*row.fields["fault"])
                if before and before.position == row.position and "fault" not in before.fields:
                    raise BadInput(
                        "repeated_id",
                        f"line {before.line} has the same id and position; number a "
                        "conversation's questions in a column named position",
                    )
                question = self.question(id, row)
                if not question.text.strip():
                    raise BadInput("missing_field", "its question is empty")
                repairs = row.fields.get("repairs")
                yield replace(question, repairs=repairs) if repairs else question
            except BadInput as fault:
                yield Question(id, "", row.line, Answer(valid=False), fault=fault)


def _by_table(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[str, list[str]]]:
    """Yields each table's name and rows as JSON, splitting a large group between conversations."""
    for name, of_table in itertools.groupby(rows, lambda row: row[0]):
        gathered: list[str] = []
        for _, conversation in itertools.groupby(of_table, lambda row: row[1]):
            if len(gathered) >= _MAX_QUESTIONS:
                yield name, gathered
                gathered = []
            gathered += itertools.starmap("[{}, {}, {}, {}, {}]".format, conversation)
        yield name, gathered
