"""Files of questions or stories: JSON objects, each on a line or nested at any depth."""

import abc
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from shardmill.errors import ShardmillError, quoted_list
from shardmill.files import InputFile
from shardmill.readers.chunks import (
    Chunk,
    ChunkedFile,
    Input,
    Inputs,
    LineIssue,
    cut_text,
    repair_utf8,
    whole_lines,
)
from shardmill.readers.json_objects import (
    MAX_OBJECT_BYTES,
    NestedObjects,
    UnreadableInput,
    field,
    objects_by_line,
    parse_json,
)
from shardmill.readers.preamble import preamble_size
from shardmill.readers.text_files import TextFile

_OPENS_JSON = re.compile(rb"\s*[\[{]")
_OPENS_LINES = re.compile(rb'\s*\{[ \t]*["\']')
_OUTER_KEY = re.compile(rb'"(data|paragraphs)"\s*:\s*\[', re.IGNORECASE)
_MULTILINE_OBJECT = re.compile(rb"\s*[^\n]*[,\[{:][ \t\r]*\n\s*[^\s{]")
_SAMPLED_OBJECTS = 100


@dataclasses.dataclass(frozen=True)
class ObjectFile(ChunkedFile[Inputs[Input]]):
    """A file of JSON objects. `nested` is None if it has one object on each line."""

    text: TextFile | None
    nested: NestedObjects | None
    kept: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)

    _keys: ClassVar[tuple[str, ...]]
    """An object with one of these keys holds inputs."""
    _needed: ClassVar[tuple[tuple[str, ...], ...]]
    """A usable object has at least one key from each of these groups."""
    _holds: ClassVar[str]
    _advice: ClassVar[str]

    @classmethod
    def open(cls, file: InputFile) -> Self:
        text, nested, _ = cls._layout(file)
        return cls(file, text, nested)._checked()

    @classmethod
    def _layout(cls, file: InputFile) -> tuple[TextFile, NestedObjects | None, bytes]:
        """Returns the text file, its `NestedObjects` unless it is JSON Lines, and its start."""
        text = TextFile.open(file)
        head = next(text.blocks(), b"")
        preamble, head = head[: (size := preamble_size(head))], head[size:]
        if not _OPENS_JSON.match(head):
            state = "does not start as JSON does" if head.strip() else "is empty"
            raise ShardmillError(f"{file.path}, line 1: the file {state}. {cls._advice}.")
        lines = _OPENS_LINES.match(head) and not (
            _OUTER_KEY.search(head) or _MULTILINE_OBJECT.match(head)
        )
        return text, None if lines else NestedObjects(text, cls._keys, preamble), head

    def keeping(self, names: Sequence[str]) -> Self:
        keeping, first = dataclasses.replace(self, kept=tuple(names)), next(self.chunks())
        values = keeping.parse(first.data, first.line).kept
        if absent := [name for name in names if all(own[name] is None for own in values)]:
            raise ShardmillError(
                f"The first objects of {self.file.path} have no {quoted_list(absent)}. Check the "
                "file, and the names given."
            )
        return keeping

    def chunks(self) -> Iterator[Chunk]:
        assert self.text
        if self.nested:
            return self.nested.chunks()
        return cut_text(self.text, whole_lines, limit=MAX_OBJECT_BYTES)

    def parse(self, data: bytes, line: int) -> Inputs[Input]:
        data, repaired = repair_utf8(data, line)
        found: Inputs[Input] = Inputs([], [], repaired)
        for number, source in self._objects(data, line, found.dropped):
            try:
                self._read(source, number, found)
            except UnreadableInput as fault:
                found.dropped.append(fault.as_issue(number))
            if self.kept:
                found.keep({name: field(source, name) for name in self.kept})
        return found

    def _objects(
        self, data: bytes, line: int, dropped: list[LineIssue]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        if self.nested:
            return self.nested.parse(data, line)
        return objects_by_line(data, line, dropped, self._decode_line)

    def _decode_line(self, source: bytes) -> Any:
        return parse_json(source)

    @abc.abstractmethod
    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[Input]) -> None:
        """Adds the inputs of one object, or raises `UnreadableInput`."""

    def _checked(self) -> Self:
        """Returns this file, or raises if its first objects all lack a needed key."""
        faults: list[LineIssue] = []
        lacks: list[str] = []
        for chunk in self.chunks():
            objects = self._objects(repair_utf8(chunk.data, chunk.line)[0], chunk.line, faults)
            for _, (line, source) in zip(range(_SAMPLED_OBJECTS), objects, strict=False):
                lacking = [ks for ks in self._needed if all(field(source, k) is None for k in ks)]
                if not lacking:
                    return self
                given = [key for key, value in source.items() if value is not None]
                lacks.append(f"line {line} has no {lacking[0][0]!r}, only {quoted_list(given, 8)}")
            if not chunk.data.isspace():
                break
        unread = (f"at line {fault.line}, {fault.detail}" for fault in faults)
        nothing = (
            f"it has no {self._holds}, as no object has any of the keys {quoted_list(self._keys)}"
        )
        cause = next(iter([*lacks, *unread]), nothing)
        raise ShardmillError(f"{self.file.path} is not usable: {cause}. {self._advice}.")
