"""A label or a score for each text or pair."""

import abc
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from keras import ops

from shardmill.config.inference import EvaluateConfig
from shardmill.config.settings import Config, Names
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, quoted_list
from shardmill.evaluation.metrics import Values
from shardmill.evaluation.scores import Scores
from shardmill.features.labels import label_of
from shardmill.features.layout import BASE_FEATURES
from shardmill.models.dropout import fold_in
from shardmill.models.heads import Classifier, Pooler, label_outputs
from shardmill.models.kernels import Tensor
from shardmill.models.losses import cross_entropy, soft_cross_entropy
from shardmill.models.spec import ModelSpec, match_labels
from shardmill.tasks.classification.config import ClassOptions
from shardmill.tasks.classification.metrics import score_classes, score_regression
from shardmill.training.task_model import (
    BestMetric,
    DistillableModel,
    Features,
    Outputs,
)

_OFFICIAL_METRICS = {"COLA": "matthews", "MRPC": "f1", "QQP": "f1"}
_IMBALANCE = 2


class SequenceModel(DistillableModel):
    other_features: ClassVar[tuple[str, ...]] = ("label_ids",)
    optional_features = ("example_id",)
    shown_features = BASE_FEATURES
    reading_flags: ClassVar[tuple[str, ...]] = ("label_column", "merge_labels")
    reads_text = can_distill = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        outputs = len(spec.labels) if spec.labels else 1
        self.classifier = Classifier(spec.encoder, outputs, spec.encoder.classifier_dropout_prob)

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        own = {"text_columns": spec.text_columns, "regression": not spec.labels}
        return "prepare_classification", super().prepare_settings(spec, files)[1] | own

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        pooled = self.pooler(hidden, features["input_mask"])
        return {"logits": self.classifier(pooled, seed=fold_in(seed, 1))}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.sum(self._losses(logits["logits"], features[self.other_features[0]]))}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.shape(features["input_mask"])[0]}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    @abc.abstractmethod
    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor: ...


class ClassificationModel(SequenceModel):
    chooses_one_label = True
    _class_weights: Values | None = None
    _scores_files = False

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        """The files give their own labels, which may be the model's in another spelling."""
        command, settings = super().prepare_settings(spec, files)
        return command, settings | {"dev_file": None, "train_file": files}

    @classmethod
    def with_options(cls, spec: ModelSpec, config: Config) -> ModelSpec:
        if (given := ClassOptions.of(config).positive_label) is None:
            return spec
        labels = spec.labels or ()
        if len(labels) != 2 or not (places := match_labels([label_of(given)], labels)):
            raise ShardmillError(
                f"--positive_label is {given!r}, and the labels are {quoted_list(labels)}. It must "
                "be one of exactly two."
            )
        return spec.with_params(positive_label=labels[places[0]])

    def use_dataset(self, dataset: Dataset, config: Config) -> None:
        self._scores_files = isinstance(config, EvaluateConfig) and bool(config.input_file)
        if ClassOptions.of(config).class_weights:
            counts = np.array(list(label_counts(dataset)[0].values()))
            self._class_weights = (counts.sum() / len(counts) / np.maximum(counts, 1)).astype("f4")

    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        losses = cross_entropy(labels, logits)
        if self._class_weights is None:
            return losses
        return losses * ops.take(self._class_weights, labels)

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        return ops.sum(soft_cross_entropy(logits["logits"], teacher_logits["logits"], temperature))

    def exported(self, features: Features) -> dict[str, Tensor]:
        return label_outputs(self.all_logits(features, None)["logits"])

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        return score_classes(batches, dataset, self.spec, self._class_weights, self._scores_files)

    def best_metric(self, dataset: Dataset) -> BestMetric:
        if (benchmark := dataset.manifest["processor_type"]) != "CUSTOM":
            return BestMetric(_OFFICIAL_METRICS.get(benchmark, "accuracy"))
        counts = [count for count in label_counts(dataset)[0].values() if count] or [1]
        return BestMetric("macro_f1" if max(counts) > _IMBALANCE * min(counts) else "accuracy")

    def legacy_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric(
            "matthews" if dataset.manifest["processor_type"] == "COLA" else "accuracy"
        )


class RegressionModel(SequenceModel):
    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        return ops.square(logits[:, 0] - labels)

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        return ops.sum(self._losses(logits["logits"], teacher_logits["logits"][:, 0]))

    def exported(self, features: Features) -> dict[str, Tensor]:
        return {"score": self.all_logits(features, None)["logits"][:, 0]}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        return score_regression(batches)

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("pearson")


def label_counts(dataset: Dataset) -> tuple[dict[str, int], int]:
    """Returns the examples of each label, and all examples, in the first split: usually train."""
    first = next(iter(dataset.manifest["splits"].values()))
    return first["stats"].get("label_counts", {}), first["examples"]
