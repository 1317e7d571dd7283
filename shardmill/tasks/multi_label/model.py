"""A sigmoid for each label."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from keras import ops

from shardmill.config.settings import Config, Names
from shardmill.config.training import TrainerConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.evaluation.metrics import Values
from shardmill.evaluation.scores import Scores, details
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.models.losses import binary_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.classification.config import ClassOptions
from shardmill.tasks.classification.metrics import label_places
from shardmill.tasks.classification.model import SequenceModel, label_counts
from shardmill.tasks.multi_label import metrics
from shardmill.tasks.multi_label.records import HAS_LABEL
from shardmill.training.task_model import BestMetric, Features, Outputs


@dataclasses.dataclass(frozen=True)
class _Params:
    thresholds: dict[str, float] = dataclasses.field(default_factory=dict)


class MultiLabelModel(SequenceModel):
    """A label holds if its probability reaches its threshold, which training tunes on dev."""

    other_features = (HAS_LABEL,)
    reading_flags = (*SequenceModel.reading_flags, "label_separator", "label_columns")
    _tuned_for: str | None = None

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.labels, tuned = spec.labels or (), spec.params(_Params).thresholds
        self.thresholds = np.array([tuned.get(n, metrics.DEFAULT_THRESHOLD) for n in self.labels])
        self._positive_weights: Values | float = 1.0

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        command, settings = super().prepare_settings(spec, files)
        return command, settings | {"multi_label": True, "labels": spec.labels}

    def use_dataset(self, dataset: Dataset, config: Config) -> None:
        options = ClassOptions.of(config)
        if isinstance(config, TrainerConfig):
            self._tuned_for = config.metric or self.best_metric(dataset).metric
        if options.positive_label:
            raise ShardmillError("--positive_label is for two classes. Leave it out.")
        if options.class_weights:
            by_label, examples = label_counts(dataset)
            counts = np.maximum(list(by_label.values()), 1)
            self._positive_weights = (np.maximum(examples - counts, 1) / counts).astype(np.float32)

    def _losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        holds = as_float(labels)
        weights = 1 + holds * (self._positive_weights - 1)
        return ops.mean(binary_cross_entropy(holds, logits) * weights, axis=1)

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        shares = ops.sigmoid(teacher_logits["logits"] / temperature)
        losses = binary_cross_entropy(shares, logits["logits"] / temperature)
        return temperature**2 * ops.sum(ops.mean(losses, axis=1))

    def exported(self, features: Features) -> dict[str, Tensor]:
        chances = ops.sigmoid(logits := self.all_logits(features, None)["logits"])
        holds = ops.cast(chances >= self.thresholds.astype(np.float32), "int32")
        return {"probabilities": chances, "logits": logits, HAS_LABEL: holds}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        labels = dataset.manifest["labels"]
        places = label_places(labels, self.spec)
        pairs = [(batch[HAS_LABEL] > 0, batch["logits"][:, places]) for batch in batches]
        true, logits = map(np.concatenate, zip(*pairs, strict=True))
        losses = np.where(
            true, np.logaddexp(0, -logits) * self._positive_weights, np.logaddexp(0, logits)
        )
        chances = probabilities_of(logits)
        thresholds = self.thresholds[places]
        if self._tuned_for:
            for_macro = self._tuned_for.startswith(("macro", "f1/"))
            thresholds = np.array(metrics.tuned_thresholds(true, chances, for_macro))
        scores = metrics.multi_label_scores(true, chances >= thresholds, labels)
        return {"loss": float(losses.mean()), **scores, **details("threshold", labels, thresholds)}

    def spec_after(self, spec: ModelSpec, scores: Mapping[str, Any]) -> ModelSpec:
        tuned = {n: scores[key] for n in self.labels if (key := f"threshold/{n}") in scores}
        return spec.with_params(thresholds=tuned or None)

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("micro_f1")


def probabilities_of(logits: Values) -> Values:
    return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))
