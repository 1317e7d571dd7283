"""Reads TFRecord files one record at a time, without compiled code."""

import contextlib
import gzip
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO, cast

import numpy as np

from shardmill import files
from shardmill.dataset.folder import INDEX_ENTRY
from shardmill.errors import ShardmillError
from shardmill.readers.frames import DamagedFrame, messages_in

DAMAGE_ERRORS = (DamagedFrame, EOFError, zlib.error, gzip.BadGzipFile)
"""The exceptions that reading a damaged shard can raise."""


@contextlib.contextmanager
def open_shard(path: str, gzipped: bool) -> Iterator[BinaryIO]:
    with files.open_file(path) as stored:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if gzipped else stored


def damaged_shard_error(path: str) -> ShardmillError:
    return ShardmillError(
        f"{path} or its index is damaged; `shardmill verify` names the file. Copy that again, or "
        "delete it and repeat the command that built the dataset."
    )


def offsets_in(index: str, numbers: Sequence[int]) -> list[int]:
    """Reads the offsets of the given records from a shard's index."""
    size = INDEX_ENTRY.itemsize
    try:
        entries = b"".join(files.read_ranges([(index, n * size, size) for n in numbers]))
    except OSError as error:
        raise ShardmillError(
            f"{index} cannot be read: {error.strerror}. Copy it again, or run the dataset's "
            "command again."
        ) from error
    return [min(offset, 2**62) for offset in np.frombuffer(entries, INDEX_ENTRY)["offset"].tolist()]


def read_records(path: str, gzipped: bool, offset: int = 0) -> Iterator[bytes]:
    """Yields the messages of a shard, starting at `offset` in the uncompressed file."""
    with open_shard(path, gzipped) as stream:
        try:
            stream.seek(offset)
            yield from messages_in(stream)
        except DAMAGE_ERRORS as error:
            raise damaged_shard_error(path) from error
