"""The logits of the tags at each token."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from keras import ops

from shardmill.config.inference import InferenceConfig
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, quoted_list
from shardmill.evaluation.scores import Scores
from shardmill.models.dropout import fold_in
from shardmill.models.families import family_named
from shardmill.models.heads import HeadTransform, TokenClassifier
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.models.losses import cross_entropy, soft_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.tagging.config import AggregationOptions
from shardmill.tasks.tagging.metrics import entity_scores
from shardmill.tasks.tagging.tags import OUTSIDE, parse_tag
from shardmill.training.logits import log_softmax
from shardmill.training.task_model import (
    BestMetric,
    DistillableModel,
    EvalSubset,
    Features,
    Outputs,
)


class TaggingModel(DistillableModel):
    token_features = (*DistillableModel.encoded_features, "label_ids", "label_mask", "word_mask")
    shown_features = token_features
    decoding_features = ("example_id", "window")
    token_outputs = ("logits",)
    reading_flags = ("token_column", "tag_column", "labels", "merge_labels", "stride")
    can_distill = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        encoder, self.labels = spec.encoder, spec.labels or ()
        transforms = family_named(encoder.model_type).transforms_in_every_head
        self.token_transform = HeadTransform(encoder) if transforms else None
        self.classifier = TokenClassifier(
            encoder, len(self.labels), encoder.classifier_dropout_prob
        )
        self.aggregation_strategy = AggregationOptions.aggregation_strategy

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        own, theirs = (
            {parse_tag(t)[1] for t in tags} - {""}
            for tags in (spec.labels or (), manifest["labels"])
        )
        if theirs and own.isdisjoint(theirs):
            raise ShardmillError(
                f"The dataset's tags are of the types {quoted_list(sorted(theirs))}, but the "
                f"model's are {quoted_list(sorted(own))}. Train it on this dataset first."
            )
        return spec

    def configure(self, config: InferenceConfig) -> None:
        self.aggregation_strategy = AggregationOptions.of(config).aggregation_strategy

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        if self.token_transform is not None:
            rows = self.token_transform.transform(ops.reshape(hidden, (-1, hidden.shape[2])))
            hidden = ops.reshape(rows, ops.shape(hidden))
        return {"logits": self.classifier(hidden, seed=fold_in(seed, 1))}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        rows = ops.reshape(logits["logits"], (-1, len(self.labels)))
        losses = cross_entropy(ops.reshape(features["label_ids"], (-1,)), rows)
        return {"loss": ops.sum(losses * as_float(ops.reshape(features["label_mask"], (-1,))))}

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        losses = soft_cross_entropy(logits["logits"], teacher_logits["logits"], temperature)
        return ops.sum(losses * as_float(features["label_mask"]))

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.sum(features["label_mask"])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    def exported(self, features: Features) -> dict[str, Tensor]:
        return self.all_logits(features, None)

    def sample(self, split: Split, most: int | None) -> EvalSubset:
        """Takes the first windows, since those of a sentence belong together."""
        return EvalSubset(min(split.examples, most or split.examples))

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        """The loss leaves out any tag that the model does not have."""
        labels, losses = dataset.manifest["labels"], np.zeros(2)
        places = np.array([self.labels.index(tag) if tag in self.labels else -1 for tag in labels])

        def tagged() -> Iterator[tuple[list[str], list[str]]]:
            for sentence in by_sentence(batches):
                logs = log_softmax(sentence["logits"])
                true = sentence["label_ids"]
                words = sentence["word_mask"] > 0
                known = np.flatnonzero(sentence["label_mask"] * (places[true] >= 0))
                losses[:] += -logs[known, places[true[known]]].sum(), len(known)
                yield (
                    [labels[n] for n in true[words]],
                    [self.labels[n] for n in logs[words].argmax(axis=1)],
                )

        scores = entity_scores(tagged(), OUTSIDE in labels)
        return {"loss": float(losses[0] / max(1, losses[1])), **scores}

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("f1")


def by_sentence(batches: Iterable[Outputs]) -> Iterator[Outputs]:
    """Joins the windows of each sentence. It yields its `example_id`, and its tokens' columns."""
    names, count = (*TaggingModel.token_features, "logits"), 0

    def numbered() -> Iterator[tuple[int, Outputs, int]]:
        nonlocal count
        for batch in batches:
            for row, window in enumerate(batch["window"].tolist()):
                yield (count := count + (window == 0)), batch, row

    for _, group in itertools.groupby(numbered(), lambda one: one[0]):
        own = [(batch, row, batch["input_mask"][row] > 0) for _, batch, row in group]
        joined = {
            name: np.concatenate([batch[name][row, used] for batch, row, used in own])
            for name in names
        }
        yield joined | {"example_id": own[0][0]["example_id"][own[0][1]]}
