"""Finds the numbers and dates in English text."""

import calendar
import ctypes
import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

DAY, MONTH, YEAR, NUMBER = 1, 2, 4, 8


class Value(NamedTuple):
    """A number, or a date as YYYYMMDD with zeros for the `fields` that it lacks."""

    fields: int
    amount: float


_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_SHORT_MONTHS = {name[:3]: number for name, number in _MONTHS.items()} | {"sept": 9}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve",
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth",
)
_NUMBER_WORDS = {word: float(n) for words in _COUNTING for n, word in enumerate(words.split())}
# Four digits alone are more often an amount, unless they are close to the present.
_BARE_YEARS, _YEARS = range(1700, 2100), range(1000, 2100)

_DECIMAL = re.compile(r"(?:(?:^|\s)[+-])?(?:\.\d+|\d+(?:,\d{3})*(?:\.\d*)?)")
_PARTS = {
    "Y": r"(?P<year>\d{4})",
    "M": r"(?P<month>[0-9]{1,2})",
    "D": r"(?P<day>[0-9]{1,2})",
    "N": f"(?P<name>{'|'.join(_MONTHS | _SHORT_MONTHS)})",
    "F": f"(?P<name>{'|'.join(_MONTHS)})",
    "W": f"(?:{'|'.join(_WEEKDAYS)})",
}


def _patterns(*forms: str) -> list[re.Pattern[str]]:
    spelled = ("".join(_PARTS.get(char, re.escape(char)) for char in form) for form in forms)
    return [re.compile(rf"{pattern}(?![^\W_])") for pattern in spelled]


# Of those that fit at one place, the longest comes first.
_AFTER_DIGITS = _patterns("D N Y", "M-D-Y", "Y-M-D", "D.M.Y", "D N", "Y-M", "Ys", "Y")
_MAY_BE_A_DATE = re.compile(r"\d{4}|\d\d?(?: [a-z]|[-.]\d\d?[-.])")  # How all of those start.
_AFTER_LETTERS = _patterns("N D, Y", "W, N D", "N Y", "N D", "F")
_OPENING_WORDS = {*_MONTHS, *_SHORT_MONTHS, *_WEEKDAYS}
# Of all words, only those that could start a value.
_WORD = re.compile(
    rf"(?<![^\W_])(?:\d[^\W_]*|(?:{'|'.join(sorted({*_NUMBER_WORDS, *_OPENING_WORDS}))})(?![^\W_]))"
)
# The commonest cell. It cannot be a year.
_JUST_A_NUMBER = re.compile(r"[+-]?\d{1,3}(?:,\d{3}){0,9}(?:\.\d*)?")
_LONGEST_CACHED = 64


def as_float32(number: float) -> float:
    return ctypes.c_float(number).value


def values_in(text: str) -> tuple[Value, ...]:
    """Returns them in the text's order, less those inside others. A year is a number too."""
    return _cached(text) if len(text) <= _LONGEST_CACHED else _values_in(text)


def _values_in(text: str) -> tuple[Value, ...]:
    if _JUST_A_NUMBER.fullmatch(text):
        return (Value(NUMBER, as_float32(float(text.replace(",", "")))),)
    found: dict[tuple[int, int], dict[Value, None]] = {}
    for start, end, value in _candidates(" ".join(text.lower().split())):
        found.setdefault((start, -end), {})[value] = None
    values: list[Value] = []
    reached = 0
    for (_, negated_end), own in sorted(found.items()):
        if -negated_end > reached:
            values += own
            reached = -negated_end
    return tuple(values)


_cached = functools.lru_cache(1 << 16)(_values_in)


def _candidates(text: str) -> Iterator[tuple[int, int, Value]]:
    for decimal in _DECIMAL.finditer(text):
        if math.isfinite(number := float(decimal[0].replace(",", ""))):
            yield *decimal.span(), Value(NUMBER, as_float32(number))
    for found in _WORD.finditer(text):
        word = found[0]
        digits = word[0].isdecimal()
        if (amount := _ordinal(word) if digits else _NUMBER_WORDS.get(word)) is not None:
            yield *found.span(), Value(NUMBER, as_float32(amount))
        if word in _OPENING_WORDS or _MAY_BE_A_DATE.match(text, found.start()):
            for pattern in _AFTER_DIGITS if digits else _AFTER_LETTERS:
                if (match := pattern.match(text, found.start())) and (date := _date(match)):
                    yield *match.span(), date
                    break


def _ordinal(word: str) -> float | None:
    try:
        number = float(word[:-2] if word.endswith(("st", "nd", "rd", "th")) else word)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _date(match: re.Match[str]) -> Value | None:
    parts = match.groupdict()
    year, month, day = (int(parts.get(name, -1)) for name in ("year", "month", "day"))
    if name := parts.get("name"):
        month = _MONTHS.get(name) or _SHORT_MONTHS[name]
    if year >= 0 and year not in (_YEARS if name or day > 0 else _BARE_YEARS):
        return None
    if month >= 0 and not 1 <= month <= 12:
        return None
    if day >= 0 and not 1 <= day <= calendar.monthrange(year if year > 0 else 2000, month)[1]:
        return None
    fields = YEAR * (year > 0) + MONTH * (month > 0) + DAY * (day > 0)
    return Value(fields, 10_000 * max(year, 0) + 100 * max(month, 0) + max(day, 0))
