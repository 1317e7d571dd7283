"""What all files of rows have in common: one pass cuts a file into chunks, which parse alone."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardmill import decoding
from shardmill.compiling import Flags, Ints
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers.text_files import TextFile
from shardmill.tokenization.batches import Texts

MAX_ROW_BYTES = 8 << 20


class Remark(NamedTuple):
    """Why the row at `line` was dropped or repaired."""

    reason: str
    line: int
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Whole rows, from `line` on. They lie at `offset` in the file, unless that is None."""

    data: bytes
    line: int
    offset: int | None


@dataclasses.dataclass(frozen=True)
class Rows:
    """A chunk's usable rows, as a column of text for each role.

    `numbers` count the rows from 0 at the start of the chunk, with those that were dropped.
    """

    columns: dict[str, Texts]
    lines: Ints
    numbers: Ints
    dropped: list[Remark]
    repaired: list[Remark]

    def __len__(self) -> int:
        return len(self.lines)

    def without(self, unwanted: Flags, reason: str, detail: Callable[[int], str]) -> "Rows":
        """Drops some rows. `detail` is given the place of each among these rows."""
        if not unwanted.any():
            return self
        places = np.flatnonzero(unwanted).tolist()
        return Rows(
            {role: texts.select(~unwanted) for role, texts in self.columns.items()},
            self.lines[~unwanted],
            self.numbers[~unwanted],
            [*self.dropped, *(Remark(reason, int(self.lines[n]), detail(n)) for n in places)],
            self.repaired,
        )


@dataclasses.dataclass(frozen=True)
class RowFile(abc.ABC):
    """A file whose format and columns are known. `names` gives the column of each role.

    `doubts` are warnings about what had to be guessed.
    """

    file: InputFile
    names: Mapping[str, str]
    doubts: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)

    @property
    @abc.abstractmethod
    def form(self) -> str:
        """How the file is read, in a few words."""

    def survey(self) -> dict[str, Any]:
        """Returns new values for the fields that the start of the file could not settle."""
        return {}

    @abc.abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    @abc.abstractmethod
    def parse(self, data: bytes, line: int) -> Rows:
        """Returns the rows of the chunk that starts at `line`."""


def cut_text(
    text: TextFile, whole_rows: Callable[[bytes, int], int], skip: int = 0, line: int = 1
) -> Iterator[Chunk]:
    """Cuts the text that starts `skip` bytes in, at `line`. The last chunk is whatever is left.

    `whole_rows` is given some text and its first line, and says how much of it is whole rows.
    """
    offset, pending = text.form.mark_size + skip, b""
    for block in text.blocks(skip):
        pending += block
        if size := whole_rows(pending, line):
            yield Chunk(pending[:size], line, offset if text.verbatim else None)
            offset, line = offset + size, line + pending.count(b"\n", 0, size)
            pending = pending[size:]
        elif len(pending) > MAX_ROW_BYTES:
            raise ShardmillError(
                f"{text.file.path}, line {line}: the row is over the limit of "
                f"{MAX_ROW_BYTES >> 20} MiB. Look for a quote or a bracket that is never closed, "
                "or shorten the row."
            )
    if pending:
        yield Chunk(pending, line, offset if text.verbatim else None)


def whole_lines(data: bytes, line: int) -> int:
    return data.rfind(b"\n") + 1


def mended(data: bytes, line: int) -> tuple[bytes, list[Remark]]:
    """Returns valid UTF-8 that ends with a newline, and the lines that needed repair."""
    data, repairs = decoding.mend(data if data.endswith(b"\n") else data + b"\n")
    return data, [Remark(reason, line + number) for reason, number in repairs]
