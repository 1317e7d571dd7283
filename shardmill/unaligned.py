"""Unaligned loads and stores for compiled code. LLVM turns each loop into one instruction."""

import numpy as np

from shardmill.jit import Bytes, compiled_without_refcounts

_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64).view(np.int64)


@compiled_without_refcounts
def load(data: Bytes, at: int, size: int) -> int:
    """Returns a little-endian number of `size` bytes, which should be a constant."""
    value = 0
    for byte in range(size):
        # With an unsigned index, Numba skips its check for negative indices.
        value |= int(np.int64(data[np.uint64(at) + np.uint64(byte)])) << 8 * byte
    return value


@compiled_without_refcounts
def load_up_to(data: Bytes, at: int, end: int) -> int:
    """Loads the eight bytes at `at`, with zeros from `end` on. Its branch is rarely taken."""
    count = min(max(end - at, 0), 8)
    if at + 8 > len(data):
        return load(data, at, count)
    return load(data, at, 8) & int(_LOW_BYTES[np.uint64(count)])


@compiled_without_refcounts
def store(out: Bytes, at: int, value: int, size: int) -> None:
    for byte in range(size):
        out[np.uint64(at) + np.uint64(byte)] = value >> 8 * byte & 0xFF
