"""Turns a table model's outputs into predictions, and scores them."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from shardmill.evaluation.scores import baselines, means_with_intervals
from shardmill.tasks.tables.config import SQA, SUPERVISED, TABFACT
from shardmill.tasks.tables.conversations import cells_of
from shardmill.tasks.tables.features.denotation import denotation, value_of, with_plain_numbers
from shardmill.tasks.tables.features.inputs import AGGREGATIONS, LABELS, NONE, Cell
from shardmill.tasks.tables.features.questions import Arrays
from shardmill.training.logits import label_and_probabilities

Entry = Mapping[str, Any]
"""A question's line in a sidecar."""


@dataclasses.dataclass(frozen=True)
class TablePrediction:
    cells: list[Cell]
    aggregation: int = NONE
    class_logits: Any = None
    loss: float = 0.0

    @property
    def label(self) -> int | None:
        return None if self.class_logits is None else int(self.class_logits.argmax())

    def texts(self, entry: Entry) -> list[str]:
        return [entry["rows"][row][column] for row, column in self.cells]

    def plain_texts(self, entry: Entry) -> list[str]:
        numbers = {(row, column): value for row, column, value in entry.get("numbers", ())}
        return with_plain_numbers(self.texts(entry), self.cells, numbers)


_BLIND = [TablePrediction([], class_logits=logits) for logits in np.eye(len(LABELS))]
"""The baselines select no cell, and give every statement the same label."""


def pair_with_outputs(
    entries: Iterable[Entry], batches: Iterable[Arrays]
) -> Iterator[tuple[Entry, TablePrediction | None]]:
    """Pairs questions with outputs by their order, until either runs out."""
    predictions = (
        _prediction(batch, row) for batch in batches for row in range(len(batch["losses"]))
    )
    for entry in entries:
        prediction = next(predictions, None) if entry["has_record"] else None
        if entry["has_record"] and not prediction:
            return
        yield entry, prediction
    collections.deque(predictions, 0)  # Drains the batches, so that their producer sees the end.


def _prediction(batch: Arrays, row: int) -> TablePrediction:
    return TablePrediction(
        cells_of(batch["cells"][row]) if "cells" in batch else [],
        int(batch["aggregation_logits"][row].argmax()) if "aggregation_logits" in batch else NONE,
        batch["class_logits"][row] if "class_logits" in batch else None,
        float(batch["losses"][row]),
    )


def prediction_fields(
    entry: Entry, prediction: TablePrediction | None
) -> Iterator[tuple[str, Any]]:
    """Yields the keys and values of a question's prediction."""
    if entry["rows_left_out"]:
        yield "rows_left_out", entry["rows_left_out"]
    if not prediction:
        yield "error", entry["fault"]
    elif prediction.class_logits is not None:
        yield from label_and_probabilities(prediction.class_logits, LABELS).items()
    else:
        texts = prediction.texts(entry)
        value = value_of(prediction.aggregation, prediction.plain_texts(entry))
        value = value if value is None or math.isfinite(value) else None
        yield "answer", ", ".join(texts) if value is None else f"{value:.10g}"
        yield from (("cells", texts), ("coordinates", prediction.cells))
        yield from (("aggregation", AGGREGATIONS[prediction.aggregation]), ("value", value))


def main_metric(task: str) -> str:
    return {SQA: "question_accuracy", TABFACT: "accuracy"}.get(task, "denotation_accuracy")


def score(
    predictions: Iterable[tuple[Entry, TablePrediction | None]], task: str
) -> dict[str, float]:
    """Returns the task's metrics. A question with no record or no usable answer counts as wrong.

    The loss is averaged over the questions whose whole answer is in their record. A loss that is
    not finite is always included.
    """
    right, losses = collections.defaultdict[str, list[bool]](list), list[float]()
    constant = collections.Counter[int]()
    sequences: list[bool] = []
    for entry, prediction in predictions:
        verdicts = _judge(entry, prediction, task)
        for name, verdict in verdicts.items():
            right[name].append(verdict)
        for label, blind in enumerate(_BLIND if prediction else ()):
            constant[label] += _judge(entry, blind, task)[main_metric(task)]
        if entry["opens"] or not sequences:
            sequences.append(True)
        sequences[-1] &= verdicts[main_metric(task)]
        in_view = entry["answer"] and not entry["fault"]
        if prediction and (in_view or not math.isfinite(prediction.loss)):
            losses.append(prediction.loss)
    scores = {main_metric(task): 0.0}
    if questions := len(right.get(main_metric(task), ())):
        scores = means_with_intervals({name: np.array(own) for name, own in right.items()})
        scores |= baselines(**{main_metric(task): max(constant.values(), default=0) / questions})
    if task == SQA:
        scores["sequence_accuracy"] = sum(sequences) / max(1, len(sequences))
    return {"loss": sum(losses) / max(1, len(losses)), **scores, "questions": questions}


def _judge(entry: Entry, prediction: TablePrediction | None, task: str) -> dict[str, bool]:
    names = [main_metric(task), *["cell_accuracy", "aggregation_accuracy"] * (task == SUPERVISED)]
    if not (prediction and (true := entry["answer"])):
        return dict.fromkeys(names, False)
    same_cells = set(prediction.cells) == set(map(tuple, true["cells"]))
    verdicts = {
        "accuracy": prediction.label == true["label"],
        "question_accuracy": same_cells,
        "cell_accuracy": same_cells,
        "aggregation_accuracy": prediction.aggregation == true["aggregation"],
        "denotation_accuracy": denotation(prediction.aggregation, prediction.plain_texts(entry))
        == true["denotation"],
    }
    return {name: verdicts[name] for name in names}
