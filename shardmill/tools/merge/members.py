"""The inputs of a merge, each fully scanned and described as a dataset of its own."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.config.tools import MergeConfig
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError
from shardmill.tools.merge.arguments import DatasetInput
from shardmill.tools.merge.fingerprints import Digests, Fingerprint
from shardmill.tools.verify.command import check_dataset


@dataclasses.dataclass(frozen=True)
class Member:
    """A dataset or an adopted file that goes into a merge.

    `manifest` names files in `root`, and `fingerprints` has one entry per shard of each split. An
    `adopted` file has no index yet, and may hold records that its manifest counts as dropped.
    """

    name: str
    root: str
    manifest: Manifest
    fingerprints: Mapping[str, Sequence[Fingerprint]]
    dropped: Sequence[Mapping[str, Any]]
    source: str | None
    adopted: bool = False

    @property
    def sources(self) -> list[str]:
        return [self.source] if self.source else self.manifest.get("sources", [DEFAULT_SOURCE])

    def sums(self, split: str) -> list[int]:
        """Returns the fingerprint of each shard. Their sum modulo 2 ** 64 is the split's."""
        labelled = self.manifest["splits"][split].get("labelled", True)
        return [
            one.sum_with_answers if labelled else one.sum_without_answers
            for one in self.fingerprints[split]
        ]

    def fingerprint(self, split: str) -> str:
        return as_hex(sum(self.sums(split)))

    def texts(self, split: str) -> Digests:
        parts = self.fingerprints[split] if split in self.manifest["splits"] else ()
        return np.concatenate([np.empty(0, np.uint64), *(r for one in parts for r in one.texts)])

    def without(self, splits: Sequence[str]) -> "Member":
        kept = {name: own for name, own in self.manifest["splits"].items() if name not in splits}
        return dataclasses.replace(self, manifest=self.manifest | {"splits": kept})


def as_hex(total: int) -> str:
    return f"{total % 2**64:016x}"


def origins(member: Member) -> Iterator[dict[str, Any]]:
    """Yields the builds and files that a member was made from, as entries of `merged`."""
    splits = member.manifest["splits"]
    own = {
        "name": member.name,
        "adopted": member.adopted,
        "config": member.manifest["config"],
        "examples": {split: entry["examples"] for split, entry in splits.items()},
        "fingerprints": {split: member.fingerprint(split) for split in splits},
    }
    for origin in member.manifest.get("merged") or [own]:
        by_split = {key: _only(origin[key], splits) for key in ("examples", "fingerprints")}
        if by_split["examples"]:
            yield origin | by_split


def _only(values: Mapping[str, Any], splits: Mapping[str, Any]) -> dict[str, Any]:
    return {split: value for split, value in values.items() if split in splits}


def dataset_member(given: DatasetInput, config: MergeConfig) -> Member:
    """Scans a dataset as a member. A damaged one raises an error, as its counts would be wrong."""
    dataset, manifest = given.dataset, given.dataset.manifest
    by_file = {
        shard["file"]: Fingerprint(manifest)
        for split in manifest["splits"].values()
        for shard in split["shards"]
    }
    splits = dataset.listed_splits()
    findings = check_dataset(
        dataset, splits, config, f"Reading {given.name}", lambda file, b: by_file[file].add(b)
    )
    if problems := findings.problems(limit=1):
        raise ShardmillError(
            f"{dataset.root}/{problems[0]}. `shardmill verify` lists all that is damaged there. "
            "Copy that again, or run its command again."
        )
    fingerprints = {one.name: [by_file[shard["file"]] for shard in one.shards] for one in splits}
    dropped = [{"dataset": given.name, **entry} for entry in dataset.dropped()]
    return Member(given.name, dataset.root, manifest, fingerprints, dropped, given.source)
