"""Compresses a shard in blocks of a few records, and makes its seek table.

A shard is a single gzip member, even if it is joined from pieces. TensorFlow can take the end of a
member for the end of the file, and then loses the other records without an error.
"""

import itertools
import struct

import numpy as np
from zlib_ng import zlib_ng

from shardmill.builds.ledger import ChecksumWriter
from shardmill.dataset.seek_table import BLOCK_RECORDS, SEEK_ENTRY
from shardmill.jit import Bytes, Ints

_LEVEL = 1  # The next level takes nearly twice as long, to save an eighth.
_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"
_FINAL_BLOCK = b"\x03\0"


class GzipWriter:
    """A piece has only the blocks. `crc32` is gzip's checksum of the uncompressed bytes."""

    def __init__(self, output: ChecksumWriter, is_piece: bool = False) -> None:
        self._output, self._is_piece = output, is_piece
        self._compressor = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS)
        self.crc32 = self._records = self._size = 0
        if not is_piece:
            output.write(_HEADER)
        self._starts = [np.array([[0, output.size, 0]])]
        """Where each block starts, and the last one ends: in records, packed and unpacked."""

    def add(self, frames: Bytes, bounds: Ints) -> None:
        """Appends records, given their bounds."""
        ends = np.arange(
            -self._records % BLOCK_RECORDS or BLOCK_RECORDS, len(bounds), BLOCK_RECORDS
        )
        offsets, compressor, data = bounds[ends], self._compressor, frames.data
        edges = [0, *offsets.tolist()]
        blocks = [
            compressor.compress(data[start:end]) + compressor.flush(zlib_ng.Z_FULL_FLUSH)
            for start, end in itertools.pairwise(edges)
        ]
        sizes = np.cumsum(list(map(len, blocks)), dtype=np.int64)
        self._note(ends, sizes, offsets)
        self._output.write(b"".join([*blocks, compressor.compress(data[edges[-1] :])]))
        self._advance(len(bounds) - 1, len(data), zlib_ng.crc32(data))

    def add_piece(self, path: str, table: bytes, records: int, size: int, crc32: int) -> None:
        """Appends a piece, given its seek table and what it unpacks to."""
        entries = np.frombuffer(table, SEEK_ENTRY)
        ends = np.minimum(np.arange(1, len(entries) + 1) * BLOCK_RECORDS, records)
        offsets = np.append(entries["offset"].astype(np.int64), size)[1:]
        self._note(ends, entries["end"].astype(np.int64), offsets)
        self._output.copy(path)
        self._advance(records, size, crc32)

    def finish(self) -> bytes:
        """Ends the file, and returns its seek table."""
        starts = np.concatenate(self._starts)
        if starts[-1, 0] < self._records:
            self._output.write(self._compressor.flush(zlib_ng.Z_FULL_FLUSH))
            starts = np.vstack([starts, (self._records, self._output.size, self._size)])
        if not self._is_piece:
            self._output.write(_FINAL_BLOCK + struct.pack("<II", self.crc32, self._size % 2**32))
        firsts = np.arange(0, self._records, BLOCK_RECORDS)
        stops = np.minimum(firsts + BLOCK_RECORDS, self._records)
        before = starts[np.searchsorted(starts[:, 0], firsts, "right") - 1]
        after = starts[np.searchsorted(starts[:, 0], stops)]
        return np.rec.fromarrays((before[:, 1], after[:, 1], before[:, 2]), SEEK_ENTRY).tobytes()

    def _note(self, *ends: Ints) -> None:
        """Takes the ends of the next blocks, counted from what has been written so far."""
        written = np.array([self._records, self._output.size, self._size])
        self._starts.append(np.stack(ends, axis=1) + written)

    def _advance(self, records: int, size: int, crc32: int) -> None:
        self.crc32 = zlib_ng.crc32_combine(self.crc32, crc32, size)
        self._records, self._size = self._records + records, self._size + size
