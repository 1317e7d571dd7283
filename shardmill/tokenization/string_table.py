"""A hash table that numbers byte strings, for compiled loops."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import Texts
from shardmill.unaligned import load_up_to

Scalar = TypeVar("Scalar", bound=np.generic)

ABSENT = -1
_CHUNK_SIZE = 512


def with_capacity(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """Returns `array`, or a longer copy if it has fewer than `size` elements."""
    if len(array) >= size:
        return array
    longer = np.empty(max(size, 2 * len(array)), array.dtype)
    longer[: len(array)] = array
    return longer


class StringTable:
    """Numbers distinct strings in the order in which they are first added.

    `slots` is an open-addressing table of numbers. String `n` is `keys[bounds[n]:bounds[n + 1]]`.
    """

    def __init__(self) -> None:
        self.slots: Ids = np.full(1 << 12, ABSENT, np.int32)
        self.bounds: Ints = np.zeros(len(self.slots) // 2 + 1, np.int64)
        self.keys: Bytes = np.empty(1 << 14, np.uint8)
        self.size = 0

    @property
    def key_bytes(self) -> int:
        return int(self.bounds[self.size])

    def clear(self) -> None:
        self.slots.fill(ABSENT)
        self.size = 0

    def add(self, texts: Texts) -> Ids:
        """Returns each text's number, adding the texts that are new."""
        numbers = _lookup_first_slots(
            self.slots, self.bounds, self.keys, texts.data, texts.starts, texts.ends
        )
        done, rest = 0, np.flatnonzero(numbers == ABSENT)
        while True:
            count, self.size = _add(
                self.slots,
                self.bounds,
                self.keys,
                self.size,
                texts.data,
                texts.starts,
                texts.ends,
                rest[done:],
                numbers,
            )
            done += count
            if done == len(rest):
                return numbers
            self._grow(int(texts.ends[rest[done]] - texts.starts[rest[done]]))

    def copy_texts(self) -> Texts:
        """Returns a copy of the strings, in the order of their numbers."""
        bounds = self.bounds[: self.size + 1]
        return Texts(self.keys[: self.key_bytes].copy(), bounds[:-1].copy(), bounds[1:].copy())

    def _grow(self, key_size: int) -> None:
        # `_lookup_chunk` reads one byte past the last key.
        self.keys = with_capacity(self.keys, self.key_bytes + key_size + 1)
        if 2 * self.size >= len(self.slots):
            self.slots = np.full(2 * len(self.slots), ABSENT, np.int32)
            self.bounds = with_capacity(self.bounds, len(self.slots) // 2 + 1)
            _rehash(self.slots, self.bounds, self.keys, self.size)


def distinct(texts: Texts) -> tuple[list[str], Ids]:
    """Returns the distinct texts in order of first use, and each text's index among them."""
    table = StringTable()
    numbers = table.add(texts)
    return table.copy_texts().strings(), numbers


@compiled_without_refcounts
def slot_of(slots: Ids, bounds: Ints, keys: Bytes, data: Bytes, start: int, end: int) -> int:
    """Returns the slot that holds the number of `data[start:end]`, or the free slot for it."""
    slot = _hash(data, start, end) & len(slots) - 1
    while slots[np.uint64(slot)] != ABSENT:
        number = slots[np.uint64(slot)]
        key, stop = bounds[np.uint64(number)], bounds[np.uint64(number + 1)]
        if _same(keys, key, stop, data, start, end):
            break
        slot = (slot + 1) & len(slots) - 1
    return slot


@compiled_without_refcounts
def _hash(data: Bytes, start: int, end: int) -> int:
    """Hashes a string. It always reads 16 zero-padded bytes, to avoid branching on the length."""
    code = mix_hash(
        mix_hash(end - start, load_up_to(data, start, end)), load_up_to(data, start + 8, end)
    )
    for at in range(start + 16, end, 8):
        code = mix_hash(code, load_up_to(data, at, end))
    return code


@compiled_without_refcounts
def _same(keys: Bytes, key: int, stop: int, data: Bytes, start: int, end: int) -> bool:
    difference = stop - key ^ end - start | load_up_to(keys, key, stop) ^ load_up_to(
        data, start, end
    )
    difference |= load_up_to(keys, key + 8, stop) ^ load_up_to(data, start + 8, end)
    for at in range(16, min(end - start, stop - key), 8):
        difference |= load_up_to(keys, key + at, stop) ^ load_up_to(data, start + at, end)
    return difference == 0


@compiled
def _lookup_first_slots(
    slots: Ids, bounds: Ints, keys: Bytes, data: Bytes, starts: Ints, ends: Ints
) -> Ids:
    """Returns the number of each string that is in its first slot, and `ABSENT` for the rest.

    Each step is a short loop of its own, so that the CPU can overlap many cache misses.
    """
    found, edges = np.empty(len(starts), np.int32), np.empty((3, _CHUNK_SIZE), np.int64)
    for first in range(0, len(starts), _CHUNK_SIZE):
        chunk = slice(first, first + _CHUNK_SIZE)
        _lookup_chunk(slots, bounds, keys, data, starts[chunk], ends[chunk], found[chunk], edges)
    return found


@compiled_without_refcounts
def _lookup_chunk(
    slots: Ids,
    bounds: Ints,
    keys: Bytes,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    numbers: Ids,
    edges: Ints,
) -> None:
    for i in range(len(starts)):
        numbers[i] = _hash(data, starts[i], ends[i]) & len(slots) - 1
    for i in range(len(starts)):
        numbers[i] = slots[np.uint64(numbers[i])]
    for i in range(len(starts)):
        number = np.uint64(max(numbers[i], 0))
        edges[0, i], edges[1, i] = bounds[number], bounds[np.uint64(numbers[i] + 1)]
    for i in range(len(starts)):  # This only loads the keys into the cache for the next loop.
        edges[2, i] = keys[np.uint64(edges[0, i])]
    for i in range(len(starts)):
        same = _same(keys, edges[0, i], edges[1, i], data, starts[i], ends[i])
        numbers[i] |= same - 1


@compiled
def mix_hash(code: int, word: int) -> int:
    bits = np.uint64(code ^ word)
    bits = (bits ^ bits >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64(bits ^ bits >> np.uint64(32)))


@compiled_without_refcounts
def _add(
    slots: Ids,
    bounds: Ints,
    keys: Bytes,
    size: int,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    wanted: Ints,
    numbers: Ids,
) -> tuple[int, int]:
    """Adds strings until the table is full. Returns how many it handled, and the new size."""
    for done in range(len(wanted)):
        i = wanted[done]
        slot = slot_of(slots, bounds, keys, data, starts[i], ends[i])
        if slots[slot] == ABSENT:
            key, length = bounds[size], ends[i] - starts[i]
            if 2 * size >= len(slots) or key + length >= len(keys):
                return done, size
            for at in range(length):
                keys[key + at] = data[starts[i] + at]
            bounds[size + 1] = key + length
            slots[slot] = size
            size += 1
        numbers[i] = slots[slot]
    return len(wanted), size


@compiled_without_refcounts
def _rehash(slots: Ids, bounds: Ints, keys: Bytes, size: int) -> None:
    for number in range(size):
        slots[slot_of(slots, bounds, keys, keys, bounds[number], bounds[number + 1])] = number
