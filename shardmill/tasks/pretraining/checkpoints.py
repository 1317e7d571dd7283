"""This task's heads in the checkpoints of Google's scripts and of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any

from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.heads import CheckpointHeads
from shardmill.models.families import family_named
from shardmill.models.spec import ModelSpec

_SENTENCE_HEAD = "sentence_order.dense.bias"


class PretrainingHeads(CheckpointHeads):
    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        """Returns a pretraining spec. Any encoder without another task's head counts as one."""
        objective = "sop" if checkpoint.spec.encoder.model_type == "albert" else "nsp"
        paired = checkpoint.own_name(_SENTENCE_HEAD)
        return checkpoint.with_task("pretraining", objective=objective if paired else "mlm")

    def stale_keys(self, checkpoint: Checkpoint, objective: str | None) -> tuple[str, ...]:
        is_gone = objective in ("sop", "nsp") and not checkpoint.own_name(_SENTENCE_HEAD)
        return ("objective",) if is_gone else ()

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        if "masked_lm.bias" not in weights:
            return "Model"
        both = _SENTENCE_HEAD in weights and family_named(spec.encoder.family).has_pretraining_class
        return "ForPreTraining" if both else "ForMaskedLM"
