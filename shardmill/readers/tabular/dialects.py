"""Detects a delimited file's separator, header and columns from its first rows."""

import collections
import contextlib
import dataclasses
from collections.abc import Sequence

from shardmill.errors import ShardmillError, quoted
from shardmill.features.labels import is_number, is_placeholder, label_of
from shardmill.readers.chunks import cut_text, repair_utf8, whole_lines
from shardmill.readers.tabular.columns import (
    INDEX,
    LABEL,
    A,
    ColumnRequest,
    HeaderMismatch,
    is_usual_label_name,
    is_usual_text_name,
)
from shardmill.readers.tabular.delimited import DelimitedFile
from shardmill.readers.tabular.fields import NO_SEPARATOR, split_fields
from shardmill.readers.tabular.separators import (
    SEPARATORS,
    SeparatedRows,
    is_rule,
    is_sentence,
    rank_separators,
)
from shardmill.readers.text_files import TextFile

MAX_COLUMNS = 10_000
_SAMPLE_LINES, _SAMPLE_ROWS, _MAX_TITLE_ROWS = 2000, 100, 20
_LONGEST_NAME_WORDS = 3
_REGULAR = 0.8


@dataclasses.dataclass(frozen=True)
class _Sample(SeparatedRows):
    """A file's first rows under one separator. `next_lines` has the line number after each.

    A row is `apart` if it may be a title: a comment, a sentence, or one before a blank row.
    """

    next_lines: list[int]
    apart: list[bool]
    backslashes: bool


@dataclasses.dataclass(frozen=True)
class _Layout:
    sample: _Sample
    header: int | None
    width: int
    places: dict[str, int]
    warnings: tuple[str, ...] = ()


def open_delimited(text: TextFile, wanted: ColumnRequest) -> DelimitedFile:
    lines = _first_lines(text)
    head, _ = repair_utf8(b"\n".join(lines), 1)
    samples = rank_separators((_sample(head, one, wanted) for one in SEPARATORS), _REGULAR)
    if not samples:
        raise ShardmillError(f"{text.file.path} has no rows. Check that it is the right file.")
    if samples[0].regularity and samples[0].usual_width > MAX_COLUMNS:
        raise ShardmillError(
            f"{text.file.path} has over {MAX_COLUMNS:,} columns. Keep only those that are needed."
        )
    likeliest = _sample(head, NO_SEPARATOR, wanted) if _is_prose(samples[0], wanted) else samples[0]
    layout = _by_name(samples, wanted) or _by_index(likeliest, wanted, text.file.name)
    if layout is None:
        raise _missing_columns_error(samples, wanted, text.file.path)

    header, line, separator = [], 1, layout.sample.separator
    if layout.header is not None:
        header = [name.strip() for name in layout.sample.rows[layout.header]]
        below = layout.sample.rows[: len(layout.sample.next_lines)][layout.header + 1 :]
        line = layout.sample.next_lines[layout.header + any(map(is_rule, below[:1]))]
    if layout.width == 1:
        separator = NO_SEPARATOR
    return DelimitedFile(
        file=text.file,
        names={role: header[n] if header else str(n) for role, n in layout.places.items()},
        text=text,
        separator=separator,
        quoted=wanted.quoted_tsv if separator in ("\t", NO_SEPARATOR) else True,
        header=tuple(header),
        width=layout.width,
        usual_width=layout.sample.usual_width,
        warnings=layout.warnings,
        places=layout.places,
        skip=sum(len(above) + 1 for above in lines[: line - 1]),
        line=line,
        backslashes=layout.sample.backslashes,
    )


def _first_lines(text: TextFile) -> list[bytes]:
    head = b""
    for chunk in cut_text(text, whole_lines):
        head += chunk.data
        if head.count(b"\n") > _MAX_TITLE_ROWS:
            break
    return head.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]


def _sample(head: bytes, separator: str, wanted: ColumnRequest) -> _Sample:
    fields = split_fields(
        head, separator, separator not in ("\t", NO_SEPARATOR) or wanted.quoted_tsv is not False
    )
    numbers = range(min(len(fields), _SAMPLE_ROWS))
    next_lines = [head.count(b"\n", 0, end) + 1 for end in fields.ends[:_MAX_TITLE_ROWS]]
    apart = [a <= b for a, b in zip(next_lines, [*fields.lines[1:].tolist(), 0], strict=False)]
    rows = [fields.row(number) for number in numbers]
    for number, (_, row, below) in enumerate(zip(apart, rows, rows[1:], strict=False)):
        apart[number] |= row[0].startswith("# ") or is_sentence(row, below)
    return _Sample(separator, rows, next_lines, apart, fields.has_backslash_escapes)


