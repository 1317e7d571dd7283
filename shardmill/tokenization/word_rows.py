"""A hash table that stores a word and its ids in one row, so a lookup is one memory read."""

import numpy as np

from shardmill.jit import Bools, Ids, Ints, Records, compiled, compiled_without_refcounts, prefetch
from shardmill.tokenization.string_table import mix_hash

# A key is two integers, and the second is 0 only in a free row. If a word has more than `INLINE`
# ids, its row holds their start and end in an overflow array instead.
INLINE = 3
ROW = np.dtype(
    [
        ("low", np.int64),
        ("high", np.int64),
        ("ids", np.int32, INLINE),
        ("uses", np.uint16),
        ("size", np.uint8),
        ("stripped", np.bool_),
    ],
    align=True,
)
_MAX_USES = 0xFFFF
_PREFETCH_DISTANCE = 24  # How many rows ahead the CPU is asked to prefetch.


def empty_table(min_rows: int) -> Records:
    """Allocates a power-of-two number of rows, aligned so that none spans two cache lines."""
    size = ROW.itemsize << min_rows.bit_length()
    memory = np.zeros(size + ROW.itemsize, np.uint8)
    return memory[-memory.ctypes.data % ROW.itemsize :][:size].view(ROW)


@compiled
def find_or_insert(rows: Records, lows: Ints, highs: Ints) -> tuple[Ids, Ints]:
    """Returns the row of each key, and the indices of the keys that were inserted.

    The caller must leave free rows, because probing a full table would never end.
    """
    places, new = np.zeros(len(lows) + _PREFETCH_DISTANCE, np.int32), np.empty(len(lows), np.int64)
    for key in range(len(lows)):
        places[key] = mix_hash(mix_hash(0, lows[key]), highs[key]) & len(rows) - 1
    return places[: len(lows)], new[: _probe(rows, lows, highs, places, new)]


@compiled_without_refcounts
def _probe(rows: Records, lows: Ints, highs: Ints, places: Ids, new: Ints) -> int:
    count = 0
    for key in range(len(lows)):
        prefetch(rows, places[key + _PREFETCH_DISTANCE])
        row = rows[np.uint64(places[key])]
        while (row["low"] ^ lows[key]) | (row["high"] ^ highs[key]):
            if not row["high"]:
                row["low"], row["high"], new[count] = lows[key], highs[key], key
                count += 1
                break
            places[key] = (places[key] + 1) & len(rows) - 1
            row = rows[np.uint64(places[key])]
        row["uses"] += row["uses"] < _MAX_USES
    return count


@compiled_without_refcounts
def store_ids(
    rows: Records, places: Ids, ids: Ids, bounds: Ints, stripped: Bools, overflow: Ids, used: int
) -> int:
    """Stores ids in rows, or in `overflow[used:]` if they do not fit. Returns the new `used`."""
    for word in range(len(places)):
        row, start, size = rows[places[word]], bounds[word], bounds[word + 1] - bounds[word]
        row["size"], row["stripped"], row["uses"] = min(size, INLINE + 1), stripped[word], 0
        if size <= INLINE:
            for step in range(size):
                row["ids"][step] = ids[start + step]
        else:
            row["ids"][0], row["ids"][1] = used, used + size
            for step in range(size):
                overflow[used + step] = ids[start + step]
            used += size
    return used


@compiled
def read_ids(rows: Records, places: Ids, overflow: Ids) -> tuple[Ids, Ints, Bools]:
    """Returns the ids in the given rows, their bounds, and whether each word lost an accent."""
    bounds, stripped = np.zeros(len(places) + 1, np.int64), np.empty(len(places), np.bool_)
    _measure(rows, places, bounds, stripped)
    ids = np.empty(bounds[-1] + INLINE, np.int32)
    _copy_ids(rows, places, overflow, bounds, ids)
    return ids[: bounds[-1]], bounds, stripped


@compiled_without_refcounts
def _measure(rows: Records, places: Ids, bounds: Ints, stripped: Bools) -> None:
    total = 0
    for word in range(len(places)):
        prefetch(rows, places[min(word + _PREFETCH_DISTANCE, len(places) - 1)])
        row = rows[np.uint64(places[word])]
        total += row["size"] if row["size"] <= INLINE else row["ids"][1] - row["ids"][0]
        bounds[word + 1], stripped[word] = total, row["stripped"]


@compiled_without_refcounts
def _copy_ids(rows: Records, places: Ids, overflow: Ids, bounds: Ints, ids: Ids) -> None:
    for word in range(len(places)):
        row, start = rows[np.uint64(places[word])], bounds[word]
        for step in range(INLINE):  # Copying the unused ids too avoids a branch.
            ids[np.uint64(start + step)] = row["ids"][step]
        if row["size"] > INLINE:
            for step in range(bounds[word + 1] - start):
                ids[np.uint64(start + step)] = overflow[np.uint64(row["ids"][0] + step)]
