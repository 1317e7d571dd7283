"""Finds word boundaries with ICU, whose dictionaries also cover scripts without spaces."""

import ctypes
import functools
from collections.abc import Iterable
from typing import Any

import icu4py
import numpy as np
from icu4py import breakers

from shardmill.jit import Ints, call_c, compiled_without_refcounts

VERSION = icu4py.icu_version_info[0]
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


def dictionary_data(name: str) -> bytes | None:
    """Returns one of ICU's dictionaries for finding words, or None if icu4py hides them."""
    if not (functions := _from_library("udata_open", "udata_getMemory", "udata_close")):
        return None
    (find, memory_of, close), status = functions, ctypes.c_int(0)
    find.restype = memory_of.restype = ctypes.c_void_p
    memory_of.argtypes = close.argtypes = (ctypes.c_void_p,)
    if not (data := find(b"ICUDATA-brkitr", b"dict", name.encode(), ctypes.byref(status))):
        return None
    try:
        start, _, _, end = (ctypes.c_int32 * 4).from_address(memory_of(data))
        return ctypes.string_at(memory_of(data) + start, end - start)
    finally:
        close(data)


def _from_library(*names: str) -> list[Any]:
    try:
        library = ctypes.CDLL(breakers.__file__)
        return [library[f"{name}_{VERSION}"] for name in names]
    except (AttributeError, OSError):
        return []


@functools.cache
def _c_functions() -> tuple[Any, Any, Any] | None:
    """Returns `ubrk_open`, the address of `ubrk_next`, and `ubrk_close`, unless they are hidden."""
    if not (functions := _from_library("ubrk_open", "ubrk_next", "ubrk_close")):
        return None
    start, advance, close = functions
    number, address = ctypes.c_int32, ctypes.c_uint64
    start.argtypes = number, ctypes.c_char_p, address, number, ctypes.c_void_p
    start.restype, close.argtypes, close.restype = address, (address,), None
    return start, ctypes.cast(advance, ctypes.c_void_p).value, close


@compiled_without_refcounts
def _collect_breaks(advance: int, breaker: int, breaks: Ints) -> int:
    """Writes the end of each word into `breaks[1:]`, and returns the number of words."""
    for count in range(len(breaks) - 1):
        breaks[count + 1] = call_c(advance, breaker)
        if breaks[count + 1] == _DONE:
            return count
    return len(breaks) - 1
