"""Cuts a file into chunks in one pass, so that any worker can parse any chunk by itself."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from shardmill import text_encoding
from shardmill.errors import ShardmillError, quoted_list
from shardmill.files import InputFile
from shardmill.jit import Bools
from shardmill.readers.text_files import TextFile

Input = TypeVar("Input")
Parsed = TypeVar("Parsed", covariant=True)

MAX_ROW_BYTES = 8 << 20


class LineIssue(NamedTuple):
    """Why the input at `line` was dropped or repaired. `text` is the start of a document."""

    reason: str
    line: int
    detail: str = ""
    id: str | None = None
    language: str | None = None
    text: str | None = None


@dataclasses.dataclass
class Inputs(Generic[Input]):
    """The inputs parsed from a chunk, and the lines that were dropped or repaired.

    If any columns are `kept`, that has their values for each input.
    """

    inputs: list[Input]
    dropped: list[LineIssue]
    repaired: list[LineIssue]
    kept: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def keep(self, values: dict[str, Any]) -> None:
        """Gives these values to the inputs that were added since the last call."""
        self.kept += [values] * (len(self.inputs) - len(self.kept))

    def select(self, wanted: Bools, with_issues: bool) -> "Inputs[Input]":
        issues = (self.dropped, self.repaired) if with_issues else ([], [])
        inputs = list(itertools.compress(self.inputs, wanted))
        return Inputs(inputs, *issues, list(itertools.compress(self.kept, wanted)))


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Whole rows, starting at `line`. `offset` is None if workers cannot seek to them."""

    data: bytes
    line: int
    offset: int | None


@dataclasses.dataclass(frozen=True)
class ChunkedFile(abc.ABC, Generic[Parsed]):
    """A file whose format is known."""

    file: InputFile

    def detect_options(self) -> dict[str, Any]:
        """Returns new values for the fields that cannot be detected from the file's start alone."""
        return {}

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """Takes what `detect_options` returned."""
        return dataclasses.replace(self, **options)

    def keeping(self, names: Sequence[str]) -> Self:
        """Returns a file whose parsed chunks also have these columns, under `kept`."""
        raise ShardmillError(
            f"{self.file.path} has no columns, such as {quoted_list(names)}. Leave the flag out."
        )

    def select(self, parsed: Any, wanted: Bools, with_issues: bool) -> Any:
        """Returns some of a chunk's inputs, as if the file had no others."""
        if isinstance(parsed, list):
            return list(itertools.compress(parsed, wanted))
        return parsed.select(wanted, with_issues)

    @abc.abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    @abc.abstractmethod
    def parse(self, data: bytes, line: int) -> Parsed:
        """Returns the inputs in the chunk that starts at `line`."""


def cut_text(
    text: TextFile,
    whole_rows: Callable[[bytes, int], int],
    skip: int = 0,
    line: int = 1,
    limit: int | None = None,
) -> Iterator[Chunk]:
    """Cuts text into chunks of whole rows, starting `skip` bytes in, which is at `line`.

    `whole_rows` takes some text and its first line's number, and returns how many of its bytes are
    whole rows. The last chunk is whatever is left.
    """
    offset, pending, limit = text.form.mark_size + skip, b"", limit or MAX_ROW_BYTES
    for block in text.blocks(skip):
        pending += block
        if size := whole_rows(pending, line):
            yield Chunk(pending[:size], line, offset if text.verbatim else None)
            offset, line = offset + size, line + count_of(b"\n", memoryview(pending)[:size])
            pending = pending[size:]
        elif len(pending) > limit:
            raise ShardmillError(
                f"{text.file.path}, line {line}: the row is over the limit of "
                f"{limit >> 20} MiB. Look for a quote or a bracket that is never closed, "
                "or shorten the row."
            )
    if pending:
        yield Chunk(pending, line, offset if text.verbatim else None)


def whole_lines(data: bytes, line: int) -> int:
    return data.rfind(b"\n") + 1


def repair_utf8(data: bytes, line: int) -> tuple[bytes, list[LineIssue]]:
    """Returns valid UTF-8 that ends with a newline, and the lines that needed repair."""
    data, repairs = text_encoding.repair_utf_8(data if data.endswith(b"\n") else data + b"\n")
    return data, [LineIssue(reason, line + number) for reason, number in repairs]


def count_of(byte: bytes, data: bytes | memoryview) -> int:
    """Does as `bytes.count`, several times faster on a whole chunk."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))
