"""Decides which columns hold numbers or dates, and ranks the values of each."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardmill.compiling import Bytes, Flags, Ids, Ints
from shardmill.features.tables.numbers import Amounts, values_in
from shardmill.features.tables.value_spans import DAY, MONTH, NUMBER, YEAR
from shardmill.tokenization.batches import bounds_of

_TYPED_SHARE = 0.7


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
    sizes = np.fromiter(map(len, columns), np.int64)
    numbers, dates = _first_amounts(list(itertools.chain.from_iterable(columns)))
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


def _first_amounts(texts: Sequence[str]) -> tuple[Amounts, Amounts]:
    """Returns each text's first number and its first date, or NaN."""
    values = values_in(texts)
    places = 2 * values.texts + (values.fields != NUMBER)
    places, firsts = np.unique(places, return_index=True)
    both = np.full(2 * len(texts), np.nan)
    both[places] = values.amounts[firsts]
    return both[::2], both[1::2]


def _ranks(of: Ints, amounts: Amounts) -> tuple[Ids, Ids]:
    """Ranks amounts that are sorted within their columns, from each end."""
    new = np.ones(len(of), np.bool_)
    new[1:] = (of[1:] != of[:-1]) | (amounts[1:] != amounts[:-1])
    bounds, reached = bounds_of(np.bincount(of[new])), np.cumsum(new)
    return (reached - bounds[of]).astype(np.int32), (bounds[of + 1] - reached + 1).astype(np.int32)
