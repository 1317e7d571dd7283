"""Reads the numbers and dates that TAPAS misreads, such as `1.200,5`, `(40)` and `25-Mar-21`.

Only a whole cell counts. Where it can be read in two ways, the other cells of its column decide.
"""

import dataclasses
import datetime
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardmill.errors import quoted
from shardmill.tasks.tables.features.answer_text import number_in
from shardmill.tasks.tables.features.inputs import Cell, Column, Table
from shardmill.tasks.tables.features.numbers import Amounts, as_float32

_MONEY, _MINUS, _GAPS = "$€£¥₹", "-\u2212\u2013", " '\u2019\xa0\u2009\u202f"
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "mn": 6, "bn": 9}
_SCALES_OF_MONEY = {"k": 3, "m": 6, "b": 9}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH, _YEAR = _MONTHS.replace(" ", "|"), r"(?:1[7-9]|20)\d\d"
_UNIT = rf"(?:[ \xa0] (?!{_MONTH}|[mb]n) [a-z°][a-z²³/]{{0,3}})"
_IN_LAKHS = r"[1-9]\d?(?:,\d\d){1,6},\d{3}"
_NUMBER = rf"""
    (?!\({_YEAR}\) | {_YEAR}-) (?P<money>(?=.{{0,2}}[{_MONEY}]))?
    (?P<bracket>[{_MONEY}]?\()? (?P<signs>[{_MINUS}+{_MONEY} ]{{0,4}})
    (?P<digits>(?:{_IN_LAKHS} | \d{{1,20}} (?:[.,{_GAPS}]\d{{3}}){{0,6}}) (?:[.,]\d{{1,20}})?)
    (?:e(?P<exponent>[-+]?\d\d?))? (?P<minus>-)?
    (?:[ \xa0]? (?P<scale>{"|".join(_SCALES)} | (?(money)[kmb]|(?!))))?
    (?:[ \xa0]? [%{_MONEY}] | {_UNIT})? (?(bracket)\))
"""
_DATE = rf"""
    (?P<first>\d{{4}}|\d\d?) (?P<mark>[-/. ])
    (?:(?P<second>\d\d?) | (?P<name>{_MONTH})[a-z]{{0,6}})
    (?P=mark) (?P<third>\d{{4}}|\d\d?)
    | (?P<month>{_MONTH}) - (?P<year>\d\d)
"""
_PLAIN = rf"""
    [-+{_MONEY}]? (?:\d+ | [1-9]\d{{0,2}} (?:,\d{{3}})+) (?:\.\d+)? %? | \d+ (?:\.\d+)? {_UNIT}
    | \d{{4}}-\d\d-\d\d
"""
_CELLS_AT_ONCE = 4096
_FLAGS = re.VERBOSE | re.IGNORECASE
_STYLED = re.compile(rf"{_NUMBER} | {_DATE}", _FLAGS)
_UNUSUAL = re.compile(
    rf"""\n[ ]*+ (?=[\d({_MONEY}+\{_MINUS}] | ...-) (?!(?:{_PLAIN})\n)
    (?:{_NUMBER} | {_DATE}) [ ]*+\n""",
    _FLAGS,
)
_FITS = {
    point: re.compile(
        rf"(?:\d+|[1-9]\d{{0,2}}(?:[{groups}{_GAPS}]\d{{3}})+{others})(?:[{point}]\d+)?"
    )
    for point, groups, others in ((".", ",", f"|{_IN_LAKHS}"), (",", ".", ""))
}


class _Evidence(NamedTuple):
    """How many more cells show a decimal comma than a point, and a day first than a month."""

    commas: int
    days: int


@dataclasses.dataclass
class CellStyles:
    """Counts the cells that TAPAS has `misread` and, if it `corrects` them, gives their values."""

    corrects: bool
    misread: int = 0
    _commas: dict[tuple[Table, int], int] = dataclasses.field(default_factory=dict)

    def apply(self, columns: Sequence[Column], numbers: Amounts, dates: Amounts) -> None:
        """`numbers` and `dates` have TAPAS's reading of all cells, one column after another."""
        first = 0
        for cells in columns:
            if _has_unusual(cells):
                for row, is_date, exact in _values_in(cells):
                    value = exact if is_date else as_float32(exact)
                    own, other = (dates, numbers) if is_date else (numbers, dates)
                    if own[first + row] != value and self.corrects:
                        own[first + row], other[first + row] = value, np.nan
                    elif own[first + row] != value:
                        self.misread += 1
            first += len(cells)

    def misread_numbers(self, table: Table, cells: Iterable[Cell]) -> dict[Cell, float]:
        """Returns the right value of each of the cells that TAPAS's scorer would add up wrongly."""
        if not self.corrects:
            return {}
        texts = ((cell, table.rows[cell[0]][cell[1]]) for cell in cells)
        return {
            cell: value
            for cell, text in texts
            if (value := self._number_in(text, table, [cell[1]])) is not None
            and value != number_in(text)
        }

    def number_of_answer(self, text: str, table: Table, cells: Sequence[Cell]) -> float | None:
        """Reads an answer in the style of the cell that has it, or else in that of its table."""
        plain, columns = number_in(text), [c for _, c in cells] or range(len(table.header))
        if not self.corrects or (plain is None and not _has_unusual([text])):
            return plain
        value = self._number_in(text, table, columns)
        return plain if value is None else value

    def _number_in(self, text: str, table: Table, columns: Sequence[int]) -> float | None:
        if not ((style := _style_of(text)) and style["digits"]):
            return None
        for column in (column for column in columns if (table, column) not in self._commas):
            self._commas[table, column] = _evidence_in(table.column(column)).commas
        return _number(style, sum(self._commas[table, column] for column in columns) > 0)


