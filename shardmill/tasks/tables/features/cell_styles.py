"""Reads the numbers and dates that TAPAS misreads, such as `1.200,5`, `(40)` and `25-Mar-21`.

Only a whole cell counts. Where it can be read in two ways, the other cells of its column decide.
"""

import dataclasses
import datetime
import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from shardmill.errors import quoted
from shardmill.tasks.tables.features.answer_text import number_in
from shardmill.tasks.tables.features.inputs import MAX_TYPE_ID, Cell, Column, Table
from shardmill.tasks.tables.features.numbers import Amounts, as_float32

_MONEY, _MINUS, _GAPS = "$€£¥₹", "-\u2212", " '\u2019\xa0\u2009\u202f"
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_NUMBER = rf"""
    (?!\((?:1[7-9]|20)\d\d\)) (?P<bracket>\()? (?P<signs>[{_MINUS}+{_MONEY} ]{{0,4}})
    (?P<digits>\d{{1,20}} (?:[.,{_GAPS}]\d{{3}}){{0,6}} (?:[.,]\d{{1,20}})?)
    (?:e(?P<exponent>[-+]?\d\d?))? [ \xa0]? (?P<scale>{"|".join(_SCALES)})? [ ]? [%{_MONEY}]?
    (?(bracket)\))
"""
_DATE = rf"""
    (?P<first>\d{{4}}|\d\d?) (?P<mark>[-/. ])
    (?:(?P<second>\d\d?) | (?P<name>{_MONTHS.replace(" ", "|")})[a-z]{{0,6}})
    (?P=mark) (?P<third>\d{{4}}|\d\d?)
"""
_PLAIN = rf"[-+{_MONEY}]? \d+ (?:,\d{{3}})* (?:\.\d+)? %? | \d{{4}}-\d\d-\d\d"
_CELLS_AT_ONCE = 4096
_FLAGS = re.VERBOSE | re.IGNORECASE
_STYLED = re.compile(rf"{_NUMBER} | {_DATE}", _FLAGS)
_UNUSUAL = re.compile(
    rf"\n[ ]*+ (?=[\d({_MONEY}+\{_MINUS}]) (?!(?:{_PLAIN})\n) (?:{_NUMBER} | {_DATE}) [ ]*+\n",
    _FLAGS,
)
_FITS = {
    point: re.compile(rf"(?:\d+|[1-9]\d{{0,2}}(?:[{groups}{_GAPS}]\d{{3}})+)(?:[{point}]\d+)?")
    for point, groups in (".,", ",.")
}


@dataclasses.dataclass
class CellStyles:
    """Counts the cells that TAPAS has `misread` and, if it `corrects` them, gives their values."""

    corrects: bool
    misread: int = 0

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

    def misread_numbers(self, table: Table) -> dict[Cell, float]:
        """Returns the right value of each cell that TAPAS's scorer would add up wrongly."""
        columns = map(table.column, range(len(table.header) * self.corrects))
        return {
            (row, number): value
            for number, cells in enumerate(columns)
            if _has_unusual(cells)
            for row, is_date, value in _values_in(cells)
            if row < MAX_TYPE_ID and not is_date and value != number_in(cells[row])
        }


def styled_number_in(text: str) -> float | None:
    """Reads a number that has no column to settle its style."""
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
        if _UNUSUAL.search("\n".join(["", *batch, ""])):
            return True
    return False


@functools.lru_cache(_CELLS_AT_ONCE)
def _style_of(cell: str) -> re.Match[str] | None:
    return _STYLED.fullmatch(cell.strip())


def _values_in(cells: Column) -> Iterator[tuple[int, bool, float]]:
    """Yields the row of each cell that is a number or a date, which of them, and its amount."""
    commas = days = 0
    for found in filter(None, map(_style_of, cells)):
        if digits := found["digits"]:
            commas += bool(_FITS[","].fullmatch(digits)) - bool(_FITS["."].fullmatch(digits))
        elif found["second"] and len(found["first"]) < 4:
            days += (int(found["first"]) > 12) - (int(found["second"]) > 12)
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
    exponent = int(found["exponent"] or 0) + _SCALES.get((found["scale"] or "").lower(), 0)
    is_negative = found["bracket"] or any(sign in found["signs"] for sign in _MINUS)
    value = float(f"{'-' * bool(is_negative)}{digits}e{exponent}")
    return value if math.isfinite(as_float32(value)) else None


def _date(found: re.Match[str], days_first: int) -> float | None:
    """Without evidence, the day comes first between points, and else the month, as for TAPAS."""
    first, mark, third = found["first"], found["mark"], found["third"]
    if name := found["name"]:
        second, days_first = _MONTHS.find(name.lower()) // 4 + 1, 1
    elif mark == " " or (mark != "/" and 4 not in (len(first), len(third))):
        return None  # It is more likely a score or a version.
    else:
        second = int(found["second"])
    if len(first) == 4:
        year, month, day = int(first), second, int(third)
    elif len(third) > 1:
        is_day_first = days_first > 0 or (days_first == 0 and mark == ".")
        day, month = (int(first), second) if is_day_first else (second, int(first))
        year = int(third) + (0 if len(third) == 4 else 2000 if int(third) < 69 else 1900)
    else:
        return None
    try:
        datetime.date(year, month, day)
    except ValueError:
        return None
    return 10_000 * year + 100 * month + day
