"""Replaces each character of a text according to a rule."""

import sys
import threading
from collections.abc import Callable

import numpy as np

from shardmill.jit import Ids, compiled
from shardmill.tokenization.string_table import with_capacity

_MIN_ARRAY_CHARS = 1000  # Below this length, `str.translate` is faster than setting up arrays.


def code_points(text: str) -> Ids:
    return np.frombuffer(bytearray(text.encode("utf-32-le", "surrogatepass")), np.int32)


class Replacements(dict[int, str]):
    """Caches a rule's replacement for each character. It also works as a `str.translate` table.

    Code point `c` becomes `_spans[c, 1]` entries of `_codes`, starting at `_spans[c, 0]`. That
    start is 0 until `c` has been seen.
    """

    def __init__(self, rule: Callable[[str], str]) -> None:
        self.rule, self._lock = rule, threading.Lock()
        self._spans = np.zeros((sys.maxunicode + 1, 2), np.int32)
        self._codes, self._used = np.zeros(1, np.int32), 1

    def __missing__(self, code: int) -> str:
        self[code] = self.rule(chr(code))
        return self[code]

    def __call__(self, text: str) -> str:
        if len(text) < _MIN_ARRAY_CHARS:
            return text.translate(self)
        return str(self.replace_codes(code_points(text))[0].data, "utf-32-le", "surrogatepass")

    def replace_codes(self, codes: Ids) -> tuple[Ids, Ids]:
        """Returns the replacements end to end, and the length of each."""
        with self._lock:
            while (sizes := _sizes(codes, self._spans)).min(initial=0) < 0:
                for code in np.unique(codes[sizes < 0]).tolist():
                    replacement, start = code_points(self[code]), self._used
                    self._used += len(replacement)
                    self._codes = with_capacity(self._codes, self._used + 1)
                    self._codes[start : self._used] = replacement
                    self._spans[code] = start, len(replacement)
        return _replace(codes, self._spans, self._codes, int(sizes.sum())), sizes


@compiled
def _sizes(codes: Ids, spans: Ids) -> Ids:
    """Returns the length of each replacement, or -1 for a character that is not cached yet."""
    sizes = np.empty(len(codes), np.int32)
    for place in range(len(codes)):
        code = np.uint64(codes[place])
        sizes[place] = spans[code, 1] - (spans[code, 0] == 0)
    return sizes


@compiled
def _replace(codes: Ids, spans: Ids, known: Ids, size: int) -> Ids:
    out, at = np.empty(size + 1, np.int32), 0
    for code in codes:
        start, count = spans[np.uint64(code), 0], spans[np.uint64(code), 1]
        out[np.uint64(at)] = known[np.uint64(start)]
        for step in range(1, count):
            out[np.uint64(at + step)] = known[np.uint64(start + step)]
        at += count
    return out[:size]