def styled_number_in(text: str) -> float | None:
    """Reads a number that has no table to settle its style."""
    style = _style_of(text) if _has_unusual([text]) else None
    value = _number(style, prefers_comma=False) if style and style["digits"] else None
    return number_in(text) if value is None else value


def misread_warning(count: int, where: str) -> str:
    return (
        f"{count:,} of the cells of {where} have a number or a date that TAPAS misreads, as it "
        f"does {quoted('1.200,5')}, {quoted('(40)')} and {quoted('03/25/2021')}. They keep its "
        "reading. In prepare_tables, --cell_values=by_column reads them rightly."
    )


def _has_unusual(column: Column) -> bool:
    cells = iter(column)
    while batch := list(itertools.islice(cells, _CELLS_AT_ONCE)):
        # Whole numbers are the commonest cells, and far quicker to rule out like this.
        if _UNUSUAL.search("\n".join(["", *itertools.filterfalse(str.isdecimal, batch), ""])):
            return True
    return False


@functools.lru_cache(_CELLS_AT_ONCE)
def _style_of(cell: str) -> re.Match[str] | None:
    return _STYLED.fullmatch(cell.strip())


def _evidence_in(cells: Column) -> _Evidence:
    commas = days = 0
    for found in filter(None, map(_style_of, cells)):
        if digits := found["digits"]:
            commas += bool(_FITS[","].fullmatch(digits)) - bool(_FITS["."].fullmatch(digits))
        elif found["second"] and len(found["first"]) < 4:
            days += (int(found["first"]) > 12) - (int(found["second"]) > 12)
    return _Evidence(commas, days)


def _values_in(cells: Column) -> Iterator[tuple[int, bool, float]]:
    """Yields the row of each cell that is a number or a date, which of them, and its amount."""
    commas, days = _evidence_in(cells)
    for row, style in enumerate(map(_style_of, cells)):
        if style:
            value = _number(style, commas > 0) if style["digits"] else _date(style, days)
            if value is not None:
                yield row, not style["digits"], value


def _number(found: re.Match[str], prefers_comma: bool) -> float | None:
    points = ",." if prefers_comma else ".,"
    if not (point := next((one for one in points if _FITS[one].fullmatch(found["digits"])), None)):
        return None
    digits = re.sub(rf"[^\d{point}]", "", found["digits"]).replace(point, ".")
    scale = (_SCALES | _SCALES_OF_MONEY).get((found["scale"] or "").lower(), 0)
    exponent = int(found["exponent"] or 0) + scale
    is_negative = (
        found["bracket"] or found["minus"] or any(sign in found["signs"] for sign in _MINUS)
    )
    value = float(f"{'-' * bool(is_negative)}{digits}e{exponent}")
    return value if math.isfinite(as_float32(value)) else None


def _date(found: re.Match[str], days_first: int) -> float | None:
    """Without evidence, the day comes first between points, and else the month, as for TAPAS."""
    if found["month"]:  # Excel shows a month as Mar-21.
        return 10_000 * _year(found["year"]) + 100 * _month(found["month"])
    first, mark, third = found["first"], found["mark"], found["third"]
    is_padded = mark == "." and len(found[0]) == len("25.03.21")
    if name := found["name"]:
        second, days_first = _month(name), 1
    elif mark == " " or not (mark == "/" or is_padded or 4 in (len(first), len(third))):
        return None  # It is more likely a score or a version.
    else:
        second = int(found["second"])
    if len(first) == 4:
        year, month, day = int(first), second, int(third)
    elif len(third) > 1:
        is_day_first = days_first > 0 or (days_first == 0 and mark == ".")
        day, month = (int(first), second) if is_day_first else (second, int(first))
        year = _year(third)
    else:
        return None
    try:
        datetime.date(year, month, day)
    except ValueError:
        return None
    return 10_000 * year + 100 * month + day


def _month(name: str) -> int:
    return _MONTHS.find(name.casefold()) // 4 + 1


def _year(digits: str) -> int:
    """Two digits are a year from 1969 to 2068, as in POSIX."""
    return int(digits) + (0 if len(digits) == 4 else 2000 if int(digits) < 69 else 1900)
