"""Finds ICU's word boundaries several times faster than ICU does, in Chinese and Japanese.

ICU divides a run of ideographs and kana into the dictionary words of least total cost. This module
does that search with ICU's own dictionary, for the runs that no other rule of ICU touches. ICU gets
the rest of the text, with one ideograph in place of each such stretch.
"""

import functools

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization import icu
from shardmill.tokenization.batches import as_array
from shardmill.tokenization.icu_trie import words_in
from shardmill.tokenization.trie import BLOCK, DEPTHS, NO_PIECE, find_pieces, trie_of_codes

KNOWN_VERSION = 78
"""With any other version, ICU does all the work, since its search may have changed."""
_MIN_CHARS = 2000  # Fewer do not repay loading the dictionary.

_OTHER, _NEUTRAL, _IN_RUN, _KATAKANA = range(4)
_RANGES = {
    # No rule joins these to an ideograph or to kana.
    _NEUTRAL: [
        *((0x09, 0x5E), (0x60, 0x7E), (0xB7, 0xB7), (0x2010, 0x2027), (0x3000, 0x3002)),
        *((0x3008, 0x301F), (0x30FB, 0x30FB), (0xFF01, 0xFF3E), (0xFF40, 0xFF5E)),
    ],
    # ICU would first normalize any others.
    _IN_RUN: [
        (0x3005, 0x3005),
        (0x3007, 0x3007),
        (0x3041, 0x3096),
        (0x3400, 0x4DBF),
        (0x4E00, 0x9FFF),
    ],
    _KATAKANA: [(0x30A1, 0x30FA), (0x30FC, 0x30FC)],
}
_STAND_IN, _END = 0x4E00, -1
_LONGEST_WORD, _UNKNOWN_COST, _NEVER = 20, 255, 1 << 40
# A whole run of katakana counts as a word too, with a cost for its length.
_KATAKANA_COSTS = np.array([0, 984, 408, 240, 204, 252, 300, 372, 480, *[8192] * 11])


def word_openings(codes: Ids) -> Bools:
    """Marks the characters at which `icu.words_of` starts an item."""
    kept, origins, runs, places = _separate(codes, _kinds())
    opens = np.zeros(len(codes), np.bool_)
    if len(runs) < _MIN_CHARS or (trie := _dictionary()) is None:
        opens[icu.word_breaks(_text_of(codes))] = True
    else:
        opens[origins[icu.word_breaks(_text_of(kept))]] = True
        _mark_words(runs, places, trie, _kinds(), opens)
    return opens


def _text_of(codes: Ids) -> str:
    return str(codes.data, "utf-32-le")


@functools.cache
def _kinds() -> Bytes:
    """Gives each code point's kind. The last entry stands for all that follow, and for `_END`."""
    table = np.zeros(0x10000, np.uint8)
    for kind, ranges in _RANGES.items():
        for first, last in ranges:
            table[first : last + 1] = kind
    return table


@functools.cache
def _dictionary() -> Ids | None:
    """Returns a trie whose tokens are the words' costs."""
    if icu.VERSION != KNOWN_VERSION or not (data := icu.dictionary_data("cjdict")):
        return None
    return trie_of_codes(*words_in(as_array(data).view(np.uint16)))


@compiled_without_refcounts
def _kind_at(codes: Ids, at: int, kinds: Bytes) -> int:
    return int(kinds[min(codes[at], len(kinds) - 1)]) if 0 <= at < len(codes) else _NEUTRAL


@compiled
def _separate(codes: Ids, kinds: Bytes) -> tuple[Ids, Ints, Ids, Ints]:
    """Returns the text for ICU and the runs to search, each with its positions in `codes`.

    `_END` follows each run. It has the position of the next character, which starts an item.
    """
    kept, origins = np.empty(len(codes), np.int32), np.empty(len(codes), np.int64)
    runs, places = np.empty(len(codes) + 2, np.int32), np.empty(len(codes) + 2, np.int64)
    at = count = size = 0
    last_end = -2
    while at < len(codes):
        end = at
        while end < len(codes) and _kind_at(codes, end, kinds) >= _IN_RUN:
            end += 1
        before, after = _kind_at(codes, at - 1, kinds), _kind_at(codes, end, kinds)
        if at < end < len(codes) and before == after == _NEUTRAL:
            for place in range(at, end + 1):
                runs[np.uint64(size)], places[np.uint64(size)] = codes[np.uint64(place)], place
                size += 1
            runs[size - 1] = _END
            if at == last_end + 1:  # One character between two runs is an item by itself.
                count -= 1
            else:
                kept[count], origins[count], count = _STAND_IN, at, count + 1
            at = last_end = end
        for place in range(at, min(end + 1, len(codes))):
            kept[count], origins[count], count = codes[place], place, count + 1
        at = end + 1
    runs[size] = _END
    return kept[:count], origins[:count], runs[: size + 1], places[:size]


@compiled
def _mark_words(runs: Ids, places: Ints, trie: Ids, kinds: Bytes, opens: Bools) -> None:
    """Of two ways with the same cost, the one whose last word starts first wins, as in ICU.

    `best` has the least cost up to each position, times 32, minus the last word's length.
    """
    best = np.full(len(runs) + 3, _NEVER << 8, np.int64)
    found, work = np.empty((_LONGEST_WORD, BLOCK), np.int32), np.empty((3, BLOCK), np.int32)
    best[0], after_katakana = 0, False
    for first in range(0, len(places), BLOCK):
        stop = min(first + BLOCK, len(places))
        find_pieces(runs, first, stop, trie, found, work)
        for at in range(first, stop):
            place, before = np.uint64(at - first), (best[np.uint64(at)] + 31) >> 5
            cost = found[0, place]
            _offer(best, at, 1, before + (_UNKNOWN_COST if cost == NO_PIECE else cost))
            for size in range(2, 4):
                cost = found[size - 1, place]
                _offer(best, at, size, before + cost + _NEVER * (cost == NO_PIECE))
            for size in range(4, work[DEPTHS, place] + 1):
                cost = found[size - 1, place]
                _offer(best, at, size, before + cost + _NEVER * (cost == NO_PIECE))
            is_katakana = kinds[runs[at]] == _KATAKANA
            if is_katakana and not after_katakana:
                size = 1
                while kinds[runs[at + size]] == _KATAKANA:
                    size += 1
                if size < len(_KATAKANA_COSTS):
                    _offer(best, at, size, before + _KATAKANA_COSTS[size])
            after_katakana = is_katakana
    at = len(places)
    while at:
        at -= -best[np.uint64(at)] & 31
        opens[np.uint64(places[np.uint64(at)])] = True


@compiled_without_refcounts
def _offer(best: Ints, at: int, size: int, cost: int) -> None:
    best[np.uint64(at + size)] = min(best[np.uint64(at + size)], (cost << 5) - size)
