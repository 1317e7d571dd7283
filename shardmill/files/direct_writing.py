"""Writes a large local file past the system's page cache.

A build never reads its shards. Filling the cache with them can take a fifth of a static build's
time, and pushes out the working files that it does read.
"""

import concurrent.futures
import contextlib
import errno
import fcntl
import io
import mmap
import os
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from shardmill.memory import own_pages

_CACHED_BYTES = 4 << 20  # A smaller file would not repay the buffers and the thread.
_BUFFER_BYTES = 2 << 20  # Direct writes must be whole blocks of the disk, from aligned memory.


@contextlib.contextmanager
def writing_directly(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Takes a stream that nothing has been written to. An upload is returned as it is."""
    if not (isinstance(stream, io.BufferedWriter) and hasattr(os, "O_DIRECT")):
        yield stream
        return
    with concurrent.futures.ThreadPoolExecutor(1, "writer") as pool:
        yield cast(BinaryIO, writer := _DirectWriter(stream, pool))
        writer.finish()


class _DirectWriter:
    """Fills one buffer while a thread writes the other."""

    def __init__(self, stream: io.BufferedWriter, pool: concurrent.futures.Executor) -> None:
        self._stream, self._pool, self._cached = stream, pool, 0
        self._buffers: list[mmap.mmap] = []
        self._writing: concurrent.futures.Future[None] | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        if not self._buffers:
            self._cached += (count := self._stream.write(rest[: _CACHED_BYTES - self._cached]))
            if rest := rest[count:]:
                self._stream.flush()
                self._set_direct(True)
                self._buffers = [own_pages(_BUFFER_BYTES) for _ in range(2)]
        while rest:
            buffer = self._buffers[0]
            rest = rest[buffer.write(rest[: _BUFFER_BYTES - buffer.tell()]) :]
            if buffer.tell() == _BUFFER_BYTES:
                self._wait()
                self._writing = self._pool.submit(self._empty, buffer)
                self._buffers.reverse()
        return len(whole)

    def finish(self) -> None:
        """The last bytes are no whole block, so they go through the cache."""
        if self._buffers:
            self._wait()
            self._set_direct(False)
            self._empty(self._buffers[0])

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def _empty(self, buffer: mmap.mmap) -> None:
        rest = memoryview(buffer)[: buffer.tell()]
        try:
            rest = rest[os.write(self._stream.fileno(), rest) :]
        except OSError as error:  # A file system may accept the flag, and then refuse the write.
            if error.errno != errno.EINVAL:
                raise
        while rest:  # A short write may have ended inside a block.
            self._set_direct(False)
            rest = rest[os.write(self._stream.fileno(), rest) :]
        buffer.seek(0)

    def _set_direct(self, is_on: bool) -> None:
        flags = fcntl.fcntl(self._stream, fcntl.F_GETFL) & ~os.O_DIRECT
        with contextlib.suppress(OSError):  # Some file systems have no direct writes.
            fcntl.fcntl(self._stream, fcntl.F_SETFL, flags | os.O_DIRECT * is_on)
