"""Splits documents into lines, and looks at how a line starts and ends."""

from typing import NamedTuple

import numpy as np

from shardmill.curation.quality.characters import (
    LETTER,
    NO_FULL_STOP,
    QUOTE,
    SPACE,
    TERMINAL,
    Kinds,
    kind_at,
    kind_before,
)
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.simd import (
    LANES,
    between,
    count_ones,
    first_bytes,
    first_lanes,
    padded,
    trailing_zeros,
)
from shardmill.tokenization.batches import Texts, offsets_from_lengths
from shardmill.tokenization.characters import code_at

START, END, CHARS, KEY = range(4)
"""A line's columns: its byte offsets without the newline, its length, and a hash of its text."""

THREE_DOTS, ELLIPSIS = (int.from_bytes(one.encode(), "little") for one in ("...", "…"))

_NEWLINE, _COLON, _BAR = b"\n:|"
_TRAILING_BYTES = 24  # Numbers and punctuation may follow the last letter of a sentence.
_FACTOR = 0x2545F4914F6CDD1D
_THAI_SENTENCE_BYTES = 150  # This is 50 letters. Shorter lines are mostly headings and menus.


class Lines(NamedTuple):
    """The lines of a batch. Document `i` has `rows[firsts[i]:firsts[i + 1]]`, at least one."""

    data: Bytes
    rows: Ints
    firsts: Ints

    def spans(self, documents: Ints) -> tuple[Ints, Ints]:
        """Returns the offsets at which some documents start and end in `data`."""
        first, last = self.firsts[documents], self.firsts[documents + 1] - 1
        return self.rows[first, START], self.rows[last, END]


def split_lines(texts: Texts) -> Lines:
    """Splits each text as `str.split("\\n")` does. There must be at least one."""
    offset = texts.starts.min()
    data = padded(texts.data[offset : texts.ends.max()])
    starts, ends, counts = texts.starts - offset, texts.ends - offset, np.ones(len(texts), np.int64)
    _count_newlines(data, starts, ends, counts)
    rows = np.empty((counts.sum(), 4), np.int64)
    _split(data, starts, ends, rows)
    return Lines(data, rows, offsets_from_lengths(counts))


@compiled_without_refcounts
def mix(key: int, value: int) -> int:
    """Adds a value to a hash."""
    key = (key ^ value) * _FACTOR
    return (key ^ (key >> 32 & 0xFFFFFFFF)) * 0x5851F42D4C957F2D + 1


@compiled_without_refcounts
def _count_newlines(data: Bytes, starts: Ints, ends: Ints, counts: Ints) -> None:
    for document in range(len(starts)):
        at, end = starts[document], ends[document]
        while at < end:
            newlines = between(data, at, _NEWLINE, _NEWLINE) & first_lanes(end - at)
            counts[document] += count_ones(newlines)
            at += LANES


@compiled_without_refcounts
def _split(data: Bytes, starts: Ints, ends: Ints, rows: Ints) -> None:
    row = 0
    for document in range(len(starts)):
        at, end = starts[document], ends[document]
        while at <= end:
            start, size, continuations = at, LANES, 0
            while size == LANES:
                newlines = between(data, at, _NEWLINE, _NEWLINE)
                size = trailing_zeros(newlines | ~first_lanes(end - at))
                continuations += count_ones(between(data, at, 0x80, 0xBF) & first_lanes(size))
                at += size
            key = (at - start) * _FACTOR
            for place in range(start, at, 8):
                key = mix(key, first_bytes(data, place, at - place))
            rows[row, START], rows[row, END] = start, at
            rows[row, CHARS], rows[row, KEY] = at - start - continuations, key
            row, at = row + 1, at + 1


@compiled_without_refcounts
def trim(data: Bytes, start: int, end: int, kinds: Kinds) -> tuple[int, int]:
    """Returns the offsets of a line without the whitespace around it."""
    while start < end:
        kind, after = kind_at(data, start, kinds)
        if not kind & SPACE:
            break
        start = after
    while start < end:
        kind, before = kind_before(data, end, kinds)
        if not kind & SPACE:
            break
        end = before
    return start, end


@compiled_without_refcounts
def ends_sentence(data: Bytes, start: int, end: int, kinds: Kinds) -> bool:
    """Tells whether a line ends as a sentence does in its script."""
    if start == end:
        return False
    kind, at = kind_before(data, end, kinds)
    if kind & TERMINAL:
        return True
    mark, quoted = data[at], kind & QUOTE > 0
    while at > start and not kind & LETTER and end - at < _TRAILING_BYTES:
        after = at
        kind, at = kind_before(data, at, kinds)
        # The published rules are kept for ASCII marks: they do not look inside a quotation.
        if quoted and kind & TERMINAL and after - at > 1:
            return True
        quoted &= kind & (SPACE | QUOTE) > 0
    if kind & NO_FULL_STOP:
        return end - start >= _THAI_SENTENCE_BYTES
    # Many writers type an ASCII look-alike for the Armenian full stop or for the danda.
    code = code_at(data, at)[0]
    return (mark == _COLON and 0x530 <= code < 0x590) or (mark == _BAR and 0x900 <= code < 0xB80)
