"""Writes and reads seekable copies of files in which workers cannot seek.

A copy is in one or more pieces. A piece is a sequence of separately compressed blocks, followed by
a table of their offsets. One file may hold many pieces.
"""

import bisect
import io
import itertools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np

from shardmill import files
from shardmill.compression import compress, decompress
from shardmill.readers import text_files

_LISTED = -1


class Piece(NamedTuple):
    """The file that holds a piece, the offset of its table, and its uncompressed length."""

    path: str
    table: int
    length: int


def write_copy(
    blocks: Iterable[bytes], write: Callable[[bytes], object], start: int
) -> tuple[int, int]:
    """Writes a piece, and returns the offset of its table and its uncompressed length.

    All blocks but the last must be full.
    """
    bounds, length = [start], 0
    for block in blocks:
        write(stored := compress(block, "lz4"))
        bounds.append(bounds[-1] + len(stored))
        length += len(block)
    write(np.array(bounds, "<i8").tobytes())
    return bounds[-1], length


def move_copy(piece: Piece, write: Callable[[bytes], object], start: int) -> int:
    """Writes a piece that has a file to itself again, at `start`. Returns its table's offset."""
    with files.open_file(piece.path, piece.table) as stream:
        for at in range(0, piece.table, text_files.BLOCK_BYTES):
            write(stream.read(min(text_files.BLOCK_BYTES, piece.table - at)))
        write((np.frombuffer(stream.read(), "<i8") + start).astype("<i8").tobytes())
    return start + piece.table


def write_list(pieces: Sequence[Piece], write: Callable[[bytes], object], path: str) -> Piece:
    """Lists many pieces in the file `path` beside them, and returns one that stands for all."""
    write(json.dumps([(os.path.basename(own), *rest) for own, *rest in pieces]).encode())
    return Piece(path, _LISTED, sum(piece.length for piece in pieces))


def open_copy(pieces: Sequence[Piece], expected: int = 0) -> BinaryIO:
    """`expected` is how many bytes will be read in a row, if that is known."""
    if pieces[0].table == _LISTED:
        folder, listed = (
            os.path.dirname(pieces[0].path),
            json.loads(files.read_bytes(pieces[0].path)),
        )
        pieces = [Piece(files.join(folder, name), *rest) for name, *rest in listed]
    return cast(BinaryIO, io.BufferedReader(_Copy(pieces, expected)))


class _Copy(io.RawIOBase):
    def __init__(self, pieces: Sequence[Piece], expected: int) -> None:
        self._pieces, self._expected, self._at = pieces, expected, 0
        self._starts = [0, *itertools.accumulate(piece.length for piece in pieces)]
        self._stored: dict[tuple[int, int], bytes] = {}
        self._held, self._block = (-1, -1), memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._starts[-1])[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._starts[-1]:
            return 0
        place = bisect.bisect(self._starts, self._at) - 1
        number, inside = divmod(self._at - self._starts[place], text_files.BLOCK_BYTES)
        if (key := (place, number)) != self._held:
            stored = self._stored.get(key) or self._fetch(place, number, inside)
            rest = self._pieces[place].length - number * text_files.BLOCK_BYTES
            block = decompress(stored, min(text_files.BLOCK_BYTES, rest), "lz4")
            self._held, self._block = key, memoryview(block)
        data = self._block[inside : inside + len(buffer)]
        buffer[: len(data)] = data
        self._at, self._expected = self._at + len(data), max(0, self._expected - len(data))
        return len(data)

    def _fetch(self, place: int, number: int, inside: int) -> bytes:
        """Fetches a block, together with those after it that are expected."""
        piece, size = self._pieces[place], text_files.BLOCK_BYTES
        ahead = min(self._expected, files.MAX_READ_BYTES * 2) if files.is_remote(piece.path) else 0
        count = min((inside + ahead) // size + 1, -(-piece.length // size) - number)
        (table,) = files.read_ranges([(piece.path, piece.table + 8 * number, 8 * (count + 1))])
        first, *_, last = bounds = np.frombuffer(table, "<i8").tolist()
        (data,) = files.read_ranges([(piece.path, first, last - first)])
        spans = enumerate(itertools.pairwise(bounds), number)
        self._stored = {(place, n): data[a - first : b - first] for n, (a, b) in spans}
        return self._stored[place, number]
