"""Natural Questions: BERT-joint's span, with the type of the answer beside it."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from shardmill.config.questions import MAX_CONTEXTS
from shardmill.dataset.reading import Dataset
from shardmill.features.natural_questions import ANSWER_TYPES, NqRecipe
from shardmill.files import InputFile
from shardmill.readers.natural_questions import NqFile
from shardmill.training.answers import natural_questions, nq_scores
from shardmill.training.answers.spans import Entry, Window
from shardmill.training.model.heads import Classifier, Pooler
from shardmill.training.model.layers import Tensor
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks.answering import Answering, Asked, cross_entropy
from shardmill.training.tasks.base import Features


class NaturalQuestions(Answering):
    other_features = ("start_positions", "end_positions", "answer_types")
    decoding_features = ("token_map",)
    default_epochs = 1
    answer_files = natural_questions.FILES
    _n_best_size = 10

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        self.answer_type = Classifier(spec.encoder, len(ANSWER_TYPES), dropout_rate=0)

    def write_answers(
        self, asked: Asked, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:
        made = (natural_questions.read(entry, windows, self._search) for entry, windows in asked)
        return natural_questions.write(made, *streams)

    def open_file(self, file: InputFile) -> NqFile:
        return NqFile.open(file)

    def recipe(self, length: int) -> NqRecipe:
        return NqRecipe(self.geometry(length), self.spec.max_contexts or MAX_CONTEXTS)

    def answer(self, entry: Entry, windows: Sequence[Window]) -> dict[str, Any]:
        return natural_questions.read(entry, windows, self._search)

    def _other_logits(self, hidden: Tensor, seed: Tensor | None) -> dict[str, Tensor]:
        return {"type_logits": self.answer_type(self.pooler(hidden))}

    def _all_losses(self, span_losses: Tensor, logits: Features, features: Features) -> Tensor:
        return (span_losses + cross_entropy(features["answer_types"], logits["type_logits"])) / 3

    def _score(self, asked: Asked, dataset: Dataset) -> dict[str, float]:
        outcomes = [
            nq_scores.judge(natural_questions.read(entry, windows, self._search), annotations)
            for entry, windows in asked
            if (annotations := entry["annotations"])
        ]
        return {**nq_scores.scores(outcomes), "questions": len(outcomes)}
