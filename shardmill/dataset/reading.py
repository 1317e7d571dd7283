"""Opens a finished dataset."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import google_crc32c
import numpy as np

from shardmill import files
from shardmill.compiling import Ints
from shardmill.dataset.folder import BUILD, MANIFEST, TOKENIZER
from shardmill.dataset.manifest import FORMAT_VERSION, Manifest
from shardmill.dataset.shards import INDEX_ENTRY
from shardmill.errors import ShardmillError, listing, require_version
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.loading import read_tokenizer

_WAY_OUT = "Copy the dataset again, or run its prepare command again."
_READ_BYTES = 1 << 22


@dataclasses.dataclass(frozen=True)
class Split:
    """Shards in `root`. `shards` and `features` are entries as a manifest has them."""

    name: str
    root: str
    shards: Sequence[Mapping[str, Any]]
    features: Mapping[str, Mapping[str, Any]]
    gzipped: bool = False
    labelled: bool = True

    @property
    def examples(self) -> int:
        return sum(shard["examples"] for shard in self.shards)

    @property
    def digest(self) -> str:
        """Stands for the records, wherever they lie."""
        contents = [(shard["examples"], shard["crc32c"]) for shard in self.shards]
        return hashlib.sha256(json.dumps(contents).encode()).hexdigest()

    def offsets(self, step: int) -> Ints:
        """Returns where records 0, `step`, 2 x `step` and so on start, each in its shard."""
        found, first = [], 0
        for shard in self.shards:
            with files.open_file(files.join(self.root, shard["index"])) as stream:
                while block := stream.read(_READ_BYTES * INDEX_ENTRY.itemsize):
                    offsets = np.frombuffer(block, INDEX_ENTRY)["offset"]
                    found.append(offsets[-first % step :: step].astype(np.int64))
                    first += len(offsets)
        return np.concatenate(found)

    def require_sizes(self) -> None:
        for shard in self.shards:
            index_bytes = shard["examples"] * INDEX_ENTRY.itemsize
            for name, expected in ((shard["file"], shard["bytes"]), (shard["index"], index_bytes)):
                path = files.join(self.root, name)
                if (size := files.size(path)) != expected:
                    state = "is missing" if size is None else f"has {size:,} bytes"
                    raise ShardmillError(
                        f"{path} {state}, but {MANIFEST} lists it with {expected:,} bytes. "
                        f"{_WAY_OUT}"
                    )

    def require_checksums(self) -> None:
        """Reads every shard, and names the first that is damaged."""
        for shard in self.shards:
            path, checksum = files.join(self.root, shard["file"]), 0
            with files.open_file(path) as stream:
                while block := stream.read(_READ_BYTES):
                    checksum = google_crc32c.extend(checksum, block)
            if f"{checksum:08x}" != shard["crc32c"]:
                raise ShardmillError(
                    f"{path} is damaged: its checksum is not the one in {MANIFEST}. Copy it again, "
                    "or run its prepare command again with --overwrite."
                )


@dataclasses.dataclass(frozen=True)
class Dataset:
    root: str
    manifest: Manifest

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        tokenizer, _ = read_tokenizer(files.join(self.root, TOKENIZER))
        if tokenizer.identity() != self.manifest["tokenizer"]:
            raise ShardmillError(
                f"{files.join(self.root, TOKENIZER)} is not the tokenizer that made the records. "
                f"{_WAY_OUT}"
            )
        return tokenizer

    def names_like(self, name: str) -> list[str]:
        """Returns the split of that name, or those that are varieties of it: `dev_matched`."""
        return [n for n in self.manifest["splits"] if name.lower() in (n, n.partition("_")[0])]

    def splits(self, name: str) -> list[Split]:
        """Returns the splits that `name` stands for, having checked that they are all there."""
        entries = self.manifest["splits"]
        if not (names := self.names_like(name)):
            raise ShardmillError(
                f"{self.root} has no split {name!r}, only {listing(entries)}. Choose one of those, "
                "or prepare the dataset with that split."
            )
        gzipped = self.manifest["compression"] == "gzip"
        found = []
        for one in names:
            entry = entries[one]
            labelled = entry.get("labelled", True)
            found.append(
                Split(one, self.root, entry["shards"], entry["features"], gzipped, labelled)
            )
            found[-1].require_sizes()
        return found


def open_dataset(location: str) -> Dataset:
    root = files.locate(location)
    path = files.join(root, MANIFEST)
    if not files.exists(path):
        raise ShardmillError(f"{root} has no {MANIFEST}. {_why_none(root)}")
    manifest = files.read_json(path)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if isinstance(version, int):
        require_version(version, FORMAT_VERSION, path)
    if not isinstance(version, int) or not {"task", "tokenizer", "splits"} <= manifest.keys():
        raise ShardmillError(f"{path} is damaged, or shardmill did not write it. {_WAY_OUT}")
    return Dataset(root, manifest)


def _why_none(root: str) -> str:
    if files.exists(files.join(root, BUILD)):
        return "Its build is unfinished: run the prepare command again."
    names = files.list_folder(root) if files.is_folder(root) else []
    if inside := [name for name in names if files.exists(files.join(root, name, MANIFEST))]:
        return f"Pass one of the datasets in it as --data_dir: {listing(inside)}."
    return "Pass the --output_dir of a prepare command as --data_dir."
