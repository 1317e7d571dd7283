"""A logit for each option, and a softmax over a question's options."""

from collections.abc import Iterable

import numpy as np
from keras import ops

from shardmill.dataset.reading import Dataset, Split
from shardmill.evaluation.scores import Scores, baselines, means_with_intervals
from shardmill.models.attention import MASK_VALUE
from shardmill.models.dropout import fold_in
from shardmill.models.heads import Classifier, Pooler
from shardmill.models.kernels import Tensor
from shardmill.models.losses import cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.training.logits import Values, log_softmax
from shardmill.training.sequence_groups import PRESENT, SequenceGroupModel
from shardmill.training.task_model import BestMetric, Features, Outputs

COLUMN_SETTINGS = ("context_columns", "choice_columns")


class ChoiceModel(SequenceGroupModel):
    other_features = ("label_ids",)
    optional_features = ("example_id",)
    reading_flags = (*COLUMN_SETTINGS, "label_column", "label_format")
    exported_axes = ("batch", "choices", "length")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        self.classifier = Classifier(spec.encoder, 1, spec.encoder.classifier_dropout_prob)

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return {"loss": ops.sum(cross_entropy(features["label_ids"], self._logits(features, seed)))}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.size(features["label_ids"])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        return {"logits": self._of_sequences(features, None)}

    def exported(self, features: Features) -> dict[str, Tensor]:
        return {"logits": self._logits(features, None)}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        rows = []
        for batch in batches:
            logs, true = log_probabilities(batch), batch["label_ids"]
            losses = -logs[np.arange(len(true)), true]
            rows.append((losses, logs.argmax(axis=1) == true, true, batch[PRESENT].sum(axis=1)))
        losses, right, true, choices = map(np.concatenate, zip(*rows, strict=True))
        by_chance = max((1 / choices).mean(), np.bincount(true).max() / len(true))
        scores = means_with_intervals({"loss": losses, "accuracy": right})
        return scores | baselines(loss=np.log(choices).mean(), accuracy=by_chance)

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("accuracy")

    def _logits(self, features: Features, seed: Tensor | None) -> Tensor:
        logits = self.of_each(self._of_sequences, features, seed)
        return ops.where(features["input_mask"][:, :, 0] > 0, logits, MASK_VALUE)

    def _of_sequences(self, features: Features, seed: Tensor | None) -> Tensor:
        pooled = self.pooler(self.encode(features, fold_in(seed, 0)), features["input_mask"])
        return self.classifier(pooled, seed=fold_in(seed, 1))[:, 0]


def log_probabilities(outputs: Outputs) -> Values:
    return log_softmax(np.where(outputs[PRESENT], outputs["logits"], -np.inf))
