"""Decodes UTF-8 in compiled loops, and classifies characters by script."""

import sys

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts

OTHER, SPACE, CJK, SOUTH_EAST_ASIAN = range(4)
"""The last two scripts have no spaces between words. CJK includes its punctuation."""

_RANGES = {
    SPACE: [
        *((0x09, 0x0D), (0x1C, 0x20), (0x85, 0x85), (0xA0, 0xA0), (0x1680, 0x1680)),
        *((0x2000, 0x200A), (0x2028, 0x2029), (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000)),
    ],
    CJK: [
        *((0x3001, 0x30FF), (0x31F0, 0x31FF), (0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF)),
        *((0xFF01, 0xFF0F), (0xFF1A, 0xFF20), (0xFF5B, 0xFF9F), (0x20000, 0x323AF)),
    ],
    # Thai and Lao, Myanmar, Khmer
    SOUTH_EAST_ASIAN: [(0x0E01, 0x0EFF), (0x1000, 0x109F), (0x1780, 0x17FF)],
}


def _scripts() -> Bytes:
    table = np.zeros(sys.maxunicode + 1, np.uint8)
    for script, ranges in _RANGES.items():
        for first, last in ranges:
            table[first : last + 1] = script
    return table


SCRIPTS = _scripts()
"""The script of each code point. It is too large for a Numba constant, so pass it in."""


@compiled_without_refcounts
def code_at(data: Bytes, at: int) -> tuple[int, int]:
    """Returns the code point that starts at byte `at` of valid UTF-8, and the next one's offset."""
    code = int(np.int64(data[np.uint64(at)]))
    if code < 0x80:
        return code, at + 1
    second = code << 6 | data[np.uint64(at + 1)] & 0x3F
    if code < 0xE0:
        return second & 0x7FF, at + 2
    third = second << 6 | data[np.uint64(at + 2)] & 0x3F
    if code < 0xF0:
        return third & 0xFFFF, at + 3
    return (third << 6 | data[np.uint64(at + 3)] & 0x3F) & 0x1FFFFF, at + 4
