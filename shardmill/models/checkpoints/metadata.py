"""Reads the text that a safetensors file keeps beside its tensors, and none of those."""

import json

from shardmill import files

_SIZE_BYTES, _LARGEST_HEADER = 8, 100_000_000


def metadata_of(path: str) -> dict[str, str]:
    """Raises `ValueError`, `KeyError` or `TypeError` unless the file is as long as it says."""
    with files.open_file(path) as stream:
        size = int.from_bytes(stream.read(_SIZE_BYTES), "little")
        header = dict(json.loads(stream.read(min(size, _LARGEST_HEADER))))
    metadata: dict[str, str] = header.pop("__metadata__")
    end = max(tensor["data_offsets"][1] for tensor in header.values())
    if files.size(path) != _SIZE_BYTES + size + end:
        raise ValueError(f"{path} is not whole.")
    return metadata
