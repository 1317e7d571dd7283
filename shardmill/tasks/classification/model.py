"""A label or a score for each text or pair."""

import abc
import logging
from collections.abc import Iterable, Sequence

import numpy as np
from keras import ops

from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, quoted_list
from shardmill.models.dropout import fold_in
from shardmill.models.heads import Classifier, Pooler, label_outputs
from shardmill.models.kernels import Tensor
from shardmill.models.losses import cross_entropy, soft_cross_entropy
from shardmill.models.spec import ModelSpec, match_labels
from shardmill.training import metrics
from shardmill.training.logits import log_softmax
from shardmill.training.task_model import (
    BestMetric,
    DistillableModel,
    Features,
    Outputs,
)

_log = logging.getLogger(__name__)


class _SequenceModel(DistillableModel):
    other_features = ("label_ids",)
    optional_features = ("example_id",)
    reads_text = can_distill = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        outputs = len(spec.labels) if spec.labels else 1
        self.classifier = Classifier(spec.encoder, outputs, spec.encoder.classifier_dropout_prob)

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        pooled = self.pooler(hidden, features["input_mask"])
        return {"logits": self.classifier(pooled, seed=fold_in(seed, 1))}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.sum(self._losses(logits["logits"], features["label_ids"]))}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.size(features["label_ids"])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    @abc.abstractmethod
    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor: ...


class ClassificationModel(_SequenceModel):
    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(labels, logits)

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        return ops.sum(soft_cross_entropy(logits["logits"], teacher_logits["logits"], temperature))

    def exported(self, features: Features) -> dict[str, Tensor]:
        return label_outputs(self.all_logits(features, None)["logits"])

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        labels = dataset.manifest["labels"]
        places = np.array(label_places(labels, self.spec))
        # The model's ids as the dataset's. Labels that only the model has come after those.
        as_data = np.arange(len(self.spec.labels or ())) + len(labels)
        as_data[places] = np.arange(len(labels))
        true, guessed, losses = [], [], []
        for batch in batches:
            logs, ids = log_softmax(batch["logits"]), batch["label_ids"]
            true.append(ids)
            guessed.append(as_data[logs.argmax(axis=1)])
            losses.append(-logs[np.arange(len(ids)), places[ids]])
        scores = metrics.class_metrics(np.concatenate(true), np.concatenate(guessed), len(labels))
        return {"loss": float(np.concatenate(losses).mean()), **scores}

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric(
            "matthews" if dataset.manifest["processor_type"] == "COLA" else "accuracy"
        )


class RegressionModel(_SequenceModel):
    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.square(logits[:, 0] - labels)

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        return ops.sum(self._losses(logits["logits"], teacher_logits["logits"][:, 0]))

    def exported(self, features: Features) -> dict[str, Tensor]:
        return {"score": self.all_logits(features, None)["logits"][:, 0]}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        pairs = [(batch["label_ids"], batch["logits"][:, 0]) for batch in batches]
        true, guessed = np.concatenate(pairs, axis=1, dtype=np.float64)
        return {
            "loss": float(np.mean((guessed - true) ** 2)),
            "pearson": metrics.pearson(true, guessed),
            "spearman": metrics.spearman(true, guessed),
        }

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("pearson")


def label_places(labels: Sequence[str], spec: ModelSpec) -> list[int]:
    """Returns the model's id for each of a dataset's labels."""
    known = spec.labels or ()
    if (places := match_labels(labels, known)) is None:
        raise ShardmillError(
            f"The dataset's labels are {quoted_list(labels)}, but the model's are "
            f"{quoted_list(known)}. Use a model trained on these labels, or prepare the data with "
            "the model's."
        )
    if (matched := [known[place] for place in places]) != list(labels):
        _log.info(
            "The dataset's %s are taken as the model's %s.",
            quoted_list(labels),
            quoted_list(matched),
        )
    return places
