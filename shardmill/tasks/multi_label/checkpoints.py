"""This task's head in the checkpoints of `transformers`."""

from collections.abc import Mapping
from typing import Any

from shardmill.models.checkpoints.checkpoint import CLASS_BIAS, Checkpoint
from shardmill.models.checkpoints.heads import labels_in
from shardmill.models.spec import ModelSpec
from shardmill.tasks.classification.checkpoints import ClassifierHeads

_PROBLEM_TYPE = {"problem_type": "multi_label_classification"}


class MultiLabelHeads(ClassifierHeads):
    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        if config.get("problem_type") != _PROBLEM_TYPE["problem_type"]:
            return None
        if (bias := checkpoint.read(CLASS_BIAS)) is None:
            return None
        return checkpoint.with_task("multi_label", labels=labels_in(config, len(bias)))

    def hugging_face_config(self, spec: ModelSpec) -> dict[str, Any]:
        return super().hugging_face_config(spec) | _PROBLEM_TYPE
