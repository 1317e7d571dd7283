"""Decides which columns hold numbers or dates, and ranks the values of each."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Bytes, Flags, Ids, Ints
from shardmill.features.tables.numbers import DAY, MONTH, NUMBER, YEAR, values_in
from shardmill.tokenization.batches import bounds_of

Amounts = NDArray[np.float64]

_TYPED_SHARE = 0.7
_NEITHER = (math.nan, math.nan)


class Ranked(NamedTuple):
    """A date keeps only the `fields` that all dates of its column have. Ranks start at 1."""

    fields: Bytes
    amounts: Amounts
    ranks: Ids
    inverse_ranks: Ids


def rank_columns(columns: Sequence[Sequence[str]]) -> tuple[Ints, Ints, Ranked]:
    """Returns the column and the row of each cell that has a value, and those values.

    A column takes its commoner type, dates in a tie, if enough of its rows have that.
    """
    sizes, numbers, dates = _read(columns)
    of = np.repeat(np.arange(len(columns)), sizes)

    def count(cells: Flags) -> Ints:
        return np.bincount(of[cells], minlength=len(columns))

    fields, shared = np.zeros(len(columns), np.uint8), np.zeros(len(dates))
    day, month = dates % 100, dates % 10_000 - dates % 100
    for field, part in ((DAY, day), (MONTH, month), (YEAR, dates - month - day)):
        in_all = count(part == 0) == 0
        fields[in_all] |= field
        shared += part * in_all[of]
    with_number, with_date = count(~np.isnan(numbers)), count(~np.isnan(dates))
    fields[with_number > with_date] = NUMBER
    fields[np.maximum(with_number, with_date) < sizes * _TYPED_SHARE] = 0

    amounts = np.where(fields[of] == NUMBER, numbers, shared)
    cells = np.flatnonzero((fields[of] > 0) & ~np.isnan(amounts))
    cells = cells[np.lexsort((amounts[cells], of[cells]))]
    of, amounts = of[cells], amounts[cells]
    return of, cells - bounds_of(sizes)[of], Ranked(fields[of], amounts, *_ranks(of, amounts))


def _read(columns: Sequence[Sequence[str]]) -> tuple[Ints, Amounts, Amounts]:
    """Returns the columns' sizes, and each cell's first number and first date, or NaN.

    A column whose first rows already rule it out is read no further, and gets the size 0.
    """
    first_values, sizes = functools.cache(_first_values), []
    found: list[tuple[float, float]] = []
    for column in columns:
        opening = column[: len(column) - int(len(column) * _TYPED_SHARE) + 1]
        hopeless = all(first_values(text) is _NEITHER for text in opening)
        sizes.append(0 if hopeless else len(column))
        found += () if hopeless else map(first_values, column)
    both = np.fromiter(itertools.chain.from_iterable(found), np.float64)
    return np.array(sizes, np.int64), both[::2], both[1::2]


def _first_values(text: str) -> tuple[float, float]:
    if not (values := values_in(text)):
        return _NEITHER
    firsts = {value.fields == NUMBER: value.amount for value in reversed(values)}
    return firsts.get(True, math.nan), firsts.get(False, math.nan)


def _ranks(of: Ints, amounts: Amounts) -> tuple[Ids, Ids]:
    """Ranks amounts that are sorted within their columns, from each end."""
    new = np.ones(len(of), np.bool_)
    new[1:] = (of[1:] != of[:-1]) | (amounts[1:] != amounts[:-1])
    bounds, reached = bounds_of(np.bincount(of[new])), np.cumsum(new)
    return (reached - bounds[of]).astype(np.int32), (bounds[of + 1] - reached + 1).astype(np.int32)
