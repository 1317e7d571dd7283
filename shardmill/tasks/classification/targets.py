"""Turns the cells of a label column into what the records hold: a class or a score."""

import abc
import collections
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.errors import ShardmillError, quoted, quoted_list
from shardmill.features import labels as labelling
from shardmill.features.labels import MAX_LABEL_CHARS, MAX_LABELS, LabelRules, is_placeholder
from shardmill.features.schema import Schema
from shardmill.jit import Bools
from shardmill.readers.tabular.columns import LABEL
from shardmill.readers.tabular.rows import Rows
from shardmill.tasks.classification import row_checks
from shardmill.tasks.classification.examples import classification_schema
from shardmill.tasks.classification.row_store import RowLabels
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.string_table import distinct

HIDDEN_LABEL = "-1"  # What Hugging Face's exports put in test splits.
DecimalMarks = dict[str, tuple[int, str]]
"""The line and the cell in which each decimal mark is first seen."""
FileLabels = Iterable[tuple[str, RowLabels]]
"""Each chunk's labels, with the name of its file."""


@dataclasses.dataclass(frozen=True)
class Targets(abc.ABC):
    """Workers `read` each chunk's labels. Once all are read, `settled` fixes their ids."""

    rules: LabelRules
    labels: tuple[str, ...] = ()

    @abc.abstractmethod
    def read(self, rows: Rows) -> tuple[Rows, RowLabels, DecimalMarks]:
        """Returns the rows whose labels can be read, and those labels."""

    def strata(self, rows: Rows) -> list[str] | None:
        """Returns what a held-out split must have its share of."""
        return None

    def settled(self, train: FileLabels) -> Self:
        return self

    @abc.abstractmethod
    def is_hidden(self, value: Any) -> bool:
        """Says whether a test split's value stands for no label."""

    @abc.abstractmethod
    def of(self, values: Sequence[Any]) -> tuple[NDArray[Any], Bools]:
        """Returns the target of each distinct value, and whether it has one."""

    def blank(self, count: int) -> NDArray[Any]:
        """Returns the targets of a split without labels."""
        return np.zeros(count, np.int64)

    def why_unusable(self, value: Any) -> tuple[str, str]:
        if is_placeholder(value):
            return "missing_label", f"its label is {quoted(value) if value else 'empty or NaN'}"
        return "unknown_label", f"its label {quoted(value)} is not among {quoted_list(self.labels)}"

    def columns(self, targets: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"label_ids": targets}

    def schema(self, length: int) -> Schema:
        return classification_schema(length, self.rules.regression)

    @abc.abstractmethod
    def header(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def stats(self, chunks: Iterable[NDArray[Any]]) -> dict[str, Any]:
        """Takes the targets of each of a split's chunks."""

    def warnings(self, stats: Mapping[str, Any]) -> Iterator[str]:
        """Takes the statistics of the training split."""
        return iter(())

    def id_of(self, label: str) -> int:
        """Returns -1 for a label that is not among the `labels`."""
        exact, by_key = self._ids
        return exact.get(label, by_key.get(self.rules.key_of(label), -1))

    @functools.cached_property
    def _ids(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {label: number for number, label in enumerate(self.labels)}
        return exact, {self.rules.key_of(label): number for label, number in exact.items()}


class ClassTargets(Targets):
    def read(self, rows: Rows) -> tuple[Rows, RowLabels, DecimalMarks]:
        rows = _with_short_labels(rows)
        cells, codes = distinct(rows.columns[LABEL])
        return rows, RowLabels(list(map(self.rules.name_of, cells)), codes.astype(np.int64)), {}

    def strata(self, rows: Rows) -> list[str]:
        cells, codes = distinct(rows.columns[LABEL])
        keys = [self.rules.key_of(self.rules.name_of(cell)) for cell in cells]
        return [keys[code] for code in codes.tolist()]

    def settled(self, train: FileLabels) -> Self:
        if self.rules.given:
            return dataclasses.replace(self, labels=self.rules.given)
        counts = collections.Counter[str]()
        for file, labels in train:
            for label, count in labels.counts():
                counts.update({label: count} if label else {})
            if len(counts) > MAX_LABELS:
                raise ShardmillError(
                    f"{file} has over {MAX_LABELS:,} different labels, such as "
                    f"{quoted_list(labelling.in_order(counts), 3)}. Pass --regression if they are "
                    "scores, or another --label_column."
                )
        found = labelling.commonest_spellings(counts, self.rules.key_of)
        others = [label for label in found if not is_placeholder(label)]
        # Among numbers, "NA" is a missing value. Among words, it may be North America.
        found = others if others and all(map(labelling.is_number, others)) else found
        return dataclasses.replace(self, labels=labelling.in_order(found))

    def is_hidden(self, value: Any) -> bool:
        return self.id_of(value) < 0 and (value == HIDDEN_LABEL or is_placeholder(value))

    def of(self, values: Sequence[Any]) -> tuple[NDArray[Any], Bools]:
        return (ids := np.fromiter(map(self.id_of, values), np.int64)), ids >= 0

    def header(self) -> dict[str, Any]:
        own = {"num_labels": len(self.labels), "label_type": "int", "labels": list(self.labels)}
        return {"task": "classification", **own}

    def stats(self, chunks: Iterable[NDArray[Any]]) -> dict[str, Any]:
        size = len(self.labels)
        counts = sum((np.bincount(ids, minlength=size) for ids in chunks), np.zeros(size, np.int64))
        return {"label_counts": dict(zip(self.labels, counts.tolist(), strict=True))}

    def warnings(self, stats: Mapping[str, Any]) -> Iterator[str]:
        return row_checks.label_warnings(stats["label_counts"], bool(self.rules.given))


class ScoreTargets(Targets):
    def read(self, rows: Rows) -> tuple[Rows, RowLabels, DecimalMarks]:
        rows, marks = _with_short_labels(rows), dict[str, tuple[int, str]]()
        cells, codes = distinct(rows.columns[LABEL])
        scores = [labelling.score_of(cell, self.rules.decimal_mark) for cell in cells]
        for code, (_, mark) in enumerate(scores):
            if mark and mark not in marks:
                marks[mark] = int(rows.lines[np.argmax(codes == code)]), cells[code].strip()
        values = ["" if math.isnan(score) else score for score, _ in scores]
        faults = [
            v == "" and not is_placeholder(c.strip()) for v, c in zip(values, cells, strict=True)
        ]
        bad = np.array(faults, np.bool_)[codes]
        rows = rows.without(
            bad, "bad_label", lambda row: f"{quoted(cells[codes[row]])} is not a finite number"
        )
        return rows, RowLabels(values, codes.astype(np.int64)).select(~bad), marks

    def is_hidden(self, value: Any) -> bool:
        return value in ("", float(HIDDEN_LABEL))

    def of(self, values: Sequence[Any]) -> tuple[NDArray[Any], Bools]:
        scores = np.array([math.nan if value == "" else value for value in values])
        return scores, ~np.isnan(scores)

    def header(self) -> dict[str, Any]:
        return {"task": "regression", "num_labels": 1, "label_type": "float", "labels": None}

    def stats(self, chunks: Iterable[NDArray[Any]]) -> dict[str, Any]:
        rows = [(one.min(), one.max(), math.fsum(one), len(one)) for one in chunks if len(one)]
        if not rows:
            return {}
        lows, highs, sums, counts = zip(*rows, strict=True)
        mean = float(f"{math.fsum(sums) / sum(counts):.9g}")
        return {"label_min": float(min(lows)), "label_max": float(max(highs)), "label_mean": mean}


def targets_for(rules: LabelRules) -> Targets:
    return (ScoreTargets if rules.regression else ClassTargets)(rules)


def _with_short_labels(rows: Rows) -> Rows:
    """Drops the rows with overlong labels. Rows without a label column get an empty one."""
    cells = rows.columns.get(LABEL) or Texts.of([""] * len(rows))
    long = cells.ends - cells.starts > MAX_LABEL_CHARS
    long[long] = [len(cell) > MAX_LABEL_CHARS for cell in cells.select(long).strings()]
    return dataclasses.replace(rows, columns=rows.columns | {LABEL: cells}).without(
        long, "bad_label", lambda row: f"{quoted(cells[row])} is over {MAX_LABEL_CHARS} characters"
    )
