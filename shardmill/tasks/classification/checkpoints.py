"""This task's heads in the checkpoints of Google's scripts and of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any

from shardmill.models.checkpoints.checkpoint import CLASS_BIAS, Checkpoint
from shardmill.models.checkpoints.heads import CheckpointHeads, labels_in
from shardmill.models.spec import ModelSpec


class ClassifierHeads(CheckpointHeads):
    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        if (bias := checkpoint.read(CLASS_BIAS)) is None:
            return None
        if len(bias) == 1:
            return checkpoint.with_task("regression")
        return checkpoint.with_task("classification", labels=labels_in(config, len(bias)))

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return "ForSequenceClassification"

    def hugging_face_config(self, spec: ModelSpec) -> dict[str, Any]:
        if spec.labels:
            return super().hugging_face_config(spec)
        return {"id2label": {"0": "score"}, "label2id": {"score": 0}, "problem_type": "regression"}
