"""Stores tokenized rows between tokenizing and writing, in one file for each chunk."""

import dataclasses
import json
from typing import Any

from shardmill.builds.array_store import StoredArrays, store_arrays
from shardmill.builds.ledger import Attempt
from shardmill.features.text_pairs import TextPairs
from shardmill.jit import Ints
from shardmill.tokenization.batches import as_array


@dataclasses.dataclass(frozen=True)
class RowLabels:
    """Row `r` has the label `values[codes[r]]`: a class or a score, or "" if it has none."""

    values: list[Any]
    codes: Ints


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
