"""This task's heads in the checkpoints of Google's scripts and of `transformers`."""

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

from shardmill.models.checkpoints.checkpoint import CLASS_BIAS, Checkpoint
from shardmill.models.spec import ModelSpec
from shardmill.tasks.pretraining.checkpoints import PretrainingHeads
from shardmill.tasks.tables.cell_selection import (
    CELL_SELECTION,
    NO_AGGREGATION,
    WEAK,
    CellSelectionConfig,
    cell_selection_of,
)
from shardmill.tasks.tables.config import SQA, SUPERVISED, TABFACT, WIKISQL, WTQ, TablesConfig
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS
from shardmill.tasks.tables.tapas import TapasConfig

_CLASSES = {"table_qa": "ForQuestionAnswering", "table_entailment": "ForSequenceClassification"}


class TableHeads(PretrainingHeads):
    def recognize(self, checkpoint: Checkpoint, config: Mapping[str, Any]) -> ModelSpec | None:
        """Returns the spec of a TAPAS checkpoint, or None for any other.

        Hugging Face's config has the settings. Google's does not, so the dataset is inferred from
        the heads.
        """
        if not isinstance(checkpoint.spec.encoder, TapasConfig):
            return None
        spec_of = functools.partial(checkpoint.with_task, length=TablesConfig.max_seq_length)
        if checkpoint.own_name(CLASS_BIAS):
            return spec_of("table_entailment", objective=TABFACT, labels=LABELS)
        if not checkpoint.own_name("cells.bias"):
            return spec_of("table_pretraining", objective="mlm")
        name = SQA
        if checkpoint.own_name("aggregation.dense.bias"):
            name = WTQ if checkpoint.own_name("columns.bias") else WIKISQL
        selection = dataclasses.asdict(CELL_SELECTION[name])
        if config.get("model_type") == "tapas":
            if name != SQA and not config.get("use_answer_as_supervision"):
                name = SUPERVISED
            stated = {**config, "aggregation": CELL_SELECTION[name].aggregation}
            selection = dataclasses.asdict(CellSelectionConfig.from_config(stated))
        return spec_of("table_qa", objective=name).with_params(selection=selection)

    def hugging_face_head(self, spec: ModelSpec, weights: Collection[str]) -> str:
        return _CLASSES.get(spec.task) or super().hugging_face_head(spec, weights)

    def hugging_face_config(self, spec: ModelSpec) -> dict[str, Any]:
        if not (selection := cell_selection_of(spec)):
            return super().hugging_face_config(spec)
        config = dataclasses.asdict(selection)
        aggregation = config.pop("aggregation")
        if aggregation != NO_AGGREGATION:
            config["aggregation_labels"] = dict(enumerate(AGGREGATIONS))
            config["no_aggregation_label_index"] = 0
            config["num_aggregation_labels"] = len(AGGREGATIONS)
        return config | {"use_answer_as_supervision": aggregation == WEAK}
