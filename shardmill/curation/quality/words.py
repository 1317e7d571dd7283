"""Splits text into words, in which punctuation marks count as words of their own.

The published thresholds go with spaCy's English tokenizer, so these rules come close to its word
boundaries. Scripts without spaces are cut into pieces about as long as their words.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardmill.curation.quality.characters import (
    BREAK,
    CJK,
    CONTENT,
    DETACHED,
    DIGIT,
    EMBEDDED,
    LETTER,
    LOWER,
    MARK,
    QUOTE,
    SPACE,
    UNSPACED,
    UPPER,
    Kinds,
    character_kinds,
    kind_at,
    kind_before,
)
from shardmill.curation.quality.lines import mix
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.simd import between, first_bytes, first_lanes, trailing_zeros
from shardmill.tokenization.batches import slices_by_size
from shardmill.tokenization.characters import code_at

KEY, CHARS, KINDS, MARKS = range(4)
"""A word's columns: its key, its length, its characters' bits, and how many of them are marks."""

CJK_WORD_CHARS, SOUTH_EAST_ASIAN_WORD_CHARS = 2, 5
"""The usual length of a word in the scripts without spaces."""

_GROUP_BYTES = 1 << 17
_FACTOR = 0x5851F42D4C957F2D
_SMALL_A, _SMALL_Z, _CAPITAL_A, _CAPITAL_Z = b"azAZ"
_BLANK, _DOT, _COMMA, _COLON, _APOSTROPHE = b" .,:'"
_JOINERS = tuple(b"/[&")
"""A word goes on through a mark before one of these, as in a URL or a citation."""
_RIGHT_QUOTE, _EN_DASH, _EM_DASH = map(ord, "’–—")
_BEFORE_LETTERS = (*b"-~:<>=/", _EN_DASH, _EM_DASH)
_BETWEEN_DIGITS = tuple(b"+-*^")


def keys_of(words: str) -> Ints:
    """Returns the keys of some words of up to seven bytes, for which a key is the word's bytes."""
    return np.array([int.from_bytes(word.encode(), "little") for word in words.split()], np.int64)


_ABBREVIATIONS = keys_of(
    "Mr Mrs Ms Dr Prof St Mt Jr Gen Gov Sen Rep Rev Inc Ltd Co Corp Bros vs "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"
)
_CLITICS = keys_of("s S t m d re ve ll")


class Words(NamedTuple):
    """The words of some texts. Text `i` has `rows[firsts[i]:firsts[i + 1]]`."""

    rows: Ints
    firsts: Ints


def split_words(
    data: Bytes, starts: Ints, ends: Ints, most: Ints | None = None
) -> Iterator[tuple[slice, Words]]:
    """Yields groups of texts with their words, or with only the first `most` words of each.

    A group is small enough for the CPU's cache, and the next one overwrites it.
    """
    most = ends - starts if most is None else most
    groups = list(slices_by_size(np.maximum(most, 1), _GROUP_BYTES))
    rows = np.empty((max(most[group].sum() for group in groups), 4), np.int64)
    for group in groups:
        words = Words(rows, np.zeros(len(most[group]) + 1, np.int64))
        _split(data, starts[group], ends[group], most[group], character_kinds(), *words)
        yield group, words


# Numba compiles a callee again for an argument that starts as a constant. `bool()` prevents that.
@compiled_without_refcounts
def _split(
    data: Bytes, starts: Ints, ends: Ints, most: Ints, kinds: Kinds, rows: Ints, firsts: Ints
) -> None:
    count = 0
    for text in range(len(starts)):
        at, end, full, attached = starts[text], ends[text], count + most[text], False
        unspaced = False
        while at < end and count < full:
            # Most words are ASCII letters before a blank, and need no loop over their characters.
            small = between(data, at, _SMALL_A, _SMALL_Z)
            capital = between(data, at, _CAPITAL_A, _CAPITAL_Z)
            start, chars, marks = at, min(trailing_zeros(~(small | capital)), end - at), 0
            if chars:
                own = first_lanes(chars)
                seen = CONTENT | LETTER | LOWER * (small & own > 0) | UPPER * (capital & own > 0)
                at += chars
                goes_on = data[np.uint64(at)] != _BLANK
            else:
                seen, at = kind_at(data, at, kinds)
                chars, goes_on = 1, False
                if seen & SPACE:
                    attached = False
                    continue
                if seen & UNSPACED:
                    at, chars, marks = _piece(data, start, end, kinds)
                elif seen & BREAK and (attached or seen & DETACHED):
                    stop = _punctuation_end(data, start, at, end, kinds, bool(attached))
                    if stop > at and data[start] != _DOT:
                        seen = CONTENT | LETTER | LOWER
                    elif stop == at < end and attached:
                        goes_on = data[at] in _JOINERS
                    elif stop == at < end and data[start] == _DOT:  # As in ".22" or ".org".
                        goes_on = True
                    at, chars = stop, 1 + stop - at
                else:
                    goes_on = True
            dotted = False
            while goes_on and at < end:
                kind, after = kind_at(data, at, kinds)
                if kind & (SPACE | UNSPACED):
                    break
                if kind & BREAK:
                    if not _continues(data, start, at, end, kinds, bool(dotted)):
                        break
                    dotted |= data[at] == _DOT or (data[at] == _COLON and not seen & DIGIT)
                at, chars, seen, marks = after, chars + 1, seen | kind, marks + (kind & MARK > 0)
            size, row = at - start, np.uint64(count)
            key = first_bytes(data, start, size) + first_bytes(data, start + 8, size - 8) * _FACTOR
            place = start + 16
            while place < at:
                key, place = mix(key * _FACTOR, first_bytes(data, place, at - place)), place + 8
            unspaced = (unspaced & attached) | (seen & UNSPACED > 0)
            seen |= EMBEDDED * (unspaced & (seen & CONTENT > 0))
            rows[row, KEY], rows[row, CHARS] = key, chars
            rows[row, KINDS], rows[row, MARKS] = seen, marks
            count, attached = count + 1, data[np.uint64(at)] != _BLANK
            at += not attached
        firsts[text + 1] = count


