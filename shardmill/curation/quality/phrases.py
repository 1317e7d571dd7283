"""Finds the phrases and the citation marks that C4 looks for in a line."""

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.simd import (
    LANES,
    between,
    copy_lanes,
    first_lanes,
    resembles,
    trailing_zeros,
)

LOREM_IPSUM, JAVASCRIPT, CURLY_BRACKET, POLICY = 1, 2, 4, 8

_PHRASES = {
    b"lorem ipsum": LOREM_IPSUM,
    b"javascript": JAVASCRIPT,
    b"terms of use": POLICY,
    b"privacy policy": POLICY,
    b"cookie policy": POLICY,
    b"uses cookies": POLICY,
    b"use of cookies": POLICY,
    b"use cookies": POLICY,
}
_OPENING_BRACKET, _CLOSING_BRACKET, _CURLY_BRACKET, _ZERO, _NINE = b"[]{09"
_EDIT = np.frombuffer(b"edit", np.uint8)
_CITATION_NEEDED = np.frombuffer(b"citation needed", np.uint8)

_LOWERED = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_BITS = np.array(list(_PHRASES.values()), np.int64)
_SIZES = np.array(list(map(len, _PHRASES)), np.int64)
_LETTERS = np.array([list(phrase.ljust(_SIZES.max())) for phrase in _PHRASES], np.uint8)


@compiled_without_refcounts
def find_phrases(data: Bytes, start: int, end: int) -> int:
    """Returns a bit for each kind of phrase that a line has, in any ASCII case."""
    found = 0
    for at in range(start, end, LANES):
        inside = first_lanes(end - at)
        found |= CURLY_BRACKET * (between(data, at, _CURLY_BRACKET, _CURLY_BRACKET) & inside > 0)
        for phrase in range(len(_SIZES)):
            # Three of its letters rule out nearly every place.
            places = inside & resembles(data, at, _LETTERS[phrase, 0])
            places &= resembles(data, at + 4, _LETTERS[phrase, 4])
            places &= resembles(data, at + 8, _LETTERS[phrase, 8])
            while places:
                place, same = at + trailing_zeros(places), 0
                most = min(_SIZES[phrase], end - place)
                while same < most and _LOWERED[data[place + same]] == _LETTERS[phrase, same]:
                    same += 1
                found |= _BITS[phrase] * (same == _SIZES[phrase])
                places &= places - 1
    return found


@compiled_without_refcounts
def copy_line(data: Bytes, at: int, end: int, out: Bytes, size: int, remove_citations: bool) -> int:
    """Appends a line to the first `size` bytes of `out`, and returns the new size."""
    while at < end:
        brackets = between(data, at, _OPENING_BRACKET, _OPENING_BRACKET) * remove_citations
        if brackets & 1:
            closing = _citation_end(data, at + 1, end)
            if closing < end and data[closing] == _CLOSING_BRACKET:
                at = closing + 1
                continue
        copy_lanes(out, size, data, at)
        count = trailing_zeros(brackets & ~1 | ~first_lanes(end - at))
        at, size = at + count, size + count
    return size


@compiled_without_refcounts
def _citation_end(data: Bytes, at: int, end: int) -> int:
    """Skips the digits or the words that a citation mark may have between its brackets."""
    for label in (_EDIT, _CITATION_NEEDED):
        same = 0
        while same < min(len(label), end - at) and data[at + same] == label[same]:
            same += 1
        if same == len(label):
            return at + same
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at
