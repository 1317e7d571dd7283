"""Splits delimited text into fields, without a Python object for each.

Well-formed text is read as the `csv` module reads it. In `csv`, however, one stray quote swallows
all rows up to the next quote. Here a quote opens a field only if another closes it just before a
separator or a line end. Any other quote is an ordinary character. A field that is
well-formed only if a backslash escapes its quotes, as Spark writes them, is read in that way.
"""

import dataclasses

import numpy as np

from shardmill.jit import Bools, Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.readers.chunks import count_of
from shardmill.simd import LANES, between, trailing_zeros
from shardmill.tokenization.batches import Texts, as_array

NO_SEPARATOR = "\n"
_NEWLINE, _RETURN, _SPACE, _QUOTE, _BACKSLASH = b'\n\r "\\'
_STRAY, _UNFINISHED = -1, -2


@dataclasses.dataclass(frozen=True)
class Fields:
    """Row `r` has the `cells` from `firsts[r]` up to `firsts[r + 1]`. Blank rows are left out.

    Row `r` starts `lines[r]` lines into the text, and ends at byte `ends[r]`. `strays` marks rows
    in which a field opens with a quote that is not closed. The complete rows take `size` bytes.
    `votes` is the evidence that the file uses quoting: the number of properly quoted fields, minus
    the number of unquoted fields that contain a quote. `escaped` counts those with backslashes.
    """

    cells: Texts
    firsts: Ints
    lines: Ints
    ends: Ints
    strays: Bools
    size: int
    votes: int
    escaped: int

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def widths(self) -> Ints:
        return np.diff(self.firsts)

    @property
    def has_backslash_escapes(self) -> bool:
        return bool(2 * self.escaped > self.strays.sum())

    def row(self, number: int) -> list[str]:
        return self.cells.select(slice(*self.firsts[number : number + 2])).strings()


def split_fields(
    data: bytes, separator: str, quoted: bool, backslashes: bool = False, *, final: bool = True
) -> Fields:
    """Splits newline-terminated lines. Unless `final`, an open quote may close in later text.

    With `backslashes`, a field that fits both ways of escaping is read as Spark's.
    """
    array = as_array(data)
    rows, separators = count_of(b"\n", data), count_of(separator.encode(), data)
    starts, ends, firsts, lines, row_ends, strays, size, votes, escaped = _scan(
        array, ord(separator), quoted, backslashes, final, rows, rows + separators
    )
    return Fields(Texts(array, starts, ends), firsts, lines, row_ends, strays, size, votes, escaped)


@compiled
def _scan(
    data: Bytes,
    separator: int,
    quoted: bool,
    backslashes: bool,
    final: bool,
    most_rows: int,
    most_fields: int,
) -> tuple[Ints, Ints, Ints, Ints, Ints, Bools, int, int, int]:
    """Returns the parts of `Fields`. Quoted fields are unescaped in place."""
    starts, ends = np.empty(most_fields, np.int64), np.empty(most_fields, np.int64)
    firsts, lines = np.zeros(most_rows + 1, np.int64), np.empty(most_rows, np.int64)
    row_ends, strays = np.empty(most_rows, np.int64), np.empty(most_rows, np.bool_)
    at = size = line = row_line = row = field = votes = escaped = 0
    stray = filled = False
    while at < len(data):
        start, opening, closing, escape = at, at, _STRAY, _BACKSLASH if backslashes else _QUOTE
        while data[opening] == _SPACE:
            opening += 1
        if quoted and data[opening] == _QUOTE:
            closing, at = _closing_quote(data, opening, separator, escape)
            if closing == _STRAY or (closing == _UNFINISHED and final):
                escape = _QUOTE if backslashes else _BACKSLASH
                closing, at = _closing_quote(data, opening, separator, escape)
            if closing == _UNFINISHED and not final:
                break
            stray |= closing < 0
        if closing >= 0:
            start, filled = opening + 1, filled or separator == _NEWLINE  # As pandas writes "".
            end, breaks, separators = _unescape(data, start, closing, separator, escape)
            escaped += escape == _BACKSLASH and end < closing
            line += breaks
            votes += not (breaks and separators)  # That could be rows between two stray quotes.
        else:
            at, bare = _end_of_field(data, start, separator)
            end = at - (at > start and data[at - 1] == _RETURN)
            votes -= bare
        starts[field], ends[field] = start, end
        field += 1
        while start < end and not filled:
            filled = data[start] > _SPACE
            start += 1
        at += 1
        if data[at - 1] == _NEWLINE:
            if filled:
                firsts[row + 1], lines[row], row_ends[row], strays[row] = field, row_line, at, stray
                row += 1
            line += 1
            size, row_line, field, stray, filled = at, line, firsts[row], False, False
    field = firsts[row]
    return (
        starts[:field],
        ends[:field],
        firsts[: row + 1],
        lines[:row],
        row_ends[:row],
        strays[:row],
        size,
        votes,
        escaped,
    )


@compiled_without_refcounts
def _end_of_field(data: Bytes, at: int, separator: int) -> tuple[int, bool]:
    """Returns where the next separator or newline is, and whether a quote comes before it."""
    has_quote = False
    while at + LANES <= len(data):
        ends = between(data, at, separator, separator) | between(data, at, _NEWLINE, _NEWLINE)
        has_quote |= between(data, at, _QUOTE, _QUOTE) & (ends - 1) & ~ends != 0
        if ends:
            return at + trailing_zeros(ends), has_quote
        at += LANES
    while data[at] != separator and data[at] != _NEWLINE:
        has_quote |= data[at] == _QUOTE
        at += 1
    return at, has_quote


@compiled
def _closing_quote(data: Bytes, opening: int, separator: int, escape: int) -> tuple[int, int]:
    """Returns where a quoted field closes, and where the separator or newline after it is."""
    at = opening + 1
    while at < len(data):
        if data[np.uint64(at)] == escape and data[at + 1] in (_QUOTE, escape):
            at += 2
        elif data[np.uint64(at)] != _QUOTE:
            at += 1
        else:
            after = at + 1
            while data[after] == _SPACE or data[after] == _RETURN:
                after += 1
            return (at if data[after] == separator or data[after] == _NEWLINE else _STRAY), after
    return _UNFINISHED, at


@compiled
def _unescape(
    data: Bytes, start: int, end: int, separator: int, escape: int
) -> tuple[int, int, int]:
    """Unescapes quotes in place. Returns the new end, and newline and separator counts."""
    read, written, breaks, separators = start, start, 0, 0
    while read < end:
        read += data[np.uint64(read)] == escape and data[read + 1] in (_QUOTE, escape)
        byte = data[np.uint64(read)]
        data[np.uint64(written)] = byte
        breaks += byte == _NEWLINE
        separators += byte == separator
        read += 1
        written += 1
    return written, breaks, separators
