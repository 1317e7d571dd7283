"""One vector for each text, trained with every other text of the batch as a negative."""

import dataclasses
import logging
from collections.abc import Iterable
from typing import Any, Literal

from keras import ops

from shardmill.config.settings import Config, Names
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.evaluation.scores import Scores
from shardmill.models.attention import MASK_VALUE
from shardmill.models.config import EncoderConfig
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float, take_per_example
from shardmill.models.losses import cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.pairs.config import SCALE, EmbeddingOptions, PromptOptions
from shardmill.tasks.pairs.metrics import retrieval_scores
from shardmill.tasks.pairs.prompts import prompts_by_role
from shardmill.tasks.pairs.records import TEXT_HASHES
from shardmill.training.sequence_groups import SequenceGroupModel
from shardmill.training.task_model import (
    EMBEDDING,
    BestMetric,
    ContrastiveObjective,
    Features,
    Outputs,
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EmbeddingParams:
    pooling: Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "lasttoken"] = "mean"
    normalize: bool = True
    similarity_scale: float = SCALE
    prompts: dict[str, str] = dataclasses.field(default_factory=dict)
    default_prompt_name: str | None = None


class EmbeddingModel(ContrastiveObjective, SequenceGroupModel):
    other_features = (TEXT_HASHES,)
    compared_features = (TEXT_HASHES,)
    optional_features = ("example_id",)
    carried_modules = ("pooler",)
    reading_flags = ("query_column", "positive_column", "negative_columns")
    default_epochs = 1
    reads_text = can_distill = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.params = spec.params(EmbeddingParams)
        if unsupported := spec.task_params.get("unsupported"):
            raise ShardmillError(
                f"{unsupported}, which shardmill does not implement. Its encoder can still be the "
                "--init_checkpoint of `shardmill train`."
            )

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        spec = dataclasses.replace(super().spec_for(manifest, encoder), num_texts=1)
        return spec.with_params(prompts=manifest["prompts"])

    @classmethod
    def starting_from(cls, spec: ModelSpec, checkpoint: ModelSpec) -> ModelSpec:
        """The dataset's prompts replace the checkpoint's of the same names."""
        if checkpoint.task != spec.task:
            return spec
        start, own = checkpoint.params(EmbeddingParams), spec.task_params["prompts"]
        _warn_of_other_prompts(checkpoint, own)
        return spec.with_params(**vars(start) | {"prompts": start.prompts | own})

    @classmethod
    def like_teacher(cls, spec: ModelSpec, teacher: ModelSpec) -> ModelSpec:
        unsupported = teacher.task_params.get("unsupported")
        return cls.starting_from(spec, teacher).with_params(unsupported=unsupported)

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        _warn_of_other_prompts(spec, manifest["prompts"])
        return spec

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        command, settings = super().prepare_settings(spec, files)
        settings |= {
            f"{n}_prompt": one or None for n, one in prompts_by_role(spec.task_params).items()
        }
        return command, settings

    @classmethod
    def with_options(cls, spec: ModelSpec, config: Config) -> ModelSpec:
        options = EmbeddingOptions.of(config)
        given = {"pooling": options.pooling, "similarity_scale": options.similarity_scale}
        given["default_prompt_name"] = PromptOptions.of(config).prompt_name
        return spec.with_params(**{name: value for name, value in given.items() if value})

    def embed(self, features: Features, seed: Tensor | None) -> Tensor:
        """A student's examples are single texts."""
        if len(features["input_mask"].shape) == 2:
            return _unit(self._pooled(features, seed))
        return _unit(self.of_each(self._pooled, features, seed))

    def transfer_examples(self, batch: Outputs) -> Outputs:
        """Each query, positive and negative is an example of its own."""
        present = batch["input_mask"].any(axis=2)
        return {name: batch[name][present] for name in self.encoded_features}

    def teacher_outputs(self, features: Features) -> dict[str, Tensor]:
        return {EMBEDDING: self.embed(features, None)}

    def contrastive_loss(self, embeddings: Tensor, compared: Features, rows: Tensor) -> Tensor:
        """A query's candidates are the positives and the hard negatives of the whole batch.

        Copies of the query or of its positive are none, and nor is a positive of the query's copy.
        """
        hashes, width = compared[TEXT_HASHES], embeddings.shape[1] - 1
        candidates = ops.reshape(embeddings[:, 1:], (-1, embeddings.shape[2]))
        cosines = ops.matmul(ops.take(embeddings[:, 0], rows, axis=0), ops.transpose(candidates))
        own, theirs = ops.take(hashes, rows, axis=0), ops.reshape(hashes[:, 1:], (1, -1))
        places, targets = ops.arange(candidates.shape[0], dtype="int32"), rows * width
        answered = ops.where(places % width == 0, ops.repeat(hashes[:, 0], width), 0)
        hidden = (theirs == 0) | (theirs == own[:, :1]) | (theirs == own[:, 1:2])
        hidden = (hidden | (answered == own[:, :1])) & (places != targets[:, None])
        logits = ops.where(hidden, MASK_VALUE, self.params.similarity_scale * cosines)
        return ops.sum(cross_entropy(targets, logits))

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.shape(features[TEXT_HASHES])[0]}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        pooled = self._pooled(features, None)
        return {"embedding": _unit(pooled) if self.params.normalize else pooled}

    def exported(self, features: Features) -> dict[str, Tensor]:
        return self.outputs(features)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> Scores:
        return retrieval_scores(batches, self.params.similarity_scale)

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("ndcg_at_10")

    def _pooled(self, features: Features, seed: Tensor | None) -> Tensor:
        hidden = as_float(self.encode(features, seed))
        mask = as_float(features["input_mask"])[:, :, None]
        count, pooling = ops.sum(mask, axis=1), self.params.pooling
        if pooling == "cls":
            return hidden[:, 0]
        if pooling == "lasttoken":
            return take_per_example(hidden, ops.cast(count, "int32") - 1)[:, 0]
        if pooling == "max":
            return ops.max(hidden + (1 - mask) * MASK_VALUE, axis=1)
        return ops.sum(hidden * mask, axis=1) / (count if pooling == "mean" else ops.sqrt(count))


def _unit(vectors: Tensor) -> Tensor:
    return vectors / ops.sqrt(ops.maximum(ops.sum(vectors * vectors, -1, keepdims=True), 1e-24))


def _warn_of_other_prompts(spec: ModelSpec, of_dataset: dict[str, str]) -> None:
    if any((own := prompts_by_role(spec.task_params)).values()) and own != of_dataset:
        _log.warning(
            f"The model's prompts are {own}, but the dataset's are {of_dataset}. To use the "
            "model's, prepare it again with --query_prompt and --document_prompt."
        )
