"""Examples that are built one at a time as lists, and padded only when they are batched."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.layout import count_tokens
from shardmill.features.schema import Batch, Schema
from shardmill.features.truncation import truncation_counts
from shardmill.tokenization.batches import offsets_from_lengths

Example = Mapping[str, Any]
"""A number or a list for each feature. An optional `truncated_tokens` counts the tokens cut."""

TRUNCATED = "truncated_tokens"


def flatten(examples: Sequence[Example], schema: Schema) -> dict[str, NDArray[Any]]:
    """Returns each feature's values concatenated, with the bounds between the examples."""
    arrays: dict[str, NDArray[Any]] = {
        TRUNCATED: np.array([one.get(TRUNCATED, 0) for one in examples], np.int64)
    }
    for feature in schema:
        if feature.dtype == "string":
            raise ValueError(f"The feature {feature.name} is a string, but must be numeric.")
        rows = [np.asarray(one[feature.name], feature.dtype).ravel() for one in examples]
        if (longest := max(map(len, rows), default=0)) > math.prod(feature.shape):
            raise ValueError(f"{feature.name} has {longest} values, and the shape {feature.shape}.")
        arrays[feature.name] = np.concatenate([np.empty(0, feature.dtype), *rows])
        arrays[f"{feature.name}/bounds"] = offsets_from_lengths(list(map(len, rows)))
    return arrays


@dataclasses.dataclass(frozen=True)
class ListedExamples:
    """A range of `rows` in the arrays that `flatten` returned."""

    arrays: Mapping[str, NDArray[Any]]
    schema: Schema
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, start: int, stop: int) -> Batch:
        rows, columns = self.rows[start:stop], {}
        for feature in self.schema:
            bounds = self.arrays[f"{feature.name}/bounds"][rows.start : rows.stop + 1]
            used = np.arange(math.prod(feature.shape)) < np.diff(bounds)[:, None]
            padded = np.zeros(used.shape, feature.dtype)
            padded[used] = self.arrays[feature.name][bounds[0] : bounds[-1]]
            columns[feature.name] = padded.reshape(len(rows), *feature.shape)
        lost = self.arrays[TRUNCATED][rows.start : rows.stop]
        return Batch(columns, count_tokens(columns), truncation_counts(lost))
