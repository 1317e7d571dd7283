"""The folder of `--cache_dir`, which keeps results under a digest of all that they depend on.

An entry is written once, atomically, so any number of builds can share the folder. One that is
missing or damaged is made again.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any, Self

import google_crc32c

from shardmill import files
from shardmill.compression import compress, decompress
from shardmill.config.corpus import CacheConfig
from shardmill.config.settings import Config
from shardmill.libraries import library_versions

_LAYOUT = 2


@dataclasses.dataclass(frozen=True)
class Cache:
    """The entries of one kind that were made with the same settings."""

    folder: str
    salt: bytes

    @classmethod
    def of(cls, config: Config, kind: str, settings: Callable[[], Any]) -> Self | None:
        """Returns None if the config has no cache. `settings` must return values fit for JSON."""
        if not (isinstance(config, CacheConfig) and config.cache_dir):
            return None
        salt = json.dumps([_LAYOUT, library_versions(), settings()], sort_keys=True).encode()
        return cls(files.join(files.locate(config.cache_dir), kind), hashlib.sha256(salt).digest())

    def path_of(self, *content: Any) -> str:
        """Each part of `content` must be bytes or a contiguous array."""
        digest = hashlib.sha256(self.salt)
        for part in content:
            digest.update(memoryview(part).nbytes.to_bytes(8, "little"))
            digest.update(part)
        name = digest.hexdigest()
        return files.join(self.folder, name[:2], name[2:40])

    def get(self, make: Callable[[], bytes], *content: Any) -> bytes:
        """Returns what `make` returns for that content, and calls it only if it has to."""
        if (data := read_entry(path := self.path_of(*content))) is None:
            write_entry(path, data := make())
        return data


def read_entry(path: str) -> bytes | None:
    try:
        stored = files.read_bytes(path)
    except FileNotFoundError:
        return None
    if len(stored) < 12 or int.from_bytes(stored[:4], "little") != google_crc32c.value(stored[4:]):
        return None
    size = int.from_bytes(stored[4:12], "little")
    return decompress(memoryview(stored)[12:], size)


def write_entry(path: str, data: bytes) -> None:
    """An entry has a checksum of the rest, the size of the data, and then the compressed data."""
    stored = len(data).to_bytes(8, "little") + compress(data)
    files.publish(path, google_crc32c.value(stored).to_bytes(4, "little") + stored)
