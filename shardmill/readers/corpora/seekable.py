"""Writes and reads seekable copies of files in which workers cannot seek.

A copy is a sequence of separately compressed blocks, followed by a table of their offsets. One file
may hold many copies.
"""

import io
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa

from shardmill import files
from shardmill.readers import text_files

_CODEC = "zstd"


def write_copy(
    blocks: Iterable[bytes], write: Callable[[bytes], object], start: int
) -> tuple[int, int]:
    """Writes a copy, and returns the offset of its table and its uncompressed length.

    All blocks but the last must be full.
    """
    bounds, length = [start], 0
    for block in blocks:
        write(stored := pa.compress(block, _CODEC, asbytes=True))
        bounds.append(bounds[-1] + len(stored))
        length += len(block)
    write(np.array(bounds, "<i8").tobytes())
    return bounds[-1], length


def open_copy(path: str, table: int, length: int) -> BinaryIO:
    return cast(BinaryIO, io.BufferedReader(_Copy(path, table, length)))


class _Copy(io.RawIOBase):
    def __init__(self, path: str, table: int, length: int) -> None:
        self._path, self._table, self._length = path, table, length
        self._at, self._held, self._block = 0, -1, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._length)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._length:
            return 0
        number, inside = divmod(self._at, text_files.BLOCK_BYTES)
        if number != self._held:
            self._held, self._block = number, memoryview(self._fetch(number))
        data = self._block[inside : inside + len(buffer)]
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def _fetch(self, number: int) -> bytes:
        (bounds,) = files.read_ranges([(self._path, self._table + 8 * number, 16)])
        start, end = np.frombuffer(bounds, "<i8").tolist()
        (stored,) = files.read_ranges([(self._path, start, end - start)])
        size = min(text_files.BLOCK_BYTES, self._length - number * text_files.BLOCK_BYTES)
        return bytes(pa.decompress(stored, size, _CODEC, asbytes=True))
