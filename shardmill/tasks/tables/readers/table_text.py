"""Turns a table as people save it into plain CSV, with every row still on its line."""

import csv
import itertools
import re
from collections.abc import Sequence

from shardmill.features.labels import is_number
from shardmill.readers.preamble import FENCES
from shardmill.readers.tabular.fields import split_fields
from shardmill.readers.tabular.separators import (
    SEPARATORS,
    SeparatedRows,
    is_rule,
    is_sentence,
    rank_separators,
)

_HEAD_CHARS, _SAMPLE_LINES, _MAX_TITLE_ROWS = 1 << 16, 40, 20
_FENCED = re.compile(rf"(\s*+)({'|'.join(FENCES)})\w*+[ \r]*+(\n.*\n)\2\s*+", re.DOTALL)
_OUTER_BARS = re.compile(r"^[ ]*+\||\|[ \r]*+$", re.MULTILINE)
_ESCAPED_FIELD, _ESCAPE = re.compile(r'"(?:[^"\\]++|\\.|"")*+"?', re.DOTALL), re.compile(r'\\["\\]')


def as_plain_csv(text: str) -> str:
    """Leaves out a Markdown fence, titles above the header, and a line of dashes below it."""
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[3]
    lines = (head := text[:_HEAD_CHARS]).split("\n")[:_SAMPLE_LINES]
    by_line = {one: [_cells(line, one) for line in lines] for one in SEPARATORS if one in head}
    samples = (SeparatedRows(one, list(filter(any, rows))[::-1]) for one, rows in by_line.items())
    best = next(iter(rank_separators(samples, 1)), None)
    if not (best and best.regularity):
        return text
    rows = by_line[best.separator]
    header = _header_line(rows, best.usual_width)
    *above, text = text.split("\n", header)
    if any(map(is_rule, rows[header + 1 :][:1])):
        names, _, body = f"{text}\n".split("\n", 2)
        text = f"{names}\n\n{body}"
        text = _OUTER_BARS.sub("", text) if names.lstrip().startswith("|") else text
    return "\n" * len(above) + text


def with_doubled_quotes(text: str, separator: str) -> str:
    """Rewrites the quotes of a file that has a backslash before them, as Spark writes it."""
    if (at := text.find('\\"')) < 0:
        return text
    head = f"{text[: at + _HEAD_CHARS]}\n".encode(errors="ignore")
    if not split_fields(head, separator, quoted=True).has_backslash_escapes:
        return text
    plain = {'\\"': '""', "\\\\": "\\"}
    return _ESCAPED_FIELD.sub(lambda field: _ESCAPE.sub(lambda one: plain[one[0]], field[0]), text)


def _cells(line: str, separator: str) -> list[str]:
    line = line.replace("\r", "").rstrip(" ")
    if line and '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator), [])


def _header_line(rows: Sequence[Sequence[str]], width: int) -> int:
    """Returns the index of the first full row that has only titles above it, or else 0."""
    for number, (row, below) in enumerate(itertools.pairwise([*rows[: _MAX_TITLE_ROWS + 1], []])):
        above = list(filter(any, rows[:number]))
        if above and _is_no_title(above[0], width):
            break
        if not (above and len(row) == width and any(row[1:])):
            continue
        is_apart = not any(rows[number - 1])
        do_not_fit = all(len(one) != width for one in above)
        are_texts = all(not any(one[1:]) or one[0].startswith("# ") for one in above)
        has_names = all(row) and not any(map(is_number, row)) and any(map(is_number, below))
        if are_texts and (is_apart or do_not_fit or has_names):
            return number
        are_titles = all(len(one) != width or is_sentence(one, row) for one in above)
        if are_titles and (has_names or (is_apart and any(below))):
            return number
    return 0


def _is_no_title(row: Sequence[str], width: int) -> bool:
    is_full = len(row) == width and any(row[1:])
    return is_full and not (row[0].startswith("# ") or is_sentence(row, ()))
