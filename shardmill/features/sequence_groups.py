"""Examples that have a row of tokens for each of several texts or pairs."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.layout import base_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.text_pairs import TextPairExamples, TextPairs
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Ints
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import offsets_from_lengths

EXAMPLE_ID = Feature("example_id", "int64", (), "The example's number in its split, from 0.")


def group_schema(sequences: int, length: int) -> Schema:
    return tuple(dataclasses.replace(f, shape=(sequences, length)) for f in base_schema(length))


def token_counts(pairs: TextPairs) -> dict[str, int]:
    return {"input_tokens": int(pairs.totals.sum()), "unknown_tokens": int(pairs.unknown.sum())}


@dataclasses.dataclass(frozen=True)
class SequenceGroups:
    """Example `e` has the next `sizes[e]` of the `pairs`, and only those in `rows` are given.

    The columns in `by_example` and `by_sequence` are further features.
    """

    pairs: TextPairs
    sizes: Ints
    rows: range
    shape: tuple[int, ...]
    tokenizer: Tokenizer
    by_example: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)
    by_sequence: Mapping[str, NDArray[Any]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, start: int, stop: int) -> Batch:
        rows = slice(self.rows.start + start, self.rows.start + stop)
        first, last = self._bounds[[rows.start, rows.stop]].tolist()
        flat = self._flat.batch(first, last)
        present = np.arange(self.shape[0]) < self.sizes[rows, None]

        def spread(values: NDArray[Any], filler: int = 0) -> NDArray[Any]:
            grouped = np.full((*present.shape, *values.shape[1:]), filler, values.dtype)
            grouped[present] = values
            return grouped

        fillers = {"input_ids": self.tokenizer.pad_id}
        columns = {name: spread(own, fillers.get(name, 0)) for name, own in flat.columns.items()}
        columns |= {name: spread(own[first:last]) for name, own in self.by_sequence.items()}
        columns |= {name: own[rows] for name, own in self.by_example.items()}
        lost = self.pairs.totals[first:last] - self.pairs.sizes[first:last].sum(axis=1)
        return Batch(
            columns, spread(flat.lengths).sum(axis=1), truncation_counts(spread(lost).sum(axis=1))
        )

    @functools.cached_property
    def _bounds(self) -> Ints:
        return offsets_from_lengths(self.sizes)

    @functools.cached_property
    def _flat(self) -> TextPairExamples:
        return TextPairExamples(self.pairs, self.shape[1], self.tokenizer)
