"""The layout of a dataset's folder, and the rules for writing into one that is not empty."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from shardmill import files
from shardmill.errors import ShardmillError

MANIFEST = "meta_data.json"
BUILD = "build.json"
DROPPED = "dropped.jsonl"
INDEX = "index"
SIDECARS = "sidecars"
TOKENIZER = "tokenizer"
WORK = ".shardmill-work"
_REJECTED = f"{WORK}/rejected"

INDEX_ENTRY = np.dtype([("offset", "<u8"), ("tokens", "<u4")])


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}-{number:05d}-of-{count:05d}.tfrecord"


def index_name(shard: str) -> str:
    return f"{INDEX}/{shard.removesuffix('.tfrecord')}.index"


def sidecar_name(split: str, number: int, count: int) -> str:
    return f"{SIDECARS}/{split}-{number:05d}-of-{count:05d}.jsonl"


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

    def claim(self, build: Mapping[str, Any], overwrite: bool) -> dict[str, Any] | None:
        """Readies the folder for the build that `build` describes, and writes that down.

        Returns the manifest instead, if this very build is there already and whole.
        """
        if files.exists(self.root) and not files.is_folder(self.root):
            raise ShardmillError(f"--output_dir names the file {self.root}. Name a folder.")
        earlier = files.read_json(self.path(BUILD))
        if isinstance(earlier, dict) and "shardmill" in earlier:
            changes = list(_changes(earlier, build))
            # An interrupted --overwrite goes on, like any other job.
            replaced = overwrite and (changes or files.exists(self.path(MANIFEST)))
            if replaced or (changes and files.exists(self.path(_REJECTED))):
                self._remove_build(earlier)
            elif changes:
                raise ShardmillError(
                    f"{self.root} holds another build: {'; '.join(changes)}. "
                    "Choose another --output_dir, or pass --overwrite to replace it."
                )
            elif manifest := self._whole_manifest():
                self.remove_work()
                return manifest
        elif not overwrite:
            require_empty(self.root)
        files.remove([self.path(MANIFEST), self.path(_REJECTED)])
        self.publish(BUILD, files.json_bytes(build))
        return None

    def reject(self) -> None:
        """Notes that the input was refused, so a mended command needs no --overwrite."""
        self.publish(_REJECTED, b"")

    def remove_work(self) -> None:
        files.remove_folder(self.path(WORK))

    def _whole_manifest(self) -> dict[str, Any] | None:
        manifest: dict[str, Any] = files.read_json(self.path(MANIFEST))
        try:
            whole = all(
                files.size(self.path(name)) == size
                for split in manifest["splits"].values()
                for name, size in listed_sizes(split["shards"], split.get("sidecars", ()))
            )
        except (KeyError, TypeError):
            return None
        return manifest if whole else None

    def _remove_build(self, build: Mapping[str, Any]) -> None:
        """Removes what `build` wrote, the manifest first, and nothing else."""
        splits = "|".join(map(re.escape, build.get("splits", ())))
        ours = re.compile(rf"({splits})-\d{{5,}}-of-\d{{5,}}\.(tfrecord|index|jsonl)")
        files.remove([self.path(MANIFEST), self.path(DROPPED)])
        for folder in (self.root, self.path(INDEX), self.path(SIDECARS)):
            names = filter(ours.fullmatch, files.list_folder(folder))
            files.remove(files.join(folder, name) for name in names)
        copied = set(build.get("tokenizer_files", ())) & {*files.list_folder(self.path(TOKENIZER))}
        files.remove(self.path(TOKENIZER, name) for name in copied)
        self.remove_work()


def listed_sizes(
    shards: Iterable[Mapping[str, Any]], sidecars: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[str, int]]:
    """Yields the name and size of each file of a split, from its entries in a manifest."""
    for shard in shards:
        yield shard["file"], shard["bytes"]
        yield shard["index"], shard["examples"] * INDEX_ENTRY.itemsize
    yield from ((sidecar["file"], sidecar["bytes"]) for sidecar in sidecars)


def require_empty(folder: str) -> None:
    names = [name for name in files.list_folder(folder) if name not in (WORK, "lost+found")]
    if names:
        listed = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        raise ShardmillError(
            f"{folder} already holds files ({listed}). Choose another --output_dir, or pass "
            "--overwrite to write beside them, replacing only files of the same name."
        )


def change_of(name: str, old: Any, new: Any) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(value)
        if isinstance(value, bool):
            return str(value).lower()
        return "not given" if value is None else str(value)

    return f"--{name} was {shown(old)} and is now {shown(new)}"


def _changes(earlier: Mapping[str, Any], build: Mapping[str, Any]) -> Iterator[str]:
    """Names what differs between two builds' descriptions."""
    if earlier.get("command") != build["command"]:
        yield f"it was made by {earlier.get('command')}"
        return
    for name, value in build["config"].items():
        if (old := earlier["config"].get(name)) != value:
            yield change_of(name, old, value)
    if earlier["tokenizer"]["sha256"] != build["tokenizer"]["sha256"]:
        yield "the tokenizer differs"
    if earlier["splits"] != build["splits"]:
        yield f"its splits are {', '.join(earlier['splits'])}"
    old_inputs, new_inputs = (
        [(e["name"], e["split"], e["size"], e["modified_ns"]) for e in one["inputs"]]
        for one in (earlier, build)
    )
    if old_inputs != new_inputs:
        changed = sorted(set(old_inputs) ^ set(new_inputs))
        yield f"the input {changed[0][0]} differs" if changed else "the inputs' order differs"
