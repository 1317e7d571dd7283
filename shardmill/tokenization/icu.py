"""Finds word boundaries with ICU, whose dictionaries also cover scripts without spaces."""

import ctypes
import functools
from collections.abc import Callable, Iterable
from typing import Any

import icu4py
import numpy as np
from icu4py import breakers

from shardmill.jit import Ints, compiled_without_refcounts

_WORDS, _DONE = 1, -1  # UBRK_WORD and UBRK_DONE.


def words_of(text: str) -> Iterable[str]:
    """Yields words, and the spaces and punctuation between them."""
    return breakers.WordBreaker(text, "")


def word_breaks(text: str) -> Ints:
    """Returns the offset at which each item of `words_of(text)` starts.

    It calls ICU's C API if it can, because creating the strings takes a third of the time.
    """
    if not (functions := _c_functions()):
        sizes = np.fromiter(map(len, words_of(text)), np.int64)
        return np.cumsum(sizes) - sizes
    start, advance, close = functions
    units = np.frombuffer(text.encode("utf-16-le"), np.uint16)
    breaks, status = np.zeros(len(units) + 1, np.int64), ctypes.c_int(0)
    if not (breaker := start(_WORDS, b"", units.ctypes.data, len(units), ctypes.byref(status))):
        raise RuntimeError(f"ICU cannot find words: error {status.value}")
    try:
        breaks = breaks[: _collect_breaks(advance, breaker, breaks)]
    finally:
        close(breaker)
    if len(units) == len(text):
        return breaks
    return breaks - np.searchsorted(np.flatnonzero(units >> 10 == 0xDC00 >> 10), breaks)


@functools.cache
def _c_functions() -> tuple[Any, Any, Any] | None:
    """Returns ICU's `ubrk_open`, `ubrk_next` and `ubrk_close`, or None if icu4py hides them."""
    names = (f"ubrk_{name}_{icu4py.icu_version_info[0]}" for name in ("open", "next", "close"))
    try:
        start, advance, close = map(ctypes.CDLL(breakers.__file__).__getitem__, names)
    except (AttributeError, OSError):
        return None
    number, address = ctypes.c_int32, ctypes.c_uint64
    start.argtypes = number, ctypes.c_char_p, address, number, ctypes.c_void_p
    advance.argtypes = close.argtypes = (address,)
    start.restype, advance.restype, close.restype = address, number, None
    return start, advance, close


@compiled_without_refcounts
def _collect_breaks(advance: Callable[[int], int], breaker: int, breaks: Ints) -> int:
    """Writes the end of each word into `breaks[1:]`, and returns the number of words."""
    for count in range(len(breaks) - 1):
        breaks[count + 1] = advance(breaker)
        if breaks[count + 1] == _DONE:
            return count
    return len(breaks) - 1
