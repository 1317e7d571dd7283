"""GPT-2's byte-level BPE in compiled loops: its splitting pattern, and its merges."""

import sys
import threading
from collections.abc import Mapping, Sequence

import numpy as np
from tokenizers import pre_tokenizers

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import Texts, Tokens
from shardmill.tokenization.characters import code_at

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]
BYTE_OF = {chr(b): b for b in _VISIBLE} | {chr(256 + n): b for n, b in enumerate(_OTHERS)}
"""The byte that each character of a piece stands for."""

_UNSEEN, _PENDING, _LETTER, _NUMBER, _SYMBOL, _WHITESPACE = range(6)
_SAMPLES = {_LETTER: "a", _NUMBER: "1", _SYMBOL: "!"}
_KEY, _RANK_AND_ID = range(2)
_FREE, _NO_MERGE = -1, 2**62
_SPACE, _APOSTROPHE = 0x20, 0x27
_ENDINGS = np.array([[*ending.ljust(2, b"\0")] for ending in b"s t m d re ve ll".split()], np.uint8)
_LONGEST_RUN = 1024  # Merging takes quadratic time, so the library gets any longer run of bytes.


class ByteBpe:
    """Asks `tokenizers` for the class of each new character, so both follow the same Unicode."""

    def __init__(self, ids: Mapping[str, int], merges: Sequence[Sequence[str]]) -> None:
        self._byte_ids = np.full(256, -1, np.int32)
        self._byte_ids[list(BYTE_OF.values())] = [ids.get(char, -1) for char in BYTE_OF]
        rows = [(ids[left], ids[right], ids[left + right]) for left, right in merges]
        self._merges = _merge_table(np.array(rows, np.int64).reshape(-1, 3))
        self._classes, self._lock = np.zeros(sys.maxunicode + 1, np.uint8), threading.Lock()
        self._splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)

    def encode(self, words: Texts) -> tuple[Tokens, Bools]:
        """Returns the ids of normalized words, and flags those that it leaves to the library."""
        arrays = words.data, words.starts, words.ends
        with self._lock:
            for code in _new_codes(*arrays, self._classes):
                self._classes[code] = self._class_of(chr(code))
        ids, bounds, declined = _encode(*arrays, self._classes, self._byte_ids, self._merges)
        return Tokens(ids, bounds), declined

    def _class_of(self, char: str) -> int:
        split = self._splitter.pre_tokenize_str
        joined = (kind for kind, sample in _SAMPLES.items() if len(split(sample + char)) == 1)
        return next(joined, _WHITESPACE)


@compiled
def _new_codes(data: Bytes, starts: Ints, ends: Ints, classes: Bytes) -> list[int]:
    codes = []
    for word in range(len(starts)):
        at = starts[word]
        while at < ends[word]:
            code, at = code_at(data, at)
            if classes[code] <= _PENDING:
                if classes[code] == _UNSEEN:
                    codes.append(code)
                classes[code] = _PENDING
    for code in codes:  # An interruption must not leave a character without a class for good.
        classes[code] = _UNSEEN
    return codes


@compiled_without_refcounts
def _row_of(table: Ints, left: int, right: int) -> int:
    """Returns the row of a pair's merge, or a free one."""
    key, last = left << 32 | right, len(table) - 1
    row = (left * 0x9E3779B1 + right * 0x85EBCA77) >> 11 & last
    while table[np.uint64(row), _KEY] != key and table[np.uint64(row), _KEY] != _FREE:
        row = (row + 1) & last
    return row


@compiled
def _merge_table(merges: Ints) -> Ints:
    size = 4
    while size < 2 * len(merges):
        size *= 2
    table = np.empty((size, 2), np.int64)
    table[:, _KEY], table[:, _RANK_AND_ID] = _FREE, _NO_MERGE
    for rank in range(len(merges)):
        left, right, merged = merges[rank]
        row = _row_of(table, left, right)
        table[row, _KEY], table[row, _RANK_AND_ID] = left << 32 | right, rank << 32 | merged
    return table


@compiled_without_refcounts
def _run_end(data: Bytes, at: int, end: int, classes: Bytes) -> int:
    r"""Matches `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`."""
    if data[at] == _APOSTROPHE and at + 1 < end:
        for ending in range(len(_ENDINGS)):
            first, second = _ENDINGS[ending, 0], _ENDINGS[ending, 1]
            if data[at + 1] == first and (not second or (at + 2 < end and data[at + 2] == second)):
                return at + (3 if second else 2)
    start = last = at
    code, at = code_at(data, at)
    kind = classes[code]
    if code == _SPACE and at < end:
        kind = classes[code_at(data, at)[0]]
    while at < end:
        code, after = code_at(data, at)
        if classes[code] != kind:  # The last of several spaces belongs to what follows.
            return last if kind == _WHITESPACE and last > start else at
        last, at = at, after
    return at


@compiled_without_refcounts
def _merge(ids: Ids, first: int, stop: int, table: Ints, pairs: Ints) -> int:
    """Applies the merge of lowest rank until none is left. Returns the new end of the ids."""
    count = stop - first - 1
    for pair in range(count):
        pairs[pair] = table[_row_of(table, ids[first + pair], ids[first + pair + 1]), _RANK_AND_ID]
    while True:
        best, lowest = 0, _NO_MERGE
        for pair in range(count):
            best = pair if pairs[np.uint64(pair)] < lowest else best
            lowest = min(lowest, pairs[np.uint64(pair)])
        if lowest == _NO_MERGE:
            return first + count + 1
        count -= 1
        for pair in range(best, count):
            pairs[np.uint64(pair)] = pairs[np.uint64(pair + 1)]
            ids[np.uint64(first + pair + 1)] = ids[np.uint64(first + pair + 2)]
        ids[first + best] = lowest & 0xFFFFFFFF
        for pair in range(max(best - 1, 0), min(best + 1, count)):
            row = _row_of(table, ids[first + pair], ids[first + pair + 1])
            pairs[pair] = table[row, _RANK_AND_ID]


@compiled
def _encode(
    data: Bytes, starts: Ints, ends: Ints, classes: Bytes, byte_ids: Ids, table: Ints
) -> tuple[Ids, Ints, Bools]:
    ids, bounds = np.empty((ends - starts).sum(), np.int32), np.zeros(len(starts) + 1, np.int64)
    declined, pairs = np.zeros(len(starts), np.bool_), np.empty(_LONGEST_RUN, np.int64)
    for word in range(len(starts)):
        at, count = starts[word], bounds[word]
        while at < ends[word] and not declined[word]:
            size = _run_end(data, at, ends[word], classes) - at
            for step in range(size):
                ids[count + step] = byte_ids[data[at + step]]
                declined[word] |= ids[count + step] < 0 or step == _LONGEST_RUN
            if not declined[word]:
                at, count = at + size, _merge(ids, count, count + size, table, pairs)
        bounds[word + 1] = bounds[word] if declined[word] else count
    return ids[: bounds[-1]], bounds, declined
