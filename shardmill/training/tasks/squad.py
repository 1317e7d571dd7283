"""SQuAD: a span of the context or, in version 2.0, perhaps no answer."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import tensorflow as tf

from shardmill.config.inference import InferenceConfig
from shardmill.dataset.reading import Dataset
from shardmill.features.squad import SquadRecipe
from shardmill.files import InputFile
from shardmill.readers.squad import SquadFile
from shardmill.training.answers import squad, squad_scores
from shardmill.training.answers.spans import Entry, Window
from shardmill.training.model.heads import Classifier, Pooler
from shardmill.training.model.layers import Tensor
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks.answering import Answering, Asked
from shardmill.training.tasks.base import Features

_THRESHOLD = "null_score_diff_threshold"


class Squad(Answering):
    other_features = ("start_positions", "end_positions")
    decoding_features = ("token_starts", "token_ends", "is_max_context")
    default_epochs = 2
    own_flags = (*Answering.own_flags, _THRESHOLD)
    answer_files = squad.FILES
    _n_best_size = 20

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._threshold: float | None = None  # In training, each evaluation finds its own.
        self._judges = self._abstains = spec.objective == "answerability"
        if self._judges:
            self.pooler = Pooler(spec.encoder)
            self.answerability = Classifier(spec.encoder, 1, spec.encoder.classifier_dropout_prob)

    def configure(self, config: InferenceConfig) -> None:
        super().configure(config)
        asked, saved = config.null_score_diff_threshold, self.spec.null_score_diff_threshold
        self._threshold = (saved or 0.0) if asked is None else asked
        self._abstains |= asked is not None

    def spec_after(self, spec: ModelSpec, scores: Mapping[str, Any]) -> ModelSpec:
        return dataclasses.replace(spec, null_score_diff_threshold=scores.get(_THRESHOLD))

    def write_answers(
        self, asked: Asked, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:
        readings = (squad.read(entry, windows, self._search) for entry, windows in asked)
        abstains = self._abstains if negatives is None else negatives
        return squad.write(readings, self._threshold if abstains else None, streams)

    def open_file(self, file: InputFile) -> SquadFile:
        return SquadFile.open(file)

    def recipe(self, length: int) -> SquadRecipe:
        return SquadRecipe(self.geometry(length))

    def answer(self, entry: Entry, windows: Sequence[Window]) -> dict[str, Any]:
        reading = squad.read(entry, windows, self._search)
        return squad.chosen(reading, self._threshold if self._abstains else None)

    def _other_logits(self, hidden: Tensor, seed: Tensor | None) -> dict[str, Tensor]:
        if not self._judges:
            return {}
        return {"unanswerable_logits": self.answerability(self.pooler(hidden), seed=seed)[:, 0]}

    def _all_losses(self, span_losses: Tensor, logits: Features, features: Features) -> Tensor:
        if not self._judges:
            return span_losses / 2
        # BERT's records have `is_impossible` by question, and ALBERT's by window.
        labels = tf.cast(features["start_positions"] == 0, tf.float32)
        judged = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits["unanswerable_logits"])
        return (span_losses + judged) / 2

    def soft_loss(
        self, logits: Features, taught: Features, features: Features, temperature: float
    ) -> Tensor:
        """A teacher without a head for it says "no answer" by starting at [CLS]."""
        spans = super().soft_loss(logits, taught, features, temperature)
        if not self._judges:
            return spans
        if "unanswerable_logits" in taught:
            chances = tf.sigmoid(taught["unanswerable_logits"] / temperature)
        else:
            chances = tf.nn.softmax(taught["start_logits"] / temperature)[:, 0]
        own = logits["unanswerable_logits"] / temperature
        judged = tf.nn.sigmoid_cross_entropy_with_logits(chances, own)
        return spans + temperature**2 * tf.reduce_sum(judged) / 2

    def _score(self, asked: Asked, dataset: Dataset) -> dict[str, float]:
        version_2, marks = dataset.manifest["version_2_with_negative"], []
        for entry, windows in asked:
            if (answers := entry["answers"]) is not None:
                made = squad.read(entry, windows, self._search)
                marks.append(squad_scores.mark(made.best_text, made.null_odds, answers, version_2))
        if not marks:
            return {"exact_match": 0.0, "f1": 0.0, "questions": 0}
        if version_2:
            return {**squad_scores.scores_2(marks, self._threshold), "questions": len(marks)}
        return {**squad_scores.scores_1(marks), "questions": len(marks)}
