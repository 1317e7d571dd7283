"""Splits documents into lines, and looks at how a line starts and ends."""

from typing import NamedTuple

import numpy as np

from shardmill.curation.quality.characters import (
    NO_FULL_STOP,
    QUOTE,
    SPACE,
    TERMINAL,
    Kinds,
    kind_at,
    kind_before,
)
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.tokenization.batches import Texts
from shardmill.unaligned import load, load_up_to

START, END, CHARS, KEY = range(4)
"""A line's columns: its byte offsets without the newline, its length, and a hash of its text."""

_ONES = 0x0101010101010101
_THAI_SENTENCE_BYTES = 150  # This is 50 letters. Shorter lines are mostly headings and menus.
_THREE_DOTS = int.from_bytes(b"...", "little")
_ELLIPSIS = int.from_bytes("…".encode(), "little")


class Lines(NamedTuple):
    """The lines of a batch. Document `i` has `rows[firsts[i]:firsts[i + 1]]`, at least one."""

    data: Bytes
    rows: Ints
    firsts: Ints


def split_lines(texts: Texts) -> Lines:
    """Splits each text as `str.split("\\n")` does."""
    rows = np.empty(((texts.ends - texts.starts).sum() + len(texts), 4), np.int64)
    firsts = np.zeros(len(texts) + 1, np.int64)
    _split(texts.data, texts.starts, texts.ends, rows, firsts)
    return Lines(texts.data, rows, firsts)


@compiled_without_refcounts
def mix(key: int, value: int) -> int:
    """Adds a value to a hash."""
    key = (key ^ value) * 0x2545F4914F6CDD1D
    return (key ^ (key >> 32 & 0xFFFFFFFF)) * 0x5851F42D4C957F2D + 1


@compiled_without_refcounts
def _split(data: Bytes, starts: Ints, ends: Ints, rows: Ints, firsts: Ints) -> None:
    """Reads eight bytes at a time. Each mask has the lowest bit of every byte that it selects."""
    row = 0
    for document in range(len(starts)):
        at, end = starts[document], ends[document]
        while at <= end:
            start, size, continuations, key = at, 8, 0, 0
            while size == 8:
                block = load_up_to(data, at, end)
                others = block ^ 10 * _ONES
                newlines = ((others - _ONES) & ~others) >> 7 & _ONES
                before = (newlines & -newlines) - 1
                block &= before
                size = min((before & _ONES) * _ONES >> 56, end - at)
                continuations += (block >> 7 & ~block >> 6 & _ONES) * _ONES >> 56
                key, at = mix(key, block), at + size
            rows[row, START], rows[row, END] = start, at
            rows[row, CHARS], rows[row, KEY] = at - start - continuations, key + at - start
            row, at = row + 1, at + 1
        firsts[document + 1] = row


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
def ends_in_dots(data: Bytes, start: int, end: int) -> bool:
    return end - start >= 3 and load(data, end - 3, 3) == _THREE_DOTS


@compiled_without_refcounts
def ends_in_ellipsis(data: Bytes, start: int, end: int) -> bool:
    return end - start >= 3 and load(data, end - 3, 3) in (_THREE_DOTS, _ELLIPSIS)


@compiled_without_refcounts
def ends_sentence(data: Bytes, start: int, end: int, kinds: Kinds) -> bool:
    """Tells whether a line ends as a sentence does in its script."""
    if start == end:
        return False
    kind, at = kind_before(data, end, kinds)
    if kind & QUOTE and at > start:
        # The published rules are kept for ASCII marks: they do not look inside a quotation.
        kind, inner = kind_before(data, at, kinds)
        return kind & TERMINAL > 0 and at - inner > 1
    return kind & TERMINAL > 0 or (kind & NO_FULL_STOP > 0 and end - start >= _THAI_SENTENCE_BYTES)
