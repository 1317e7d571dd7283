"""Reads the numbers and dates of many texts at once."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Bytes, Ints
from shardmill.features.tables.value_spans import IN_DIGITS, find_spans, plain_lines
from shardmill.tokenization.batches import Texts

Amounts = NDArray[np.float64]

_NOT_READ = str.maketrans("", "", ",stndrh")


class Values(NamedTuple):
    """Each is a number, or a date as YYYYMMDD with zeros for the `fields` that it lacks."""

    texts: Ints
    fields: Bytes
    amounts: Amounts


def as_float32(number: float) -> float:
    return ctypes.c_float(number).value


def values_in(texts: Sequence[str]) -> Values:
    """Returns them in order, less those inside others. A year is a number, and then a date."""
    lines = plain_lines(texts)
    starts, ends, fields, given = find_spans(lines).T
    amounts, in_digits = given.astype(np.float64), given == IN_DIGITS
    amounts[in_digits] = _read_digits(lines, starts[in_digits], ends[in_digits])
    finite = np.flatnonzero(np.isfinite(amounts))
    kept = finite[_outermost(starts[finite], ends[finite])]
    with np.errstate(over="ignore"):
        amounts[in_digits] = amounts[in_digits].astype(np.float32)
    owners = np.searchsorted(np.flatnonzero(lines == ord("\n")), starts[kept]) - 1
    return Values(owners, fields[kept].astype(np.uint8), amounts[kept])


def _read_digits(lines: Bytes, starts: Ints, ends: Ints) -> list[float]:
    """Leaves out commas, ordinals' endings, and the bit that marks another script's digits."""
    spelled = Texts(lines & np.uint8(0x7F), starts, ends).lines().translate(_NOT_READ)
    return list(map(float, spelled.split()))


def _outermost(starts: Ints, ends: Ints) -> Ints:
    """Returns the places of the spans that no longer one covers, in the text's order."""
    order = np.lexsort((-ends, starts))
    starts, ends = starts[order], ends[order]
    first_to_reach = np.searchsorted(np.maximum.accumulate(ends), ends)
    return order.compress((starts[first_to_reach] == starts) & (ends[first_to_reach] == ends))
