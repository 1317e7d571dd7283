"""Applies a SentencePiece model's own normalization to many lines at once.

The model stores its rules as a double-array trie over UTF-8, whose values are offsets into a list
of replacements. At each position, the longest rule that matches applies.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import Texts, as_array
from shardmill.tokenization.characters import SCRIPTS, code_at
from shardmill.tokenization.replacements import code_points
from shardmill.tokenization.unigram import END, MARKER_CODE

Units = NDArray[np.uint32]

_SPACE, _HAS_VALUE, _LABEL, _VALUE = 0x20, 1 << 8, 1 << 31 | 0xFF, (1 << 31) - 1
_LAST_CODE = 0x10FFFF
_SPARE_CODES = 24  # What a line may grow by, beyond doubling.


class CharacterMap:
    """This is for a model that puts one marker before each word, and keeps no other space.

    The library does not normalize user-defined `symbols`, so it gets any line in which a rule
    applies to one of their characters.
    """

    def __init__(self, rules: bytes, symbols: Iterable[str]) -> None:
        size = int.from_bytes(rules[:4], "little")
        self._units = as_array(rules[4 : 4 + size] or bytes(4)).view(np.uint32)
        self._replacements = as_array(rules[4 + size :] + bytes(4))
        self._protected = np.zeros(len(SCRIPTS), np.bool_)
        self._protected[code_points("".join(symbols))] = True

    def __call__(self, lines: Texts) -> tuple[Ids, Bools]:
        """Returns the code points for `Unigram`, and flags the lines that are left empty there."""
        rules = self._units, self._replacements, self._protected
        return _normalize(lines.data, lines.starts, lines.ends, *rules)


@compiled
def _normalize(
    data: Bytes, starts: Ints, ends: Ints, units: Units, replacements: Bytes, protected: Bools
) -> tuple[Ids, Bools]:
    codes = np.empty(2 * (ends - starts).sum() + (_SPARE_CODES + 1) * len(starts) + 1, np.int32)
    declined, count = np.empty(len(starts), np.bool_), 0
    for line in range(len(starts)):
        stop = _append(data, starts[line], ends[line], units, replacements, protected, codes, count)
        declined[line], count = stop < 0, max(count, stop)
        codes[count], count = END, count + 1
    codes[count] = END
    return codes[: count + 1], declined


@compiled_without_refcounts
def _append(
    data: Bytes,
    at: int,
    end: int,
    units: Units,
    replacements: Bytes,
    protected: Bools,
    codes: Ids,
    count: int,
) -> int:
    """Appends one line to `codes[:count]`. Returns the new count, or -1 to decline the line."""
    limit, opens_word = count + 2 * (end - at) + _SPARE_CODES, True
    while at < end:
        rule_end, value = _longest_rule(units, data, at, end)
        code, at = code_at(data, at)
        if not rule_end and code != _SPACE and code != MARKER_CODE:
            codes[np.uint64(count)] = MARKER_CODE
            codes[np.uint64(count + opens_word)] = code
            count, opens_word = count + opens_word + 1, False
        elif (
            protected[min(code, _LAST_CODE)]
            or value >= len(replacements)
            or (not rule_end and code == MARKER_CODE)
        ):
            return -1
        elif not rule_end:
            opens_word = True
        else:
            at, code = rule_end, 0
            while replacements[value]:
                before, (code, value) = code, code_at(replacements, value)
                if code == MARKER_CODE or code == before == _SPACE or count + end - at + 3 > limit:
                    return -1
                if code != _SPACE:
                    codes[count], codes[count + opens_word] = MARKER_CODE, min(code, _LAST_CODE)
                    count += opens_word + 1
                opens_word = code == _SPACE
    return count


@compiled_without_refcounts
def _longest_rule(units: Units, data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Returns where the rule ends and where its replacement starts, or two zeros."""
    node, rule_end, value = _offset(units[0]), 0, 0
    for at in range(start, end):
        byte = data[np.uint64(at)]
        node ^= byte
        if not byte or node >= len(units) or units[np.uint64(node)] & _LABEL != byte:
            break
        unit = units[np.uint64(node)]
        node ^= _offset(unit)
        if unit & _HAS_VALUE and node < len(units):
            rule_end, value = at + 1, int(np.int64(units[np.uint64(node)])) & _VALUE
    return rule_end, value


@compiled_without_refcounts
def _offset(unit: int) -> int:
    """Returns what to XOR with a node's index to reach its children."""
    bits = int(np.int64(unit))
    return bits >> 10 << (bits >> 6 & 8)
