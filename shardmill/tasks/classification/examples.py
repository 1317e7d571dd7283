"""Classification and regression examples: one text or a pair, and a label."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.features.layout import base_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.text_pairs import TextPairExamples, TextPairs
from shardmill.jit import Ints
from shardmill.tokenization.base import Tokenizer


def classification_schema(length: int, regression: bool) -> Schema:
    label = (
        Feature("label_ids", "float32", (), "The score.")
        if regression
        else Feature("label_ids", "int64", (), "The label's place in the manifest's `labels`.")
    )
    return (
        *base_schema(length),
        dataclasses.replace(label, help=f"{label.help} 0 in a split without labels."),
        Feature("is_real_example", "int64", (), "Always 1: no record is there to fill a batch."),
        Feature(
            "example_id",
            "int64",
            (),
            "The `index` of a GLUE test row. Otherwise the row's number in its split, from 0, "
            "counting dropped rows.",
        ),
    )


class ClassificationExamples(TextPairExamples):
    """The examples of some rows, in their order. `labels` gives the label features of some."""

    def __init__(
        self,
        pairs: TextPairs,
        labels: Callable[[slice], dict[str, NDArray[Any]]],
        example_ids: Ints,
        length: int,
        tokenizer: Tokenizer,
    ) -> None:
        super().__init__(pairs, length, tokenizer)
        self._labels, self._example_ids = labels, example_ids

    def batch(self, start: int, stop: int) -> Batch:
        texts = super().batch(start, stop)
        own: dict[str, NDArray[Any]] = {
            **self._labels(slice(start, stop)),
            "is_real_example": np.ones(len(texts.lengths), np.bool_),
            "example_id": self._example_ids[start:stop],
        }
        return dataclasses.replace(texts, columns={**texts.columns, **own})
