"""Compresses working files. PyArrow is imported late, since it takes 35 MB."""

from typing import Literal

Codec = Literal["zstd", "lz4"]
"""On text, LZ4 takes half of Zstandard's time, and a third more space."""


def compress(data: bytes, codec: Codec = "zstd") -> bytes:
    import pyarrow as pa

    return pa.compress(data, codec, asbytes=True)  # type: ignore[no-any-return]


def decompress(data: bytes | memoryview, size: int, codec: Codec = "zstd") -> bytes:
    import pyarrow as pa

    return pa.decompress(data, size, codec, asbytes=True)  # type: ignore[no-any-return]
