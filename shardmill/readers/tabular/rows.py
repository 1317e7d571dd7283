"""What all files of rows have in common."""

import abc
import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from shardmill.jit import Bools, Ints
from shardmill.readers.chunks import ChunkedFile, LineIssue
from shardmill.tokenization.batches import Texts


@dataclasses.dataclass(frozen=True)
class Rows:
    """A chunk's usable rows, as a column of text for each role.

    `numbers` has each row's index in the chunk, counting the dropped rows too.
    """

    columns: dict[str, Texts]
    lines: Ints
    numbers: Ints
    dropped: list[LineIssue]
    repaired: list[LineIssue]

    def __len__(self) -> int:
        return len(self.lines)

    def without(self, unwanted: Bools, reason: str, detail: Callable[[int], str]) -> "Rows":
        """Returns the rows that are not `unwanted`. `detail` describes a drop, given its index."""
        if not unwanted.any():
            return self
        places = np.flatnonzero(unwanted).tolist()
        return Rows(
            {role: texts.select(~unwanted) for role, texts in self.columns.items()},
            self.lines[~unwanted],
            self.numbers[~unwanted],
            [*self.dropped, *(LineIssue(reason, int(self.lines[n]), detail(n)) for n in places)],
            self.repaired,
        )


@dataclasses.dataclass(frozen=True)
class RowFile(ChunkedFile[Rows]):
    """A file whose format and columns are known. `names` gives the column of each role.

    `warnings` tell the user what had to be guessed.
    """

    names: Mapping[str, str]
    warnings: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)

    @property
    @abc.abstractmethod
    def form(self) -> str:
        """A short description of the file's format, for the log."""
