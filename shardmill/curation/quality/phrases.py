"""Finds the phrases and the citation marks that C4 looks for in a line."""

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.unaligned import load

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
_CASE_BITS, _FACTOR, _SLOT_MASK = 0x2020202020202020, 0x2545F4914F6CDD1D, 0xFFF
_MAY_START = np.zeros(_SLOT_MASK + 1, np.bool_)
"""This is true at the hash of each phrase's first eight bytes."""
_MAY_START[[int.from_bytes(one[:8], "little") * _FACTOR >> 52 & _SLOT_MASK for one in _PHRASES]] = 1


@compiled_without_refcounts
def find_phrases(data: Bytes, start: int, end: int) -> int:
    """Returns a bit for each kind of phrase that a line has, in any ASCII case."""
    found = 0
    for at in range(start, end):
        found |= CURLY_BRACKET * (data[np.uint64(at)] == _CURLY_BRACKET)
    for at in range(start, end - 8):
        if _MAY_START[np.uint64((load(data, at, 8) | _CASE_BITS) * _FACTOR >> 52 & _SLOT_MASK)]:
            for phrase in range(len(_SIZES)):
                same, most = 0, min(_SIZES[phrase], end - at)
                while same < most and _LOWERED[data[at + same]] == _LETTERS[phrase, same]:
                    same += 1
                found |= _BITS[phrase] * (same == _SIZES[phrase])
    return found


@compiled_without_refcounts
def copy_line(data: Bytes, at: int, end: int, out: Bytes, size: int, remove_citations: bool) -> int:
    """Appends a line to the first `size` bytes of `out`, and returns the new size."""
    while at < end:
        byte = data[np.uint64(at)]
        if byte == _OPENING_BRACKET and remove_citations:
            closing = _citation_end(data, at + 1, end)
            if closing < end and data[closing] == _CLOSING_BRACKET:
                at = closing + 1
                continue
        out[np.uint64(size)] = byte
        at, size = at + 1, size + 1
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
