"""The keys of a dict of scores. It is flat, and a detail of `NAME` is under `KIND/NAME`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.evaluation.analysis import joined_analyses
from shardmill.evaluation.metrics import Values, precision_recall_f1

Scores = dict[str, Any]
ANALYSIS = "analysis"
"""The only nested value. It goes to a file of its own, for `report`."""
BY_CLASS = ("precision", "recall", "f1", "support")
_DETAILS = {*BY_CLASS, "threshold", "baseline", "ci_low", "ci_high", ANALYSIS}
_JOINED_BY: dict[str, Callable[[Any], Any]] = {ANALYSIS: joined_analyses, "classes_predicted": max}
_SPLIT = re.compile(r"(dev|test)_([a-z]{2}|(mis)?matched)")
_MIN_RESAMPLES, _MAX_RESAMPLES, _DRAWS = 100, 400, 20_000_000


def is_detail(key: str) -> bool:
    kind, _, name = key.partition("/")
    return key == ANALYSIS or bool(name and kind in _DETAILS and not _SPLIT.fullmatch(name))


def only_details(scores: Scores) -> Scores:
    return {key: value for key, value in scores.items() if is_detail(key)}


def is_lower_better(metric: str) -> bool:
    return bool(re.search("loss|perplexity", metric.partition("/")[0]))


def require_metric(metric: str, scores: Scores) -> None:
    if not isinstance(scores.get(metric), float):
        known = (k for k, value in scores.items() if isinstance(value, float) and not is_detail(k))
        raise ShardmillError(f"--metric is {metric!r}, but it must be one of {', '.join(known)}.")


def with_intervals(metrics_of: Callable[[Values], Mapping[str, Any]], counts: Values) -> Scores:
    """Returns the metrics with their 95% intervals, by a seeded percentile bootstrap.

    `counts` says how often each kind of example occurs, and `metrics_of` takes such counts.
    """
    rng, total = np.random.default_rng(0), int(counts.sum())
    resamples = np.clip(_DRAWS // len(counts), _MIN_RESAMPLES, _MAX_RESAMPLES)

    def resampled() -> Values:
        if total == len(counts):
            return np.bincount(rng.integers(total, size=total), minlength=total)
        return rng.multinomial(total, counts / total)

    scores = {name: float(value) for name, value in metrics_of(counts.astype(float)).items()}
    rows = [list(metrics_of(resampled().astype(float)).values()) for _ in range(resamples)]
    low, high = np.percentile(rows, [2.5, 97.5], axis=0)
    return scores | details("ci_low", scores, low) | details("ci_high", scores, high)


def means_with_intervals(values: Mapping[str, Values]) -> Scores:
    """Does that for metrics that are the means of a value for each example."""
    rows = np.array(list(values.values()), np.float64)

    def means(counts: Values) -> dict[str, Any]:
        return dict(zip(values, rows @ counts / counts.sum(), strict=True))

    return with_intervals(means, np.ones(rows.shape[1], np.int64))


def details(kind: str, names: Sequence[str] | Mapping[str, Any], values: Any) -> Scores:
    return dict(zip((f"{kind}/{n}" for n in names), np.asarray(values).tolist(), strict=True))


def baselines(**values: float) -> Scores:
    return details("baseline", values, list(map(float, values.values())))


def by_class(labels: Sequence[str], hits: Values, guesses: Values, trues: Values) -> Scores:
    columns = precision_recall_f1(hits, guesses, trues) | {"support": trues.astype(np.int64)}
    return {k: v for kind, own in columns.items() for k, v in details(kind, labels, own).items()}


def mean_over_splits(by_split: Mapping[str, Scores]) -> Scores:
    """Returns each score's mean, each count's sum, and `SCORE/SPLIT` for each split."""
    first, *others = by_split.values()
    if not others:
        return first
    joined: Scores = {}
    for key, value in first.items():
        own = [scores[key] for scores in by_split.values() if key in scores]
        if key in _JOINED_BY:
            joined[key] = _JOINED_BY[key](own)
        elif isinstance(value, int | float):
            joined[key] = sum(own) if isinstance(value, int) else float(np.mean(own))
        else:
            joined[key] = value
    for split, scores in by_split.items():
        plain = {k: v for k, v in scores.items() if "/" not in k and isinstance(v, int | float)}
        joined |= {f"{key}/{split}": value for key, value in plain.items()}
    return joined
