"""Lists the words of an ICU dictionary, which is stored as a `UCharsTrie` of 16-bit units.

A node's first unit may hold a value, and says whether one run of units follows, or a branch. A
branch of over five ways is a binary search, which ends in lists of up to five.
"""

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Ids, Ints, compiled, compiled_without_refcounts

Utf16 = NDArray[np.uint16]

_FIRST_RUN, _FIRST_VALUE, _FINAL, _LONGEST_LIST = 0x30, 0x40, 0x8000, 5
_MOST_UNITS = 256


@compiled
def words_in(units: Utf16) -> tuple[Ids, Ints, Ids]:
    """Returns the words' UTF-16 units, their bounds, and each word's value."""
    codes, bounds, values = [np.int32(0)][:0], [0], [np.int32(0)][:0]
    word = np.empty(_MOST_UNITS, np.int32)
    # Each entry has a position, the word's size so far, and the ways that are left of a branch.
    waiting = [(0, 0, 0)]
    while waiting:
        at, size, ways = waiting.pop()
        value, goes_on = -1, True
        if ways > _LONGEST_LIST:
            jump, at = _number(units, at + 2, units[at + 1], 0xFC00, 0xFFFF)
            waiting += [(at + jump, size, ways // 2), (at, size, ways - ways // 2)]
            continue
        if ways:
            word[size], size, at = units[at], size + 1, at + 1
            if ways > 1:
                is_final = units[at] >= _FINAL
                number, at = _number(units, at + 1, units[at] & ~_FINAL, 0x4000, 0x7FFF)
                waiting.append((at, size - 1, ways - 1))
                value, goes_on, at = number if is_final else -1, not is_final, at + number
        if goes_on:
            lead, at = int(np.int64(units[at])), at + 1
            if lead >= _FINAL:
                value = _number(units, at, lead & ~_FINAL, 0x4000, 0x7FFF)[0]
                goes_on = False
            elif lead >= _FIRST_VALUE:
                value, at = _number(units, at, (lead >> 6) - 1, 0x100, 0x1FE)
        if value >= 0:
            codes.extend(word[:size])
            bounds.append(len(codes))
            values.append(np.int32(value))
        if goes_on:
            kind = lead % _FIRST_VALUE
            if kind >= _FIRST_RUN:
                for step in range(kind - _FIRST_RUN + 1):
                    word[size + step] = units[at + step]
                waiting.append((at + step + 1, size + step + 1, 0))
            else:
                waiting.append((at + (not kind), size, (kind or int(np.int64(units[at]))) + 1))
    return np.array(codes), np.array(bounds), np.array(values)


@compiled_without_refcounts
def _number(units: Utf16, at: int, lead: int, two_units: int, three_units: int) -> tuple[int, int]:
    """Reads the rest of a number of one to three units. Returns it, and the next position."""
    if lead < two_units:
        return int(np.int64(lead)), at
    if lead < three_units:
        return (lead - two_units) << 16 | int(np.int64(units[at])), at + 1
    return int(np.int64(units[at])) << 16 | int(np.int64(units[at + 1])), at + 2
