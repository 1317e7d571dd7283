"""What the tasks that point at an answer share: a start and an end in each window."""

import abc
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, ClassVar

import tensorflow as tf

from shardmill.config.inference import MAX_ANSWER_LENGTH, InferenceConfig
from shardmill.config.questions import DOC_STRIDE, query_length_for
from shardmill.dataset.reading import Dataset, Split
from shardmill.features.windows import Geometry, Recipe
from shardmill.files import InputFile
from shardmill.readers.object_files import ObjectFile
from shardmill.training.answers.spans import Entry, Search, Window, by_question, is_finite
from shardmill.training.model.heads import SpanEnds
from shardmill.training.model.layers import Tensor, seed_for
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks.base import Distillable, Features, Goal, Outputs, Sample
from shardmill.training.tasks.soft_targets import soft_cross_entropy

Asked = Iterable[tuple[Entry, Sequence[Window]]]
"""Questions with the outputs for their windows."""

cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits
_ENDS = ("start_logits", "end_logits")


class Answering(Distillable):
    own_flags: ClassVar[tuple[str, ...]] = ("n_best_size", "max_answer_length")
    answer_files: ClassVar[tuple[str, ...]]
    _n_best_size: ClassVar[int]

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.span = SpanEnds(spec.encoder)
        self._search = Search(self._n_best_size, MAX_ANSWER_LENGTH)

    def configure(self, config: InferenceConfig) -> None:
        self._search = Search(
            config.n_best_size or self._n_best_size, config.max_answer_length or MAX_ANSWER_LENGTH
        )

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        starts, ends = self.span(hidden, features["input_mask"])
        others = self._other_logits(hidden, seed_for(seed, 1))
        return {"start_logits": starts, "end_logits": ends, **others}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        return {"loss": tf.reduce_sum(self._losses(logits, features))}

    def soft_loss(
        self, logits: Features, taught: Features, features: Features, temperature: float
    ) -> Tensor:
        ends = (soft_cross_entropy(logits[name], taught[name], temperature) for name in _ENDS)
        return tf.reduce_sum(sum(ends)) / 2

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": tf.size(features["start_positions"])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        outputs = self.all_logits(features, None)
        outputs["losses"] = self._losses(outputs, features)
        passed_on = {name: features[name] for name in self.decoding_features}
        # Replicas may have cut their batches to different lengths.
        length = passed_on[self.decoding_features[0]].shape[1]
        for name in _ENDS:
            outputs[name] = tf.pad(
                outputs[name], ((0, 0), (0, length - tf.shape(outputs[name])[1]))
            )
        return outputs | passed_on

    def sample(self, split: Split, most: int | None) -> Sample:
        """Takes the first questions, since a question needs all of its windows."""
        if most is None or most >= split.examples:
            return Sample(split.examples)
        count = 0
        for entry in split.inputs():
            if count and count + entry["windows"] > most:
                break
            count += entry["windows"]
        return Sample(count)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        losses: list[float] = []

        def finite() -> Iterator[tuple[Entry, Sequence[Window]]]:
            for entry, windows in by_question(batches, split.inputs()):
                losses.extend(float(window["losses"]) for window in windows)
                if is_finite(windows):
                    yield entry, windows

        scores = self._score(finite(), dataset)
        return {"loss": sum(losses) / len(losses) if losses else math.nan, **scores}

    def goal(self, dataset: Dataset) -> Goal:
        return Goal("f1")

    def geometry(self, length: int) -> Geometry:
        """Returns the windows for raw files: as in training, as far as that is known."""
        asked = self.spec.max_query_length if length >= self.spec.max_seq_length else None
        return Geometry(
            length, self.spec.doc_stride or DOC_STRIDE, asked or query_length_for(length)
        )

    def exported(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    def _losses(self, logits: Features, features: Features) -> Tensor:
        """Returns each window's."""
        losses = cross_entropy(features["start_positions"], logits["start_logits"])
        losses += cross_entropy(features["end_positions"], logits["end_logits"])
        return self._all_losses(losses, logits, features)

    @abc.abstractmethod
    def _other_logits(self, hidden: Tensor, seed: Tensor | None) -> dict[str, Tensor]:
        """Returns those of the heads beside the span's."""

    @abc.abstractmethod
    def _all_losses(self, span_losses: Tensor, logits: Features, features: Features) -> Tensor: ...

    @abc.abstractmethod
    def answer(self, entry: Entry, windows: Sequence[Window]) -> dict[str, Any]:
        """Returns the answer to one question, as the `answer_files` have it."""

    @abc.abstractmethod
    def _score(self, asked: Asked, dataset: Dataset) -> dict[str, float]:
        """Returns the metrics, with the number of `questions` that have a label."""

    @abc.abstractmethod
    def write_answers(
        self, asked: Asked, streams: Sequence[BinaryIO], negatives: bool | None
    ) -> int:
        """Writes the `answer_files`, and returns their number of questions.

        `negatives` says whether the data has unanswerable questions, if that is known.
        """

    @abc.abstractmethod
    def open_file(self, file: InputFile) -> ObjectFile[Any]: ...

    @abc.abstractmethod
    def recipe(self, length: int) -> Recipe[Any]: ...
