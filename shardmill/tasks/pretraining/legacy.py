"""How `merge` adopts the records that the older scripts wrote for this task."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.config.tools import MergeConfig
from shardmill.features.masked_lm import pretraining_schema
from shardmill.features.schema import Schema
from shardmill.readers.legacy_metadata import LegacyMetadata
from shardmill.tasks.legacy import LegacyRecords
from shardmill.tasks.records import FeatureForms


class LegacyPretrainingRecords(LegacyRecords):
    optional_features = ("token_boundary",)
    new_features = ("source_id",)

    def schema(self, length: int, predictions: int) -> Schema:
        return pretraining_schema(length, predictions)

    def header(
        self, features: FeatureForms, metadata: Sequence[LegacyMetadata], config: MergeConfig
    ) -> dict[str, Any]:
        """Returns the manifest keys. `token_boundary` implies ALBERT's script, and so `sop`."""
        return {
            "task_type": "albert_pretraining",
            "objective": config.objective or ("sop" if "token_boundary" in features else "nsp"),
            "max_predictions_per_seq": features["masked_lm_ids"]["shape"][0],
        }

    def label_names(self, header: Mapping[str, Any]) -> Sequence[str] | None:
        return None if header["objective"] == "mlm" else ("0", "1")
