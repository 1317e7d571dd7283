"""Computes denotations, the results of aggregating selected cells, in a form for comparing."""

import math
from collections.abc import Mapping, Sequence

from shardmill.tasks.tables.features.answer_text import number_in
from shardmill.tasks.tables.features.inputs import AVERAGE, COUNT, NONE, Answer, Cell, Table
from shardmill.tasks.tables.features.numbers import as_float32


def value_of(aggregation: int, texts: Sequence[str]) -> float | None:
    """Returns the aggregate of the cells, or None if there is none or they are not all numbers."""
    if aggregation == NONE:
        return None
    if aggregation == COUNT:
        return float(len(texts))
    numbers = [number for number in map(number_in, texts) if number is not None]
    if not texts or len(numbers) < len(texts):
        return None
    return sum(numbers) / (len(numbers) if aggregation == AVERAGE else 1)


def denotation(aggregation: int, texts: Sequence[str]) -> list[str]:
    """Returns the result as sorted strings, with numbers rounded to float32, for comparing."""
    value = value_of(aggregation, texts)
    return _comparable(texts if value is None else [str(value)])


def with_plain_numbers(
    texts: Sequence[str], cells: Sequence[Cell], numbers: Mapping[Cell, float]
) -> list[str]:
    """Returns the cells' texts, with plain digits for those that have one of the `numbers`."""
    if not numbers:
        return list(texts)
    return [str(numbers.get(cell, text)) for cell, text in zip(cells, texts, strict=True)]


def true_denotation(answer: Answer, table: Table, numbers: Mapping[Cell, float]) -> list[str]:
    if answer.number is not None:
        return _comparable([str(answer.number)])
    return denotation(
        answer.aggregation, with_plain_numbers(table.texts(answer.cells), answer.cells, numbers)
    )


def _comparable(texts: Sequence[str]) -> list[str]:
    pairs = ((text, number_in(text)) for text in texts)
    return sorted(
        text.lower() if number is None else str(as_float32(number))
        for text, number in pairs
        if number is None or not math.isnan(number)
    )
