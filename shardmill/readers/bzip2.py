"""Unpacks bzip2 with `indexed_bzip2`, which is several times as fast as Python's own module."""

import io
from typing import Any, BinaryIO

import indexed_bzip2

_UNKNOWN_SIZE = 1 << 56


class _Forward(io.RawIOBase):
    """Lets the library treat a stream, from where it is now, as a file.

    The library seeks only to where it already is. Given a stream that does not claim to be
    seekable, it would read hundreds of megabytes ahead.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._at, self._read = stream, 0, 0
        self.failure: BaseException | None = None

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, _UNKNOWN_SIZE)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        try:
            if self._at != self._read:
                raise AssertionError(f"indexed_bzip2 went from byte {self._read} to {self._at}.")
            data = self._stream.read(size)
        except BaseException as error:  # The library would pass on only its text.
            self.failure = error
            raise
        self._at = self._read = self._read + len(data)
        return data


class Bzip2Reader(io.RawIOBase):
    """Raises the errors that `bz2` does: `EOFError` if it is cut short, and else `OSError`."""

    def __init__(self, stream: BinaryIO) -> None:
        self._source = _Forward(stream)
        self._unpacked = indexed_bzip2.open(self._source, parallelization=1)

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        try:
            return int(self._unpacked.readinto(target))
        except (RuntimeError, ValueError, IndexError) as error:
            if self._source.failure:
                raise self._source.failure from None
            if str(error).startswith(("End of file", "Truncated")):
                raise EOFError("it ends too early") from None
            raise OSError(str(error).rstrip(".!")) from None
