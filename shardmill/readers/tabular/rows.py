"""What all files of rows have in common."""

import abc
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from shardmill.files.inputs import InputFile
from shardmill.jit import Bools, Ints
from shardmill.readers.chunks import ChunkedFile, LineIssue
from shardmill.readers.tabular.columns import KEPT
from shardmill.tokenization.batches import Texts


@dataclasses.dataclass(frozen=True)
class Rows:
    """A chunk's usable rows, as a column of text for each role.

    `numbers` has each row's index in the chunk, counting the dropped rows too. A role whose
    values need not be text may be among the `objects` instead.
    """

    columns: dict[str, Texts]
    lines: Ints
    numbers: Ints
    dropped: list[LineIssue]
    repaired: list[LineIssue]
    objects: dict[str, list[Any]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def roles(self) -> list[str]:
        return [*self.columns, *self.objects]

    @property
    def kept(self) -> list[dict[str, Any]]:
        """The values of each row in the columns that are passed on, if there are any."""
        own = {r.removeprefix(KEPT): self.values(r) for r in self.roles if r.startswith(KEPT)}
        return [dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True)]

    def values(self, role: str) -> list[Any]:
        return self.objects[role] if role in self.objects else self.columns[role].strings()

    def select(self, wanted: Bools, with_issues: bool) -> "Rows":
        chosen = self._only(wanted)
        if not with_issues:
            return dataclasses.replace(
                chosen, numbers=np.arange(len(chosen)), dropped=[], repaired=[]
            )
        return dataclasses.replace(chosen, numbers=chosen.numbers - np.cumsum(~wanted)[wanted])

    def without(self, unwanted: Bools, reason: str, detail: Callable[[int], str]) -> "Rows":
        """Returns the rows that are not `unwanted`. `detail` describes a drop, given its index."""
        if not unwanted.any():
            return self
        places = np.flatnonzero(unwanted).tolist()
        issues = [LineIssue(reason, int(self.lines[n]), detail(n)) for n in places]
        return dataclasses.replace(self._only(~unwanted), dropped=[*self.dropped, *issues])

    def _only(self, wanted: Bools) -> "Rows":
        return Rows(
            {role: texts.select(wanted) for role, texts in self.columns.items()},
            self.lines[wanted],
            self.numbers[wanted],
            self.dropped,
            self.repaired,
            {role: list(itertools.compress(own, wanted)) for role, own in self.objects.items()},
        )


@dataclasses.dataclass(frozen=True)
class RowFile(ChunkedFile[Rows]):
    """A file whose format and columns are known. `names` gives the column of each role.

    `warnings` tell the user what had to be guessed.
    """

    names: Mapping[str, str]
    warnings: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)
    structured: frozenset[str] = dataclasses.field(default=frozenset(), kw_only=True)

    @property
    def other_files(self) -> Sequence[InputFile]:
        """The files besides `file` that its rows come from."""
        return ()

    def class_names(self, role: str) -> tuple[str, ...]:
        """Returns the names that the file itself gives to the numbers in a column."""
        return ()

    def _also_reading(self, places: Mapping[str, int], header: Sequence[str]) -> Self:
        names = {**self.names, **{role: header[place] for role, place in places.items()}}
        return dataclasses.replace(self, names=names, structured=self.structured.union(places))

    @property
    @abc.abstractmethod
    def form(self) -> str:
        """A short description of the file's format, for the log."""
