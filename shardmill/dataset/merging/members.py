"""What goes into a merge, each part read to its end and described as a dataset of its own."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.config.corpus import UNNAMED
from shardmill.config.datasets import MergeConfig
from shardmill.dataset.checking.survey import Block
from shardmill.dataset.checking.verify import check_dataset
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.merging.inputs import GivenDataset
from shardmill.errors import ShardmillError
from shardmill.features.layout import suffixes_in

Digests = NDArray[np.uint64]
ROW_TASKS = ("classification", "regression")
_ANSWERS = ("start_positions", "end_positions", "label_ids", "classification_class_index")


class Fingerprint:
    """Stands for some examples, whatever their order, their files and their labels' ids.

    It is a sum over them, with their answers and without. `texts` has a digest of each labelled
    row's tokens.
    """

    def __init__(self, header: Manifest) -> None:
        self._task, self.with_answers, self.without = header["task"], 0, 0
        self._weights = _mixed(np.arange(header["max_seq_length"], dtype=np.uint64))
        self._labels: Sequence[str] | None = header.get("labels")
        self.texts: list[Digests] = []

    def add(self, block: Block) -> None:
        columns = block.columns
        ids = np.hstack([columns[f"input_ids{suffix}"] for suffix in sorted(suffixes_in(columns))])
        digests = _mixed(ids.view(np.uint64) @ self._weights)
        self.without += int(digests.sum())
        if self._task in ROW_TASKS:
            self.texts.append(digests)
            values, places = np.unique(columns["label_ids"], return_inverse=True)
            names = (self._labels[n] if self._labels else str(n) for n in values.tolist())
            digests = _mixed(digests + np.fromiter(map(_digest_of, names), np.uint64)[places])
        for name in _ANSWERS if self._task not in ROW_TASKS else ():
            if name in columns:
                rows = columns[name].reshape(len(digests), -1).view(np.uint64)
                digests = _mixed(digests + rows @ self._weights[: rows.shape[1]])
        self.with_answers += int(digests.sum())


def _mixed(values: Digests) -> Digests:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values + np.uint64(1)) * np.uint64(factor)
        values ^= values >> np.uint64(31)
    return values


def _digest_of(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])


@dataclasses.dataclass(frozen=True)
class Member:
    """Its `manifest` names files in `root`, and `fingerprints` has one for each shard of a split.

    An `adopted` file has no index yet, and may hold records that its manifest has dropped.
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
        return [self.source] if self.source else self.manifest.get("sources", [UNNAMED])

    def sums(self, split: str) -> list[int]:
        """Returns the fingerprint of each shard. Add them up modulo 2 ** 64."""
        labelled = self.manifest["splits"][split].get("labelled", True)
        return [one.with_answers if labelled else one.without for one in self.fingerprints[split]]

    def fingerprint(self, split: str) -> str:
        return as_text(sum(self.sums(split)))

    def texts(self, split: str) -> Digests:
        parts = self.fingerprints[split] if split in self.manifest["splits"] else ()
        return np.concatenate([np.empty(0, np.uint64), *(r for one in parts for r in one.texts)])

    def without(self, splits: Sequence[str]) -> "Member":
        kept = {name: own for name, own in self.manifest["splits"].items() if name not in splits}
        return dataclasses.replace(self, manifest=self.manifest | {"splits": kept})


def as_text(total: int) -> str:
    return f"{total % 2**64:016x}"


def read_dataset(given: GivenDataset, config: MergeConfig) -> Member:
    """Refuses a damaged dataset, whose counts would not be true."""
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
