"""The labels of each text or pair."""

import itertools
from collections.abc import Sequence
from typing import Any

from shardmill.evaluation.metrics import Values
from shardmill.prediction.predictor import Prediction
from shardmill.tasks.classification.predictor import RowPredictor
from shardmill.tasks.multi_label.model import MultiLabelModel, probabilities_of


class MultiLabelPredictor(RowPredictor):
    model: MultiLabelModel

    @property
    def example_prediction(self) -> Prediction:
        return {"labels": [""]}

    def _of_logits(self, logits: Values) -> Prediction:
        chances, labels = probabilities_of(logits), self.model.labels
        return {
            "labels": list(itertools.compress(labels, chances >= self.model.thresholds)),
            "probabilities": dict(zip(labels, chances.round(6).tolist(), strict=True)),
        }

    def _truth(self, target: Any, labels: Sequence[str] | None) -> Prediction:
        return {"true_labels": list(itertools.compress(labels or (), target))}
