"""Fingerprints examples, to tell whether two splits hold the same ones."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.dataset.manifest import Manifest
from shardmill.dataset.record_scanner import RecordBatch
from shardmill.features.layout import sequence_suffixes
from shardmill.tasks import registry

Digests = NDArray[np.uint64]
_ANSWERS = ("start_positions", "end_positions", "label_ids", "classification_class_index")


class Fingerprint:
    """A hash of a set of examples that ignores their order, their files and their labels' ids.

    It is the sum of the examples' hashes, both with and without their answers. For tasks with one
    label per row, `texts` also has a digest of each row's tokens.
    """

    def __init__(self, header: Manifest) -> None:
        self._has_one_label = registry.records_for(header).has_one_label
        self.sum_with_answers = self.sum_without_answers = 0
        self._labels: Sequence[str] | None = header.get("labels")
        self.texts: list[Digests] = []

    def add(self, block: RecordBatch) -> None:
        columns = block.columns
        sequences = (columns[f"input_ids{suffix}"] for suffix in sorted(sequence_suffixes(columns)))
        digests = _mixed(_weighted_sums(np.hstack(list(sequences))))
        self.sum_without_answers += int(digests.sum())
        if self._has_one_label:
            self.texts.append(digests)
            values, places = np.unique(columns["label_ids"], return_inverse=True)
            names = (self._labels[n] if self._labels else str(n) for n in values.tolist())
            digests = _mixed(digests + np.fromiter(map(_digest_of, names), np.uint64)[places])
        for name in () if self._has_one_label else _ANSWERS:
            if name in columns:
                digests = _mixed(digests + _weighted_sums(columns[name]))
        self.sum_with_answers += int(digests.sum())


def _weighted_sums(column: NDArray[Any]) -> Digests:
    rows = column.reshape(len(column), -1).view(np.uint64)
    return np.asarray(rows @ _mixed(np.arange(rows.shape[1], dtype=np.uint64)))


def _mixed(values: Digests) -> Digests:
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values + np.uint64(1)) * np.uint64(factor)
        values ^= values >> np.uint64(31)
    return values


def _digest_of(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8])
