"""Micro and macro F1, and the thresholds that give the best of them."""

from collections.abc import Sequence

import numpy as np

from shardmill.evaluation.metrics import Values, precision_recall_f1, ratio
from shardmill.evaluation.scores import Scores, baselines, by_class, with_intervals

DEFAULT_THRESHOLD = 0.5
_FEW_EXAMPLES = 10


def multi_label_scores(true: Values, guessed: Values, labels: Sequence[str]) -> Scores:
    """Takes a row of booleans for each example. `macro_f1` is the mean over all labels."""
    marks = np.stack([true & guessed, guessed, true], axis=1).astype(np.float32)
    exact = (true == guessed).all(axis=1)

    def metrics_of(counts: Values) -> Scores:
        sums = np.tensordot(counts.astype(np.float32), marks, 1).astype(np.float64)
        micro = precision_recall_f1(*sums.sum(axis=1))
        return {
            "micro_f1": micro["f1"],
            "macro_f1": precision_recall_f1(*sums)["f1"].mean(),
            "micro_precision": micro["precision"],
            "micro_recall": micro["recall"],
            "accuracy": counts @ exact / counts.sum(),
        }

    # The best constant answer gives the commonest labels for micro F1, and all for macro F1.
    trues, count = np.sort(true.sum(axis=0))[::-1], len(true)
    micro = 2 * np.cumsum(trues) / (count * np.arange(1, len(trues) + 1) + trues.sum())
    return (
        with_intervals(metrics_of, np.ones(count, np.int64))
        | baselines(micro_f1=micro.max(), macro_f1=(2 * trues / (count + trues)).mean())
        | by_class(labels, *marks.sum(axis=0, dtype=np.float64))
    )


def tuned_thresholds(true: Values, probabilities: Values) -> list[float]:
    """Returns each label's best threshold. Rare labels share the one that is best for all."""
    shared = _best_threshold(true.ravel(), probabilities.ravel())
    return [
        _best_threshold(own, chances) if own.sum() >= _FEW_EXAMPLES else shared
        for own, chances in zip(true.T, probabilities.T, strict=True)
    ]


def _best_threshold(true: Values, probabilities: Values) -> float:
    """It lies halfway between two of the probabilities, so that rounding changes no label."""
    if not true.any():
        return DEFAULT_THRESHOLD
    values, places = np.unique(probabilities, return_inverse=True)
    hits, guesses = (np.cumsum(np.bincount(places, own)[::-1])[::-1] for own in (true, None))
    best = int(ratio(2 * hits, guesses + true.sum()).argmax())
    return float(values[best] + (values[best - 1] if best else 0)) / 2
