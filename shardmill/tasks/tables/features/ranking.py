"""Decides which columns hold numbers or dates, and ranks the values of each."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.numbers import Amounts, date_with, values_in
from shardmill.tasks.tables.features.value_spans import DAY, MONTH, NUMBER, YEAR
from shardmill.tokenization.batches import offsets_from_lengths

_TYPED_SHARE = 0.7


class RankedValues(NamedTuple):
    """Cells' values and their ranks, from 1. Dates keep only the `fields` that a column shares."""

    fields: Bytes
    amounts: Amounts
    ranks: Ids
    inverse_ranks: Ids


def rank_columns(
    columns: Sequence[Sequence[str]], styles: CellStyles | None = None
) -> tuple[Ints, Ints, RankedValues]:
    """Returns the column and the row of each cell that has a value, and those values."""
    sizes = np.fromiter(map(len, columns), np.int64)
    column_of = np.repeat(np.arange(len(columns)), sizes)
    numbers, dates = _first_amounts(list(itertools.chain.from_iterable(columns)))
    if styles:
        styles.apply(columns, numbers, dates)
    fields = _types(column_of, sizes, numbers, dates)[column_of]
    amounts = np.where(fields == NUMBER, numbers, date_with(dates, fields))
    cells = np.flatnonzero((fields > 0) & ~np.isnan(amounts))
    cells = cells[np.lexsort((amounts[cells], column_of[cells]))]
    ranked = RankedValues(fields[cells], amounts[cells], *_ranks(column_of[cells], amounts[cells]))
    return column_of[cells], cells - offsets_from_lengths(sizes)[column_of[cells]], ranked


def _types(column_of: Ints, sizes: Ints, numbers: Amounts, dates: Amounts) -> Bytes:
    """Returns each column's `fields`: those of its commoner type, if enough rows have that type.

    In a tie between numbers and dates, dates win.
    """

    def count(cells: Bools) -> Ints:
        return np.bincount(column_of[cells], minlength=len(sizes))

    fields = np.zeros(len(sizes), np.uint8)
    for field in (DAY, MONTH, YEAR):
        fields[count(date_with(dates, field) == 0) == 0] |= field
    with_number, with_date = count(~np.isnan(numbers)), count(~np.isnan(dates))
    fields[with_number > with_date] = NUMBER
    fields[np.maximum(with_number, with_date) < sizes * _TYPED_SHARE] = 0
    return fields


def _first_amounts(texts: Sequence[str]) -> tuple[Amounts, Amounts]:
    """Returns each text's first number and its first date, or NaN."""
    values = values_in(texts)
    places = 2 * values.texts + (values.fields != NUMBER)
    places, firsts = np.unique(places, return_index=True)
    both = np.full(2 * len(texts), np.nan)
    both[places] = values.amounts[firsts]
    return both[::2], both[1::2]


def _ranks(column_of: Ints, amounts: Amounts) -> tuple[Ids, Ids]:
    """Returns the ascending and descending ranks of amounts that are sorted within each column."""
    new = np.ones(len(amounts), np.bool_)
    new[1:] = (column_of[1:] != column_of[:-1]) | (amounts[1:] != amounts[:-1])
    bounds, reached = offsets_from_lengths(np.bincount(column_of[new])), np.cumsum(new)
    ranks, inverse = reached - bounds[column_of], bounds[column_of + 1] - reached + 1
    return ranks.astype(np.int32), inverse.astype(np.int32)
