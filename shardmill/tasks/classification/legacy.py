"""How `merge` adopts the records that the older scripts wrote for this task."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from shardmill.config.settings import items_of
from shardmill.config.tools import MergeConfig
from shardmill.errors import ShardmillError, quoted_list
from shardmill.features.schema import Schema
from shardmill.readers.legacy_metadata import LegacyMetadata, common_value
from shardmill.tasks.classification import glue
from shardmill.tasks.classification.examples import classification_schema
from shardmill.tasks.legacy import LegacyRecords
from shardmill.tasks.records import FeatureForms


class LegacyRegressionRecords(LegacyRecords):
    optional_features = ("is_real_example", "example_id")
    _regression: ClassVar[bool] = True

    def schema(self, length: int, predictions: int) -> Schema:
        return classification_schema(length, self._regression)

    def header(
        self, features: FeatureForms, metadata: Sequence[LegacyMetadata], config: MergeConfig
    ) -> dict[str, Any]:
        tasks = {str(m.values["processor_type"]) for m in metadata if "processor_type" in m.values}
        if len(tasks) > 1 and not config.labels:
            raise ShardmillError(
                f"The meta_data files are for different tasks, {quoted_list(sorted(tasks))}, whose "
                "label ids may not mean the same. Adopt each alone and merge the results, or pass "
                "--labels."
            )
        known = glue.find_task(str(common_value(metadata, "processor_type")))
        labels = list(items_of(config.labels) or (known.labels if known else ()))
        if len(set(labels)) < len(labels):
            raise ShardmillError(
                f"--labels has a name twice: {quoted_list(labels)}. Give each id its own."
            )
        return {
            "task_type": "albert_classification",
            "processor_type": known.processor_type if known else "CUSTOM",
            "num_texts": None,
            "num_labels": 1,
            "label_type": "float" if self._regression else "int",
            "labels": None if self._regression else labels or None,
        }

    def final_keys(
        self, header: Mapping[str, Any], counts: Mapping[str, int], num_labels: int
    ) -> tuple[dict[str, Any], list[str]]:
        return {"num_texts": 1 + bool(counts["pairs"])}, []


class LegacyClassificationRecords(LegacyRegressionRecords):
    _regression = False

    def final_keys(
        self, header: Mapping[str, Any], counts: Mapping[str, int], num_labels: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Returns the final keys and warnings. Labels that have no names are named by their ids."""
        keys, warnings = super().final_keys(header, counts, num_labels)
        labels = header["labels"] or list(map(str, range(num_labels)))
        unused = [n for n in range(num_labels) if not counts[f"label/{n}"]]
        if unused and not header["labels"]:
            warnings.append(
                f"Of the {num_labels:,} label ids, no record has {len(unused):,}, such as "
                f"{unused[0]}. Name the true ones as --labels."
            )
        return keys | {"labels": labels, "num_labels": len(labels)}, warnings

    def label_names(self, header: Mapping[str, Any]) -> Sequence[str] | None:
        return list(header["labels"])
