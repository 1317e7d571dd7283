"""Stores tokenized rows between tokenizing and writing, in one file for each chunk."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardmill.builds.array_store import StoredArrays, store_arrays
from shardmill.builds.ledger import Attempt
from shardmill.features.text_pairs import TextPairs
from shardmill.jit import Bools, Ints
from shardmill.tokenization.batches import as_array


@dataclasses.dataclass(frozen=True)
class RowLabels:
    """Row `r` has the label `values[codes[r]]`: a class, several, a score, or "" for none."""

    values: list[Any]
    codes: Ints

    def select(self, wanted: Bools) -> "RowLabels":
        codes = self.codes[wanted]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        return RowLabels(list(itertools.compress(self.values, used)), (used.cumsum() - 1)[codes])

    def counts(self) -> Iterator[tuple[Any, int]]:
        return zip(self.values, np.bincount(self.codes).tolist(), strict=True)


def store_rows(
    attempt: Attempt, pairs: TextPairs, labels: RowLabels, lines: Ints, numbers: Ints
) -> None:
    values = as_array(json.dumps(labels.values).encode())
    numbered: dict[str, Any] = {
        "values": values,
        "codes": labels.codes,
        "lines": lines,
        "numbers": numbers,
    }
    store_arrays(attempt, {**vars(pairs), **numbered})


class StoredRows(StoredArrays):
    def pairs(self) -> TextPairs:
        return TextPairs(*self.fields_of(TextPairs))

    def labels(self) -> RowLabels:
        values, codes = self.columns("values", "codes")
        return RowLabels(json.loads(values.tobytes()), codes)
