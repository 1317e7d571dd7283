"""How the tools that look at a dataset read these records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import RecordValues, first_value, named_fact
from shardmill.features.schema import Schema
from shardmill.tasks.classification.examples import classification_schema
from shardmill.tasks.records import REFERENCE_LENGTH, Facts, FeatureForms, TaskRecords, or_ignored


def _has_label(features: FeatureForms, *dtypes: str | None) -> bool:
    label = features.get("label_ids")
    return bool(label and label["shape"] in ([], [1]) and label["dtype"] in dtypes)


class _RowRecords(TaskRecords):
    stats: ClassVar = {
        "label_min": ("lowest score", "{:.6g}"),
        "label_max": ("highest score", "{:.6g}"),
        "label_mean": ("mean score", "{:.6g}"),
        "also_in_train": ("also in train", "{:,}"),
    }
    has_one_label = True

    def transformers_inputs(self, batch: Columns) -> Columns:
        labels = batch["label_ids"]
        labels = or_ignored(labels, batch) if self.has_label_map else labels
        return super().transformers_inputs(batch) | ({"labels": labels} if self.labelled else {})

    def merged_keys(self, manifests: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        is_mixed = len({manifest.get("processor_type") for manifest in manifests}) > 1
        return {"processor_type": "CUSTOM"} if is_mixed else {}


class ClassificationRecords(_RowRecords):
    manifest_keys: ClassVar = {"labels": list[str], "processor_type": str}
    has_label_map = True

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield from ("## Classification", classification_schema(REFERENCE_LENGTH, regression=False))
        yield "For regression, `label_ids` is the score, as a float32."

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return _has_label(features, "int64", "string")

    @property
    def label_feature(self) -> str:
        return "label_ids"

    def facts(self, values: RecordValues) -> Facts:
        if self.labelled:
            yield from named_fact("label", values, "label_ids", self.header.get("labels"))


class RegressionRecords(_RowRecords):
    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return _has_label(features, "float32")

    def facts(self, values: RecordValues) -> Facts:
        if self.labelled and isinstance(score := first_value(values, "label_ids"), float):
            yield "score", float(f"{score:.7g}")
