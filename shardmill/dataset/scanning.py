"""Finds and checks the frames of a whole file, a block at a time, and goes on past damage."""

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

SOUND, _BAD_SIZE, _TOO_LARGE, _BAD_CONTENTS, _CUT_SHORT, _BAD_GZIP = range(6)
DAMAGE = {
    _BAD_SIZE: "its length field is damaged",
    _TOO_LARGE: f"it is over the limit of {MAX_RECORD_BYTES >> 20} MiB",
    _BAD_CONTENTS: "its checksum does not match its contents",
    _CUT_SHORT: "the file ends inside it, and whatever followed is lost",
    _BAD_GZIP: "the gzip stream is damaged or cut short, and whatever followed is lost",
}
_BLOCK_BYTES = 1 << 20


@dataclasses.dataclass(frozen=True)
class Frames:
    """Frame `i` is `data[starts[i]:ends[i]]`, and is `SOUND` or has a kind of `DAMAGE`.

    `data` starts `offset` bytes into the unpacked file, after `first` frames. Whatever lies
    between a damaged length and the next sound one counts as one frame.
    """

    data: Bytes
    starts: Ints
    ends: Ints
    states: Ints
    offset: int
    first: int


class Scan:
    """A file's frames. After the last, it knows the file's `size` and `checksum`.

    `sound_size` counts the unpacked bytes in sound frames, and `unread` the stored ones after the
    place where gzip gave up.
    """

    def __init__(self, path: str, gzipped: bool) -> None:
        self._path, self._gzipped = path, gzipped
        self.size = self.unpacked_size = self.sound_size = self.unread = 0
        self.frames = self._checksum = 0

    @property
    def checksum(self) -> str:
        return f"{self._checksum:08x}"

    def __iter__(self) -> Iterator[Frames]:
        held: list[bytes] = []
        offset, wanted, lost = 0, 0, False
        for block in self._blocks():
            held.append(block or b"")
            self.unpacked_size += len(held[-1])
            # Memory follows the bytes that are there, never what a length field claims.
            if block and self.unpacked_size - offset < wanted:
                continue
            data = np.frombuffer(bytearray().join(held), np.uint8)
            found, done, wanted, lost = _find_frames(data, lost)
            if block is None:
                found = np.vstack([found, (done, len(data), _BAD_GZIP)])
            elif not block and done < len(data) and not lost:
                found = np.vstack([found, (done, len(data), _CUT_SHORT)])
            if len(found):
                starts, ends, states = np.ascontiguousarray(found.T)
                self.sound_size += int((ends - starts)[states == SOUND].sum())
                yield Frames(data, starts, ends, states, offset, self.frames)
            self.frames += len(found)
            held, offset = [data[done:].tobytes()], offset + done

    def _blocks(self) -> Iterator[bytes | None]:
        """Ends with an empty block, or with None where gzip gives up."""
        with files.open_file(self._path) as stored:
            counted = _Counted(stored, self)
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


class _Counted(io.RawIOBase):
    def __init__(self, stream: BinaryIO, scan: Scan) -> None:
        self._stream, self._scan = stream, scan

    def read(self, size: int = -1) -> Any:
        data = self._stream.read(size)
        self._scan.size += len(data)
        self._scan._checksum = google_crc32c.extend(self._scan._checksum, data)
        return data


@compiled
def _find_frames(data: Bytes, lost: bool) -> tuple[Ints, int, int, bool]:
    """Returns each frame's start, end and state; the bytes done; and those that the next needs.

    It is `lost` from a damaged length up to the next sound one.
    """
    found = np.empty((len(data) // 8 + 1, 3), np.int64)
    at = count = wanted = 0
    while at + HEADER_BYTES <= len(data):
        size, state, end = load(data, at, 4), SOUND, at + 1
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
