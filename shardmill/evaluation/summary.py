"""Puts scores into words, and says when they show that a model has learnt nothing."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.errors import printable, quoted
from shardmill.evaluation.scores import BY_CLASS, is_lower_better

TextTable = list[list[str]]
_MAX_CLASSES = 30
_MAY_REPEAT = {"may_repeat": True}  # The program prints any other line only once.

_log = logging.getLogger(__name__)


def log_scores(scores: Mapping[str, Any], metric: str) -> None:
    for table in (metrics_table(scores), classes_table(scores)):
        log_table(table)
    if "positive_label" in scores:
        _log.info(
            f"f1, precision and recall are those of the class {quoted(scores['positive_label'])}. "
            "--positive_label chooses it."
        )
    for warning in warnings_about(scores, metric):
        _log.warning(warning, extra=_MAY_REPEAT)


def log_table(table: TextTable) -> None:
    for line in aligned(table):
        _log.info("%s", line, extra=_MAY_REPEAT)


def metrics_table(scores: Mapping[str, Any]) -> TextTable:
    """Returns a row for each metric that has an interval, or nothing if none has."""
    rows = [
        [
            name,
            f"{scores[name]:.4f}",
            f"{scores[f'ci_low/{name}']:.4f} to {scores[f'ci_high/{name}']:.4f}",
            f"{scores[f'baseline/{name}']:.4f}" if f"baseline/{name}" in scores else "",
        ]
        for name in scores
        if f"ci_low/{name}" in scores
    ]
    return [["", "score", "95% interval", "baseline"], *rows] if rows else []


def classes_table(scores: Mapping[str, Any]) -> TextTable:
    """Returns a row for each class or, if there are many, for the commonest."""
    labels = [key.removeprefix("support/") for key in scores if key.startswith("support/")]
    shown = set(sorted(labels, key=lambda label: -scores[f"support/{label}"])[:_MAX_CLASSES])
    rows = [
        [
            printable(label[:40]),
            *(f"{scores[f'{kind}/{label}']:.4f}" for kind in BY_CLASS[:-1]),
            f"{scores[f'support/{label}']:,}",
        ]
        for label in labels
        if label in shown
    ]
    return [["", *BY_CLASS], *rows] if rows else []


def warnings_about(scores: Mapping[str, Any], metric: str) -> Iterator[str]:
    supports = [value for key, value in scores.items() if key.startswith("support/")]
    if scores.get("classes_predicted") == 1 and sum(map(bool, supports)) > 1:
        yield (
            "The model predicts one class only. Train it for longer. If the classes are "
            "imbalanced, `shardmill train` takes --class_weights=balanced."
        )
    if (baseline := scores.get(f"baseline/{metric}")) is None or baseline == 1:
        return
    low, high = (scores.get(f"{end}/{metric}", scores[metric]) for end in ("ci_low", "ci_high"))
    if high >= baseline if is_lower_better(metric) else low <= baseline:
        yield (
            f"The model is no better than the trivial baseline, so it may have learnt nothing: its "
            f"{metric} is {scores[metric]:.4f} (95% interval {low:.4f} to {high:.4f}), and the "
            f"baseline gets {baseline:.4f} without reading the input. Check that the labels belong "
            "to their texts, and then train for longer or with another --learning_rate."
        )


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for title, *cells in table:
        yield "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
