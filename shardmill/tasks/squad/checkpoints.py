"""This task's heads in the checkpoints of Google's scripts and of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.heads import CheckpointHeads
from shardmill.models.checkpoints.weight_names import GOOGLE, HUGGING_FACE
from shardmill.models.spec import ModelSpec
from shardmill.tasks.squad.config import SquadConfig


class SquadHeads(CheckpointHeads):
    names: ClassVar = {
        GOOGLE: {
            "span.dense.kernel": "cls/squad/output_weights",
            "span.dense.bias": "cls/squad/output_bias",
            "answerability.dense.kernel": "answerability/kernel",
            "answerability.dense.bias": "answerability/bias",
        },
        # transformers has no such head, and ignores its weights.
        HUGGING_FACE: {
            "answerability.dense.kernel": "answerability.weight",
            "answerability.dense.bias": "answerability.bias",
        },
    }

    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        has_span = checkpoint.own_name("span.dense.bias")
        return checkpoint.with_task("squad", SquadConfig.max_seq_length) if has_span else None

    def stale_keys(self, checkpoint: Checkpoint, objective: str | None) -> tuple[str, ...]:
        if objective != "answerability" or checkpoint.own_name("answerability.dense.bias"):
            return ()
        return "objective", "null_score_diff_threshold"

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return "ForQuestionAnswering"
