"""Reads a text file from its start as UTF-8, whether it is gzipped and however it is encoded."""

import codecs
import contextlib
import dataclasses
import gzip
import zlib
from collections.abc import Iterator
from typing import BinaryIO, Self, cast

from shardmill import decoding, files
from shardmill.errors import ShardmillError
from shardmill.files import InputFile

BLOCK_BYTES = 2 << 20
_HEAD_BYTES = 256 << 10


@contextlib.contextmanager
def unpacking(file: InputFile) -> Iterator[BinaryIO]:
    """Opens a file, through gzip if it needs that."""
    with files.open_input(file) as stream:
        if not is_gzipped(file):
            yield stream
            return
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ShardmillError(
                f"{file.path} is a damaged or incomplete gzip file ({error}). Copy it again."
            ) from error


def is_gzipped(file: InputFile) -> bool:
    return files.read_bytes(file.path, len(decoding.GZIP_MAGIC)) == decoding.GZIP_MAGIC


def head_of(file: InputFile) -> bytes:
    with unpacking(file) as stream:
        return stream.read(_HEAD_BYTES)


@dataclasses.dataclass(frozen=True)
class TextFile:
    file: InputFile
    form: decoding.TextForm
    gzipped: bool

    @classmethod
    def open(cls, file: InputFile) -> Self:
        return cls(file, decoding.sniff(head_of(file), file.path), is_gzipped(file))

    @property
    def verbatim(self) -> bool:
        """Whether the text is the file's own bytes, so that workers can seek in it."""
        return not (self.gzipped or self.form.lone_returns or self.form.codec != decoding.UTF_8)

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """Yields the text, less its first `skip` bytes. Damage is passed on as invalid UTF-8."""
        decoder = codecs.getincrementaldecoder(self.form.codec)(decoding.KEEP_INVALID)
        with unpacking(self.file) as stream:
            stream.read(self.form.mark_size)
            ended = False
            while not ended:
                block = stream.read(BLOCK_BYTES)
                ended = not block
                if self.form.codec != decoding.UTF_8:
                    block = decoder.decode(block, ended).encode(errors="surrogateescape")
                if self.form.lone_returns:
                    block = block.replace(b"\r", b"\n")
                block, skip = block[skip:], max(0, skip - len(block))
                if block:
                    yield block
