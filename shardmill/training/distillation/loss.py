"""The objective of distillation: a student, its frozen teacher, and the losses between them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from keras import ops

from shardmill.models.checkpoints.loading import initialize_weights
from shardmill.models.dropout import fold_in
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.models.kernels import Tensor
from shardmill.models.layers import Dense, as_float, named_weights
from shardmill.training.distillation.layer_losses import attention_errors, pairs_in, state_errors
from shardmill.training.distillation.plan import DistillationPlan
from shardmill.training.task_model import DistillableModel, Features, Objective, Outputs


class DistillationLoss(Objective):
    """After `first_updates`, if there are any, the heads' losses take over from the layers'."""

    def __init__(
        self,
        student: DistillableModel,
        teacher: DistillableModel,
        distillation_plan: DistillationPlan,
        first_updates: int,
    ) -> None:
        self._student, self._teacher = student, teacher
        self._plan, self._first_updates = distillation_plan, first_updates
        widths = (student.spec.encoder.hidden_size, teacher.spec.encoder.hidden_size)
        self._projections = {
            name: Dense(*widths)
            for name in ("embedding", "hidden")
            if name in distillation_plan.losses
        }

    def weights(self) -> dict[str, Any]:
        return self._student.weights() | self._projection_weights()

    def fixed_weights(self) -> dict[str, Any]:
        return {f"teacher.{name}": weight for name, weight in self._teacher.weights().items()}

    def training_flops(self, batch: Outputs) -> float:
        return self._student.training_flops(batch) + self._teacher.forward_flops(batch)

    def start_projections(self, seed: int) -> None:
        """Between equal widths they start as the identity, which keeps what layers have copied."""
        initialize_weights(
            self._projection_weights(), self._student.spec.encoder.initializer_range, seed
        )
        for dense in self._projections.values():
            if dense.kernel.shape[0] == dense.kernel.shape[1]:
                dense.kernel.assign(np.eye(dense.kernel.shape[0]))

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        student, teacher = self._student, self._teacher
        own = student.states(features, fold_in(seed, 0))
        theirs = [ops.stop_gradient(state) for state in teacher.states(features, None)]
        errors = self._layer_errors(own, theirs, features)
        sums = {name: ops.sum(values) for name, values in errors.items()}
        if not self._plan.teaches_heads:
            return sums
        imitates = "logits" in self._plan.losses
        teacher_logits = teacher.logits(theirs[-1], features, None) if imitates else {}
        logits = student.logits(own[-1], features, seed)
        return sums | self._head_losses(logits, teacher_logits, features)

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        counts = self._layer_counts(features)
        weights = {name: ops.sum(values) for name, values in counts.items()}
        of_labels = self._student.loss_weights(features)
        if "logits" in self._plan.losses:
            weights["logits_loss"] = next(iter(of_labels.values()))
        return weights | (_renamed(of_labels) if self._plan.label_weight else {})

    def loss_coefficient(self, name: str, done: Tensor) -> Tensor:
        of_layers = name.removesuffix("_loss") in self._plan.layer_losses
        weight = 1.0 if of_layers or name == "logits_loss" else self._plan.label_weight
        if not self._first_updates:
            return weight
        return weight * as_float((done < self._first_updates) == of_layers)

    def layer_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns, for each example, every layer loss's sum beside its number of terms."""
        own, theirs = (model.states(features, None) for model in (self._student, self._teacher))
        errors = self._layer_errors(own, theirs, features)
        counts = self._layer_counts(features)
        return {name: ops.stack([errors[name], counts[name]], axis=1) for name in errors}

    def layer_scores(self, batches: Iterable[Outputs]) -> dict[str, float]:
        totals = {f"{name}_loss": np.zeros(2) for name in self._plan.layer_losses}
        for batch in batches:
            for name, total in totals.items():
                total += batch[name].sum(axis=0, dtype=np.float64)
        means = {name: float(total / count) for name, (total, count) in totals.items()}
        return {"loss": sum(means.values()), **means}

    def _head_losses(
        self, logits: Features, teacher_logits: Features, features: Features
    ) -> dict[str, Tensor]:
        student, sums = self._student, {}
        if teacher_logits:
            temperature = self._plan.temperature
            sums["logits_loss"] = student.soft_loss(logits, teacher_logits, features, temperature)
        if self._plan.label_weight:
            sums |= _renamed(student.label_losses(logits, features))
        return sums

    def _projection_weights(self) -> dict[str, Any]:
        weights: dict[str, Any] = {}
        for name, dense in self._projections.items():
            weights |= named_weights(dense, f"projections.{name}.")
        return weights

    def _layer_errors(
        self, own: Sequence[Tensor], theirs: Sequence[Tensor], features: Features
    ) -> dict[str, Tensor]:
        student, teacher = self._student.encoder, self._teacher.encoder
        pairs = list(enumerate(self._plan.layer_map, 1))
        errors, mask = {}, features["input_mask"]
        for name, dense in self._projections.items():
            errors[f"{name}_loss"] = sum(
                state_errors(
                    dense.of_tokens(student.state_after(own, m)),
                    teacher.state_after(theirs, n),
                    mask,
                )
                for m, n in (pairs if name == "hidden" else [(0, 0)])
            )
        if "attention" in self._plan.losses:
            seen = pairs_in(features)
            errors["attention_loss"] = sum(
                attention_errors(
                    student.attention_scores(own, m), teacher.attention_scores(theirs, n), seen
                )
                for m, n in pairs
            )
        return errors

    def _layer_counts(self, features: Features) -> dict[str, Tensor]:
        whole = ops.sum(features["input_mask"], axis=1, keepdims=True)
        tokens = as_float(features.get(EXAMPLE_LENGTHS, whole))
        return {
            f"{name}_loss": ops.sum(tokens**2 if name == "attention" else tokens, axis=1)
            for name in self._plan.layer_losses
        }


def _renamed(of_labels: Features) -> dict[str, Tensor]:
    """`loss` is the name of the total."""
    return {"label_loss" if name == "loss" else name: value for name, value in of_labels.items()}
