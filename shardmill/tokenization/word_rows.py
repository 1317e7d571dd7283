"""A hash table that stores a word and its ids in one cache line, so a lookup is one memory read.

A word can be in either row of one pair. It enters the second row if the first is taken, and moves
to the first when it recurs, so that words which occur only once push out only each other.
"""

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts, prefetch
from shardmill.memory import own_pages
from shardmill.simd import LANES, copy_lanes
from shardmill.tokenization.batches import append_ids
from shardmill.unaligned import load, load_up_to

# A row is eight int64s. The first four are the key: the word's bytes, and its length in the last
# byte, which is 0 only in a free row. The key of a longer word has a number in place of its bytes.
# Beyond `LONGEST_WORD` bytes, it is more often a sentence without spaces, and gets no row.
KEY_BYTES, LONGEST_WORD = 31, 63
_LONG, _NO_ROW = 0xFF, -1
# Read as sixteen int32s, a row goes on with up to seven ids, and then their count and the flag
# `_STRIPPED`. With the count `_ELSEWHERE`, the first id is a reference. One from 0 up says where an
# overflow array has the count and the ids, and ~n stands for the nth new word of this batch.
_IDS, _COUNT = 8, 15
_INLINE, _ELSEWHERE, _STRIPPED = 7, 8, 16
SPARE_IDS = LANES // 4
"""How far copying may run past the end of an array of ids."""
_BLOCK = 128  # So many rows are prefetched before the first of them is read.
_KEY_MASKS = np.ascontiguousarray(np.tri(LANES, k=-1, dtype=np.uint8) * 0xFF).view(np.int64)


def empty_table(rows: int) -> Ints:
    """Allocates a power-of-two number of rows. None of them spans two cache lines."""
    return np.frombuffer(own_pages(64 * rows), np.int64)


@compiled
def needing_numbers(starts: Ints, ends: Ints) -> Ints:
    """Returns the words that are too long for a key, but short enough for a row."""
    found, count = np.empty(len(starts) + 1, np.int64), 0
    for word in range(len(starts)):
        if KEY_BYTES < ends[word] - starts[word] <= LONGEST_WORD:
            found[count], count = word, count + 1
    return found[:count]


@compiled
def look_up(
    table: Ints, data: Bytes, starts: Ints, ends: Ints, long_numbers: Ids
) -> tuple[Ids, Ids, Ids, Ids, int]:
    """Finds each word's row, and gives one to each new word.

    It returns the ids that the rows had, and how many of them precede each word. Then come a word
    and a reference for each row that had none, a word and a row for each new word, and the number
    of known words that lost an accent.
    """
    words = len(starts)
    ids, reached = np.empty(_INLINE * words + SPARE_IDS, np.int32), np.empty(words + 1, np.int32)
    deferred, new = np.empty((words, 2), np.int32), np.empty((words, 2), np.int32)
    keys, values = np.empty((_BLOCK, 5), np.int64), table.view(np.int32)
    size = deferrals = news = stripped = longs = 0
    for first in range(0, words, _BLOCK):
        count = min(_BLOCK, words - first)
        longs = _read_keys(table, data, starts, ends, first, count, long_numbers, longs, keys)
        for place in range(count):
            row, word = keys[place, 4], np.uint64(first + place)
            if row == _NO_ROW:
                new[news, 0], new[news, 1], reached[word] = word, _NO_ROW, size
                deferred[deferrals, 0], deferred[deferrals, 1] = word, ~news
                news, deferrals = news + 1, deferrals + 1
                continue
            if not _holds(table, row, keys, place):
                if _holds(table, row + 1, keys, place):
                    _swap(table, row)
                else:
                    row += table[np.uint64(8 * row + 3)] != 0
                    for part in range(4):
                        table[np.uint64(8 * row + part)] = keys[place, part]
                    values[np.uint64(16 * row + _IDS)] = ~news
                    values[np.uint64(16 * row + _COUNT)] = _ELSEWHERE
                    new[np.uint64(news), 0], new[np.uint64(news), 1] = word, keys[place, 4]
                    news += 1
            meta, reached[word] = values[np.uint64(16 * row + _COUNT)], size
            copy_lanes(ids, size, values, 16 * row + _IDS)
            deferred[np.uint64(deferrals), 0] = word
            deferred[np.uint64(deferrals), 1] = values[np.uint64(16 * row + _IDS)]
            size, stripped = size + (meta & _INLINE), stripped + (meta >> 4)
            deferrals += meta >> 3 & 1
    reached[words] = size
    return ids[: size + SPARE_IDS], reached, deferred[:deferrals], new[:news], stripped


