"""The features of a record with several labels, and how the tools read them."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import RecordValues
from shardmill.features.schema import Feature, Schema
from shardmill.tasks.classification.examples import classification_schema
from shardmill.tasks.records import BINARY, REFERENCE_LENGTH, Facts, Limits, TaskRecords

HAS_LABEL = "has_label"


def multi_label_schema(length: int, labels: int) -> Schema:
    own = Feature(
        HAS_LABEL, "int64", (labels,), "1 for each of the manifest's `labels` that holds."
    )
    shared = classification_schema(length, regression=False)
    return tuple(own if feature.name == "label_ids" else feature for feature in shared)


class MultiLabelRecords(TaskRecords):
    manifest_keys: ClassVar = {"labels": list[str]}
    stats: ClassVar = {
        "without_a_label": ("examples without a label", "{:,}"),
        "also_in_train": ("also in train", "{:,}"),
    }
    summed_stats = ("without_a_label",)
    has_label_map, label_map_feature = True, HAS_LABEL

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield from ("## Several labels", "This is the record of a dataset with three labels.")
        yield multi_label_schema(REFERENCE_LENGTH, 3)

    @property
    def title(self) -> str:
        return "Multi-label"

    def value_limits(self) -> Limits:
        return {HAS_LABEL: BINARY}

    def count_labels(self, columns: Columns) -> dict[int, int]:
        return dict(enumerate(columns[HAS_LABEL].sum(axis=0).tolist()))

    def facts(self, values: RecordValues) -> Facts:
        pairs = zip(self.header["labels"], values.get(HAS_LABEL, ()), strict=False)
        if self.labelled:
            yield "labels", ", ".join(label for label, holds in pairs if holds) or "none"

    def may_trim(self, feature: str) -> bool:
        return feature != HAS_LABEL

    def transformers_inputs(self, batch: Columns) -> Columns:
        labels = {"labels": batch[HAS_LABEL].astype(np.float32)} if self.labelled else {}
        return super().transformers_inputs(batch) | labels

    def renumbered(self, column: NDArray[Any], new_ids: NDArray[Any]) -> NDArray[Any]:
        moved = np.zeros_like(column)
        moved[:, new_ids] = column[:, : len(new_ids)]
        return moved

    def merged_shape(self, feature: str, shapes: Sequence[list[int]]) -> list[int] | None:
        return [len(self.header["labels"])] if feature == HAS_LABEL else None
