"""The masked language model, with sentence order or next-sentence prediction beside it."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Iterator

import numpy as np
from keras import ops

from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.evaluation.metrics import Values
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.models.heads import Classifier, MaskedLM, Pooler
from shardmill.models.kernels import Tensor, kernels
from shardmill.models.layers import as_float, mean_over_tokens, take_per_example
from shardmill.models.losses import cross_entropy, soft_cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.pretraining.config import CAUSAL
from shardmill.training.logits import log_softmax
from shardmill.training.task_model import (
    MASKED_LM_LOGITS,
    BestMetric,
    DistillableModel,
    Features,
    Outputs,
)

_ALBERT_UPDATES, _ALBERT_BATCH, _ALBERT_LENGTH = 125_000, 4096, 512
_SOURCE, _GUESSES = "source_id", 5
_SLOTS = ("masked_lm_positions", "masked_lm_ids", "masked_lm_weights")

_log = logging.getLogger(__name__)


def _losses(logits: Tensor, targets: Tensor) -> Tensor:
    return ops.reshape(cross_entropy(ops.reshape(targets, (-1,)), logits), ops.shape(targets))


def _openings(hidden: Tensor, features: Features) -> Tensor:
    """Returns a sequence for each example, or each place for one, that starts with its [CLS]."""
    if EXAMPLE_LENGTHS not in features:
        return hidden
    lengths = features[EXAMPLE_LENGTHS]
    starts = (ops.cumsum(lengths, axis=1) - lengths) * ops.sign(lengths)
    return ops.reshape(take_per_example(hidden, starts), (-1, 1, hidden.shape[2]))


def _sentence_weights(features: Features) -> Tensor:
    present = features.get(EXAMPLE_LENGTHS, ops.ones_like(features["next_sentence_labels"]))
    return as_float(present > 0)


class _Means:
    def __init__(self) -> None:
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._counts: dict[str, int] = collections.defaultdict(int)

    def add(self, terms: Iterable[tuple[str, Values]]) -> None:
        for name, values in terms:
            self._sums[name] += float(values.sum(dtype=np.float64))
            self._counts[name] += len(values)

    def scores(self) -> dict[str, float]:
        means = {name: total / max(1, self._counts[name]) for name, total in self._sums.items()}
        return {"loss": means["masked_lm_loss"] + means.get("sentence_loss", 0), **means}


class PretrainingModel(DistillableModel):
    other_features = (*_SLOTS, "next_sentence_labels")
    optional_features = (_SOURCE,)
    carried_modules = ("pooler", "sentence_order")
    default_epochs = None
    is_pretraining = reads_text = can_distill = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.masked_lm = MaskedLM(spec.encoder)
        self._paired = spec.objective != "mlm"
        if self._paired:
            self.pooler = Pooler(spec.encoder)
            self.sentence_order = Classifier(spec.encoder, 2, dropout_rate=0)

    @classmethod
    def objective_for(cls, manifest: Manifest) -> str | None:
        if manifest.get("objective") == CAUSAL:
            raise ShardmillError(
                "The dataset is for a causal language model, and shardmill trains only encoders. "
                "Read it with open_dataset(...).torch_dataset(), or use `shardmill export_dataset`."
            )
        return super().objective_for(manifest)

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        if spec.objective == cls.objective_for(manifest):
            return spec
        _log.info(
            "The model's objective is %s and the dataset's %s, so only the masked words count.",
            *(spec.objective, manifest["objective"]),
        )
        return dataclasses.replace(spec, objective="mlm")

    @classmethod
    def student_spec(cls, spec: ModelSpec, uses_labels: bool) -> ModelSpec:
        return spec if uses_labels else dataclasses.replace(spec, objective="mlm")

    @classmethod
    def teacher_objective(cls, teacher: ModelSpec, student: ModelSpec) -> str:
        return "mlm"

    def comparison_metric(self, dataset: Dataset) -> str:
        return "masked_lm_accuracy"

    def logits(self, hidden: Tensor, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        words = ops.convert_to_tensor(self.encoder.embeddings.word_embeddings.embeddings)
        logits = {MASKED_LM_LOGITS: self.masked_lm(hidden, features["masked_lm_positions"], words)}
        if self._paired:
            logits["sentence"] = self.sentence_order(self.pooler(_openings(hidden, features)))
        return logits

    @property
    def trimmed_features(self) -> tuple[str, ...]:
        return (*self.token_features, *_SLOTS)

    def without_empty_targets(self, batch: Outputs) -> Outputs:
        """Short examples leave most slots for predictions empty, and each costs a softmax.

        The slots shrink in step with the tokens, so that this makes no further shapes to compile.
        """
        weights, length = batch["masked_lm_weights"], batch["input_ids"].shape[1]
        count = min(weights.shape[1], 1 + -(-weights.shape[1] * length // self.spec.max_seq_length))
        if weights[:, count:].any():
            return batch
        return {**batch, **{name: batch[name][:, :count] for name in _SLOTS}}

    def forward_flops(self, batch: Outputs) -> float:
        config, targets = self.spec.encoder, np.count_nonzero(batch["masked_lm_weights"])
        head = config.embedding_size * (config.hidden_size + config.vocab_size)
        return super().forward_flops(batch) + 2.0 * head * int(targets)

    def label_losses(self, logits: Features, features: Features) -> dict[str, Tensor]:
        losses = _losses(logits[MASKED_LM_LOGITS], features["masked_lm_ids"])
        sums = {"masked_lm_loss": ops.sum(losses * features["masked_lm_weights"])}
        if self._paired:
            losses = _losses(logits["sentence"], features["next_sentence_labels"])
            sums["sentence_loss"] = ops.sum(losses * _sentence_weights(features))
        return sums

    def soft_loss(
        self, logits: Features, teacher_logits: Features, features: Features, temperature: float
    ) -> Tensor:
        own, theirs = logits[MASKED_LM_LOGITS], teacher_logits[MASKED_LM_LOGITS]
        shared = min(own.shape[1], theirs.shape[1])  # Either may have rows that no piece uses.
        losses = soft_cross_entropy(own[:, :shared], theirs[:, :shared], temperature)
        return ops.sum(losses * ops.reshape(features["masked_lm_weights"], (-1,)))

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        weights = {"masked_lm_loss": ops.sum(features["masked_lm_weights"])}
        if self._paired:
            weights["sentence_loss"] = ops.sum(_sentence_weights(features))
        return weights

    def outputs(self, features: Features) -> dict[str, Tensor]:
        logits, positions = self.all_logits(features, None), features["masked_lm_positions"]
        outputs = {
            "losses": _losses(logits[MASKED_LM_LOGITS], features["masked_lm_ids"]),
            "guesses": ops.reshape(
                kernels().argmax(logits[MASKED_LM_LOGITS]), ops.shape(positions)
            ),
            "shown": take_per_example(features["input_ids"], positions),
        }
        if self._paired:
            outputs["sentence_weights"] = weights = _sentence_weights(features)
            outputs["sentence_logits"] = ops.reshape(logits["sentence"], (-1, weights.shape[1], 2))
        return outputs

    def raw_outputs(self, features: Features) -> dict[str, Tensor]:
        """Returns the likeliest pieces at each position, and their `chances`."""
        hidden, positions = self.encode(features, None), features["masked_lm_positions"]
        words = ops.convert_to_tensor(self.encoder.embeddings.word_embeddings.embeddings)
        shares = ops.softmax(self.masked_lm(hidden, positions, words))
        chances, guesses = (
            ops.reshape(best, (-1, ops.shape(positions)[1], _GUESSES))
            for best in ops.top_k(shares, _GUESSES)
        )
        found = {"guesses": guesses, "chances": chances}
        return found | {"embedding": mean_over_tokens(hidden, features["input_mask"])}

    def exported(self, features: Features) -> dict[str, Tensor]:
        hidden = self.encode(features, None)
        embedding = mean_over_tokens(hidden, features["input_mask"])
        return {"embedding": embedding, "token_embeddings": hidden}

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        """`mask_loss` counts only where the input is [MASK].

        `mask_unigram_entropy` is the least that it could be for a model that ignores context.
        Each named source has scores of its own, such as `loss/hi`.
        """
        names = dataset.manifest.get("sources", [DEFAULT_SOURCE])
        whole, by_source = _Means(), collections.defaultdict[int, _Means](_Means)
        targets = np.zeros(self.spec.encoder.vocab_size)
        for batch in batches:
            hidden = (batch["masked_lm_weights"] > 0) & (
                batch["shown"] == dataset.tokenizer.mask_id
            )
            np.add.at(targets, batch["masked_lm_ids"][hidden], 1)
            whole.add([*self._terms(batch), ("mask_loss", batch["losses"][hidden])])
            for source in np.unique(batch[_SOURCE]).tolist() if names != [DEFAULT_SOURCE] else ():
                own = batch[_SOURCE] == source
                by_source[source].add(self._terms({key: rows[own] for key, rows in batch.items()}))
        shares = targets[targets > 0] / max(1, targets.sum())
        scores = whole.scores() | {"mask_unigram_entropy": float(-shares @ np.log(shares))}
        for source, means in sorted(by_source.items()):
            scores |= {f"{key}/{names[source]}": value for key, value in means.scores().items()}
        return scores

    def _terms(self, batch: Outputs) -> Iterator[tuple[str, Values]]:
        used = batch["masked_lm_weights"] > 0
        yield "masked_lm_loss", batch["losses"][used]
        yield "masked_lm_accuracy", (batch["guesses"] == batch["masked_lm_ids"])[used]
        if self._paired:
            real = batch["sentence_weights"] > 0
            logs = log_softmax(batch["sentence_logits"][real])
            labels = batch["next_sentence_labels"][real][:, None]
            yield "sentence_loss", -np.take_along_axis(logs, labels, axis=1)
            yield "sentence_accuracy", logs.argmax(axis=1) == labels[:, 0]

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric("loss", higher=False)

    def describe_run(self, dataset: Dataset, updates: int, batch_size: int) -> Iterator[str]:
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
            f"For scale, ALBERT made {_ALBERT_UPDATES:,} updates of {_ALBERT_BATCH:,} examples at "
            f"length {_ALBERT_LENGTH}. This run has {shown} as many tokens."
        )
