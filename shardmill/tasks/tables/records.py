"""How the tools that look at a dataset read these records."""

import abc
import collections
import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from shardmill.dataset.parsing import Columns
from shardmill.features.decoding import (
    DecodedRecord,
    RecordValues,
    TokenDecoder,
    first_value,
    named_fact,
)
from shardmill.features.layout import BASE_FEATURES
from shardmill.features.schema import Schema
from shardmill.tasks.records import (
    BINARY,
    REFERENCE_LENGTH,
    REFERENCE_PREDICTIONS,
    Facts,
    FeatureForms,
    Limits,
    TaskRecords,
    has_integers,
    masked_lm_labels,
    or_ignored,
)
from shardmill.tasks.tables.config import SQA, SUPERVISED, TABFACT, WIKISQL, WTQ
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS, MAX_TYPE_ID
from shardmill.tasks.tables.features.layout import TYPE_FEATURES, TYPE_SIZES, table_schema
from shardmill.tasks.tables.features.pretraining import table_pretraining_schema
from shardmill.tasks.tables.features.questions import question_schema
from shardmill.tokenization.base import Tokenizer

_TITLES = {
    SQA: "SQA",
    WTQ: "WikiTableQuestions",
    WIKISQL: "WikiSQL",
    SUPERVISED: "Supervised WikiSQL",
    TABFACT: "TabFact",
}


class _TableRecords(TaskRecords):
    @classmethod
    def can_decode(cls, features: FeatureForms) -> bool:
        return has_integers(features, *BASE_FEATURES, "row_ids", "column_ids")

    @property
    def title(self) -> str:
        return _TITLES.get(self.header.get("task_name", ""), super().title)

    def value_limits(self) -> Limits:
        types = zip(TYPE_FEATURES, TYPE_SIZES, strict=True)
        return {
            **{name: (size, "its embedding") for name, size in types},
            **dict.fromkeys(("label_ids", "follows"), BINARY),
            "aggregation_function_id": (len(AGGREGATIONS), "the aggregations"),
        }

    def decode(self, values: RecordValues, tokenizer: Tokenizer) -> DecodedRecord:
        chosen = {n for n, label in enumerate(values.get("label_ids", ())) if label}
        decoder = TokenDecoder(values, tokenizer, chosen)
        used, cells = decoder.used_positions(), collections.defaultdict(list)
        grid = zip(values["row_ids"], values["column_ids"], strict=False)
        for place, cell in zip(range(max(used, default=0) + 1), grid, strict=False):
            if cell[1] > 0:
                cells[cell].append(place)
        segments = decoder.segments(self.segment_titles, set().union(*cells.values()))
        rows, columns = (
            sorted({cell[axis] for cell in cells})[: 2 * MAX_TYPE_ID] for axis in (0, 1)
        )
        table = [[decoder.passage(cells[row, column]) for column in columns] for row in rows]
        return DecodedRecord(len(used), dict(self.facts(values)), segments, table or None)

    def facts(self, values: RecordValues) -> Facts:
        if (name := first_value(values, "question_id")) is not None:
            yield "id", name.decode(errors="replace") if isinstance(name, bytes) else name

    def may_trim(self, feature: str) -> bool:
        return super().may_trim(feature) and feature != "question_id_ints"

    def transformers_inputs(self, batch: Columns) -> Columns:
        types = np.stack([batch[name] for name in ("segment_ids", *TYPE_FEATURES)], axis=2)
        labels = self._labels(batch) if self.labelled else {}
        return super().transformers_inputs(batch) | {"token_type_ids": types, **labels}

    @abc.abstractmethod
    def _labels(self, batch: Columns) -> Columns: ...


class TableQaRecords(_TableRecords):
    segment_titles = ("question",)

    @classmethod
    def reference(cls) -> Iterator[str | Schema]:
        yield from ("## Tables", shared := table_schema(REFERENCE_LENGTH))
        yield "Questions and statements also have these, the last only in dev and test:"
        yield question_schema(REFERENCE_LENGTH, training=False)[len(shared) :]
        yield "Pretraining records have these instead:"
        yield table_pretraining_schema(REFERENCE_LENGTH, REFERENCE_PREDICTIONS)[len(shared) :]

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return "row_ids" in features

    @property
    def label_feature(self) -> str | None:
        return "aggregation_function_id" if self.header.get("task_name") == SUPERVISED else None

    def facts(self, values: RecordValues) -> Facts:
        yield from super().facts(values)
        if not self.labelled:
            return
        if first_value(values, "aggregation_function_id"):
            yield from named_fact("aggregation", values, "aggregation_function_id", AGGREGATIONS)
        if isinstance(number := first_value(values, "answer"), float) and math.isfinite(number):
            yield "answer", float(f"{number:.7g}")

    def _labels(self, batch: Columns) -> Columns:
        labels = {"labels": batch["label_ids"]}
        if self.header["task_name"] == SUPERVISED:
            return labels | {"aggregation_labels": batch["aggregation_function_id"][:, 0]}
        if self.header["task_name"] == SQA:
            return labels
        numbers = {name: batch[name] for name in ("numeric_values", "numeric_values_scale")}
        return labels | numbers | {"float_answer": batch["answer"][:, 0]}


class TableEntailmentRecords(_TableRecords):
    manifest_keys: ClassVar = {"labels": list[str]}
    segment_titles = ("statement",)

    @property
    def label_feature(self) -> str:
        return "classification_class_index"

    def value_limits(self) -> Limits:
        return super().value_limits() | {self.label_feature: (len(LABELS), "the labels")}

    def facts(self, values: RecordValues) -> Facts:
        yield from super().facts(values)
        if self.labelled:
            yield from named_fact("label", values, self.label_feature, self.header.get("labels"))

    def _labels(self, batch: Columns) -> Columns:
        return {"labels": or_ignored(batch[self.label_feature], batch)}


class TablePretrainingRecords(_TableRecords):
    segment_titles = ("text",)

    @classmethod
    def recognizes(cls, features: FeatureForms) -> bool:
        return "row_ids" in features and "masked_lm_ids" in features

    def _labels(self, batch: Columns) -> Columns:
        return {"labels": masked_lm_labels(batch)}
