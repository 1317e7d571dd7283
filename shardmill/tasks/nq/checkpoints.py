"""This task's heads in the checkpoints of Google's scripts and of `transformers`."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from shardmill.models.checkpoints.checkpoint import Checkpoint
from shardmill.models.checkpoints.heads import CheckpointHeads
from shardmill.models.checkpoints.weight_names import GOOGLE, HUGGING_FACE
from shardmill.models.spec import ModelSpec

_USUAL_LENGTH = 384  # The BERT-joint script's max_seq_length.


class NqHeads(CheckpointHeads):
    names: ClassVar = {
        GOOGLE: {
            "span.dense.kernel": "cls/nq/output_weights",
            "span.dense.bias": "cls/nq/output_bias",
            "answer_type.dense.kernel": "answer_type_output_weights",
            "answer_type.dense.bias": "answer_type_output_bias",
        },
        # transformers has no such head, and ignores its weights.
        HUGGING_FACE: {
            "answer_type.dense.kernel": "answer_type.weight",
            "answer_type.dense.bias": "answer_type.bias",
        },
    }

    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        has_both = all(map(checkpoint.own_name, ("span.dense.bias", "answer_type.dense.bias")))
        return checkpoint.with_task("nq", _USUAL_LENGTH) if has_both else None

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return "ForQuestionAnswering"
