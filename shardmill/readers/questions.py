"""What files of questions have in common: JSON objects, each on a line or nested at any depth."""

import abc
import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

from shardmill.errors import ShardmillError, listing
from shardmill.files import InputFile
from shardmill.readers.chunks import Chunk, ChunkedFile, Remark, cut_text, mended, whole_lines
from shardmill.readers.json_objects import (
    MAX_OBJECT_BYTES,
    NestedObjects,
    Unreadable,
    field,
    objects_by_line,
)
from shardmill.readers.text_files import TextFile

Input = TypeVar("Input")

_OPENS_JSON = re.compile(rb"\s*[\[{]")
_OPENS_LINES = re.compile(rb'\s*\{[ \t]*["\']')
_OUTER_KEY = re.compile(rb'"(data|paragraphs)"\s*:\s*\[', re.IGNORECASE)
_GOES_ON = re.compile(rb"\s*[^\n]*[,\[{:][ \t\r]*\n\s*[^\s{]")
_SAMPLED_OBJECTS = 100


@dataclasses.dataclass
class Questions(Generic[Input]):
    """A chunk's questions. Each of the `dropped` is one that could not be read."""

    inputs: list[Input]
    dropped: list[Remark]
    repaired: list[Remark]


@dataclasses.dataclass(frozen=True)
class QuestionFile(ChunkedFile[Questions[Input]]):
    """`nested` is None for a file with an object on each line."""

    text: TextFile | None
    nested: NestedObjects | None

    _keys: ClassVar[tuple[str, ...]]
    """An object with one of these keys holds questions."""
    _expected: ClassVar[str]

    @classmethod
    def _layout(cls, file: InputFile) -> tuple[TextFile, NestedObjects | None, bytes]:
        """Also returns the start of the text."""
        text = TextFile.open(file)
        head = next(text.blocks(), b"")
        if not _OPENS_JSON.match(head):
            state = "does not start as JSON does" if head.strip() else "is empty"
            raise ShardmillError(f"{file.path}, line 1: the file {state}. {cls._expected}.")
        lines = _OPENS_LINES.match(head) and not (_OUTER_KEY.search(head) or _GOES_ON.match(head))
        return text, None if lines else NestedObjects(text, cls._keys), head

    def chunks(self) -> Iterator[Chunk]:
        assert self.text
        if self.nested:
            return self.nested.chunks()
        return cut_text(self.text, whole_lines, limit=MAX_OBJECT_BYTES)

    def parse(self, data: bytes, line: int) -> Questions[Input]:
        data, repaired = mended(data, line)
        found: Questions[Input] = Questions([], [], repaired)
        for number, source in self._objects(data, line, found.dropped):
            try:
                self._read(source, number, found)
            except Unreadable as fault:
                found.dropped.append(Remark(fault.args[0], number, *fault.args[1:]))
        return found

    def _objects(
        self, data: bytes, line: int, dropped: list[Remark]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        return (
            self.nested.parse(data, line) if self.nested else objects_by_line(data, line, dropped)
        )

    @abc.abstractmethod
    def _read(self, source: Mapping[str, Any], line: int, found: Questions[Input]) -> None:
        """Adds the questions of one object, or raises `Unreadable`."""

    def _require(self, *alternatives: tuple[str, ...]) -> None:
        """Refuses a file whose first objects all lack a key out of one of the `alternatives`."""
        faults: list[Remark] = []
        lacks: list[str] = []
        for chunk in self.chunks():
            objects = self._objects(mended(chunk.data, chunk.line)[0], chunk.line, faults)
            for _, (line, source) in zip(range(_SAMPLED_OBJECTS), objects, strict=False):
                lacking = [ks for ks in alternatives if all(field(source, k) is None for k in ks)]
                if not lacking:
                    return
                lacks.append(f"line {line} has no {lacking[0][0]!r}, only {listing(source, 8)}")
            if not chunk.data.isspace():
                break
        unread = (f"at line {fault.line}, {fault.detail}" for fault in faults)
        cause = next(iter([*lacks, *unread]), "it has no questions")
        raise ShardmillError(f"{self.file.path} is not usable: {cause}. {self._expected}.")


def text_of(value: Any) -> str | None:
    """A number stands for its digits, as when a spreadsheet has read a year or an id."""
    if isinstance(value, str):
        return value
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else None


def list_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def number_of(value: Any) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"\s*-?\d{1,18}\s*", value):
        return int(value)
    whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if whole and abs(value) < 2**62 else None


def truth_of(value: Any) -> bool | None:
    if isinstance(value, str):
        return {"true": True, "1": True, "false": False, "0": False}.get(value.strip().lower())
    return bool(value) if isinstance(value, int | float) else None
