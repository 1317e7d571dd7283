"""A hash table that numbers byte strings, for compiled loops."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Bytes, Ids, Ints, compiled
from shardmill.tokenization.batches import Texts

Scalar = TypeVar("Scalar", bound=np.generic)

ABSENT = -1
_NEWLINE = 10


def with_room(array: NDArray[Scalar], size: int) -> NDArray[Scalar]:
    """Returns `array`, or a longer copy if it has fewer than `size` places."""
    if len(array) >= size:
        return array
    longer = np.empty(max(size, 2 * len(array)), array.dtype)
    longer[: len(array)] = array
    return longer


class StringTable:
    """Gives each distinct string the next free number.

    `slots` is open-addressed and holds numbers. String `n` is `keys[bounds[n]:bounds[n + 1]]`,
    less a closing newline that lets Python fetch a run of strings in one slice.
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
        numbers = np.empty(len(texts), np.int32)
        done = 0
        while True:
            count, self.size = _add(
                self.slots,
                self.bounds,
                self.keys,
                self.size,
                texts.data,
                texts.starts[done:],
                texts.ends[done:],
                numbers[done:],
            )
            done += count
            if done == len(texts):
                return numbers
            self._grow(int(texts.ends[done] - texts.starts[done]))

    def lines_from(self, number: int) -> str:
        """Returns the strings from `number` on, with a newline after each."""
        return self.keys[self.bounds[number] : self.key_bytes].tobytes().decode()

    def _grow(self, key_size: int) -> None:
        self.keys = with_room(self.keys, self.key_bytes + key_size + 1)
        if 2 * self.size >= len(self.slots):
            self.slots = np.full(2 * len(self.slots), ABSENT, np.int32)
            self.bounds = with_room(self.bounds, len(self.slots) // 2 + 1)
            _refill(self.slots, self.bounds, self.keys, self.size)


def distinct(texts: Texts) -> tuple[list[str], Ids]:
    """Returns the different texts in the order of their first use, and each text's place there."""
    table = StringTable()
    numbers = table.add(texts)
    bounds = table.bounds[: table.size + 1]
    return Texts(table.keys, bounds[:-1], bounds[1:] - 1).strings(), numbers


@compiled
def slot_of(slots: Ids, bounds: Ints, keys: Bytes, data: Bytes, start: int, end: int) -> int:
    """Returns the slot that holds the number of `data[start:end]`, or the free slot for it."""
    # Unsigned indexes spare Numba its test for negative ones.
    code = np.uint64(0xCBF29CE484222325)
    for at in range(start, end):
        code = (code ^ np.uint64(data[np.uint64(at)])) * np.uint64(0x100000001B3)
    last = len(slots) - 1
    slot = int(np.int64((code * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32))) & last
    size = end - start
    while slots[slot] != ABSENT:
        key = bounds[slots[slot]]
        if bounds[slots[slot] + 1] - key == size + 1:
            same = 0
            while same < size and keys[np.uint64(key + same)] == data[np.uint64(start + same)]:
                same += 1
            if same == size:
                break
        slot = (slot + 1) & last
    return slot


@compiled
def _add(
    slots: Ids,
    bounds: Ints,
    keys: Bytes,
    size: int,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    numbers: Ids,
) -> tuple[int, int]:
    """Numbers strings until the table is full. Returns how many, and the table's new size."""
    for i in range(len(starts)):
        slot = slot_of(slots, bounds, keys, data, starts[i], ends[i])
        if slots[slot] == ABSENT:
            key, length = bounds[size], ends[i] - starts[i]
            if 2 * size >= len(slots) or key + length + 1 > len(keys):
                return i, size
            for at in range(length):
                keys[key + at] = data[starts[i] + at]
            keys[key + length] = _NEWLINE
            bounds[size + 1] = key + length + 1
            slots[slot] = size
            size += 1
        numbers[i] = slots[slot]
    return len(starts), size


@compiled
def _refill(slots: Ids, bounds: Ints, keys: Bytes, size: int) -> None:
    for number in range(size):
        slots[slot_of(slots, bounds, keys, keys, bounds[number], bounds[number + 1] - 1)] = number