@compiled_without_refcounts
def _piece(data: Bytes, at: int, end: int, kinds: Kinds) -> tuple[int, int, int]:
    """Returns the end, the length and the marks of a word in a script without spaces.

    A hash of two neighbors decides whether to cut between them. A phrase is therefore cut in the
    same way wherever it stands, which the rules about repeated n-grams need.
    """
    previous, at = code_at(data, at)
    script = kinds[previous] & UNSPACED
    usual = CJK_WORD_CHARS if script == CJK else SOUTH_EAST_ASIAN_WORD_CHARS
    chars, marks, chance = 1, 0, 256 // usual
    while at < end and chars < 3 * usual:
        code, after = code_at(data, at)
        kind = kinds[np.uint64(code)]
        if not kind & script or mix(previous << 21, code) >> 56 & 0xFF < chance:
            break
        previous, at, chars, marks = code, after, chars + 1, marks + (kind & MARK > 0)
    return at, chars, marks


@compiled_without_refcounts
def _punctuation_end(
    data: Bytes, start: int, at: int, end: int, kinds: Kinds, attached: bool
) -> int:
    """Returns where a word that starts with a mark ends. It may be a row of dots, or a clitic."""
    code = code_at(data, start)[0]
    if code == _DOT:
        while at < end and data[at] == _DOT:
            at += 1
    elif attached and code in (_APOSTROPHE, _RIGHT_QUOTE):
        return _clitic_end(data, at, end, kinds)
    return at


@compiled_without_refcounts
def _clitic_end(data: Bytes, at: int, end: int, kinds: Kinds) -> int:
    """Returns the end of the "s" or "ll" that follows an apostrophe, or `at` if there is none."""
    stop = at
    while stop < min(end, at + 3) and (data[stop] >= 0xC0 or kinds[data[stop]] & LETTER):
        if data[stop] == 0xE2:  # General punctuation starts with this byte.
            break
        stop += 1
    return stop if _is_among(first_bytes(data, at, stop - at), _CLITICS) else at


@compiled_without_refcounts
def _continues(data: Bytes, start: int, at: int, end: int, kinds: Kinds, dotted: bool) -> bool:
    """Tells whether the mark at `at` belongs to the word before it.

    A word is `dotted` if it may be a URL or an abbreviation such as "U.S.".
    """
    code, after = code_at(data, at)
    kind = kinds[code]
    left, left_start = kind_before(data, at, kinds)
    right = kind_at(data, after, kinds)[0] if after < end else SPACE
    if not right & (LETTER | DIGIT) or right & UNSPACED:
        following = data[after] if after < end else 0
        if code < 0x80 and following in _JOINERS:
            return True
        if following == _COMMA and after + 1 < end and kind_at(data, after + 1, kinds)[0] & LETTER:
            return code == _DOT
        if code == _DOT and following != _DOT and left & (LOWER | UPPER):
            initial = left_start == start or data[left_start - 1] == _DOT
            return initial or _is_among(first_bytes(data, start, at - start), _ABBREVIATIONS)
        return not kind & DETACHED
    if code in (_APOSTROPHE, _RIGHT_QUOTE):
        return _clitic_end(data, after, end, kinds) == after
    if code == _DOT:
        return not (left & (LOWER | QUOTE) and right & UPPER)
    if code == _COMMA:
        return not left & right & LETTER
    if code in _BEFORE_LETTERS and right & LETTER:
        return dotted or not left & (LETTER | DIGIT)
    if code in _BETWEEN_DIGITS:
        return dotted or not left & right & DIGIT
    return code < 0x80 or code == _EN_DASH or kind & QUOTE > 0


@compiled_without_refcounts
def _is_among(key: int, keys: Ints) -> bool:
    found = False
    for place in range(len(keys)):
        found |= keys[place] == key
    return found
