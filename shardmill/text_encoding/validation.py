"""Checks long texts for invalid UTF-8. Python would build a string, which is far slower."""

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.simd import LANES, between, first_lanes


def valid_prefix(data: bytes | memoryview) -> int:
    """Returns the size of all but the last few characters, or -1 if those bytes are not UTF-8."""
    return _valid_prefix(np.frombuffer(data, np.uint8))


@compiled_without_refcounts
def _valid_prefix(data: Bytes) -> int:
    wrong = expected = stop = 0
    for at in range(0, len(data) - LANES, LANES):
        stop = at + LANES
        if not expected | between(data, at, 0x80, 0xFF):
            continue
        expected |= between(data, at, 0xC0, 0xFF) << 1
        expected |= between(data, at, 0xE0, 0xFF) << 2 | between(data, at, 0xF0, 0xFF) << 3
        wrong |= (expected ^ between(data, at, 0x80, 0xBF)) & first_lanes(LANES)
        expected >>= LANES
        wrong |= between(data, at, 0xC0, 0xC1) | between(data, at, 0xF5, 0xFF)
        # These would be overlong forms, surrogates, or beyond U+10FFFF.
        wrong |= between(data, at, 0xE0, 0xE0) & between(data, at + 1, 0x80, 0x9F)
        wrong |= between(data, at, 0xF0, 0xF0) & between(data, at + 1, 0x80, 0x8F)
        wrong |= between(data, at, 0xED, 0xED) & between(data, at + 1, 0xA0, 0xBF)
        wrong |= between(data, at, 0xF4, 0xF4) & between(data, at + 1, 0x90, 0xBF)
    if wrong:
        return -1
    if expected:  # The last lanes ended inside a character, so go back to its first byte.
        stop -= 1
        while data[stop] < 0xC0:
            stop -= 1
    return stop
