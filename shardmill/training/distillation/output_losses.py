"""The objectives that read a teacher's outputs from the records, and so never run the teacher."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from shardmill.models.attention import MASK_VALUE
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.models.losses import soft_cross_entropy
from shardmill.training.distillation.loss import DistillationLoss
from shardmill.training.distillation.plan import DistillationPlan
from shardmill.training.task_model import (
    EMBEDDING,
    ContrastiveObjective,
    DistillableModel,
    Features,
    Outputs,
)

TEACHER = "teacher_"
"""What the name of a stored output starts with."""
_SIMILARITY_SCALE = 20.0


class StoredLogitsLoss(DistillationLoss):
    """`outputs` names the teacher's logits."""

    def __init__(
        self,
        student: DistillableModel,
        teacher: DistillableModel,
        distillation_plan: DistillationPlan,
        outputs: Sequence[str],
    ) -> None:
        super().__init__(student, teacher, distillation_plan, first_updates=0)
        self.stored_features = tuple(TEACHER + name for name in outputs)

    def fixed_weights(self) -> dict[str, Any]:
        return {}

    def training_flops(self, batch: Outputs) -> float:
        return self._student.training_flops(batch)

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        stored = {name.removeprefix(TEACHER): features[name] for name in self.stored_features}
        for name in self._student.token_outputs:  # The batch's tokens have lost their padding.
            stored[name] = stored[name][:, : ops.shape(features["input_mask"])[1]]
        return self._head_losses(self._student.all_logits(features, seed), stored, features)


class SimilarityLoss(ContrastiveObjective):
    """Each text is to be as near to every other text of the batch as it is for the teacher.

    Only cosines are compared, so the two models' embeddings may differ in width.
    """

    stored_features = compared_features = (TEACHER + EMBEDDING,)

    def __init__(self, student: ContrastiveObjective, temperature: float) -> None:
        self._student, self._temperature = student, temperature

    def weights(self) -> dict[str, Any]:
        return self._student.weights()

    def training_flops(self, batch: Outputs) -> float:
        return self._student.training_flops(batch)

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.shape(features["input_mask"])[0]}

    def embed(self, features: Features, seed: Tensor | None) -> Tensor:
        return self._student.embed(features, seed)

    def contrastive_loss(self, embeddings: Tensor, compared: Features, rows: Tensor) -> Tensor:
        is_itself = ops.arange(embeddings.shape[0], dtype="int32") == rows[:, None]

        def logits(vectors: Tensor) -> Tensor:
            cosines = ops.matmul(ops.take(vectors, rows, axis=0), ops.transpose(vectors))
            return ops.where(is_itself, MASK_VALUE, _SIMILARITY_SCALE * as_float(cosines))

        own, theirs = logits(embeddings), logits(compared[TEACHER + EMBEDDING])
        return ops.sum(soft_cross_entropy(own, theirs, self._temperature))
