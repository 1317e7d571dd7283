"""Splits text into words, in which punctuation marks count as words of their own.

The published thresholds go with spaCy's English tokenizer, so these rules come close to its word
boundaries. Scripts without spaces are cut into pieces about as long as their words.
"""

import numpy as np

from shardmill.curation.quality.characters import (
    BREAK,
    CJK,
    CONTENT,
    DETACHED,
    DIGIT,
    LETTER,
    LOWER,
    MARK,
    QUOTE,
    SPACE,
    UNSPACED,
    UPPER,
    Kinds,
    kind_at,
    kind_before,
)
from shardmill.curation.quality.lines import mix
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.tokenization.characters import code_at
from shardmill.unaligned import load_up_to

KEY, CHARS, KINDS, MARKS = range(4)
"""A word's columns: its key, its length, its characters' bits, and how many of them are marks."""

CJK_WORD_CHARS, SOUTH_EAST_ASIAN_WORD_CHARS = 2, 5
"""The usual length of a word in the scripts without spaces."""

_DOT, _COMMA, _COLON, _SLASH, _APOSTROPHE = b".,:/'"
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


def word_rows(most_bytes: int) -> Ints:
    """Returns room for the words of a text of that size."""
    return np.empty((most_bytes, 4), np.int64)


@compiled_without_refcounts
def split_words(data: Bytes, at: int, end: int, kinds: Kinds, words: Ints) -> int:
    """Fills the first rows of `words` with the words between two offsets. Returns their number."""
    count, attached = 0, False
    while at < end:
        start = at
        seen, at = kind_at(data, at, kinds)
        if seen & SPACE:
            attached = False
            continue
        chars, marks = 1, 0
        if seen & UNSPACED:
            at, chars, marks = _piece(data, start, end, kinds)
        elif seen & BREAK and (attached or seen & DETACHED):
            stop = _punctuation_end(data, start, at, end, kinds, attached)
            if stop > at and data[start] != _DOT:
                seen = CONTENT | LETTER | LOWER
            at, chars = stop, 1 + stop - at
        else:
            dotted = False
            while at < end:
                kind, after = kind_at(data, at, kinds)
                if kind & (SPACE | BREAK | UNSPACED | MARK):
                    if kind & (SPACE | UNSPACED):
                        break
                    if kind & BREAK:
                        if not _continues(data, start, at, end, kinds, dotted):
                            break
                        dotted |= data[at] == _DOT or (data[at] == _COLON and not seen & DIGIT)
                    marks += kind & MARK > 0
                at, chars, seen = after, chars + 1, seen | kind
        key = load_up_to(data, start, at)
        for place in range(start + 8, at, 8):
            key = mix(key, 0) ^ load_up_to(data, place, at)
        row = np.uint64(count)
        words[row, KEY], words[row, CHARS] = key, chars
        words[row, KINDS], words[row, MARKS] = seen, marks
        count += 1
        attached = not (at < end and data[np.uint64(at)] == 0x20)
        at += not attached
    return count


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
    return stop if _is_among(load_up_to(data, at, stop), _CLITICS) else at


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
        if code == _DOT and following != _DOT and left & (LOWER | UPPER):
            initial = left_start == start or data[left_start - 1] == _DOT
            return initial or _is_among(load_up_to(data, start, at), _ABBREVIATIONS)
        return not kind & DETACHED or (code == _COLON and following == _SLASH)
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
