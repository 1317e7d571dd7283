"""Reads records out of their TFRecord frames, without TensorFlow."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

import google_crc32c

from shardmill import files
from shardmill.dataset.records import FOOTER_BYTES, HEADER_BYTES, masked_checksum
from shardmill.errors import ShardmillError


def read_records(path: str, gzipped: bool, offset: int = 0) -> Iterator[bytes]:
    """Yields the messages from the frame at `offset` on, which counts uncompressed bytes."""
    damaged = ShardmillError(
        f"{path} or its index is damaged. Copy them again, or remove the shard and run its "
        "prepare command again."
    )
    with files.open_file(path) as stored:
        stream = cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if gzipped else stored
        try:
            stream.seek(offset)
            while header := stream.read(HEADER_BYTES):
                size, checksum = struct.unpack("<QI", header)
                if not _holds(checksum, header[:8]):
                    raise damaged
                message = stream.read(size)
                if not _holds(struct.unpack("<I", stream.read(FOOTER_BYTES))[0], message):
                    raise damaged
                yield message
        except (struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise damaged from error


def _holds(checksum: int, data: bytes) -> bool:
    return masked_checksum(google_crc32c.value(data)) == checksum
