"""TAPAS's tasks: answering from a table's cells, judging a statement, and pretraining."""

import abc
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import tensorflow as tf

from shardmill.config.inference import InferenceConfig, SplitInferenceConfig
from shardmill.dataset.reading import Dataset, Split
from shardmill.features.tables.inputs import AGGREGATIONS, LABELS
from shardmill.features.tables.layout import TYPE_FEATURES
from shardmill.training.answers import conversations, table_scores
from shardmill.training.model.heads import Classifier, Pooler
from shardmill.training.model.layers import Tensor, dropout, seed_for
from shardmill.training.model.selection import LABELLED, NO_AGGREGATION, WEAK, Selection
from shardmill.training.model.spec import ModelSpec
from shardmill.training.model.table_heads import Grid, TokenScores
from shardmill.training.tasks import table_losses as losses
from shardmill.training.tasks.base import Features, Goal, Outputs, Runner, Sample, Task
from shardmill.training.tasks.classification import exported_labels
from shardmill.training.tasks.pretraining import Pretraining

_ENCODED = (*Task.token_features, *TYPE_FEATURES)
_BY_CELL = "reset_position_index_per_cell"


class TablePretraining(Pretraining):
    encoded_features = token_features = _ENCODED
    own_flags = (_BY_CELL,)


class TableTask(Task):
    """Its questions are scored from the sidecars, which also have those without a record."""

    encoded_features = token_features = _ENCODED
    decoding_features = ("follows",)
    own_flags: ClassVar[tuple[str, ...]] = (_BY_CELL, "table_file")

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        each, _ = self.forward(features, seed)
        return {name: tf.reduce_sum(values) for name, values in each.items()}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return dict.fromkeys(self._loss_names(), tf.shape(features["input_mask"])[0])

    def outputs(self, features: Features) -> dict[str, Tensor]:
        each, outputs = self.forward(features, None)
        return {**outputs, "losses": tf.add_n(list(each.values()))}

    def sample(self, split: Split, most: int | None) -> Sample:
        """Takes the first conversations."""
        count = 0
        for entry in split.inputs() if most and most < split.examples else ():
            if most and count >= most and entry["opens"]:
                return Sample(count)
            count += entry["has_record"]
        return Sample(split.examples)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        replies = table_scores.replies_to(split.inputs(), batches)
        return table_scores.score(replies, dataset.manifest["task_name"])

    def goal(self, dataset: Dataset) -> Goal:
        return Goal(table_scores.main_metric(dataset.manifest["task_name"]))

    @abc.abstractmethod
    def forward(self, features: Features, seed: Tensor | None) -> tuple[Features, Features]:
        """Returns each loss and each output, with a row for each example."""

    @abc.abstractmethod
    def _loss_names(self) -> tuple[str, ...]: ...


class TableEntailment(TableTask):
    other_features = ("classification_class_index",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.pooler = Pooler(spec.encoder)
        self.classifier = Classifier(
            spec.encoder, len(LABELS), spec.encoder.classifier_dropout_prob
        )

    def forward(self, features: Features, seed: Tensor | None) -> tuple[Features, Features]:
        logits = self._logits(features, seed)
        labels = features["classification_class_index"][:, 0]
        return {"loss": losses.cross_entropy(labels, logits)}, {"class_logits": logits}

    def exported(self, features: Features) -> dict[str, Tensor]:
        return exported_labels(self._logits(features, None), LABELS)

    def _logits(self, features: Features, seed: Tensor | None) -> Tensor:
        pooled = self.pooler(self.encode(features, seed_for(seed, 0)))
        return self.classifier(pooled, seed=seed_for(seed, 1))

    def _loss_names(self) -> tuple[str, ...]:
        return ("loss",)


class TableQa(TableTask):
    token_features = (*_ENCODED, "label_ids", "numeric_values", "numeric_values_scale")
    other_features = ("answer", "aggregation_function_id")
    own_flags = (*TableTask.own_flags, "true_previous_answers")

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._settings = settings = spec.selection or Selection()
        self._told = False
        self.cells = TokenScores(spec.encoder)
        if settings.select_one_column:
            self.columns = TokenScores(spec.encoder)
        if settings.aggregation != NO_AGGREGATION:
            self.pooler = Pooler(spec.encoder)
            self.aggregation = Classifier(spec.encoder, len(AGGREGATIONS), dropout_rate=0)

    def random_weights(self) -> dict[str, Any]:
        zero = ("cells.", "columns.") * self._settings.init_cell_selection_weights_to_zero
        return {name: one for name, one in self.weights().items() if not name.startswith(zero)}

    def configure(self, config: InferenceConfig) -> None:
        self._told = isinstance(config, SplitInferenceConfig) and config.true_previous_answers

    def infer(self, runner: Runner) -> Iterator[Outputs]:
        return conversations.in_turns(runner.features(), runner.outputs_of, self._told)

    def exported(self, features: Features) -> dict[str, Tensor]:
        """The labels serve only the losses, which the graph then leaves out."""
        zeros = tf.zeros_like(features["input_ids"])
        ones, none = tf.ones_like(zeros, tf.float32), zeros[:, :1]
        labels = {"label_ids": zeros, "numeric_values": ones, "numeric_values_scale": ones}
        labels |= {"answer": ones[:, :1], "aggregation_function_id": none}
        return dict(self.forward({**features, **labels}, None)[1])

    def forward(self, features: Features, seed: Tensor | None) -> tuple[Features, Features]:
        settings, hidden = self._settings, self.encode(features, seed_for(seed, 0))
        grid = Grid(features["column_ids"], features["row_ids"], features["input_mask"])
        tokens = dropout(hidden, self.spec.encoder.hidden_dropout_prob, seed, 1)
        logits = self.cells(tokens) / settings.temperature
        labels = tf.cast(features["label_ids"], tf.float32)
        if settings.select_one_column:
            allow_none = settings.allow_empty_column_selection
            columns = losses.column_logits(self.columns(tokens), grid, allow_none)
            selection, logits = losses.within_one_column(logits, columns, labels, grid)
        else:
            selection = losses.token_by_token(logits, labels, grid, settings.positive_label_weight)
        chances = tf.sigmoid(logits) * tf.cast(features["row_ids"] > 0, tf.float32)
        each = {"selection_loss": selection}
        outputs = {"token_logits": logits, "chosen": grid.cell_means(chances) > 0.5}
        if settings.aggregation != NO_AGGREGATION:
            outputs["aggregation_logits"] = operators = self.aggregation(self.pooler(hidden))
        if settings.aggregation == LABELLED:
            true = features["aggregation_function_id"][:, 0]
            each["aggregation_loss"] = losses.cross_entropy(true, operators)
        elif settings.aggregation == WEAK:
            each = losses.weakly_supervised(
                selection,
                operators,
                chances / features["numeric_values_scale"],
                features["numeric_values"],
                features["answer"][:, 0],
                tf.reduce_max(labels, axis=1) > 0,
                settings,
            )
        return each, outputs

    def outputs(self, features: Features) -> dict[str, Tensor]:
        """Replicas may have cut their batches to different lengths."""
        outputs = super().outputs(features)
        chosen, longest = outputs["chosen"], self.spec.encoder.max_position_embeddings
        outputs["chosen"] = tf.pad(chosen, ((0, 0), (0, longest - tf.shape(chosen)[1])))
        del outputs["token_logits"]
        return outputs

    def _loss_names(self) -> tuple[str, ...]:
        count = {NO_AGGREGATION: 1, LABELLED: 2, WEAK: 3}[self._settings.aggregation]
        return ("selection_loss", "aggregation_loss", "answer_loss")[:count]
