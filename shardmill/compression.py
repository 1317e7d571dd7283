"""Compresses working files with Zstandard. PyArrow is imported late, since it takes 35 MB."""

_CODEC = "zstd"


def compress(data: bytes) -> bytes:
    import pyarrow as pa

    return pa.compress(data, _CODEC, asbytes=True)  # type: ignore[no-any-return]


def decompress(data: bytes | memoryview, size: int) -> bytes:
    import pyarrow as pa

    return pa.decompress(data, size, _CODEC, asbytes=True)  # type: ignore[no-any-return]
