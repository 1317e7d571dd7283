"""A headline for a story: BERT2BERT reads its first article, and NHNet all of them."""

import functools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import tensorflow as tf

from shardmill.config.headlines import BEAM_SIZE, LENGTH_PENALTY, NHNET
from shardmill.config.inference import InferenceConfig
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Dataset, Split
from shardmill.features.headlines import article_letters
from shardmill.tokenization.base import Tokenizer
from shardmill.training.answers.headline_scores import headline_of, headline_scores
from shardmill.training.model.beam_search import BeamSearch
from shardmill.training.model.decoder import Decoder, Memory, Vote
from shardmill.training.model.layers import Tensor, seed_for
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks.base import Features, Goal, Labelling, Outputs, Sample, Task
from shardmill.training.tasks.soft_targets import smoothed_cross_entropy

_LIKE_THE_ENCODERS = {
    "decoder.blocks.": "encoder.blocks.",
    "decoder.projection.": "encoder.projection.",
    "decoder.": "encoder.embeddings.",
}


class Headlines(Labelling):
    other_features = ("input_ids_a", "input_mask_a")
    optional_features = ("example_id",)
    default_epochs = 5
    own_flags = ("model_type", "label_smoothing", "beam_size", "length_penalty")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.decoder = Decoder(spec.encoder)
        self.vote = Vote(spec.encoder.hidden_size) if spec.objective == NHNET else None
        self._letters = article_letters(spec.articles_read)
        self._search = BeamSearch(BEAM_SIZE, LENGTH_PENALTY)
        self.token_features = self.encoded_features = tuple(
            f"{name}_{letter}" for name in Task.encoded_features for letter in self._letters
        )

    def warm_start(self, fresh: Collection[str]) -> None:
        """A new decoder starts as the encoder, but for its attention to the articles."""
        weights = self.weights()
        for name, weight in weights.items() if "decoder" in fresh else ():
            start = next(filter(name.startswith, _LIKE_THE_ENCODERS), None)
            if start and (twin := name.replace(start, _LIKE_THE_ENCODERS[start])) in weights:
                weight.assign(weights[twin])

    def configure(self, config: InferenceConfig) -> None:
        penalty = LENGTH_PENALTY if config.length_penalty is None else config.length_penalty
        self._search = BeamSearch(config.beam_size or BEAM_SIZE, penalty)

    def lengths(self, features: Features) -> Tensor:
        return tf.reduce_max(tf.reduce_sum(self._stacked(features, "input_mask"), axis=2), axis=1)

    def sample(self, split: Split, most: int | None) -> Sample:
        """Takes the first stories, whose true headlines are then read in their order."""
        return Sample(min(most or split.examples, split.examples))

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        return {"loss": tf.reduce_sum(self._losses(features, self.read(features, seed), seed))}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return {"loss": tf.reduce_sum(features["input_mask_a"][:, 1:])}

    def outputs(self, features: Features) -> dict[str, Tensor]:
        memory = self.read(features, None)
        return {
            "headline_ids": self._write(features, memory),
            "losses": self._losses(features, memory, None),
            "targets": tf.reduce_sum(features["input_mask_a"][:, 1:], axis=1),
            "example_id": features["example_id"],
        }

    def exported(self, features: Features) -> dict[str, Tensor]:
        return {"headline_ids": self._write(features, self.read(features, None))}

    def read(self, features: Features, seed: Tensor | None) -> Memory:
        stacked = {name: self._stacked(features, name) for name in Task.encoded_features}
        count, _, length = tf.unstack(tf.shape(stacked["input_mask"]))
        flat = {name: tf.reshape(rows, (-1, length)) for name, rows in stacked.items()}
        hidden, votes = self.encoder(flat, seed=seed_for(seed, 0)), tf.ones((count, 1))
        if self.vote is not None:
            firsts = tf.reshape(hidden[:, 0], (count, len(self._letters), hidden.shape[2]))
            votes = self.vote(firsts, tf.reduce_sum(stacked["input_mask"], axis=2) > 2)
        return self.decoder.remember(hidden, flat["input_mask"], votes)

    def logits(self, ids: Tensor, memory: Memory, seed: Tensor | None = None) -> Tensor:
        return self.decoder.whole(ids, self.encoder.embeddings.words, memory, seed_for(seed, 1))

    def _stacked(self, features: Features, name: str) -> Tensor:
        return tf.stack([features[f"{name}_{letter}"] for letter in self._letters], axis=1)

    def _losses(self, features: Features, memory: Memory, seed: Tensor | None) -> Tensor:
        """Returns each example's sum over the pieces of its headline."""
        ids, used = features["input_ids_a"], tf.cast(features["input_mask_a"][:, 1:], tf.float32)
        logits, targets = self.logits(ids[:, :-1], memory, seed), tf.reshape(ids[:, 1:], (-1,))
        losses = smoothed_cross_entropy(logits, targets, self.spec.label_smoothing or 0.0)
        return tf.reduce_sum(tf.reshape(losses, tf.shape(used)) * used, axis=1)

    def _write(self, features: Features, memory: Memory) -> Tensor:
        """An article starts and ends with the pieces that a headline does, in any vocabulary."""
        ids, last = features["input_ids_b"], tf.reduce_sum(features["input_mask_b"], axis=1) - 1
        words, most = self.encoder.embeddings.words, (self.spec.len_title or 0) - 1
        cache = self.decoder.empty_cache(tf.shape(ids)[0] * self._search.beams, most)
        step = functools.partial(self.decoder.step, words=words, memory=memory)
        return self._search.run(step, cache, ids[:, 0], tf.gather(ids, last, batch_dims=1), most)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        written, loss, targets = list[str](), 0.0, 0
        for batch in batches:
            written += (made["headline"] for made in self.predictions(batch, dataset.tokenizer))
            loss, targets = loss + float(batch["losses"].sum()), targets + batch["targets"].sum()
        snippets = (
            t for own in SplitRecords(split).batches(256) for t in own["text_snippet_a"].flat
        )
        true = [
            snippet.decode(errors="replace") for _, snippet in zip(written, snippets, strict=False)
        ]
        return {"loss": loss / int(targets), **headline_scores(written, true)}

    def predictions(self, outputs: Outputs, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
        rows = zip(outputs["example_id"].tolist(), outputs["headline_ids"].tolist(), strict=True)
        return ({"example_id": n, "headline": headline_of(ids, tokenizer)} for n, ids in rows)

    def remarks_on_plan(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
        read = "each article" if self.vote is not None else "the first article"
        yield f"With a decoder of that shape it is {self.spec.objective}, which reads {read}."

    def goal(self, dataset: Dataset) -> Goal:
        return Goal("rouge_l")
