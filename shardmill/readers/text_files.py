"""Reads a text file from its start as UTF-8, however it is compressed and encoded."""

import codecs
import contextlib
import dataclasses
import functools
import io
import lzma
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, Self, cast

from zlib_ng import gzip_ng, zlib_ng

from shardmill import files, text_encoding
from shardmill.errors import ShardmillError
from shardmill.files import InputFile

BLOCK_BYTES = 2 << 20
HEAD_BYTES, _MAGIC_BYTES = 256 << 10, 10


_GZIP_ERROR = cast(type[Exception], zlib_ng.error)


def _open_zstd(stream: BinaryIO) -> Any:
    import pyarrow as pa  # Unlike the zstandard package, it notices a file that is cut short.

    return pa.CompressedInputStream(stream, "zstd")


def _open_bzip2(stream: BinaryIO) -> Any:
    from shardmill.readers.bzip2 import Bzip2Reader

    return io.BufferedReader(Bzip2Reader(stream))


_COMPRESSIONS: dict[str, tuple[bytes, Callable[[BinaryIO], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip_ng.open),
    "bzip2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", _open_bzip2),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _open_zstd),
}
_MAGIC = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), magic) for name, (magic, _) in _COMPRESSIONS.items())
)


@functools.lru_cache(256)
def compression_of(file: InputFile) -> str | None:
    """Returns a file's compression format, or None. It goes by magic bytes, not by the name."""
    with files.open_input(file) as stream:
        return _compression_in(stream.read(_MAGIC_BYTES))


def _compression_in(head: bytes) -> str | None:
    return found.lastgroup if (found := _MAGIC.match(head)) else None


@contextlib.contextmanager
def unpacking(file: InputFile, whole: bool = False) -> Iterator[BinaryIO]:
    """Opens a file, and decompresses it if it needs that. `whole` reads far ahead."""
    ahead = file.size if whole else 0
    with files.open_input(file, ahead) as stream, decompressing(stream, file) as unpacked:
        yield unpacked


@contextlib.contextmanager
def decompressing(stream: BinaryIO, file: InputFile) -> Iterator[BinaryIO]:
    compression = compression_of(file)
    with explaining_damage(file):
        yield _COMPRESSIONS[compression][1](stream) if compression else stream


@contextlib.contextmanager
def explaining_damage(file: InputFile) -> Iterator[None]:
    """Turns the errors of a file's decompressor into messages."""
    try:
        yield
    except (EOFError, _GZIP_ERROR, lzma.LZMAError, OSError) as error:
        # An error with a number is about I/O, and not about a damaged file.
        if getattr(error, "errno", None) or not (compression := compression_of(file)):
            raise
        if "too much memory" in str(error):
            raise ShardmillError(
                f"{file.path} was compressed with a window of over 128 MiB. Unpack it first: "
                "zstd -d --long=31."
            ) from error
        raise ShardmillError(
            f"{file.path} is a damaged or incomplete {compression} file ({error}). Copy it again."
        ) from error


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(BLOCK_BYTES), b"")


def as_utf_8(blocks: Iterable[bytes], form: text_encoding.TextFormat) -> Iterator[bytes]:
    """Yields the text after any byte order mark. Undecodable bytes become invalid UTF-8."""
    blocks = _skipping(blocks, form.mark_size)
    if form.codec != text_encoding.UTF_8:
        decoded = codecs.iterdecode(blocks, form.codec, text_encoding.KEEP_INVALID)
        blocks = (text.encode(errors="surrogateescape") for text in decoded)
    return (block.replace(b"\r", b"\n") if form.lone_returns else block for block in blocks)


def _skipping(blocks: Iterable[bytes], skip: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) > skip:
            yield block[skip:]
        skip = max(0, skip - len(block))


def in_full_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the same bytes in blocks of which only the last is short."""
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) >= BLOCK_BYTES:
            yield bytes(pending[:BLOCK_BYTES])
            del pending[:BLOCK_BYTES]
    if pending:
        yield bytes(pending)


def head_of(file: InputFile) -> bytes:
    return start_of(file)[0]


def start_of(file: InputFile) -> tuple[bytes, bool]:
    """Returns a file's first bytes once it is unpacked, and whether it is compressed."""
    with files.open_input(file) as stream:
        if not _compression_in(head := stream.read(HEAD_BYTES)):
            return head, False
    with unpacking(file) as stream:
        return stream.read(HEAD_BYTES), True


@dataclasses.dataclass(frozen=True)
class TextFile:
    file: InputFile
    form: text_encoding.TextFormat
    compressed: bool

    @classmethod
    def open(cls, file: InputFile) -> Self:
        head, compressed = start_of(file)
        return cls(file, text_encoding.sniff(head, file.path, file.encoding), compressed)

    @property
    def verbatim(self) -> bool:
        """Whether the text is the file's own bytes, so that workers can seek in it."""
        return not (
            self.compressed or self.form.lone_returns or self.form.codec != text_encoding.UTF_8
        )

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """Yields the text after its first `skip` bytes. Undecodable bytes become invalid UTF-8."""
        return _skipping(self._unskipped_blocks(), skip)

    def _unskipped_blocks(self) -> Iterator[bytes]:
        with unpacking(self.file) as stream:
            stream.read(self.form.mark_size)
            yield from as_utf_8(blocks_of(stream), dataclasses.replace(self.form, mark_size=0))
