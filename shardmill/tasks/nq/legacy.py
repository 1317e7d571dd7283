"""How `merge` adopts the records that the older scripts wrote for this task."""

from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.tasks.legacy import LegacyWindowRecords
from shardmill.tasks.nq.examples import ANSWER_TYPES, NqConverter


class LegacyNqRecords(LegacyWindowRecords):
    converter = NqConverter
    task = "nq"

    def label_names(self, header: Mapping[str, Any]) -> Sequence[str] | None:
        return ANSWER_TYPES