@compiled_without_refcounts
def _read_keys(
    table: Ints,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    first: int,
    count: int,
    long_numbers: Ids,
    longs: int,
    keys: Ints,
) -> int:
    """Writes each word's key and its first row, which it prefetches. Returns the new `longs`."""
    for place in range(count):
        start, end = starts[np.uint64(first + place)], ends[np.uint64(first + place)]
        size = end - start
        if size > LONGEST_WORD:
            keys[place, 4] = _NO_ROW
            continue
        if size > KEY_BYTES:
            a, b, c, d, size, longs = int(np.int64(long_numbers[longs])), 0, 0, 0, _LONG, longs + 1
        elif start + LANES <= len(data):
            a = load(data, start, 8) & _KEY_MASKS[np.uint64(size), 0]
            b = load(data, start + 8, 8) & _KEY_MASKS[np.uint64(size), 1]
            c = load(data, start + 16, 8) & _KEY_MASKS[np.uint64(size), 2]
            d = load(data, start + 24, 8) & _KEY_MASKS[np.uint64(size), 3]
        else:
            a, b = load_up_to(data, start, end), load_up_to(data, start + 8, end)
            c, d = load_up_to(data, start + 16, end), load_up_to(data, start + 24, end)
        d |= size << 56
        row = _hash(a, b, c, d) & len(table) // 8 - 2
        keys[place, 0], keys[place, 1], keys[place, 2], keys[place, 3] = a, b, c, d
        keys[place, 4] = row
        prefetch(table, 8 * row)
        prefetch(table, 8 * row + 8)
    return longs


@compiled_without_refcounts
def _hash(a: int, b: int, c: int, d: int) -> int:
    low, high = a * 0x1E3779B97F4A7C15 + c * 0x3F58476D1CE4E5B9, b * 0x14D049BB133111EB + d
    mixed = low + (high ^ high >> 32) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 32) * 0x1E3779B97F4A7C15 >> 32


@compiled_without_refcounts
def _holds(table: Ints, row: int, keys: Ints, place: int) -> bool:
    difference = 0
    for part in range(4):
        difference |= table[np.uint64(8 * row + part)] ^ keys[place, part]
    return difference == 0


@compiled_without_refcounts
def _swap(table: Ints, row: int) -> None:
    for part in range(8):
        one, other = np.uint64(8 * row + part), np.uint64(8 * row + 8 + part)
        table[one], table[other] = table[other], table[one]


@compiled_without_refcounts
def store(
    values: Ids, new: Ids, ids: Ids, bounds: Ints, stripped: Bools, overflow: Ids, used: int
) -> int:
    """Stores the new words' ids in their rows, or else in `overflow`. Returns the new `used`.

    A new word may have moved to the other row of its pair, or have been pushed out already.
    """
    for word in range(len(new)):
        prefetch(values, 16 * new[min(word + 16, len(new) - 1), 1])
        prefetch(values, 16 * new[min(word + 16, len(new) - 1), 1] + 16)
        if new[word, 1] == _NO_ROW:
            continue
        at = 16 * new[word, 1]
        at += 16 * (values[np.uint64(at + _IDS)] != ~word or values[at + _COUNT] != _ELSEWHERE)
        if values[np.uint64(at + _IDS)] != ~word or values[at + _COUNT] != _ELSEWHERE:
            continue
        start, count = bounds[word], bounds[word + 1] - bounds[word]
        if count <= _INLINE:
            copy_lanes(values, at + _IDS, ids, start)
        else:
            values[at + _IDS], overflow[used] = used, count
            used = append_ids(overflow, used + 1, ids, start, start + count)
        values[np.uint64(at + _COUNT)] = min(count, _ELSEWHERE) | _STRIPPED * stripped[word]
    return used


@compiled
def merge(
    known: Ids,
    reached: Ids,
    deferred: Ids,
    first_words: Ints,
    new_ids: Ids,
    new_bounds: Ints,
    new_stripped: Bools,
    overflow: Ids,
) -> tuple[Ids, Ints, int]:
    """Puts the deferred words' ids among the `known` ones that `look_up` gave.

    Returns all ids, each text's bounds, and how many of the new words lost an accent.
    """
    room = len(known)
    for entry in range(len(deferred)):
        at = deferred[entry, 1]
        room += overflow[at] if at >= 0 else new_bounds[-at] - new_bounds[~at]
    ids, bounds = np.empty(room, np.int32), np.empty(len(first_words), np.int64)
    size = copied = entry = stripped = 0
    for text in range(len(first_words)):
        while entry < len(deferred) and deferred[entry, 0] < first_words[text]:
            stop, at = reached[np.uint64(deferred[entry, 0])], deferred[entry, 1]
            size = _append(ids, size, known, copied, stop)
            if at >= 0:
                size = _append(ids, size, overflow, at + 1, at + 1 + overflow[at])
            else:
                size = _append(ids, size, new_ids, new_bounds[~at], new_bounds[-at])
                stripped += new_stripped[~at]
            copied, entry = stop, entry + 1
        bounds[text] = size + reached[np.uint64(first_words[text])] - copied
    return ids[: _append(ids, size, known, copied, reached[-1])], bounds, stripped


@compiled_without_refcounts
def _append(out: Ids, size: int, ids: Ids, start: int, stop: int) -> int:
    """Does as `append_ids`, with fewer branches. Both arrays need `SPARE_IDS`."""
    copy_lanes(out, size, ids, start)
    for step in range(SPARE_IDS, stop - start, SPARE_IDS):
        copy_lanes(out, size + step, ids, start + step)
    return size + stop - start
