"""The layout of a dataset's folder."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from shardmill import files

MANIFEST = "meta_data.json"
BUILD = "build.json"
DROPPED = "dropped.jsonl"
INDEX = "index"
SIDECARS = "sidecars"
TOKENIZER = "tokenizer"
WORK = ".shardmill-work"
REJECTED = f"{WORK}/rejected"
REPAIR = f"{WORK}/repair.json"
"""Holds a finished dataset's `manifest` while its damaged `files` are written again."""

INDEX_ENTRY = np.dtype([("offset", "<u8"), ("tokens", "<u4")])


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}-{number:05d}-of-{count:05d}.tfrecord"


def index_name(shard: str) -> str:
    return f"{INDEX}/{shard.removesuffix('.tfrecord')}.index"


def sidecar_name(split: str, number: int, count: int) -> str:
    return f"{SIDECARS}/{split}-{number:05d}-of-{count:05d}.jsonl"


def listed_sizes(
    shards: Iterable[Mapping[str, Any]], sidecars: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[str, int]]:
    """Yields the name and size of each file of a split, from its entries in a manifest."""
    for shard in shards:
        yield shard["file"], shard["bytes"]
        yield shard["index"], shard["examples"] * INDEX_ENTRY.itemsize
    yield from ((sidecar["file"], sidecar["bytes"]) for sidecar in sidecars)


@dataclasses.dataclass(frozen=True)
class DatasetFolder:
    root: str

    def path(self, *names: str) -> str:
        return files.join(self.root, *names)

    @property
    def scratch(self) -> str:
        return self.path(WORK, "attempts")

    def publish(self, name: str, data: bytes) -> None:
        files.publish(self.path(name), data, self.scratch)

    def reject(self) -> None:
        """Notes that the input was refused, so a mended command needs no --overwrite."""
        self.publish(REJECTED, b"")

    def remove_work(self) -> None:
        files.remove_folder(self.path(WORK))
