"""Parses the text of a label column as a class or as a regression score."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping

MAX_LABELS = 50_000
MAX_LABEL_CHARS = 1000
_LARGEST_SCORE = 3.4e38  # The limit of a record's float32.

# Only a zero fraction is removed. "01" and "1.10" are often codes, unlike "1" and "1.1".
_WHOLE = re.compile(r"\+?(-?[0-9]+)(?:\.0*|,00?)?")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GROUP_MARKS = "' \xa0\u202f"
_GROUPED = {
    decimal: re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}([{group}{_GROUP_MARKS}][0-9]{{3}})+(\{decimal}[0-9]*)?"
    )
    for decimal, group in ((".", ","), (",", "."))
}
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclasses.dataclass(frozen=True)
class LabelRules:
    """How to read a task's labels. If no classes are `given`, they come from the training data."""

    regression: bool = False
    given: tuple[str, ...] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    decimal_mark: str = "auto"

    def name_of(self, cell: str) -> str:
        """Returns a cell's class, or "" if it has none."""
        label = label_of(cell)
        if label.lower() == "nan" and label not in self.given:
            return ""
        return self.aliases.get(label, label)


def label_of(cell: str) -> str:
    """Normalizes a label, so that `1`, `1.0` and ` 1 ` are the same class."""
    cell = cell.strip()
    whole = _WHOLE.fullmatch(cell)
    return whole[1] if whole else cell


def is_placeholder(label: str) -> bool:
    """Says whether spreadsheets, databases or people write this for a missing value."""
    return label.lower() in ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-")


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sorts labels by value if all are numbers, and otherwise by code point."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(label) for label in ordered):
        ordered.sort(key=float)
    return tuple(ordered)


def parse_number(cell: str) -> dict[str, float]:
    """Parses a cell with each decimal mark, and returns the values for those that work."""
    cell = cell.strip().replace("\u2212", "-")
    found = {}
    for name, mark in DECIMAL_MARKS.items():
        text = re.sub(rf"[^-+0-9{mark}]", "", cell) if _GROUPED[mark].fullmatch(cell) else cell
        if mark == "." or "." not in text:
            text = text.replace(mark, ".")
            if _NUMBER.fullmatch(text) and abs(float(text)) <= _LARGEST_SCORE:
                found[name] = float(text)
    return found


def is_number(cell: str) -> bool:
    return bool(parse_number(cell))


def score_of(cell: str, decimal_mark: str) -> tuple[float, str]:
    """Returns a cell's score, or NaN, and the decimal mark that the cell implies.

    The mark is "point", "comma" or "". It ends in "?" if it could also separate thousands: `1,234`
    gives 1.234 and "comma?".
    """
    found = parse_number(cell)
    if decimal_mark != "auto":
        return found.get(decimal_mark, math.nan), ""
    if len(found) == 1:
        ((mark, value),) = found.items()
        return value, mark
    if len(set(found.values())) == 2:
        mark = "comma" if "," in cell else "point"
        return found[mark], f"{mark}?"
    return found.get("point", math.nan), ""
