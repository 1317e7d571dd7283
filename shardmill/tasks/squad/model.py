"""SQuAD: a span of the context or, in version 2.0, perhaps no answer."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from keras import ops

from shardmill.config.inference import InferenceConfig
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset
from shardmill.models.heads import Classifier, Pooler
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.models.losses import binary_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.squad import answers, metrics
from shardmill.tasks.squad.config import NullAnswerOptions
from shardmill.training.span_model import QuestionWindows, SpanModel
from shardmill.training.task_model import Features

_THRESHOLD = "null_score_diff_threshold"


@dataclasses.dataclass(frozen=True)
class _Params:
    null_score_diff_threshold: float | None = None


class SquadModel(SpanModel):
    other_features = ("start_positions", "end_positions")
    decoding_features = ("token_starts", "token_ends", "is_max_context")
    default_epochs = 2
    can_distill = True
    _n_best_size = 20

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.threshold: float | None = None  # In training, each evaluation finds its own.
        self._has_answerability = self.abstains = spec.objective == "answerability"
        if self._has_answerability:
            self.pooler = Pooler(spec.encoder)
            self.answerability = Classifier(spec.encoder, 1, spec.encoder.classifier_dropout_prob)

    @classmethod
    def objective_for(cls, manifest: Manifest) -> str:
        """With `answerability`, the model has a second head that says if there is an answer."""
        return "answerability" if manifest["version_2_with_negative"] else "span"

    def configure(self, config: InferenceConfig) -> None:
        super().configure(config)
        asked = NullAnswerOptions.of(config).null_score_diff_threshold
        saved = self.spec.params(_Params).null_score_diff_threshold
        self.threshold = (saved or 0.0) if asked is None else asked
        self.abstains |= asked is not None

    def spec_after(self, spec: ModelSpec, scores: Mapping[str, Any]) -> ModelSpec:
        return spec.with_params(null_score_diff_threshold=scores.get(_THRESHOLD))

    def _other_logits(self, hidden: Tensor, seed: Tensor | None) -> dict[str, Tensor]:
        if not self._has_answerability:
            return {}
        return {"unanswerable_logits": self.answerability(self.pooler(hidden), seed=seed)[:, 0]}

    def _all_losses(self, span_losses: Tensor, logits: Features, features: Features) -> Tensor:
        if not self._has_answerability:
            return span_losses / 2
        # BERT's records have `is_impossible` by question, and ALBERT's by window.
        labels = as_float(features["start_positions"] == 0)
        judged = binary_cross_entropy(labels, logits["unanswerable_logits"])
        return (span_losses + judged) / 2

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        """A teacher without a head for it says "no answer" by starting at [CLS]."""
        spans = super().soft_loss(logits, teacher_logits, features, temperature)
        if not self._has_answerability:
            return spans
        if "unanswerable_logits" in teacher_logits:
            chances = ops.sigmoid(teacher_logits["unanswerable_logits"] / temperature)
        else:
            chances = ops.softmax(teacher_logits["start_logits"] / temperature)[:, 0]
        own = logits["unanswerable_logits"] / temperature
        judged = binary_cross_entropy(chances, own)
        return spans + temperature**2 * ops.sum(judged) / 2

    def _score(self, asked: QuestionWindows, dataset: Dataset) -> dict[str, float]:
        version_2, marks = dataset.manifest["version_2_with_negative"], []
        for entry, windows in asked:
            if (true := entry["answers"]) is not None:
                made = answers.best_answers(entry, windows, self.search)
                marks.append(
                    metrics.score_question(made.best_text, made.null_odds, true, version_2)
                )
        if not marks:
            return {"exact_match": 0.0, "f1": 0.0, "questions": 0}
        scores = metrics.scores_v2(marks, self.threshold) if version_2 else metrics.scores_v1(marks)
        threshold = scores.get("null_score_diff_threshold", math.inf)
        return {**scores, "questions": len(marks), **metrics.uncertainty(marks, threshold)}
