"""How `merge` adopts the records that the older scripts wrote for this task."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.config.tools import MergeConfig
from shardmill.readers.legacy_metadata import LegacyMetadata, common_value
from shardmill.tasks.legacy import LegacyWindowRecords
from shardmill.tasks.records import FeatureForms
from shardmill.tasks.squad.examples import SquadConverter

# In version 1.1 a few windows in a hundred lack the answer, and in 2.0 about a third do.
_MAX_WITHOUT_ANSWER_IN_V1 = 0.15


class LegacySquadRecords(LegacyWindowRecords):
    converter = SquadConverter
    task = "squad"

    def header(
        self, features: FeatureForms, metadata: Sequence[LegacyMetadata], config: MergeConfig
    ) -> dict[str, Any]:
        stated = common_value(metadata, "version_2_with_negative")
        version = {"version_2_with_negative": stated if isinstance(stated, bool) else None}
        return super().header(features, metadata, config) | version

    def final_keys(
        self, header: Mapping[str, Any], counts: Mapping[str, int], num_labels: int
    ) -> tuple[dict[str, Any], list[str]]:
        if header["version_2_with_negative"] is not None:
            return {}, []
        share = 1 - counts["examples_with_answer"] / counts["examples"]
        version_2 = share > _MAX_WITHOUT_ANSWER_IN_V1
        return {"version_2_with_negative": version_2}, [
            f"{share:.0%} of the windows hold no answer, so they are taken for SQuAD "
            f"{'2.0' if version_2 else '1.1'}. A meta_data file could say otherwise."
        ]
