"""Holds a large table in eight bytes a cell besides its text, where a Python string takes sixty."""

import array
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from shardmill.jit import Ints
from shardmill.tokenization.batches import Texts

_BLOCK_ROWS = 256


@dataclasses.dataclass(frozen=True)
class PackedRows(Sequence[list[str]]):
    """Row `i` has the `cells` from `bounds[i]` to `bounds[i + 1]`."""

    cells: Texts
    bounds: Ints

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]]) -> Self:
        data, rows = bytearray(), iter(rows)
        edges, bounds = array.array("q", [0]), array.array("q", [0])
        while block := list(itertools.islice(rows, _BLOCK_ROWS)):
            cells = Texts.of(itertools.chain.from_iterable(block))
            edges.frombytes((len(data) + cells.ends).tobytes())
            bounds.frombytes((bounds[-1] + np.cumsum(list(map(len, block)))).tobytes())
            data += cells.data.data
        joined = np.frombuffer(edges, np.int64)
        cells = Texts(np.frombuffer(data, np.uint8), joined[:-1], joined[1:])
        return cls(cells, np.frombuffer(bounds, np.int64))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, which: int | slice) -> Any:
        """A slice, which may have no step, shares the cells."""
        if isinstance(rows := range(len(self))[which], range):
            return PackedRows(self.cells, self.bounds[rows.start :][: len(rows) + 1])
        return self.cells.select(slice(*self.bounds[rows : rows + 2])).strings()

    def __iter__(self) -> Iterator[list[str]]:
        cells = iter(self.cells.select(slice(self.bounds[0], self.bounds[-1])))
        return (list(itertools.islice(cells, width)) for width in np.diff(self.bounds))

    def column(self, number: int) -> Texts:
        return self.cells.select(self.bounds[:-1] + number)
