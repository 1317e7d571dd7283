"""The last pass over wikitext, which turns its lines into paragraphs.

A list is kept only if a paragraph comes before it in its section, and a heading only if some text
is kept under it. In any language, that removes most lists of links and of references.
"""

import numpy as np

from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.readers.corpora.wikitext.markers import (
    ARGUMENT,
    CLOSED,
    GAP,
    OPENED,
    PADDING,
    UNESCAPE,
    ZERO,
)
from shardmill.tokenization.batches import as_array

_NEWLINE, _SPACE, _PIPE, _BANG, _EQUALS, _DASH, _QUOTE = b"\n |!=-'"
_OPEN_BRACE, _CLOSE_BRACE, _OPEN_ROUND, _CLOSE_ROUND, _DOT = b"{}()."
_BYTES = np.arange(256)
_BLANK = np.isin(_BYTES, [GAP, _SPACE])
_PIPES = np.isin(_BYTES, [_PIPE, ARGUMENT])  # An unclosed template takes pipes for its own.
_BULLET = np.isin(_BYTES, list(b"*#:;"))
_PAUSE = np.isin(_BYTES, list(b",;:"))
_LETTER = np.array([byte >= 0x80 or chr(byte).isalnum() for byte in range(256)])
_PLAIN = (_BYTES >= _SPACE) & (_BYTES != _QUOTE)
_LEVELS = 6


def paragraphs_in(text: bytes) -> bytes:
    """Returns a line for each paragraph, heading and list item in the earlier passes' output."""
    data = as_array(text + b"\n" + PADDING)
    out = np.empty(len(data), np.uint8)
    ends = np.flatnonzero(data == _NEWLINE)
    size = _write_lines(data, ends, out, np.empty_like(ends), np.empty(_LEVELS + 1, np.int64))
    return out[: max(size - 1, 0)].tobytes()


@compiled_without_refcounts
def _write_lines(text: Bytes, ends: Ints, out: Bytes, tables: Ints, headings: Ints) -> int:
    """Returns the size of the output.

    `tables` is a stack of the places in the output where the open tables began. `headings` has, for
    each level, the place of a heading with no text in its finished sections, or -1.
    """
    size = depth = next_start = ZERO
    first_paragraph = -1  # Where the first paragraph of this section is in the output.
    in_paragraph = False
    for level in range(len(headings)):
        headings[level] = -1
    for end in ends:
        at, next_start = next_start, end + 1
        continues, in_paragraph, is_item, level = in_paragraph, False, False, 0
        while _BLANK[text[at]] or _BULLET[text[at]]:
            is_item |= _BULLET[text[at]]
            at += 1
        while end > at and text[end - 1] == _SPACE:
            end -= 1
        first, second = text[at], text[at + 1]

        if first == _OPEN_BRACE and _PIPES[second]:
            tables[depth] = size
            depth += 1
            continue
        if _PIPES[first] or first == _BANG:
            if depth and _PIPES[first] and second == _CLOSE_BRACE:
                depth -= 1
                size = tables[depth]
                first_paragraph = first_paragraph if first_paragraph < size else -1
            continue
        if first == _DASH and second == _DASH and text[at + 2] == _DASH:
            continues = False
            while text[at] == _DASH:
                at += 1
        elif first == _EQUALS and not is_item:
            while _BLANK[text[end - 1]]:
                end -= 1
            while end - at > 2 and text[at] == _EQUALS and text[end - 1] == _EQUALS:
                at, end, level = at + 1, end - 1, min(level + 1, _LEVELS)

        if level:
            size = _end_sections(headings, level, first_paragraph >= 0, size)
            headings[level], first_paragraph, depth = size, -1, 0
        elif is_item and first_paragraph < 0:
            continue
        stop = _write_words(text, at, end, out, size)
        if stop == size:
            continue
        if not level and not is_item:
            in_paragraph = True
            if continues:
                out[size - 1] = _SPACE
            if first_paragraph < 0:
                first_paragraph = size
        out[stop] = _NEWLINE
        size = stop + 1
    return _end_sections(headings, ZERO, first_paragraph >= 0, size)


@compiled_without_refcounts
def _end_sections(headings: Ints, level: int, has_text: bool, size: int) -> int:
    """Ends the sections at this level and below. Returns the output's size without empty ones."""
    for lower in range(0 if has_text else level, len(headings)):
        if headings[lower] >= 0 and not has_text:
            size = min(size, headings[lower])
        headings[lower] = -1
    return size


@compiled_without_refcounts
def _write_words(text: Bytes, at: int, end: int, out: Bytes, start: int) -> int:
    """Copies a line without its emphasis and spare spaces, and tidies it around each gap.

    Returns the new size of the output, which is `start` if the line has no letter or digit.
    """
    size, apostrophe, after_gap = start, -1, False
    last = _SPACE
    while at < end:
        byte = text[np.uint64(at)]
        if _PLAIN[byte] and not after_gap:
            while at < end and _PLAIN[byte]:
                out[np.uint64(size)] = byte
                size += (byte != _SPACE) | (last != _SPACE)
                at += 1
                last, byte = byte, text[np.uint64(at)]
            continue
        at += 1
        if byte == OPENED:
            break
        if byte <= CLOSED:
            after_gap |= byte == GAP
            continue
        if byte == _QUOTE and text[at] == _QUOTE:
            run = at - 1
            if apostrophe < 0:
                apostrophe = _apostrophe_in(text, run, end)
            while text[at] == _QUOTE:
                at += 1
            if at - run != 4 and at - run <= 5 and run != apostrophe:
                continue
        elif byte == _SPACE:
            if last in (_SPACE, _OPEN_ROUND):
                continue
        elif byte == _CLOSE_ROUND or _PAUSE[byte] or (byte == _DOT and not _LETTER[text[at]]):
            while size > start and (out[size - 1] == _SPACE or _PAUSE[out[size - 1]]):
                size -= 1
            last = out[size - 1] if size > start else _SPACE
            if byte == _CLOSE_ROUND and last == _OPEN_ROUND:
                size -= 1
                last = out[size - 1] if size > start else _SPACE
                continue
            if size == start or last == _OPEN_ROUND or (last == _DOT and byte == _DOT):
                continue
        out[size] = last = UNESCAPE[byte]
        size += 1
        after_gap &= byte == _SPACE
    size -= size > start and last == _SPACE
    for place in range(start, size):
        if _LETTER[out[place]]:
            return size
    return start


@compiled_without_refcounts
def _apostrophe_in(text: Bytes, at: int, end: int) -> int:
    """Finds the three quotes that stand for an apostrophe and italics, as in `''Time'''s`.

    A line has them if both its italics and its bold are unbalanced. Otherwise this returns `end`.
    """
    found, italic, bold = end, False, False
    while at < end:
        run = at
        while text[at] == _QUOTE:
            at += 1
        italic ^= at - run == 2 or at - run >= 5
        bold ^= at - run >= 3
        if at - run == 3 and found == end and run > 0 and text[run - 1] != _SPACE:
            found = run if text[run - 1] != _NEWLINE else end
        at += 1
    return found if italic and bold else end
