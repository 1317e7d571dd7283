"""Reads TabFact, whose JSON maps each table to its statements and their labels."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files
from shardmill.readers.preamble import preamble_size, without_closing_fence
from shardmill.tasks.tables.features.inputs import Answer, Question, Table
from shardmill.tasks.tables.readers.grouping import GroupedFile, QuestionRow
from shardmill.tasks.tables.readers.table_files import path_inside, read_table

TABLES = "data/all_csv"
STATEMENTS = tuple(f"collected_data/r{round}_training_all.json" for round in (1, 2))
_MAX_FILE_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class TabFactFile(GroupedFile):
    """A file of statements, or a list of the tables whose statements are in `STATEMENTS`."""

    def other_files(self) -> Iterator[str]:
        yield from super().other_files()
        yield from filter(files.exists, (files.join(self.root, name) for name in STATEMENTS))

    def rows(self) -> Iterator[QuestionRow]:
        text, listed = _read(self.file)
        collected = [listed] if isinstance(listed, dict) else self._collected()
        at, line = 0, 1
        for name in map(str, listed):
            found = max(at, text.find(json.dumps(name), at, at + (1 << 20)))
            at, line = found, line + text.count("\n", at, found)
            try:
                entries = [one[name] for one in collected if name in one]
                pairs = [pair for one in entries for pair in zip(one[0], one[1], strict=True)]
                if not entries or not all(isinstance(one[0], list) for one in entries):
                    raise ValueError
            except (KeyError, IndexError, TypeError, ValueError):
                yield QuestionRow.unreadable(
                    line, "missing_field", f"{name} lacks statements with labels"
                )
                continue
            for number, (statement, label) in enumerate(pairs):
                fields = {"statement": str(statement), "label": label}
                yield QuestionRow(f"{TABLES}/{name}", f"{name}_{number}-0", 0, line, fields)

    def _collected(self) -> list[Any]:
        paths = [files.join(self.root, name) for name in STATEMENTS]
        if not (present := list(filter(files.exists, paths))):
            raise ShardmillError(
                f"{self.file.path} only lists tables, and their statements are not at {paths[0]}. "
                "Pass TabFact's folder as --data_dir."
            )
        return [_read(file)[1] for file in files.describe(present, self.file.encoding)]

    def question(self, id: str, row: QuestionRow) -> Question:
        label = row.fields["label"]
        answer = None if label is None else Answer(label=int(label) if label in (0, 1) else label)
        return Question(id, row.fields["statement"], row.line, answer)

    def table(self, name: str, stored: str | None) -> Table:
        table_id = f"table_csv/{name.removeprefix(f'{TABLES}/')}"
        return read_table(
            path_inside(self.root, name), name, table_id, self.file.encoding, delimiter="#"
        )


def _read(file: InputFile) -> tuple[str, Any]:
    with text_files.unpacking(file) as stream:
        data = stream.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise ShardmillError(
            f"{file.path} is over the limit of {_MAX_FILE_BYTES >> 20} MiB. Divide it."
        )
    above = data.count(b"\n", 0, size := preamble_size(data))
    data = b"\n" * above + without_closing_fence(data[size:])
    try:
        text = text_encoding.decode(data, file.path, file.encoding)
        return text, json.loads(text)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "it is nested too deeply")
        raise ShardmillError(f"{file.path}, line {line}: {cause}. Mend the JSON.") from None
