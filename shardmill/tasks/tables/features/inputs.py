"""Tables and the questions about them, whatever file they came from.

The per-question types are msgspec structs, which are several times faster to create than frozen
dataclasses.
"""

import dataclasses
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from shardmill.errors import BadInput
from shardmill.tasks.tables.features.packed_rows import PackedRows
from shardmill.tokenization.batches import Texts

AGGREGATIONS = ("NONE", "SUM", "AVERAGE", "COUNT")
NONE, SUM, AVERAGE, COUNT = range(4)
LABELS = ("refuted", "entailed")
MAX_TYPE_ID = 255
"""The highest row, column or rank that has an embedding."""
_BLOCK_CELLS = 4096

Cell = tuple[int, int]
"""A row and a column index, from 0. The header does not count as a row."""
Column = Sequence[str] | Texts


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A table whose rows are all as wide as its header. Only WikiSQL sets `numeric`."""

    id: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool] = ()

    def column(self, number: int) -> Column:
        if isinstance(self.rows, PackedRows):
            return self.rows.column(number)
        return list(map(operator.itemgetter(number), self.rows))

    def blocks_of_cells(self) -> Iterator[list[str]]:
        """Yields all cells, row after row, in lists of whole rows that take little memory."""
        step = max(1, _BLOCK_CELLS // len(self.header))
        for first in range(0, len(self.rows), step):
            yield list(itertools.chain.from_iterable(self.rows[first : first + step]))

    def cells_in_view(self) -> Iterator[Cell]:
        """Yields the cells of the rows that a model could see."""
        return itertools.product(range(min(len(self.rows), MAX_TYPE_ID)), range(len(self.header)))

    def texts(self, cells: Sequence[Cell]) -> list[str]:
        return [self.rows[row][column] for row, column in cells]


class Answer(msgspec.Struct, frozen=True):
    """What is known of an answer. One that is not `valid` is not learnt, and scores as wrong."""

    cells: Sequence[Cell] = ()
    texts: Sequence[str] = ()
    number: float | None = None
    aggregation: int = NONE
    label: int | None = None
    valid: bool = True


class Question(msgspec.Struct, frozen=True):
    """A question with its `answer`, or with the `sql` that gives one, or with neither."""

    id: str
    text: str
    line: int
    answer: Answer | None = None
    sql: Mapping[str, Any] | None = None
    fault: BadInput | None = None
    repairs: Sequence[str] = ()


class Conversation(msgspec.Struct, frozen=True):
    """A sequence of questions about a table, each of which may refer to the previous answer."""

    id: str
    table: Table | BadInput
    questions: Sequence[Question]
