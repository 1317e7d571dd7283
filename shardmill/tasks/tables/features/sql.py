"""Runs WikiSQL's queries, which gives each question its cells and its value."""

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any

from shardmill.errors import BadInput
from shardmill.tasks.tables.features.answer_text import number_in, pieces_of
from shardmill.tasks.tables.features.inputs import AVERAGE, COUNT, NONE, SUM, Answer, Table

_MAX, _MIN = 1, 2
_AGGREGATIONS = (NONE, NONE, NONE, COUNT, SUM, AVERAGE)
_TESTS = (operator.eq, operator.gt, operator.lt)


class _NoNumber(Exception):
    pass


def run_query(sql: Mapping[str, Any], table: Table) -> Answer:
    """Returns a query's answer. As in TAPAS, it is empty if it needs a number but finds text."""
    if not _is_well_formed(sql, len(table.header)):
        raise BadInput("invalid_query", "its sql does not fit WikiSQL's form, or the table")
    try:
        return _run(sql, table)
    except _NoNumber:
        return Answer(number=math.nan)


def _is_well_formed(sql: Any, width: int) -> bool:
    def below(value: Any, limit: int) -> bool:
        return type(value) is int and 0 <= value < limit

    try:
        tests = all(below(c, width) and below(test, len(_TESTS)) for c, test, _ in sql["conds"])
        return tests and below(sql["sel"], width) and below(sql["agg"], len(_AGGREGATIONS))
    except (KeyError, TypeError, ValueError):
        return False


def _run(sql: Mapping[str, Any], table: Table) -> Answer:
    rows, chosen = list(range(len(table.rows))), sql["sel"]
    for column, test, value in sql["conds"]:
        if rows:
            cells, wanted = _comparable(table, column), _typed(table, column, str(value))
            rows = [row for row in rows if _TESTS[test](cells[row], wanted)]
    numeric = table.numeric[chosen]
    values: list[Any] = [table.rows[row][chosen] for row in rows]
    if numeric:
        values = [_comparable(table, chosen)[row] for row in rows]
    if rows and sql["agg"] in (_MAX, _MIN):
        value, row = (max if sql["agg"] == _MAX else min)(zip(values, rows, strict=True))
        rows, values = [row], [value]

    aggregation, number = _AGGREGATIONS[sql["agg"]], None
    if aggregation == COUNT:
        number = float(len(rows))
    elif not rows:
        number = math.nan
    elif len(rows) == 1:
        number = values[0] if numeric else number_in(values[0])
        if number is None and aggregation != NONE:
            raise _NoNumber
    elif numeric and aggregation != NONE:
        number = sum(values) / (len(rows) if aggregation == AVERAGE else 1)
    found = [(row, chosen) for row in rows]
    return Answer(
        found, table.texts(found) if number is None else [str(number)], number, aggregation
    )


@functools.lru_cache(64)
def _comparable(table: Table, column: int) -> list[Any]:
    return [_typed(table, column, cell) for cell in table.column(column)]


def _typed(table: Table, column: int, text: str) -> Any:
    if not table.numeric[column]:
        return pieces_of(text)
    if (number := number_in(text)) is None:
        raise _NoNumber
    return number
