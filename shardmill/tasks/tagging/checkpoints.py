"""This task's head in the checkpoints of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.checkpoint import CLASS_BIAS, Checkpoint
from shardmill.models.checkpoints.heads import PLAIN_CLASSIFIER, CheckpointHeads, labels_in
from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.spec import ModelSpec

_LENGTH = 512  # The pipeline of transformers reads a text as a whole.


class TaggingHeads(CheckpointHeads):
    architecture = "ForTokenClassification"
    names: ClassVar = {
        HUGGING_FACE: {
            **PLAIN_CLASSIFIER,
            "token_transform.dense.kernel": "head.dense.weight",
            "token_transform.norm.gamma": "head.norm.weight",
        }
    }

    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        is_ours = self.architecture in str(config.get("architectures"))
        if not is_ours or (bias := checkpoint.read(CLASS_BIAS)) is None:
            return None
        return checkpoint.with_task(
            "tagging", _LENGTH, labels=labels_in(config, len(bias)), num_texts=1
        )

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return self.architecture
