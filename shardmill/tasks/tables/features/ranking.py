"""Decides which columns hold numbers or dates, and ranks the values of each."""

import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardmill.jit import Bytes, Ids, Ints
from shardmill.tasks.tables.features.cell_styles import CellStyles
from shardmill.tasks.tables.features.inputs import Column
from shardmill.tasks.tables.features.numbers import Amounts, date_with, values_in
from shardmill.tasks.tables.features.value_spans import DAY, MONTH, NUMBER, YEAR
from shardmill.tokenization.batches import offsets_from_lengths

_TYPED_SHARE, _TEXTS_AT_ONCE = 0.7, 1 << 16


class RankedValues(NamedTuple):
    """Cells' values and their ranks, from 1. Dates keep only the `fields` that a column shares."""

    fields: Bytes
    amounts: Amounts
    ranks: Ids
    inverse_ranks: Ids


def rank_columns(
    columns: Sequence[Column], styles: CellStyles | None = None, height: int = sys.maxsize
) -> tuple[Ints, Ints, RankedValues]:
    """Returns the column and the row of each cell that has a value, and those values.

    Cells below the first `height` rows count in the ranks, but are not returned.
    """
    sizes = np.fromiter(map(len, columns), np.int64)
    column_of = np.repeat(np.arange(len(columns), dtype=np.int32), sizes)
    fields, amounts = _amounts(columns, column_of, styles)
    order = np.lexsort((amounts, column_of))  # Each column keeps its place, and has its NaN last.
    amounts = amounts[order]
    new = ~np.isnan(amounts)
    rows = np.subtract(order, offsets_from_lengths(sizes)[column_of], out=order)
    shown = np.flatnonzero(new & (rows < height))
    new[1:] &= (column_of[1:] != column_of[:-1]) | (amounts[1:] != amounts[:-1])
    distinct, own = np.flatnonzero(new), column_of[shown].astype(np.int64)
    bounds = np.searchsorted(distinct, offsets_from_lengths(sizes))
    reached = np.searchsorted(distinct, shown, "right")
    ranks = (one.astype(np.int32) for one in (reached - bounds[own], bounds[own + 1] - reached + 1))
    return own, rows[shown], RankedValues(fields[own], amounts[shown], *ranks)


def _amounts(
    columns: Sequence[Column], column_of: Ids, styles: CellStyles | None
) -> tuple[Bytes, Amounts]:
    """Returns each column's `fields`, and each cell's amount of that type, or NaN."""
    numbers, dates = _first_amounts(itertools.chain.from_iterable(columns), len(column_of))
    if styles:
        styles.apply(columns, numbers, dates)
    dated = np.flatnonzero(~np.isnan(dates))
    sizes = np.fromiter(map(len, columns), np.int64)
    fields = _types(sizes, column_of[~np.isnan(numbers)], column_of[dated], dates[dated])
    dates[dated] = date_with(dates[dated], fields[column_of[dated]])
    amounts = np.where((fields == NUMBER)[column_of], numbers, dates)
    amounts[(fields == 0)[column_of]] = np.nan
    return fields, amounts


def _types(sizes: Ints, number_columns: Ids, date_columns: Ids, dates: Amounts) -> Bytes:
    """Returns each column's `fields`: those of its commoner type, if enough rows have that type.

    In a tie between numbers and dates, dates win.
    """
    count = functools.partial(np.bincount, minlength=len(sizes))
    fields = np.zeros(len(sizes), np.uint8)
    for field in (DAY, MONTH, YEAR):
        fields[count(date_columns[date_with(dates, field) == 0]) == 0] |= field
    with_number, with_date = count(number_columns), count(date_columns)
    fields[with_number > with_date] = NUMBER
    fields[np.maximum(with_number, with_date) < sizes * _TYPED_SHARE] = 0
    return fields


def _first_amounts(texts: Iterator[str], count: int) -> tuple[Amounts, Amounts]:
    """Returns each text's first number and its first date, or NaN."""
    both = np.full(2 * count, np.nan)
    for first in range(0, count, _TEXTS_AT_ONCE):
        values = values_in(list(itertools.islice(texts, _TEXTS_AT_ONCE)))
        places = 2 * (first + values.texts) + (values.fields != NUMBER)
        places, firsts = np.unique(places, return_index=True)
        both[places] = values.amounts[firsts]
    return both[::2], both[1::2]
