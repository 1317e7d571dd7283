"""Reads the numbers and dates of many texts at once."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bytes, Ints, compiled
from shardmill.tasks.tables.features.value_spans import (
    DAY,
    IN_DIGITS,
    MONTH,
    YEAR,
    find_spans,
    plain_lines,
)
from shardmill.tokenization.batches import Texts, slices_by_size

Amounts = NDArray[np.float64]

_BATCH_CHARACTERS = 1 << 17
_NOT_READ = str.maketrans("", "", ",stndrh")


class NumericValues(NamedTuple):
    """The numbers and dates found in some texts. `texts` has the index of each one's text.

    An amount is a number, or a date as YYYYMMDD with zeros for the `fields` that it lacks.
    """

    texts: Ints
    fields: Bytes
    amounts: Amounts


def as_float32(number: float) -> float:
    return ctypes.c_float(number).value


@compiled
def date_with(dates: Any, fields: Any) -> Any:
    """Returns a date, or an array of dates, with everything but `fields` set to zero."""
    years, months = np.floor(dates / 10_000) * 10_000, np.floor(dates / 100) * 100
    day, month = dates - months, months - years
    return years * (fields & YEAR > 0) + month * (fields & MONTH > 0) + day * (fields & DAY > 0)


def values_in(texts: Sequence[str]) -> NumericValues:
    """Returns the texts' numbers and dates in order, except those inside a longer one.

    A year appears twice: as a number, and then as a date.
    """
    runs = slices_by_size(np.fromiter(map(len, texts), np.int64) + 1, _BATCH_CHARACTERS)
    batches = (_values_in(plain_lines(texts[run]), run.start) for run in runs)
    return NumericValues(*map(np.concatenate, zip(*batches, strict=True)))


def _values_in(lines: Bytes, first_text: int) -> NumericValues:
    starts, ends, fields, given = find_spans(lines).T
    amounts, in_digits = given.astype(np.float64), given == IN_DIGITS
    amounts[in_digits] = _read_digits(lines, starts[in_digits], ends[in_digits])
    finite = np.flatnonzero(np.isfinite(amounts))
    kept = finite[_outermost(starts[finite], ends[finite])]
    with np.errstate(over="ignore"):
        amounts[in_digits] = amounts[in_digits].astype(np.float32)
    owners = np.searchsorted(np.flatnonzero(lines == ord("\n"))[1:], starts[kept])
    return NumericValues(first_text + owners, fields[kept].astype(np.uint8), amounts[kept])


def _read_digits(lines: Bytes, starts: Ints, ends: Ints) -> list[float]:
    """Parses spans as floats, ignoring commas, ordinal suffixes and the non-ASCII digit bit."""
    spelled = Texts(lines & np.uint8(0x7F), starts, ends).lines().translate(_NOT_READ)
    return list(map(float, spelled.split()))


def _outermost(starts: Ints, ends: Ints) -> Ints:
    """Returns the indexes of the spans that are not inside a longer span, in text order."""
    order = np.lexsort((-ends, starts))
    starts, ends = starts[order], ends[order]
    first_to_reach = np.searchsorted(np.maximum.accumulate(ends), ends)
    return order.compress((starts[first_to_reach] == starts) & (ends[first_to_reach] == ends))