def _is_prose(sample: _Sample, wanted: ColumnRequest) -> bool:
    """Returns whether a file is plain lines of text, whose commas are only punctuation.

    This applies only if the first column is the only one required.
    """
    if {place for role, place in wanted.places.items() if role not in wanted.optional} != {0}:
        return False
    later_cells = [cell for row in sample.rows for cell in row[1:]]
    spaced = 2 * sum(cell.startswith(" ") for cell in later_cells) > len(later_cells)
    return sample.regularity < _REGULAR or (spaced and LABEL not in wanted.places)


def _by_name(samples: Sequence[_Sample], wanted: ColumnRequest) -> _Layout | None:
    """Looks for a row that names the columns, with nothing but titles above it."""
    numbered = A in wanted.names and all(map(str.isdecimal, wanted.names.values()))
    if wanted.has_header is False or numbered:
        return None
    layouts = []
    for sample in samples:
        for number, row in enumerate(sample.rows[:_MAX_TITLE_ROWS]):
            try:
                layouts.append(_Layout(sample, number, len(row), wanted.find(row)))
                break
            except HeaderMismatch:
                is_full = len(row) == sample.usual_width > 1 and all(map(str.strip, row))
                if is_full and not sample.apart[number]:
                    break
    return min(layouts, key=lambda layout: (-layout.width, layout.header), default=None)


def _by_index(sample: _Sample, wanted: ColumnRequest, name: str) -> _Layout | None:
    """Selects the columns by index, and then decides whether the first full row is a header."""
    if not wanted.places:
        return None
    required = [place for role, place in wanted.places.items() if role not in wanted.optional]
    least = max(required) + 1 + (min(required) < 0)
    full = [
        number
        for number, row in enumerate(sample.rows)
        if len(row) >= least and sum(map(bool, row)) >= min(2, sample.usual_width)
    ]
    if not full or full[0] >= _MAX_TITLE_ROWS:
        return None
    rows = [sample.rows[number] for number in full]
    width = collections.Counter(map(len, rows)).most_common(1)[0][0]
    places = {role: place % width for role, place in wanted.places.items() if place < width}
    if wanted.seeks_label:
        try:
            places = wanted.find(rows[0])
        except HeaderMismatch:
            return None
        return _Layout(sample, full[0], len(rows[0]), places)
    first, *others = (row for row in rows if len(row) == width)
    has_header, warnings = wanted.has_header, []
    if has_header is not False and others and sample.apart[:2] == [True, False]:
        is_title = first == sample.rows[0] and _is_header(others[0], others[1:], places, wanted)
        first, *others = others if is_title else [first, *others]
    if has_header is None and (has_header := _is_header(first, others, places, wanted)) is None:
        warnings.append(
            f"The first row of {name} was read as data, but its label "
            f"{quoted(first[places[LABEL]])} is in no row nearby. If it is a header, pass "
            "--has_header."
        )
    number = sample.rows.index(first)
    header = number if has_header and number < _MAX_TITLE_ROWS else None
    return _Layout(sample, header, width, places, tuple(warnings))


def _is_header(
    first: list[str], others: list[list[str]], places: dict[str, int], wanted: ColumnRequest
) -> bool | None:
    """Returns whether the first row is a header, or None if it is probably data but stands out."""
    if first == [str(number) for number in range(len(first))]:  # As pandas names columns.
        return True
    if len(first[places[A]].split()) > _LONGEST_NAME_WORDS:
        return False
    if INDEX in places:
        return not is_number(first[places[INDEX]])
    if LABEL not in places:
        return is_usual_text_name(first[places[A]]) or first[places[A]] in wanted.likely_names
    label, *later = (label_of(row[places[LABEL]]) for row in (first, *others))
    if label in (*later, *wanted.labels) or is_placeholder(label) or is_number(label):
        return False
    if is_usual_label_name(label) or wanted.labels or wanted.regression:
        return True
    if len(later) > 1 and all(map(is_number, later)):
        return True
    return None if len(later) > 5 * len(set(later)) else False


def _missing_columns_error(
    samples: Sequence[_Sample], wanted: ColumnRequest, path: str
) -> ShardmillError:
    """Returns an error that says what is missing from the row that looks most like a header."""
    sample, lower = samples[0], (row for one in samples for row in one.rows[_MAX_TITLE_ROWS:])
    for row in lower if wanted.has_header is not False else ():
        with contextlib.suppress(HeaderMismatch):
            wanted.find(row)
            return ShardmillError(
                f"{path} has over {_MAX_TITLE_ROWS - 1} rows above its header. Remove them."
            )
    rows = [row for row in sample.rows[:_MAX_TITLE_ROWS] if len(row) == sample.usual_width]
    header = max(rows or sample.rows, key=lambda row: sum(map(bool, row)))
    try:
        wanted.find(header)
    except HeaderMismatch as mismatch:
        return mismatch.error(path, header)
    cause = "--has_header=false" if wanted.has_header is False else "the rows above its header"
    return ShardmillError(
        f"The columns of {path} cannot be found by name, because of {cause}. Remove that, or "
        "give --text_columns and --label_column as numbers from 0."
    )
