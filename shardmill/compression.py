"""Compresses working files. PyArrow is imported late, since it takes 35 MB."""

from typing import Literal

Codec = Literal["zstd", "fast zstd", "lz4"]
"""On prose, LZ4 takes half of Zstandard's time, and a third more space.

On a crawl, which has less to find, a fast level of Zstandard takes half of LZ4's time in turn.
"""
_SETTINGS = {"zstd": ("zstd", None), "fast zstd": ("zstd", -20), "lz4": ("lz4", None)}
_LZ4_MAGIC = b"\x04\x22\x4d\x18"


def compress(data: bytes, codec: Codec = "zstd") -> bytes:
    import pyarrow as pa

    return pa.Codec(*_SETTINGS[codec]).compress(data, asbytes=True)  # type: ignore[no-any-return]


def decompress(data: bytes | memoryview, size: int) -> bytes:
    import pyarrow as pa

    codec = "lz4" if data[:4] == _LZ4_MAGIC else "zstd"
    return pa.decompress(data, size, codec, asbytes=True)  # type: ignore[no-any-return]
