"""What `merge` needs to know to adopt records that the BERT or ALBERT scripts wrote."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast

from shardmill.config.tools import MergeConfig
from shardmill.errors import ShardmillError
from shardmill.features.schema import Schema
from shardmill.features.windows import WindowShape
from shardmill.readers.legacy_metadata import LegacyMetadata, common_value
from shardmill.tasks.records import FeatureForms


class LegacyRecords(abc.ABC):
    optional_features: ClassVar[tuple[str, ...]] = ()
    """The features of the schema that only some of the scripts write."""
    new_features: ClassVar[tuple[str, ...]] = ()
    """The features of the schema that only shardmill writes."""
    float_features: ClassVar[tuple[str, ...]] = ()
    """The integer features that some of the scripts store as floats."""

    @abc.abstractmethod
    def schema(self, length: int, predictions: int) -> Schema: ...

    @abc.abstractmethod
    def header(
        self, features: FeatureForms, metadata: Sequence[LegacyMetadata], config: MergeConfig
    ) -> dict[str, Any]:
        """Returns the task's manifest keys that can be told from a file's first records."""

    def require_adoptable(self, path: str, split: str, features: FeatureForms) -> None:  # noqa: B027
        """Raises if a dataset could not use this file."""

    def final_keys(
        self, header: Mapping[str, Any], counts: Mapping[str, int], num_labels: int
    ) -> tuple[dict[str, Any], list[str]]:
        """Returns the keys that follow from the `counts` of all adopted files, and warnings."""
        return {}, []

    def label_names(self, header: Mapping[str, Any]) -> Sequence[str] | None:
        """Returns the keys of the `label_counts` statistic, or None if the task has none."""
        return None


class LegacyWindowRecords(LegacyRecords):
    """The training records of a task that finds an answer's span in windows of a passage."""

    optional_features = ("unique_ids", "is_impossible", "cls_index", "p_mask")
    new_features = ("question_index",)
    float_features = ("is_impossible", "p_mask")  # ALBERT-TF2.0 stores them as floats.
    converter: ClassVar[type[Any]]
    """The task's subclass of `WindowConverter`."""
    task: ClassVar[str]

    def schema(self, length: int, predictions: int) -> Schema:
        shape = WindowShape(length, doc_stride=1, max_query_length=1)
        return cast(Schema, self.converter(shape).schema(training=True))

    def header(
        self, features: FeatureForms, metadata: Sequence[LegacyMetadata], config: MergeConfig
    ) -> dict[str, Any]:
        windows = {key: common_value(metadata, key) for key in ("doc_stride", "max_query_length")}
        stated = {key: value for key, value in windows.items() if type(value) is int}
        return {"task_type": f"albert_{self.task}", **stated}

    def require_adoptable(self, path: str, split: str, features: FeatureForms) -> None:
        if split != "train" or "start_positions" not in features:
            raise ShardmillError(
                f"{path} is taken for evaluation records, which cannot be scored without their "
                f"questions. Give those to prepare_{self.task} as --dev_file, and merge that "
                "dataset."
            )
