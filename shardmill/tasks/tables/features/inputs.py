"""Tables and the questions about them, whatever file they came from.

What each question has is a struct, which is made several times as fast as a frozen dataclass.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from shardmill.errors import BadInput

AGGREGATIONS = ("NONE", "SUM", "AVERAGE", "COUNT")
NONE, SUM, AVERAGE, COUNT = range(4)
LABELS = ("refuted", "entailed")

Cell = tuple[int, int]
"""A row and a column, from 0. The header is no row."""


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Every row is as wide as the header. Only WikiSQL says which columns are `numeric`."""

    id: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool] = ()

    def texts(self, cells: Sequence[Cell]) -> list[str]:
        return [self.rows[row][column] for row, column in cells]


class Answer(msgspec.Struct, frozen=True):
    """What is known of an answer. One that is not `valid` cannot be learnt, or be got right."""

    cells: Sequence[Cell] = ()
    texts: Sequence[str] = ()
    number: float | None = None
    aggregation: int = NONE
    label: int | None = None
    valid: bool = True


class Question(msgspec.Struct, frozen=True):
    """It has an `answer`, or the `sql` that gives one, or is unlabelled."""

    id: str
    text: str
    line: int
    answer: Answer | None = None
    sql: Mapping[str, Any] | None = None
    fault: BadInput | None = None
    repairs: Sequence[str] = ()


class Conversation(msgspec.Struct, frozen=True):
    """Questions of which each may refer to the answer before it."""

    id: str
    table: Table | BadInput
    questions: Sequence[Question]
