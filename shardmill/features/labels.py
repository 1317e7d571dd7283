"""Parses the text of a label column as a class or as a regression score."""

import collections
import dataclasses
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping

from shardmill.errors import quoted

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
_BETWEEN_WORDS, _LEADING_ZEROS = (
    re.compile(r"(?<=\w)[\s_-]+(?=[^\W\d])"),
    re.compile(r"^0+(?=\d+$)"),
)
_AS_ASCII: dict[int, int | str] = {
    **{code: str(int(chr(code))) for code in range(0x10000) if chr(code).isdecimal()},
    **str.maketrans("\u2212－＋．，\u066b\u066cｅＥ", "--+.,.,eE"),
}
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclasses.dataclass(frozen=True)
class LabelRules:
    """How to read a task's labels. If no classes are `given`, they come from the training data."""

    regression: bool = False
    given: tuple[str, ...] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    decimal_mark: str = "auto"
    merges: bool = False
    """Whether labels with the same `loose_form` are one class."""

    def key_of(self, label: str) -> str:
        """Labels with the same key are one class."""
        return loose_form(label) if self.merges else canonical_form(label)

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


def canonical_form(label: str) -> str:
    """Returns one form for those that Unicode calls equal, such as full-width and plain letters.

    Superscripts and subscripts stay, since `x²` is not `x2`.
    """
    if label.isascii():
        return label
    is_raised = any(unicodedata.decomposition(c).startswith(("<super>", "<sub>")) for c in label)
    return label_of(unicodedata.normalize("NFC" if is_raised else "NFKC", label))


def loose_form(label: str) -> str:
    """Also ignores letter case, invisible characters, a final stop, and the kind of a space or an
    apostrophe.
    """
    visible = "".join(c for c in canonical_form(label) if unicodedata.category(c) != "Cf")
    bare = visible.casefold().replace("’", "'").strip("\"'").rstrip(".,;:!。 ") or visible
    return _LEADING_ZEROS.sub("", _BETWEEN_WORDS.sub(" ", bare))


def commonest_spellings(counts: Mapping[str, int], key_of: Callable[[str], str]) -> list[str]:
    """Returns one spelling of each class. A canonical one wins over its other Unicode forms."""
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda one: (one != canonical_form(one), -counts[one], one)):
        chosen.setdefault(key_of(label), label)
    return list(chosen.values())


def spelling_warnings(counts: Mapping[str, int]) -> Iterator[str]:
    spellings = collections.defaultdict(list)
    for label, count in counts.items():
        spellings[loose_form(label)].append(f"{quoted(label)} ({count:,})")
    if alike := [", ".join(own[:5]) for own in spellings.values() if len(own) > 1]:
        yield (
            f"{'; '.join(alike[:5])} count as different labels. If they are only spelt "
            "differently, pass --merge_labels."
        )


def is_placeholder(label: str) -> bool:
    """Says whether spreadsheets, databases or people write this for a missing value."""
    return label.lower() in (
        "",
        "nan",
        "na",
        "n/a",
        "#n/a",
        "<na>",
        "null",
        "none",
        "?",
        "-",
        "\\n",
    )


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sorts labels by value if all are numbers, and otherwise by code point."""
    ordered = sorted(labels)
    if all(_NUMBER.fullmatch(label) for label in ordered):
        ordered.sort(key=float)
    return tuple(ordered)


def parse_number(cell: str) -> dict[str, float]:
    """Parses a cell with each decimal mark, and returns the values for those that work."""
    cell = cell.strip() if cell.isascii() else cell.strip().translate(_AS_ASCII)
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
