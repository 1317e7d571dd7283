"""Reads and writes TFRecord frames: a length, its checksum, a message, and its checksum."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c

from shardmill.jit import compiled

HEADER_BYTES, FOOTER_BYTES = 12, 4
MAX_RECORD_BYTES = 256 << 20


class DamagedFrame(Exception):
    """A TFRecord frame is corrupt. The message says how."""


def _masked(checksum: int) -> int:
    return ((checksum >> 15 | checksum << 17) + 0xA282EAD8) & 0xFFFFFFFF


masked_checksum = compiled(_masked)


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", _masked(google_crc32c.value(data)))


def starts_with_frame(head: bytes) -> bool:
    return len(head) >= HEADER_BYTES and _checksum(head[:8]) == head[8:HEADER_BYTES]


def framed(message: bytes) -> bytes:
    size = struct.pack("<Q", len(message))
    return b"".join([size, _checksum(size), message, _checksum(message)])


def messages_in(stream: BinaryIO, max_bytes: int = MAX_RECORD_BYTES) -> Iterator[bytes]:
    while header := stream.read(HEADER_BYTES):
        if not starts_with_frame(header):
            raise DamagedFrame("its size is damaged or cut short")
        if (size := int.from_bytes(header[:8], "little")) > max_bytes:
            raise DamagedFrame(f"it is over the limit of {max_bytes >> 20} MiB")
        message = stream.read(size)
        if stream.read(FOOTER_BYTES) != _checksum(message):
            raise DamagedFrame("it is damaged or cut short")
        yield message
