"""Micro and macro F1, and the thresholds that give the best of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from shardmill.evaluation.metrics import Values, precision_recall_f1, ratio
from shardmill.evaluation.scores import Scores, baselines, by_class, with_intervals

DEFAULT_THRESHOLD = 0.5
_FEW_EXAMPLES, _ROUNDS = 10, 6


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


def tuned_thresholds(true: Values, probabilities: Values, for_macro: bool = False) -> list[float]:
    """Returns the thresholds that give the best micro F1, or else the best F1 for each label.

    Rare labels share one threshold.
    """
    thresholds, counts = np.full(true.shape[1], DEFAULT_THRESHOLD), true.sum(axis=0)
    rare = np.flatnonzero(counts < _FEW_EXAMPLES)
    groups = [*np.flatnonzero(counts >= _FEW_EXAMPLES)[:, None], *[rare] * bool(counts[rare].any())]
    cuts = [_Cuts.of(true[:, own].ravel(), probabilities[:, own].ravel()) for own in groups]
    for group, own in zip(groups, cuts, strict=True):
        thresholds[group] = own.best_for_f1()
    for _ in range(0 if for_macro else _ROUNDS):  # Dinkelbach's method, for the best of a ratio.
        guessed = probabilities >= thresholds
        f1 = ratio(2 * (guessed & true).sum(), guessed.sum() + true.sum())
        for group, own in zip(groups, cuts, strict=True):
            thresholds[group] = own.thresholds[(2 * own.hits - f1 * own.guesses).argmax()]
    return list(thresholds.tolist())


class _Cuts(NamedTuple):
    """Each lies halfway between two probabilities, so that rounding changes no label."""

    thresholds: Values
    hits: Values
    guesses: Values

    @classmethod
    def of(cls, true: Values, probabilities: Values) -> Self:
        values, places = np.unique(probabilities, return_inverse=True)
        counts = (np.bincount(places, own, len(values) + 1) for own in (true, None))
        middles = (np.append(0, values) + np.append(values, 1)) / 2
        return cls(middles, *(np.cumsum(own[::-1])[::-1] for own in counts))

    def best_for_f1(self) -> float:
        return float(self.thresholds[ratio(2 * self.hits, self.guesses + self.hits[0]).argmax()])
