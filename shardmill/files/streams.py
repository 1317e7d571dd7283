"""File objects over an object store's requests. Each holds only a part of its object in memory."""

import io
from collections.abc import Callable
from typing import Any, Protocol

MAX_READ_BYTES = 34 << 20  # A little over 32 MiB, for a slice with its margins.
_MIN_READ_AHEAD = 16 << 10
_PARTS_OF_ONE_SIZE = 1000  # S3 allows 10,000 parts, so those of a huge object must grow.


class RangedReader(io.RawIOBase):
    """Reads an object with range requests. The read-ahead grows while reading is sequential.

    `expected` is how many bytes the caller means to read from where it starts.
    """

    def __init__(
        self, name: str, read: Callable[[int, int], bytes], size: Callable[[], int], expected: int
    ) -> None:
        self.name, self._read, self._size, self._expected = name, read, size, expected
        self._at, self._start, self._buffer, self._ended = 0, -1, b"", False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._size()
        self._at = offset + self._at * (whence == io.SEEK_CUR)
        return self._at

    def readinto(self, target: Any) -> int:
        end = self._start + len(self._buffer)
        if not (self._start <= self._at < end or (self._at == end and self._ended)):
            ahead = self._expected or 2 * len(self._buffer) * (self._at == end)
            count = max(len(target) + _MIN_READ_AHEAD, min(ahead, MAX_READ_BYTES))
            self._start, self._buffer = self._at, b""
            self._buffer = self._read(self._at, count)
            self._ended, self._expected = len(self._buffer) < count, max(0, self._expected - count)
        part = memoryview(self._buffer)[self._at - self._start :][: len(target)]
        target[: len(part)] = part
        self._at += len(part)
        return len(part)


class Upload(Protocol):
    """An object that goes up in parts, and appears only when it is finished."""

    def send(self, part: bytes) -> None: ...

    def finish(self) -> None: ...

    def abort(self) -> None: ...


class PartWriter(io.RawIOBase):
    """Starts an upload once more than a part is written. A smaller object needs only a `put`."""

    def __init__(
        self, part_bytes: int, put: Callable[[bytes], object], start: Callable[[], Upload]
    ) -> None:
        self._part_bytes, self._put, self._start = part_bytes, put, start
        self._buffer, self._size, self._parts = io.BytesIO(), 0, 0
        self._upload: Upload | None = None

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._size

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
        self._size += (size := len(rest))
        while len(rest) > (room := self._room()):
            self._buffer.write(rest[:room])
            self._send()
            rest = rest[room:]
        self._buffer.write(rest)
        return size

    def finish(self) -> None:
        if self._upload:
            self._send().finish()
        else:
            self._put(self._buffer.getvalue())
        self._buffer.close()

    def abort(self) -> None:
        if self._upload:
            self._upload.abort()

    def _room(self) -> int:
        return (self._part_bytes << self._parts // _PARTS_OF_ONE_SIZE) - self._buffer.tell()

    def _send(self) -> Upload:
        self._upload = self._upload or self._start()
        self._upload.send(self._buffer.getvalue())
        self._buffer, self._parts = io.BytesIO(), self._parts + 1
        return self._upload
