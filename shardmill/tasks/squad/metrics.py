"""Exact match and F1 in percent, by the rules of SQuAD's two official scorers."""

import collections
import dataclasses
import re
import string
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shardmill.evaluation.scores import Scores, baselines, means_with_intervals, only_details

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:an?|the)\b")


@dataclasses.dataclass(frozen=True)
class QuestionScore:
    """The exact match and F1 that a question gets for its best span, and for no answer."""

    answerable: bool
    has_text: bool
    null_odds: float
    answering: tuple[float, float]
    abstaining: tuple[float, float]


def score_question(
    text: str, null_odds: float, answers: Sequence[str], version_2: bool
) -> QuestionScore:
    guess, golds = _words(text), [_words(answer) for answer in answers]
    if version_2:  # In 2.0, an empty guess matches an empty answer. In 1.1, their F1 is 0.
        golds = list(filter(None, golds))
    golds = golds or [[]]
    exact = float(guess in golds)
    f1 = exact if version_2 and not guess else max(_overlap(guess, gold) for gold in golds)
    return QuestionScore(
        bool(answers), bool(text), null_odds, (exact, f1), (float(golds == [[]]),) * 2
    )


def scores_v1(question_scores: Sequence[QuestionScore]) -> dict[str, float]:
    exact, f1 = _percent(np.array([one.answering for one in question_scores]))
    return {"exact_match": exact, "f1": f1}


def scores_v2(
    question_scores: Sequence[QuestionScore], threshold: float | None
) -> dict[str, float]:
    """Returns SQuAD 2.0's metrics. Without a `threshold`, it uses the one with the best F1."""
    odds = np.array([one.null_odds for one in question_scores])
    answering = np.array([one.answering for one in question_scores])
    abstaining = np.array([one.abstaining for one in question_scores])
    answerable = np.array([one.answerable for one in question_scores])
    silent = np.array([not one.has_text for one in question_scores])
    best = {}
    for column, name in enumerate(("best_exact", "best_f1")):
        # Here the official scorer counts even "the" as an answer to an unanswerable question.
        strict = np.where(answerable, answering[:, column], silent)
        best[name], best[f"{name}_thresh"] = _best(odds, strict, 1.0 - answerable)
    if threshold is None:
        threshold = best["best_f1_thresh"]
    earned = np.where(odds[:, None] > threshold, abstaining, answering)
    scores = dict(zip(("exact_match", "f1"), _percent(earned), strict=True))
    for part, rows in (("HasAns", earned[answerable]), ("NoAns", earned[~answerable])):
        if len(rows):
            exact, f1 = _percent(rows)
            scores |= {f"{part}_exact": exact, f"{part}_f1": f1, f"{part}_total": len(rows)}
    return scores | best | {"null_score_diff_threshold": threshold}


def uncertainty(question_scores: Sequence[QuestionScore], threshold: float) -> Scores:
    """Returns the intervals of `exact_match` and `f1`. Their baseline never gives an answer."""
    own = [
        one.abstaining if one.null_odds > threshold else one.answering for one in question_scores
    ]
    exact, f1 = 100 * np.array(own).T
    silent = 100 * np.mean([not one.answerable for one in question_scores])
    found = means_with_intervals({"exact_match": exact, "f1": f1})
    return only_details(found) | baselines(exact_match=silent, f1=silent)


def _best(
    odds: NDArray[np.float64], answering: NDArray[np.float64], abstaining: NDArray[np.float64]
) -> tuple[float, float]:
    """Returns the best score that any threshold gives, and the lowest such threshold."""
    levels, places = np.unique(odds, return_inverse=True)
    gains = np.cumsum([0, *np.bincount(places, answering - abstaining)])
    answered = int(gains.round(9).argmax())
    # If abstaining on all is best, the official scorer reports 0, even where 0 would answer some.
    threshold = levels[answered - 1] if answered else 0 if levels[0] > 0 else levels[0] - 1
    return float(100 * (abstaining.sum() + gains[answered]) / len(odds)), float(threshold)


def _percent(rows: NDArray[np.float64]) -> list[float]:
    return [float(100 * total / len(rows)) for total in rows.sum(axis=0)]


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _overlap(guess: list[str], gold: list[str]) -> float:
    shared = (collections.Counter(guess) & collections.Counter(gold)).total()
    return 2 * shared / (len(guess) + len(gold)) if shared else 0.0
