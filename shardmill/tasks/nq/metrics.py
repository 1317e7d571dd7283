"""The long-answer and short-answer metrics of Natural Questions, as fractions."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardmill.evaluation.metrics import Values, ratio
from shardmill.evaluation.scores import Scores, baselines, only_details, with_intervals

_AGREEING_ANNOTATORS = 2
_PRECISIONS = (0.5, 0.75, 0.9)


class AnswerScore(NamedTuple):
    score: float
    has_gold: bool
    answered: bool
    correct: bool


def score_question(
    prediction: Mapping[str, Any], annotations: Sequence[Mapping[str, Any]]
) -> tuple[AnswerScore, AnswerScore]:
    """Scores the long and the short answer. With only one annotator, no second has to agree."""

    def outcome(score: float, guess: Any, golds: list[list[Any]]) -> AnswerScore:
        has_gold = sum(map(bool, golds)) >= min(_AGREEING_ANNOTATORS, len(annotations))
        correct = has_gold and any(guess in accepted for accepted in golds)
        return AnswerScore(score, has_gold, bool(guess), correct)

    longs = [[_words([note["long_answer"]])] if note["long_answer"] else [] for note in annotations]
    shorts = [_short_forms(note["yes_no_answer"], note["short_answers"]) for note in annotations]
    short = _short_forms(prediction["yes_no_answer"], _pairs(prediction["short_answers"]))
    return (
        outcome(
            prediction["long_answer_score"], _words(_pairs([prediction["long_answer"]])), longs
        ),
        outcome(prediction["short_answers_score"], short[0] if short else None, shorts),
    )


def scores(outcomes: Sequence[tuple[AnswerScore, AnswerScore]]) -> dict[str, float]:
    """Returns the official scorer's metrics, plus `f1`, the mean of the two best F1s."""
    found = {
        f"{kind}-{name}": value
        for column, kind in enumerate(("long", "short"))
        for name, value in _at_thresholds([pair[column] for pair in outcomes]).items()
    }
    return {"f1": (found["long-best-threshold-f1"] + found["short-best-threshold-f1"]) / 2, **found}


def uncertainty(outcomes: Sequence[tuple[AnswerScore, AnswerScore]]) -> Scores:
    """Returns the interval of `f1`. Its baseline never gives an answer."""
    kinds = np.array(outcomes, np.float64).transpose(1, 2, 0)
    levels = [np.unique(-own[0], return_inverse=True)[1] for own in kinds]

    def f1_of(counts: Values) -> Scores:
        best = []
        for (_, gold, *marks), places in zip(kinds, levels, strict=True):
            answered, correct = (np.cumsum(np.bincount(places, own * counts)) for own in marks)
            best.append(ratio(2 * correct, answered + gold @ counts).max())
        return {"f1": np.mean(best)}

    return only_details(with_intervals(f1_of, np.ones(len(outcomes), np.int64))) | baselines(f1=0)


class _Point(NamedTuple):
    threshold: float = 0.0
    precision: float = 0.0
    recall: float = 0.0

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def _at_thresholds(outcomes: Sequence[AnswerScore]) -> dict[str, float]:
    """Returns the metrics at the best score thresholds. In a tie, the highest threshold wins."""
    curve = list(_curve(outcomes))
    best = max([_Point(), *curve], key=lambda point: point.f1)
    found = {
        "best-threshold-f1": best.f1,
        "best-threshold-precision": best.precision,
        "best-threshold-recall": best.recall,
        "best-threshold": best.threshold,
    }
    for least in _PRECISIONS:
        precise = (point for point in curve if point.precision >= least)
        widest = max([_Point(), *precise], key=lambda point: point.recall)
        found[f"recall-at-precision>={least}"] = widest.recall
        found[f"precision-at-precision>={least}"] = widest.precision
    return found


def _curve(outcomes: Sequence[AnswerScore]) -> Iterator[_Point]:
    gold, answered, correct = sum(outcome.has_gold for outcome in outcomes), 0, 0
    for score, tied in itertools.groupby(sorted(outcomes, reverse=True), lambda one: one.score):
        for outcome in tied:
            answered, correct = answered + outcome.answered, correct + outcome.correct
        yield _Point(score, correct / max(1, answered), correct / max(1, gold))


def _short_forms(yes_no: str, spans: Iterable[Sequence[int]]) -> list[Any]:
    return [form for form in (yes_no != "NONE" and yes_no, _words(spans)) if form]


def _pairs(spans: Iterable[Mapping[str, int]]) -> Iterator[tuple[int, int]]:
    return ((span["start_token"], span["end_token"]) for span in spans)


def _words(spans: Iterable[Sequence[int]]) -> set[tuple[int, int]]:
    return {(start, end) for start, end in spans if start >= 0}
