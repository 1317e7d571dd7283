"""Finds and checks a file's TFRecord frames, a block at a time, continuing past any damage."""

import dataclasses
import gzip
import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

import google_crc32c
import numpy as np

from shardmill import files
from shardmill.dataset.checksums import frame_checksum
from shardmill.jit import Bytes, Ints, compiled
from shardmill.readers.frames import FOOTER_BYTES, HEADER_BYTES, MAX_RECORD_BYTES
from shardmill.unaligned import load

INTACT, _BAD_SIZE, _TOO_LARGE, _BAD_CONTENTS, _CUT_SHORT, _BAD_GZIP = range(6)
DAMAGE_MESSAGES = {
    _BAD_SIZE: "its length field is damaged",
    _TOO_LARGE: f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB",
    _BAD_CONTENTS: "its checksum does not match its contents",
    _CUT_SHORT: "the file ends inside it, and whatever followed is lost",
    _BAD_GZIP: "the gzip stream is damaged or cut short, and whatever followed is lost",
}
_BLOCK_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class Frames:
    """A block of frames. Frame `i` is `data[starts[i]:ends[i]]`.

    Its state is `INTACT` or a key of `DAMAGE_MESSAGES`. `data` starts `offset` bytes into the
    uncompressed file, after `first` frames. Everything between a damaged length field and the next
    valid one counts as one frame.
    """

    data: Bytes
    starts: Ints
    ends: Ints
    states: Ints
    offset: int
    first: int


class FrameScan:
    """Iterates over a file's frames. Afterwards, `size` and `checksum` describe the whole file.

    `intact_size` counts the uncompressed bytes in intact frames. `unread` counts the compressed
    bytes after the point where gzip failed.
    """

    def __init__(self, path: str, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        self.size = self.unpacked_size = self.intact_size = self.unread = 0
        self.frames = self._checksum = 0

    @property
    def checksum(self) -> str:
        return f"{self._checksum:08x}"

    def __iter__(self) -> Iterator[Frames]:
        buffer: list[bytes] = []
        offset, wanted, lost = 0, 0, False
        for block in self._blocks():
            buffer.append(block or b"")
            self.unpacked_size += len(buffer[-1])
            # Buffer only the bytes that were really read, since a length field may be corrupt.
            if block and self.unpacked_size - offset < wanted:
                continue
            data = np.frombuffer(bytearray().join(buffer), np.uint8)
            found, done, wanted, lost = _find_frames(data, lost)
            if block is None:
                found = np.vstack([found, (done, len(data), _BAD_GZIP)])
            elif not block and done < len(data) and not lost:
                found = np.vstack([found, (done, len(data), _CUT_SHORT)])
            if len(found):
                starts, ends, states = np.ascontiguousarray(found.T)
                self.intact_size += int((ends - starts)[states == INTACT].sum())
                yield Frames(data, starts, ends, states, offset, self.frames)
            self.frames += len(found)
            buffer, offset = [data[done:].tobytes()], offset + done

    def _blocks(self) -> Iterator[bytes | None]:
        """Yields uncompressed blocks, and finally an empty block, or None if gzip failed."""
        with files.open_file(self._path) as stored:
            counted = _CountingReader(stored, self)
            if not self._gzipped:
                yield from iter(lambda: counted.read(_BLOCK_BYTES), b"")
                yield b""
                return
            unpacked = gzip.GzipFile(fileobj=cast(BinaryIO, counted))
            gathered, last = bytearray(), cast(bytes | None, b"")
            try:
                while piece := unpacked.read1(_BLOCK_BYTES):
                    gathered += piece
                    if len(gathered) >= _BLOCK_BYTES:
                        yield bytes(gathered)
                        gathered.clear()
            except (EOFError, zlib.error, gzip.BadGzipFile):
                last = None
            while rest := counted.read(_BLOCK_BYTES):
                self.unread += len(rest)
            yield from [bytes(gathered), last] if gathered else [last]


class _CountingReader(io.RawIOBase):
    def __init__(self, stream: BinaryIO, scan: FrameScan) -> None:
        self._stream, self._scan = stream, scan

    def read(self, size: int = -1) -> Any:
        data = self._stream.read(size)
        self._scan.size += len(data)
        self._scan._checksum = google_crc32c.extend(self._scan._checksum, data)
        return data


@compiled
def _find_frames(data: Bytes, lost: bool) -> tuple[Ints, int, int, bool]:
    """Returns each frame's (start, end, state), the bytes consumed, the bytes needed, and `lost`.

    The bytes needed are the size of the next, incomplete frame. `lost` is true from a damaged
    length field until the next valid one.
    """
    found = np.empty((len(data) // 8 + 1, 3), np.int64)
    at = count = wanted = 0
    while at + HEADER_BYTES <= len(data):
        size, state, end = load(data, at, 4), INTACT, at + 1
        if frame_checksum(data, at, at + 8) != load(data, at + 8, 4):
            state = _BAD_SIZE
        elif size > MAX_RECORD_BYTES or load(data, at + 4, 4):
            state = _TOO_LARGE
        else:
            lost, end = False, at + HEADER_BYTES + size + FOOTER_BYTES
            if end > len(data):
                wanted = end - at
                break
            footer = end - FOOTER_BYTES
            if frame_checksum(data, at + HEADER_BYTES, footer) != load(data, footer, 4):
                state = _BAD_CONTENTS
        if not lost:
            found[count, 0], found[count, 1], found[count, 2] = at, end, state
            count += 1
        at, lost = end, end == at + 1
    return found[:count], at, wanted, lost
