"""The layout of a dataset's folder."""

import dataclasses
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np

from shardmill import files
from shardmill.config.job_files import JOB_SIGNATURE

MANIFEST = "meta_data.json"
BUILD = "build.json"
DROPPED = "dropped.jsonl"
INDEX = "index"
SIDECARS = "sidecars"
INTERACTIONS = "interactions"
TOKENIZER = "tokenizer"
WORK = ".shardmill-work"
STAGING = ".shardmill-next"
"""Holds a build that is to replace the finished dataset around it."""
REJECTED = ".shardmill-rejected"
CURRENT = f"{WORK}/current"
"""Holds the fingerprint of the build whose workers may write."""
REPAIR = f"{WORK}/repair.json"
"""Holds a finished dataset's `manifest` while its damaged `files` are written again."""

RUN, RUN_METRICS, RUN_RESULTS = "run.json", "metrics.jsonl", "eval_results.json"
SWEEP = "sweep.json"
"""The files in a training run's folder that a report reads."""

INDEX_ENTRY = np.dtype([("offset", "<u8"), ("tokens", "<u4")])
SIDECAR_KIND = f"{SIDECARS}/{{}}.jsonl"
INTERACTION_KINDS = {
    "binary": f"{INTERACTIONS}/{{}}.tfrecord",
    "text": f"{INTERACTIONS}/{{}}.txtpb",
}
"""Each kind of file that a part writes besides its records is identified by a name pattern."""

SHARDED_FOLDERS = (INDEX, SIDECARS, INTERACTIONS)
SHARD_SUFFIX = r"-\d{5,}-of-\d{5,}\.(tfrecord|index|seek|jsonl|txtpb|jsonl\.gz|parquet|csv)"
SHARDED_NAME = re.compile(rf"(({'|'.join(SHARDED_FOLDERS)})/)?\w+{SHARD_SUFFIX}")
_OWN_NAME = re.compile(rf"{SHARDED_NAME.pattern}|{TOKENIZER}/[^/]+|{MANIFEST}|{BUILD}|{DROPPED}")
_FINGERPRINT = re.compile(rb'"fingerprint": "(\w+)"')

CARD, CROISSANT, JOB = GENERATED = "README.md", "croissant.json", "job.yaml"
SIGNATURE = "Written by shardmill from meta_data.json"
"""Marks a generated card or Croissant file. Without it near the start, the file is the user's."""


def work_name(kind: str, name: str) -> str:
    """Names a working file. A store can share out its load only if names do not count upward."""
    return f"{WORK}/{kind}/{zlib.crc32(name.encode()) >> 16:04x}-{name}"


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}-{number:05d}-of-{count:05d}.tfrecord"


def index_name(shard: str) -> str:
    return f"{INDEX}/{shard.removesuffix('.tfrecord')}.index"


def seek_table_name(shard: str) -> str:
    return f"{INDEX}/{shard.removesuffix('.tfrecord')}.seek"


def sidecar_name(kind: str, split: str, number: int, count: int) -> str:
    return kind.format(f"{split}-{number:05d}-of-{count:05d}")


def listed_sizes(
    shards: Iterable[Mapping[str, Any]], sidecars: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[str, int]]:
    """Yields the name and size of each file of a split, from its entries in a manifest."""
    for shard in shards:
        yield shard["file"], shard["bytes"]
        if "index" in shard:
            yield shard["index"], shard["examples"] * INDEX_ENTRY.itemsize
        if table := shard.get("seek_table"):
            yield table["file"], table["bytes"]
    yield from ((sidecar["file"], sidecar["bytes"]) for sidecar in sidecars)


@dataclasses.dataclass(frozen=True)
class DatasetFolder:
    root: str

    def path(self, *names: str) -> str:
        return files.join(self.root, *names)

    @property
    def scratch(self) -> str:
        return self.path(WORK, "attempts")

    @property
    def staging(self) -> "DatasetFolder":
        return DatasetFolder(self.path(STAGING))

    @property
    def final(self) -> "DatasetFolder":
        """The folder in which this one's dataset ends up: itself, unless it is for staging."""
        parent, name = os.path.split(self.root)
        return DatasetFolder(parent) if name == STAGING else self

    def owns(self, path: str) -> bool:
        """Says whether a path is one that a build in this folder writes."""
        name = path.removeprefix(f"{self.root}/")
        if name in GENERATED:
            return self.is_generated(name)
        return name != path and _OWN_NAME.fullmatch(name) is not None

    def is_generated(self, name: str) -> bool:
        path, signature = self.path(name), JOB_SIGNATURE if name == JOB else SIGNATURE
        return bool(files.size(path)) and signature.encode() in files.read_bytes(path, 256)

    def fingerprint(self) -> str | None:
        """Returns the fingerprint at the start of `build.json`, before its long list of inputs."""
        try:
            found = _FINGERPRINT.search(files.read_bytes(self.path(BUILD), 256))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return found[1].decode() if found else None

    def publish(self, name: str, data: bytes, replace: bool = True) -> None:
        files.publish(self.path(name), data, self.scratch, replace)

    def publish_manifest(self, manifest: Any, require_open: Callable[[], None]) -> None:
        """Writes it so that a request which arrives late cannot replace the next job's manifest.

        One that has arrived already is replaced, once `require_open` has confirmed this job.
        """
        data = files.json_bytes(manifest)
        require_open()
        try:
            self.publish(MANIFEST, data, replace=False)
        except FileExistsError:
            if files.read_bytes(self.path(MANIFEST)) != data:
                require_open()
                self.publish(MANIFEST, data)

    def remove_work(self) -> None:
        files.remove_folder(self.path(WORK))


def damaged_files(folder: DatasetFolder, manifest: Any) -> list[str] | None:
    """Returns the files whose size differs from the manifest's, or None if it is malformed."""
    try:
        listed = [
            entry
            for split in manifest["splits"].values()
            for entry in listed_sizes(split["shards"], split.get("sidecars", ()))
        ]
    except (KeyError, TypeError, AttributeError):
        return None
    if files.is_remote(folder.root):  # One listing request returns the sizes of a thousand files.
        sizes = files.sizes_under(folder.root)
        return [name for name, size in listed if sizes.get(name) != size]
    return [name for name, size in listed if files.size(folder.path(name)) != size]


ISSUES_PER_REASON = 100
"""The most inputs that `dropped.jsonl` lists for each reason."""


def checksum_of(path: str) -> str:
    """Returns a file's CRC-32C, as a manifest lists it."""
    checksum = 0
    with files.open_file(path) as stream:
        while block := stream.read(1 << 22):
            checksum = google_crc32c.extend(checksum, block)
    return f"{checksum:08x}"
