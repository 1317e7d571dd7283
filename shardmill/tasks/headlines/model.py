"""A headline for a story: BERT2BERT reads its first article, and NHNet all of them."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
from keras import ops
from numpy.typing import NDArray

from shardmill.config.inference import InferenceConfig
from shardmill.config.settings import Config, Names
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Dataset, Split
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import fold_in, split
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float, take_per_example
from shardmill.models.losses import cross_entropy, smoothed_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.headlines.beam_search import BeamSearch
from shardmill.tasks.headlines.config import (
    BEAM_SIZE,
    BERT2BERT,
    LABEL_SMOOTHING,
    LENGTH_PENALTY,
    NHNET,
    BeamSearchOptions,
    HeadlineTrainingOptions,
)
from shardmill.tasks.headlines.copy_attention import CopyAttention, Copying
from shardmill.tasks.headlines.decoder import Decoder, DocumentAttention, EncoderOutputs
from shardmill.tasks.headlines.examples import article_letters
from shardmill.tasks.headlines.metrics import decode_headline, headline_scores
from shardmill.training.task_model import (
    BestMetric,
    EvalSubset,
    Features,
    OptimizerDefaults,
    Outputs,
    TaskModel,
)

_LIKE_THE_ENCODERS = {
    "decoder.blocks.": "encoder.blocks.",
    "decoder.projection.": "encoder.projection.",
    "decoder.": "encoder.embeddings.",
}


_INHERITED = ("copy_attention", "no_repeat_ngram_size", "min_new_tokens")


@dataclasses.dataclass(frozen=True)
class HeadlineParams:
    len_title: int
    max_num_articles: int = 1
    label_smoothing: float = 0.0
    copy_attention: bool = False
    no_repeat_ngram_size: int = 0
    min_new_tokens: int = 0


class HeadlineModel(TaskModel):
    """Its `objective` is `bert2bert` or `nhnet`, and its `max_seq_length` is that of an article."""

    stored_names: ClassVar = {"document_attention": "vote"}
    other_features = ("input_ids_a", "input_mask_a")
    optional_features = ("example_id",)
    default_epochs = 5
    generates = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.params = spec.params(HeadlineParams)
        self.decoder = Decoder(spec.encoder)
        self.document_attention = (
            DocumentAttention(spec.encoder.hidden_size) if spec.objective == NHNET else None
        )
        self._letters = article_letters(self.encoder_inputs(spec))
        self.copy_attention = (
            CopyAttention(spec.encoder.hidden_size) if self.params.copy_attention else None
        )
        rules = self.params.no_repeat_ngram_size, self.params.min_new_tokens
        self._search = BeamSearch(BEAM_SIZE, LENGTH_PENALTY, *rules)
        self.token_features = self.encoded_features = tuple(
            f"{name}_{letter}" for name in TaskModel.encoded_features for letter in self._letters
        )

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        shape = {key: manifest[key] for key in ("len_title", "max_num_articles")}
        spec = super().spec_for(manifest, encoder)
        return spec.with_params(**shape, label_smoothing=LABEL_SMOOTHING)

    @classmethod
    def objective_for(cls, manifest: Manifest) -> str:
        train = manifest["splits"]["train"]
        return NHNET if train["stats"]["articles"] > train["examples"] else BERT2BERT

    @classmethod
    def sequence_lengths(cls, manifest: Manifest) -> dict[str, int]:
        return {flag: manifest[flag] for flag in ("len_passage", "len_title")}

    @classmethod
    def encoder_inputs(cls, spec: ModelSpec) -> int:
        return spec.params(HeadlineParams).max_num_articles if spec.objective == NHNET else 1

    @classmethod
    def starting_from(cls, spec: ModelSpec, checkpoint: ModelSpec) -> ModelSpec:
        return spec.with_params(**{name: checkpoint.task_params.get(name) for name in _INHERITED})

    @classmethod
    def with_options(cls, spec: ModelSpec, config: Config) -> ModelSpec:
        options = HeadlineTrainingOptions.of(config)
        given = {name: getattr(config, name, None) for name in ("label_smoothing", *_INHERITED)}
        spec = spec.with_params(**{name: one for name, one in given.items() if one is not None})
        return dataclasses.replace(spec, objective=options.model_type or spec.objective)

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        return spec.with_params(max_num_articles=manifest["max_num_articles"])

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        params = spec.params(HeadlineParams)
        shape = {"len_title": params.len_title, "max_num_articles": params.max_num_articles}
        return "prepare_headlines", {"dev_file": files, "len_passage": spec.max_seq_length, **shape}

    @classmethod
    def optimizer_defaults(cls, objective: str | None) -> OptimizerDefaults:
        return OptimizerDefaults(learning_rate=5e-5)

    def warm_start(self, fresh: Collection[str]) -> None:
        """A new decoder starts as the encoder, but for its attention to the articles."""
        weights = self.weights()
        for name, weight in weights.items() if "decoder" in fresh else ():
            start = next(filter(name.startswith, _LIKE_THE_ENCODERS), None)
            if start and (twin := name.replace(start, _LIKE_THE_ENCODERS[start])) in weights:
                weight.assign(weights[twin])

    def configure(self, config: InferenceConfig) -> None:
        options = BeamSearchOptions.of(config)
        penalty = LENGTH_PENALTY if options.length_penalty is None else options.length_penalty
        beams = options.beam_size or BEAM_SIZE
        self._search = dataclasses.replace(self._search, beams=beams, length_penalty=penalty)

    def lengths(self, batch: Outputs) -> NDArray[Any]:
        return np.stack([batch[f"input_mask_{letter}"].sum(axis=1) for letter in self._letters], 1)

    def sample(self, split: Split, most: int | None) -> EvalSubset:
        """Takes the first stories, whose true headlines are then read in their order."""
        return EvalSubset(min(most or split.examples, split.examples))

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return {"loss": ops.sum(self._losses(features, self.encode_articles(features, seed), seed))}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": ops.sum(features["input_mask_a"][:, 1:])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        memory = self.encode_articles(features, None)
        return {
            "headline_ids": self._generate(features, memory),
            "losses": self._losses(features, memory, None),
            "targets": ops.sum(features["input_mask_a"][:, 1:], axis=1),
        }

    def exported(self, features: Features) -> dict[str, Tensor]:
        return {"headline_ids": self._generate(features, self.encode_articles(features, None))}

    def encode_articles(self, features: Features, seed: Tensor | None) -> EncoderOutputs:
        stacked = {name: self._stacked(features, name) for name in TaskModel.encoded_features}
        count, _, length = ops.shape(stacked["input_mask"])
        flat = {name: ops.reshape(rows, (-1, length)) for name, rows in stacked.items()}
        hidden, document_weights = (
            self.encoder(flat, seed=split(fold_in(seed, 0), len(self._letters))),
            ops.ones((count, 1)),
        )
        if self.document_attention is not None:
            firsts = ops.reshape(hidden[:, 0], (count, len(self._letters), hidden.shape[2]))
            document_weights = self.document_attention(
                firsts, ops.sum(stacked["input_mask"], axis=2) > 2
            )
        memory = self.decoder.prepare_memory(hidden, flat["input_mask"], document_weights)
        if self.copy_attention is None:
            return memory
        source = self.copy_attention.source(
            hidden, stacked["input_ids"], stacked["input_mask"], document_weights
        )
        return dataclasses.replace(memory, source=source)

    def logits(self, ids: Tensor, memory: EncoderOutputs, seed: Tensor | None = None) -> Tensor:
        """Returns the logits of the piece after each of `ids`: [examples x length, vocab_size]."""
        logits, copying = self._teacher_forced(ids, memory, seed)
        return logits if copying is None else copying.log_probabilities(logits)

    def _teacher_forced(
        self, ids: Tensor, memory: EncoderOutputs, seed: Tensor | None
    ) -> tuple[Tensor, Copying | None]:
        words = self.encoder.embeddings.word_embeddings
        rows = self.decoder.teacher_forced(ids, words, memory, fold_in(seed, 1))
        copying = None
        if self.copy_attention is not None and memory.source:
            last = memory.source.matches(ids)
            copying = self.copy_attention.attend(rows, memory.source, last, ops.cumsum(last, 1))
        return self.decoder.logits(rows, words), copying

    def _stacked(self, features: Features, name: str) -> Tensor:
        return ops.stack([features[f"{name}_{letter}"] for letter in self._letters], axis=1)

    def _losses(self, features: Features, memory: EncoderOutputs, seed: Tensor | None) -> Tensor:
        """Returns each example's sum over the pieces of its headline."""
        ids, used = features["input_ids_a"], as_float(features["input_mask_a"][:, 1:])
        logits, copying = self._teacher_forced(ids[:, :-1], memory, seed)
        targets, smoothing = ops.reshape(ids[:, 1:], (-1,)), self.params.label_smoothing
        hard = cross_entropy(targets, logits)
        losses = smoothed_cross_entropy(logits, targets, smoothing, hard)
        if copying is not None:  # Only the true piece's share of the loss counts the copying.
            losses += (1 - smoothing) * (copying.losses(hard, ids[:, 1:]) - hard)
        return ops.sum(ops.reshape(losses, ops.shape(used)) * used, axis=1)

    def _generate(self, features: Features, memory: EncoderOutputs) -> Tensor:
        """An article starts and ends with the pieces that a headline does, in any vocabulary."""
        ids, last = features["input_ids_b"], ops.sum(features["input_mask_b"], axis=1) - 1
        count, most = ops.shape(ids)[0], self.params.len_title - 1
        cache = {"decoder": self.decoder.empty_cache(count * self._search.beams, most)}
        if memory.source:
            nothing = ops.zeros_like(memory.source.ids, "float32")
            cache["written"] = ops.repeat(nothing, self._search.beams, axis=0)
        step = functools.partial(self._step, memory=memory)
        return self._search.run(
            step, cache, ids[:, 0], take_per_example(ids, last[:, None])[:, 0], most
        )

    def _step(
        self, ids: Tensor, place: Tensor, cache: dict[str, Any], memory: EncoderOutputs
    ) -> tuple[Tensor, dict[str, Any]]:
        words = self.encoder.embeddings.word_embeddings
        rows, grown = self.decoder.step(ids, place, cache["decoder"], words, memory)
        logits = self.decoder.logits(rows, words)
        if self.copy_attention is None or not memory.source:
            return logits, {"decoder": grown}
        last = memory.source.matches(ops.reshape(ids, (-1, self._search.beams)))
        written = cache["written"] + ops.reshape(last, ops.shape(cache["written"]))
        copying = self.copy_attention.attend(
            rows, memory.source, last, ops.reshape(written, ops.shape(last))
        )
        return copying.log_probabilities(logits), {"decoder": grown, "written": written}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        written, loss, targets = list[str](), 0.0, 0
        for batch in batches:
            written += (
                decode_headline(ids, dataset.tokenizer) for ids in batch["headline_ids"].tolist()
            )
            loss, targets = loss + float(batch["losses"].sum()), targets + batch["targets"].sum()
        snippets = (
            t for own in SplitRecords(split).batches(256) for t in own["text_snippet_a"].flat
        )
        true = [
            snippet.decode(errors="replace") for _, snippet in zip(written, snippets, strict=False)
        ]
        return {"loss": loss / int(targets), **headline_scores(written, true)}

    def describe_run(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
        articles = "each article" if self.document_attention is not None else "the first article"
        yield f"With a decoder of that shape it is {self.spec.objective}, which reads {articles}."

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("rouge_l")
