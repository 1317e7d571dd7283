"""What the tasks that point at an answer share: a start and an end in each window."""

import abc
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from keras import ops

from shardmill.config.inference import InferenceConfig
from shardmill.config.windows import (
    MAX_ANSWER_LENGTH,
    SpanSearchOptions,
)
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import fold_in
from shardmill.models.heads import SpanHead
from shardmill.models.kernels import Tensor
from shardmill.models.losses import cross_entropy, soft_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.training.spans import Entry, SpanSearch, Window, by_question, is_finite
from shardmill.training.task_model import (
    BestMetric,
    DistillableModel,
    EvalSubset,
    Features,
    Outputs,
)

QuestionWindows = Iterable[tuple[Entry, Sequence[Window]]]
"""Questions with the outputs for their windows."""

_ENDS = ("start_logits", "end_logits")


class SpanModel(DistillableModel):
    token_outputs = _ENDS
    _n_best_size: ClassVar[int]

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.span = SpanHead(spec.encoder)
        self.search = SpanSearch(self._n_best_size, MAX_ANSWER_LENGTH)

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        windows = {key: manifest.get(key) for key in ("doc_stride", "max_query_length")}
        return super().spec_for(manifest, encoder).with_params(**windows)

    def configure(self, config: InferenceConfig) -> None:
        options = SpanSearchOptions.of(config)
        self.search = SpanSearch(
            options.n_best_size or self._n_best_size, options.max_answer_length or MAX_ANSWER_LENGTH
        )

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        starts, ends = self.span(hidden, features["input_mask"])
        others = self._other_logits(hidden, fold_in(seed, 1))
        return {"start_logits": starts, "end_logits": ends, **others}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.sum(self._losses(logits, features))}

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        ends = (
            soft_cross_entropy(logits[name], teacher_logits[name], temperature) for name in _ENDS
        )
        return ops.sum(sum(ends)) / 2

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.size(features["start_positions"])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        logits = self.all_logits(features, None)
        return logits | {"losses": self._losses(logits, features)}

    def sample(self, split: Split, most: int | None) -> EvalSubset:
        """Takes the first questions, since a question needs all of its windows."""
        if most is None or most >= split.examples:
            return EvalSubset(split.examples)
        count = 0
        for entry in split.inputs():
            if count and count + entry["windows"] > most:
                break
            count += entry["windows"]
        return EvalSubset(count)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        losses: list[float] = []

        def finite() -> Iterator[tuple[Entry, Sequence[Window]]]:
            for entry, windows in by_question(batches, split.inputs()):
                losses.extend(float(window["losses"]) for window in windows)
                if is_finite(windows):
                    yield entry, windows

        scores = self._score(finite(), dataset)
        return {"loss": sum(losses) / len(losses) if losses else math.nan, **scores}

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("f1")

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
    def _score(self, asked: QuestionWindows, dataset: Dataset) -> dict[str, float]:
        """Returns the metrics, with the number of `questions` that have a label."""
