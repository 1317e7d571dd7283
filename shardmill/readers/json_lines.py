"""A file with one JSON object on each line, for a task that has no reader of its own."""

from collections.abc import Mapping
from typing import Any, Self

from shardmill.files.inputs import InputFile
from shardmill.readers.chunks import Inputs
from shardmill.readers.object_files import ObjectFile

NumberedObject = tuple[int, Mapping[str, Any]]
"""An object with the number of its line."""


class JsonLinesFile(ObjectFile[NumberedObject]):
    _keys, _needed = (), ()
    _holds, _advice = "objects", "Give a file with one JSON object on each line"

    @classmethod
    def open(cls, file: InputFile) -> Self:
        text, _, _ = cls._layout(file)
        return cls(file, text, None)._checked()

    def _read(self, source: Mapping[str, Any], line: int, found: Inputs[NumberedObject]) -> None:
        found.inputs.append((line, source))
