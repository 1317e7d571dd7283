"""TAPAS's tasks: answering from a table's cells, judging a statement, and pretraining."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from keras import ops

from shardmill.config.inference import InferenceConfig
from shardmill.config.settings import Config, Names
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.models.config import EncoderConfig
from shardmill.models.dropout import dropout, fold_in
from shardmill.models.heads import Classifier, Pooler, label_outputs
from shardmill.models.kernels import Tensor
from shardmill.models.layers import as_float
from shardmill.models.losses import cross_entropy
from shardmill.models.spec import ModelSpec
from shardmill.tasks.pretraining.model import PretrainingModel
from shardmill.tasks.tables import conversations, losses, metrics
from shardmill.tasks.tables.cell_selection import (
    CELL_SELECTION,
    LABELLED,
    NO_AGGREGATION,
    WEAK,
    CellSelectionConfig,
    cell_selection_of,
)
from shardmill.tasks.tables.config import (
    SQA,
    SUPERVISED,
    TABFACT,
    WIKISQL,
    WTQ,
    ConversationOptions,
    PositionOptions,
)
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS
from shardmill.tasks.tables.features.layout import TYPE_FEATURES
from shardmill.tasks.tables.heads import CellIndex, TokenScores
from shardmill.tasks.tables.tapas import TapasConfig
from shardmill.training.task_model import (
    BestMetric,
    EvalSubset,
    Features,
    OptimizerDefaults,
    Outputs,
    TaskModel,
)

_ENCODED = (*TaskModel.token_features, *TYPE_FEATURES)


# TAPAS's own settings for each dataset.
_OPTIMIZER_DEFAULTS = {
    SQA: OptimizerDefaults(1.25e-5, 0.01, 1.0),
    WTQ: OptimizerDefaults(1.93581e-5, 0.12896, 10.0),
    WIKISQL: OptimizerDefaults(6.17164e-5, 0.1424, 10.0),
    SUPERVISED: OptimizerDefaults(4.12331e-5, 0.168479, 10.0),
    TABFACT: OptimizerDefaults(2e-5, 0.05, 10.0),
}


class _TapasModel(TaskModel):
    """Adds the table embeddings to whichever encoder a run starts from."""

    encoded_features = token_features = _ENCODED

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        return super().spec_for(manifest, TapasConfig.of(encoder))

    @classmethod
    def with_options(cls, spec: ModelSpec, config: Config) -> ModelSpec:
        if (by_cell := PositionOptions.of(config).reset_position_index_per_cell) is None:
            return spec
        encoder = TapasConfig.of(spec.encoder, reset_position_index_per_cell=by_cell)
        return dataclasses.replace(spec, encoder=encoder)


class TablePretrainingModel(_TapasModel, PretrainingModel):
    can_distill = False


class TableModel(_TapasModel):
    """Its questions are scored from the sidecars, which also have those without a record."""

    decoding_features = ("follows",)

    @classmethod
    def objective_for(cls, manifest: Manifest) -> str:
        return str(manifest["task_name"])

    @classmethod
    def optimizer_defaults(cls, objective: str | None) -> OptimizerDefaults:
        return _OPTIMIZER_DEFAULTS.get(objective or "", OptimizerDefaults())

    @classmethod
    def prepare_settings(cls, spec: ModelSpec, files: Names) -> tuple[str, dict[str, Any]]:
        _, settings = super().prepare_settings(spec, files)
        return "prepare_tables", settings | {"task_name": spec.objective}

    @classmethod
    def for_dataset(cls, spec: ModelSpec, manifest: Manifest) -> ModelSpec:
        if spec.objective not in (None, manifest["task_name"]):
            raise ShardmillError(
                f"The model is for {spec.objective}, but the dataset is for "
                f"{manifest['task_name']}. Prepare it with --task_name={spec.objective}, or train "
                "the model on it first."
            )
        return spec

    def loss_sums(self, features: Features, seed: Tensor | None) -> dict[str, Tensor]:
        each, _ = self.forward(features, seed)
        return {name: ops.sum(values) for name, values in each.items()}

    def loss_weights(self, features: Features) -> dict[str, Tensor]:
        return dict.fromkeys(self._loss_names(), ops.shape(features["input_mask"])[0])

    def outputs(self, features: Features) -> dict[str, Tensor]:
        each, outputs = self.forward(features, None)
        return {**outputs, "losses": sum(each.values())}

    def sample(self, split: Split, most: int | None) -> EvalSubset:
        """Takes the first conversations."""
        count = 0
        for entry in split.inputs() if most and most < split.examples else ():
            if most and count >= most and entry["opens"]:
                return EvalSubset(count)
            count += entry["has_record"]
        return EvalSubset(split.examples)

    def score(self, batches: Iterable[Outputs], dataset: Dataset, split: Split) -> dict[str, float]:
        replies = metrics.pair_with_outputs(split.inputs(), batches)
        return metrics.score(replies, dataset.manifest["task_name"])

    def best_metric(self, dataset: Dataset) -> BestMetric:
        return BestMetric(metrics.main_metric(dataset.manifest["task_name"]))

    @abc.abstractmethod
    def forward(self, features: Features, seed: Tensor | None) -> tuple[Features, Features]:
        """Returns each loss and each output, with a row for each example."""

    @abc.abstractmethod
    def _loss_names(self) -> tuple[str, ...]: ...


class TableEntailmentModel(TableModel):
    chooses_one_label = True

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
        return {"loss": cross_entropy(labels, logits)}, {"class_logits": logits}

    def exported(self, features: Features) -> dict[str, Tensor]:
        return label_outputs(self._logits(features, None))

    def _logits(self, features: Features, seed: Tensor | None) -> Tensor:
        pooled = self.pooler(self.encode(features, fold_in(seed, 0)))
        return self.classifier(pooled, seed=fold_in(seed, 1))

    def _loss_names(self) -> tuple[str, ...]:
        return ("loss",)


class TableQaModel(TableModel):
    token_features = (*_ENCODED, "label_ids", "numeric_values", "numeric_values_scale")
    other_features = ("answer", "aggregation_function_id")
    token_outputs = ("chosen",)

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._settings = settings = cell_selection_of(spec) or CellSelectionConfig()
        self._told = False
        self.cells = TokenScores(spec.encoder)
        if settings.select_one_column:
            self.columns = TokenScores(spec.encoder)
        if settings.aggregation != NO_AGGREGATION:
            self.pooler = Pooler(spec.encoder)
            self.aggregation = Classifier(spec.encoder, len(AGGREGATIONS), dropout_rate=0)

    @classmethod
    def spec_for(cls, manifest: Manifest, encoder: EncoderConfig) -> ModelSpec:
        selection = dataclasses.asdict(CELL_SELECTION[manifest["task_name"]])
        return super().spec_for(manifest, encoder).with_params(selection=selection)

    def random_weights(self) -> dict[str, Any]:
        zero = ("cells.", "columns.") * self._settings.init_cell_selection_weights_to_zero
        return {name: one for name, one in self.weights().items() if not name.startswith(zero)}

    def configure(self, config: InferenceConfig) -> None:
        self._told = ConversationOptions.of(config).true_previous_answers

    def infer(
        self, batches: Iterator[Outputs], outputs_of: Callable[[Outputs], Outputs]
    ) -> Iterator[Outputs]:
        return conversations.predict_in_turns(batches, outputs_of, self._told)

    def exported(self, features: Features) -> dict[str, Tensor]:
        """The labels serve only the losses, which the graph then leaves out."""
        zeros = ops.zeros_like(features["input_ids"])
        ones, none = ops.ones_like(zeros, "float32"), zeros[:, :1]
        labels = {"label_ids": zeros, "numeric_values": ones, "numeric_values_scale": ones}
        labels |= {"answer": ones[:, :1], "aggregation_function_id": none}
        return dict(self.forward({**features, **labels}, None)[1])

    def forward(self, features: Features, seed: Tensor | None) -> tuple[Features, Features]:
        settings, hidden = self._settings, self.encode(features, fold_in(seed, 0))
        grid = CellIndex(features["column_ids"], features["row_ids"], features["input_mask"])
        tokens = dropout(hidden, self.spec.encoder.hidden_dropout_prob, seed, 1)
        logits = self.cells(tokens) / settings.temperature
        labels = as_float(features["label_ids"])
        if settings.select_one_column:
            allow_none = settings.allow_empty_column_selection
            columns = losses.column_logits(self.columns(tokens), grid, allow_none)
            selection, logits = losses.within_one_column(logits, columns, labels, grid)
        else:
            selection = losses.token_by_token(logits, labels, grid, settings.positive_label_weight)
        chances = ops.sigmoid(logits) * as_float(features["row_ids"] > 0)
        each = {"selection_loss": selection}
        outputs = {"token_logits": logits, "chosen": grid.cell_means(chances) > 0.5}
        if settings.aggregation != NO_AGGREGATION:
            outputs["aggregation_logits"] = operators = self.aggregation(self.pooler(hidden))
        if settings.aggregation == LABELLED:
            true = features["aggregation_function_id"][:, 0]
            each["aggregation_loss"] = cross_entropy(true, operators)
        elif settings.aggregation == WEAK:
            each = losses.weakly_supervised(
                selection,
                operators,
                chances / features["numeric_values_scale"],
                features["numeric_values"],
                features["answer"][:, 0],
                ops.max(labels, axis=1) > 0,
                settings,
            )
        return each, outputs

    def outputs(self, features: Features) -> dict[str, Tensor]:
        outputs = super().outputs(features)
        del outputs["token_logits"]
        return outputs

    def _loss_names(self) -> tuple[str, ...]:
        count = {NO_AGGREGATION: 1, LABELLED: 2, WEAK: 3}[self._settings.aggregation]
        return ("selection_loss", "aggregation_loss", "answer_loss")[:count]
