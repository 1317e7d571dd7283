"""Reads TAPAS's `Interaction` records, from TFRecord files or in protobuf text format."""

import dataclasses
import io
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from shardmill.errors import BadInput, ShardmillError
from shardmill.readers import frames, text_files
from shardmill.readers.chunks import Chunk, ChunkedFile, cut_text, repair_utf8, whole_lines
from shardmill.readers.json_objects import lines_of
from shardmill.readers.text_files import TextFile
from shardmill.tasks.tables.features.inputs import Answer, Conversation, Question, Table
from shardmill.tasks.tables.readers.protos import interaction_type
from shardmill.tasks.tables.readers.table_files import MAX_TABLE_BYTES, regular_table

_COMMENTS = rb"(?:\s*+#[^\n]*+)*+\s*+"
OPENS_TEXT = re.compile(_COMMENTS + rb"""(id\s*:\s*["']|(table|questions)\s*:?\s*[{<])""")
_TABLE = re.compile(rb"\btable\s*+:?\s*+[{<]")
_CHUNK_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class BinaryInteractions(ChunkedFile[list[Conversation]]):
    """A TFRecord file of interactions. Record numbers serve as line numbers."""

    def chunks(self) -> Iterator[Chunk]:
        gathered, size, first = [], 0, 1
        with text_files.unpacking(self.file) as stream:
            try:
                for message in frames.messages_in(stream, MAX_TABLE_BYTES):
                    gathered.append(frames.framed(message))
                    if (size := size + len(gathered[-1])) >= _CHUNK_BYTES:
                        yield Chunk(b"".join(gathered), first, None)
                        gathered, size, first = [], 0, first + len(gathered)
            except frames.DamagedFrame as fault:
                raise ShardmillError(
                    f"{self.file.path}, record {first + len(gathered)}: {fault}. Copy or write the "
                    "file again."
                ) from None
        if gathered:
            yield Chunk(b"".join(gathered), first, None)

    def parse(self, data: bytes, line: int) -> list[Conversation]:
        return _conversations(enumerate(frames.messages_in(io.BytesIO(data)), line), self.file.name)


@dataclasses.dataclass(frozen=True)
class TextInteractions(ChunkedFile[list[Conversation]]):
    """A text file with one interaction on each line or, if not `by_line`, one in the whole file."""

    text: TextFile
    by_line: bool

    @classmethod
    def open(cls, text: TextFile, head: bytes) -> "TextInteractions":
        lines = (line for line in map(bytes.strip, head.splitlines()) if line[:1] not in b"#")
        whole = [bool(_TABLE.search(line)) and b"columns" in line for line in lines]
        return cls(text.file, text, by_line=len(whole) < 2 or whole[0] or sum(whole) > 1)

    def chunks(self) -> Iterator[Chunk]:
        return cut_text(
            self.text, whole_lines if self.by_line else lambda *_: 0, limit=MAX_TABLE_BYTES
        )

    def parse(self, data: bytes, line: int) -> list[Conversation]:
        data, _ = repair_utf8(data, line)
        sources = lines_of(data, line) if self.by_line else [(line, data.decode())]
        wanted = (
            (n, text) for n, text in sources if not (self.by_line and text.lstrip()[0] == "#")
        )
        return _conversations(wanted, self.file.name)


def _conversations(sources: Iterator[tuple[int, Any]], file: str) -> list[Conversation]:
    """Parses interactions. Equal tables share one object, so that each is tokenized once."""
    conversations, tables = [], dict[bytes, Table | BadInput]()
    for line, source in sources:
        message, name = interaction_type()(), f"{file}:{line}-0"
        try:
            if isinstance(source, bytes):
                message.ParseFromString(source)
            else:
                text_format.Parse(source, message, allow_unknown_extension=True)
        except (DecodeError, text_format.ParseError, RecursionError, ValueError) as error:
            fault = BadInput("invalid_interaction", f"it is no Interaction ({str(error)[:100]})")
            broken = Question(f"{name}_0", "", line, Answer(valid=False), fault=fault)
            conversations.append(Conversation(name, fault, [broken]))
            continue
        if (key := message.table.SerializeToString()) not in tables:
            tables[key] = _table(message.table, name)
        name = _text(message.id) or name
        questions = [_question(one, f"{name}_{n}", line) for n, one in enumerate(message.questions)]
        none = Question(
            f"{name}_0", "", line, fault=BadInput("missing_field", "it has no question")
        )
        conversations.append(Conversation(name, tables[key], questions or [none]))
    return conversations


def _table(table: Any, name: str) -> Table | BadInput:
    header = [_text(cell.text) for cell in table.columns]
    rows = [[_text(cell.text) for cell in row.cells] for row in table.rows]
    try:
        return regular_table(_text(table.table_id) or name, header, rows)
    except BadInput as fault:
        return fault


def _question(question: Any, id: str, line: int) -> Question:
    given = question.answer
    answer = Answer(
        [(cell.row_index, cell.column_index) for cell in given.answer_coordinates],
        list(map(_text, given.answer_texts)),
        given.float_value if given.HasField("float_value") else None,
        given.aggregation_function,
        given.class_index if given.HasField("class_index") else None,
        given.is_valid,
    )
    text = _text(question.original_text or question.text)
    return Question(_text(question.id) or id, text, line, answer if given.ListFields() else None)


def _text(value: str | bytes) -> str:
    """Returns a string field as text. Protobuf gives bytes for one that is not valid UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="ignore")
