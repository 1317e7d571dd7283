"""Metrics for labels and scores. One that is undefined, as for constant predictions, is 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]


def class_metrics(true: Values, guessed: Values, classes: int) -> dict[str, float]:
    """`f1` is that of label 1 if there are two, and else the mean over the labels that occur."""
    size = max(classes, int(guessed.max()) + 1)
    trues, guesses, hits = (
        np.bincount(ids, minlength=size).astype(np.float64)
        for ids in (true, guessed, true[true == guessed])
    )
    f1 = 2 * hits / np.maximum(trues + guesses, 1)
    count = float(len(true))
    spread = np.sqrt((count**2 - guesses @ guesses) * (count**2 - trues @ trues))
    return {
        "accuracy": float(hits.sum() / count),
        "f1": float(f1[1] if classes == 2 else f1[trues + guesses > 0].mean()),
        "matthews": float((hits.sum() * count - trues @ guesses) / spread) if spread else 0.0,
    }


def pearson(x: Values, y: Values) -> float:
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


def spearman(x: Values, y: Values) -> float:
    return pearson(_ranks(x), _ranks(y))


def _ranks(values: Values) -> Values:
    """Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])
