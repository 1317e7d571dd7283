"""The masked language model, with sentence order or next-sentence prediction beside it."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.config.corpus import UNNAMED
from shardmill.dataset.reading import Dataset, Split
from shardmill.features.pretraining import SENTENCE_LABELS
from shardmill.tokenization.base import Tokenizer
from shardmill.training.answers.labels import labelled, log_softmax
from shardmill.training.model.encoder import EXAMPLE_LENGTHS
from shardmill.training.model.heads import Classifier, MaskedLM, Pooler
from shardmill.training.model.layers import Tensor
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks import metrics
from shardmill.training.tasks.base import Distillable, Features, Goal, Labelling, Outputs
from shardmill.training.tasks.soft_targets import soft_cross_entropy

_ALBERT_UPDATES, _ALBERT_BATCH, _ALBERT_LENGTH = 125_000, 4096, 512
_SOURCE, _GUESSES = "source_id", 5
_SLOTS = ("masked_lm_positions", "masked_lm_ids", "masked_lm_weights")
_cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits


def _mean_over_tokens(hidden: Tensor, mask: Tensor) -> Tensor:
    weights = tf.cast(mask, tf.float32)[:, :, None]
    return tf.reduce_sum(tf.cast(hidden, tf.float32) * weights, 1) / tf.reduce_sum(weights, 1)


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    return tf.reshape(_cross_entropy(tf.reshape(targets, (-1,)), logits), tf.shape(targets))


def _openings(hidden: Tensor, features: Features) -> Tensor:
    """Returns a sequence for each example, or each place for one, that starts with its [CLS]."""
    if EXAMPLE_LENGTHS not in features:
        return hidden
    lengths = features[EXAMPLE_LENGTHS]
    starts = tf.cumsum(lengths, axis=1, exclusive=True) * tf.sign(lengths)
    return tf.reshape(tf.gather(hidden, starts, batch_dims=1), (-1, 1, hidden.shape[2]))


def _sentence_weights(features: Features) -> Tensor:
    present = features.get(EXAMPLE_LENGTHS, tf.ones_like(features["next_sentence_labels"]))
    return tf.cast(present > 0, tf.float32)


class _Means:
    def __init__(self) -> None:
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._counts: dict[str, int] = collections.defaultdict(int)

    def add(self, terms: Iterable[tuple[str, metrics.Values]]) -> None:
        for name, values in terms:
            self._sums[name] += float(values.sum(dtype=np.float64))
            self._counts[name] += len(values)

    def scores(self) -> dict[str, float]:
        means = {name: total / max(1, self._counts[name]) for name, total in self._sums.items()}
        return {"loss": means["masked_lm_loss"] + means.get("sentence_loss", 0), **means}


class Pretraining(Distillable, Labelling):
    other_features = (*_SLOTS, "next_sentence_labels")
    optional_features = (_SOURCE,)
    default_epochs = None

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.masked_lm = MaskedLM(spec.encoder)
        self._paired = spec.objective != "mlm"
        if self._paired:
            self.pooler = Pooler(spec.encoder)
            self.sentence_order = Classifier(spec.encoder, 2, dropout_rate=0)

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        words = tf.convert_to_tensor(self.encoder.embeddings.words.embeddings)
        logits = {"pieces": self.masked_lm(hidden, features["masked_lm_positions"], words)}
        if self._paired:
            logits["sentence"] = self.sentence_order(self.pooler(_openings(hidden, features)))
        return logits

    def trimmed_to_train(self, features: Features, bucket: int | None) -> Features:
        """Short examples leave most slots for predictions empty, and each costs a softmax."""
        if bucket is None:
            return features
        used = tf.reduce_max(tf.reduce_sum(tf.cast(features[_SLOTS[-1]] > 0, tf.int32), axis=1))
        step = -(-features[_SLOTS[0]].shape[1] * bucket // self.spec.max_seq_length)
        count = tf.maximum(1, (used + step - 1) // step) * step
        return {**self.trimmed(features, bucket), **{n: features[n][:, :count] for n in _SLOTS}}

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        losses = _losses(logits["pieces"], features["masked_lm_ids"])
        sums = {"masked_lm_loss": tf.reduce_sum(losses * features["masked_lm_weights"])}
        if self._paired:
            losses = _losses(logits["sentence"], features["next_sentence_labels"])
            sums["sentence_loss"] = tf.reduce_sum(losses * _sentence_weights(features))
        return sums

    def soft_loss(
        self, logits: Features, taught: Features, features: Features, temperature: float
    ) -> Tensor:
        own, theirs = logits["pieces"], taught["pieces"]
        shared = min(own.shape[1], theirs.shape[1])  # Either may have rows that no piece uses.
        losses = soft_cross_entropy(own[:, :shared], theirs[:, :shared], temperature)
        return tf.reduce_sum(losses * tf.reshape(features["masked_lm_weights"], (-1,)))

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        weights = {"masked_lm_loss": tf.reduce_sum(features["masked_lm_weights"])}
        if self._paired:
            weights["sentence_loss"] = tf.reduce_sum(_sentence_weights(features))
        return weights

    def outputs(self, features: Features) -> dict[str, Tensor]:
        logits, positions = self.all_logits(features, None), features["masked_lm_positions"]
        outputs = {
            **{
                name: features[name] for name in (*self.other_features, _SOURCE) if name in features
            },
            "losses": _losses(logits["pieces"], features["masked_lm_ids"]),
            "guesses": tf.reshape(tf.argmax(logits["pieces"], 1, tf.int32), tf.shape(positions)),
            "shown": tf.gather(features["input_ids"], positions, batch_dims=1),
        }
        if self._paired:
            outputs["sentence_weights"] = weights = _sentence_weights(features)
            outputs["sentence_logits"] = tf.reshape(logits["sentence"], (-1, weights.shape[1], 2))
        return outputs

    def raw_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns the likeliest pieces at each position, and their `chances`."""
        hidden, positions = self.encode(features, None), features["masked_lm_positions"]
        words = tf.convert_to_tensor(self.encoder.embeddings.words.embeddings)
        shares = tf.nn.softmax(self.masked_lm(hidden, positions, words))
        chances, guesses = (
            tf.reshape(best, (-1, positions.shape[1], _GUESSES))
            for best in tf.math.top_k(shares, _GUESSES)
        )
        found = {"guesses": guesses, "chances": chances, "masked_lm_positions": positions}
        return found | {"embedding": _mean_over_tokens(hidden, features["input_mask"])}

    def exported(self, features: Features) -> dict[str, Tensor]:
        hidden = self.encode(features, None)
        embedding = _mean_over_tokens(hidden, features["input_mask"])
        return {"embedding": embedding, "token_embeddings": hidden}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        """`mask_loss` counts only where the input is [MASK].

        `mask_unigram_entropy` is the least that it could be for a model that ignores context.
        Each named source has scores of its own, such as `loss/hi`.
        """
        names = dataset.manifest.get("sources", [UNNAMED])
        whole, by_source = _Means(), collections.defaultdict[int, _Means](_Means)
        targets = np.zeros(self.spec.encoder.vocab_size)
        for batch in batches:
            hidden = (batch["masked_lm_weights"] > 0) & (
                batch["shown"] == dataset.tokenizer.mask_id
            )
            np.add.at(targets, batch["masked_lm_ids"][hidden], 1)
            whole.add([*self._terms(batch), ("mask_loss", batch["losses"][hidden])])
            for source in np.unique(batch[_SOURCE]).tolist() if names != [UNNAMED] else ():
                own = batch[_SOURCE] == source
                by_source[source].add(self._terms({key: rows[own] for key, rows in batch.items()}))
        shares = targets[targets > 0] / max(1, targets.sum())
        scores = whole.scores() | {"mask_unigram_entropy": float(-shares @ np.log(shares))}
        for source, means in sorted(by_source.items()):
            scores |= {f"{key}/{names[source]}": value for key, value in means.scores().items()}
        return scores

    def _terms(self, batch: Outputs) -> Iterator[tuple[str, metrics.Values]]:
        used = batch["masked_lm_weights"] > 0
        yield "masked_lm_loss", batch["losses"][used]
        yield "masked_lm_accuracy", (batch["guesses"] == batch["masked_lm_ids"])[used]
        if self._paired:
            real = batch["sentence_weights"] > 0
            logs = log_softmax(batch["sentence_logits"][real])
            labels = batch["next_sentence_labels"][real][:, None]
            yield "sentence_loss", -np.take_along_axis(logs, labels, axis=1)
            yield "sentence_accuracy", logs.argmax(axis=1) == labels[:, 0]

    def predictions(self, outputs: Outputs, tokenizer: Tokenizer) -> Iterator[dict[str, Any]]:
        def piece(token: int) -> str | None:
            return tokenizer.pieces[token] if token < tokenizer.vocab_size else None

        for row, weights in enumerate(outputs["masked_lm_weights"]):
            names = ("masked_lm_positions", "guesses", "masked_lm_ids")
            slots = zip(*(outputs[name][row, weights > 0].tolist() for name in names), strict=True)
            masked = [{"position": p, "piece": piece(g), "true": piece(t)} for p, g, t in slots]
            yield {"masked": masked, **self._sentence_predictions(outputs, row)}

    def _sentence_predictions(self, outputs: Outputs, row: int) -> dict[str, Any]:
        """A packed sequence has a list of them."""
        if not (names := SENTENCE_LABELS.get(self.spec.objective or "")):
            return {}
        real = outputs["sentence_weights"][row] > 0
        found = [labelled(logits, names) for logits in outputs["sentence_logits"][row, real]]
        return found[0] if len(real) == 1 else {"examples": found}

    def goal(self, dataset: Dataset) -> Goal:
        return Goal("loss", higher=False)

    def remarks_on_plan(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
        train = dataset.manifest["splits"]["train"]
        epochs = updates * batch_size / train["examples"]
        tokens, passes = epochs * train["stats"]["tokens"], train["stats"].get("passes")
        share = tokens / (_ALBERT_UPDATES * _ALBERT_BATCH * _ALBERT_LENGTH)
        yield (
            f"The model will see {tokens:,.0f} tokens, in {epochs * passes:,.2f} passes over the "
            f"text ({epochs:,.2f} epochs x {passes:g} in the dataset)."
            if passes
            else f"The model will see {tokens:,.0f} tokens, in {epochs:,.2f} epochs."
        )
        shown = f"{float(f'{share:.2g}') * 100:g}%" if share >= 1e-6 else "under 0.0001%"
        yield (
            f"ALBERT made {_ALBERT_UPDATES:,} updates of {_ALBERT_BATCH:,} examples at length "
            f"{_ALBERT_LENGTH}. This run has {shown} as many tokens."
        )
