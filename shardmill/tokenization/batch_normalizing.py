"""Normalizes a batch of UTF-8 texts through a table of what each character becomes."""

import sys
import threading
import unicodedata

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.simd import LANES, copy_lanes
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.characters import code_at
from shardmill.tokenization.normalizing import Normalizer

# A character's row has its normal form in UTF-8, the size of that, and flags.
_SIZE, _FLAGS = LANES - 2, LANES - 1
_SEEN, _STRIPPED, _IN_CONTEXT = 1, 2, 4


class BatchNormalizer:
    """Gives what `normalizer` gives. That fills the table, and gets the few irregular texts."""

    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer, self._lock = normalizer, threading.Lock()
        self._rows = np.zeros(sys.maxunicode + 1, np.int32)
        self._table = np.zeros(LANES, np.uint8)  # Row 0 is that of a character not seen yet.

    def __call__(self, texts: Texts) -> tuple[Texts, Bools]:
        """Returns the normalized texts, and whether each lost an accent."""
        with self._lock:
            while True:
                arrays = texts.data, texts.starts, texts.ends, self._rows, self._table
                data, bounds, flags = _replace(*arrays)
                if not len(unseen := np.flatnonzero(flags & _SEEN == 0)):
                    break
                self._learn(set(texts.select(unseen).lines()))
        normalized = Texts(data, bounds[:-1], bounds[1:])
        if len(irregular := np.flatnonzero(flags & _IN_CONTEXT)):
            exact = Texts.of(map(self._normalizer, texts.select(irregular).strings()))
            normalized = normalized.replaced(irregular, exact)
        return normalized, flags & _STRIPPED > 0

    def _learn(self, chars: set[str]) -> None:
        new, first = (
            [char for char in chars if not self._rows[ord(char)]],
            len(self._table) // LANES,
        )
        rows = np.frombuffer(b"".join(map(self._row_of, new)), np.uint8)
        self._table = np.concatenate([self._table, rows])
        self._rows[list(map(ord, new))] = np.arange(first, first + len(new))

    def _row_of(self, char: str) -> bytes:
        """A sigma's lower case depends on its neighbours, and so does the order of kept marks."""
        normalizer = self._normalizer
        made, strips = normalizer(char), normalizer.strip_accents
        in_context = (
            len(data := made.encode()) > min(_SIZE, 4 * len(char.encode()))
            or (normalizer.do_lower_case and "Σ" in unicodedata.normalize("NFKD", char))
            or (strips and any(map(unicodedata.combining, made)))
        )
        data = b"" if in_context else data
        flags = (
            _SEEN | _STRIPPED * (strips and normalizer.has_marks(char)) | _IN_CONTEXT * in_context
        )
        return data.ljust(_SIZE, b"\0") + bytes([len(data), flags])


@compiled
def _replace(
    data: Bytes, starts: Ints, ends: Ints, rows: Ids, table: Bytes
) -> tuple[Bytes, Ints, Bytes]:
    """A text has the flag `_SEEN` if all of its characters do, and each other flag if any does."""
    out = np.empty(4 * (ends - starts).sum() + LANES, np.uint8)
    bounds, flags = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts), np.uint8)
    for text in range(len(starts)):
        bounds[text + 1], flags[text] = _append(
            data, starts[text], ends[text], rows, table, out, bounds[text]
        )
    return out[: bounds[-1] + LANES], bounds, flags


@compiled_without_refcounts
def _append(
    data: Bytes, at: int, end: int, rows: Ids, table: Bytes, out: Bytes, size: int
) -> tuple[int, int]:
    flags = 0
    while at < end:
        code, at = code_at(data, at)
        row = rows[np.uint64(code)] * LANES
        copy_lanes(out, size, table, row)
        size += table[np.uint64(row + _SIZE)]
        flags |= table[np.uint64(row + _FLAGS)] ^ _SEEN
    return size, flags ^ _SEEN
