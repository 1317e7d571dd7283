"""Reads records out of their TFRecord frames, without TensorFlow."""

import gzip
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.readers.frames import DamagedFrame, messages_in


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
            yield from messages_in(stream)
        except (DamagedFrame, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise damaged from error
