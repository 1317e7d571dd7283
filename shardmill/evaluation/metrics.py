"""Metrics for labels and scores. One that is undefined, as for constant predictions, is 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


def ratio(part: Any, whole: Any) -> Values:
    return np.asarray(part / np.where(whole > 0, whole, 1))


def precision_recall_f1(hits: Any, guesses: Any, trues: Any) -> dict[str, Values]:
    return {
        "precision": ratio(hits, guesses),
        "recall": ratio(hits, trues),
        "f1": ratio(2 * hits, guesses + trues),
    }


def class_counts(true: Values, guessed: Values, size: int, weights: Values | None) -> list[Values]:
    """Returns, for each class, its right guesses, all its guesses, and its true examples."""
    weights = np.ones(len(true)) if weights is None else weights
    pairs = (true, weights * (true == guessed)), (guessed, weights), (true, weights)
    return [np.bincount(ids, own, size) for ids, own in pairs]


def class_metrics(
    true: Values, guessed: Values, classes: int, positive: int = 1, weights: Values | None = None
) -> dict[str, float]:
    """Precision, recall and `f1` are those of the `positive` class if there are two.

    Otherwise they are means over the classes that occur, as `macro_f1` always is.
    """
    hits, guesses, trues = class_counts(true, guessed, max(classes, guessed.max() + 1), weights)
    by_class, occurs = precision_recall_f1(hits, guesses, trues), trues + guesses > 0
    chosen = {
        n: own[positive] if classes == 2 else own[occurs].mean() for n, own in by_class.items()
    }
    count = trues.sum()
    spread = np.sqrt((count**2 - guesses @ guesses) * (count**2 - trues @ trues))
    found = {
        "accuracy": hits.sum() / count,
        "f1": chosen.pop("f1"),
        "matthews": ratio(hits.sum() * count - trues @ guesses, spread),
        "macro_f1": by_class["f1"][occurs].mean(),
    }
    return {name: float(value) for name, value in (found | chosen).items()}


def class_baselines(true: Values, classes: int, positive: int) -> dict[str, float]:
    """Returns the most that a model could expect without reading its input.

    It would give one answer to everything, or guess each class as often as that occurs.
    """
    answers = np.bincount(true).argmax(), positive
    constant = [class_metrics(true, np.full_like(true, one), classes, positive) for one in answers]
    best = {name: max(one[name] for one in constant) for name in ("accuracy", "f1", "macro_f1")}
    best["macro_f1"] = max(best["macro_f1"], 1 / len(np.unique(true)))
    return best | {"matthews": 0.0} | ({} if classes == 2 else {"f1": best["macro_f1"]})


def pearson(x: Values, y: Values, weights: Values | None = None) -> float:
    seen = slice(None) if weights is None else weights > 0
    if not (np.ptp(x[seen]) and np.ptp(y[seen])):
        return 0.0
    (xx, xy), (_, yy) = np.cov(x, y, aweights=weights)
    return float(xy / np.sqrt(xx * yy))


def spearman(x: Values, y: Values) -> float:
    return pearson(ranks(x), ranks(y))


def ranks(values: Values) -> Values:
    """Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])
