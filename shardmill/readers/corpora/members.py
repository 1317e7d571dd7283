"""Divides a compressed file among workers, if it is many compressed members end to end.

Wikipedia's multistream bzip2, Common Crawl's gzip and pzstd's output are such files. A share runs
from the first member that starts in its range of bytes to the first that starts after it. Bytes
inside a member may look like a start, so a share counts only if it unpacks cleanly, and follows one
that did.
"""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.files import InputFile
from shardmill.readers import text_files

SHARE_BYTES = 16 << 20
_TRIED_BYTES = 1 << 16
_MEMBER_STARTS = {
    "gzip": re.compile(rb"\x1f\x8b\x08[\x00-\x1f]"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
}


def is_large(file: InputFile) -> bool:
    return file.size > 2 * SHARE_BYTES


def share_starts(file: InputFile) -> range:
    """Returns where each share's range starts. There are none if the file cannot be divided."""
    divisible = is_large(file) and text_files.compression_of(file) in _MEMBER_STARTS
    return range(0, file.size * divisible, SHARE_BYTES)


def has_second_share(file: InputFile) -> bool:
    return bool(share_starts(file)) and Share(file, SHARE_BYTES).start is not None


class Share(io.RawIOBase):
    """The compressed bytes of one share, from `start`, which is None if its range has no member.

    `stop` is known once all of them are read.
    """

    def __init__(self, file: InputFile, offset: int) -> None:
        self._file, self._pattern = file, _MEMBER_STARTS[text_files.compression_of(file) or ""]
        data, found = self._read_range(offset)
        found = found if offset else 0
        self.start, self.stop = None if found is None else offset + found, file.size
        self._held, self._later = data[found:], self._ranges_after(offset)

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._held = self._held or next(self._later, self._held)
        part, self._held = self._held[: len(target)], self._held[len(target) :]
        target[: len(part)] = part
        return len(part)

    def unpacking(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return text_files.decompressing(cast(BinaryIO, io.BufferedReader(self)), self._file)

    def _ranges_after(self, offset: int) -> Iterator[memoryview]:
        for later in range(offset + SHARE_BYTES, self._file.size, SHARE_BYTES):
            data, found = self._read_range(later)
            if found is not None:
                self.stop = later + found
                yield data[:found]
                return
            yield data

    def _read_range(self, offset: int) -> tuple[memoryview, int | None]:
        """Returns a range's bytes, and where the first member starts in them."""
        with files.open_input(self._file, SHARE_BYTES + _TRIED_BYTES) as stream:
            stream.seek(offset)
            data = stream.read(SHARE_BYTES + _TRIED_BYTES)
        starts = (one.start() for one in self._pattern.finditer(data) if one.start() < SHARE_BYTES)
        found = next((at for at in starts if self._unpacks(data[at : at + _TRIED_BYTES])), None)
        return memoryview(data)[:SHARE_BYTES], found

    def _unpacks(self, data: bytes) -> bool:
        """Says whether all the bytes unpack, although they may end inside a member."""
        try:
            with text_files.decompressing(io.BytesIO(data), self._file) as stream:
                stream.read(_TRIED_BYTES)
        except ShardmillError as error:
            return isinstance(error.__cause__, EOFError) or "Truncated" in str(error)
        return True
