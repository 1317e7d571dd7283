"""This task's head in the checkpoints of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any

from shardmill.models.checkpoints.checkpoint import CLASS_BIAS, Checkpoint
from shardmill.models.checkpoints.heads import PLAIN_CLASSIFIER, CheckpointHeads
from shardmill.models.checkpoints.weight_names import HUGGING_FACE
from shardmill.models.families.base import EncoderFamily
from shardmill.models.families.roberta import Roberta
from shardmill.models.spec import ModelSpec

_BASE_POOLER = {
    "pooler.dense.kernel": "pooler.dense.weight",
    "pooler.dense.bias": "pooler.dense.bias",
}


class ChoiceHeads(CheckpointHeads):
    """Unlike its classifiers, RoBERTa's model for this task uses the base model's pooler."""

    architecture = "ForMultipleChoice"

    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        is_ours = self.architecture in str(config.get("architectures"))
        return (
            checkpoint.with_task("choice") if is_ours and checkpoint.own_name(CLASS_BIAS) else None
        )

    def names_in(self, style: str, family: EncoderFamily) -> Mapping[str, str]:
        pooler = _BASE_POOLER if isinstance(family, Roberta) else {}
        return PLAIN_CLASSIFIER | pooler if style == HUGGING_FACE else {}

    def base_model_parts(self, family: EncoderFamily) -> tuple[str, ...]:
        return ("encoder.", "pooler.") if isinstance(family, Roberta) else family.base_model_parts

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return self.architecture
