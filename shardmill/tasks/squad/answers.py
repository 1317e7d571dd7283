"""Turns a question's windows into its likeliest answers, and writes SQuAD's prediction files."""

import collections
import dataclasses
import json
import logging
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from shardmill.errors import quoted
from shardmill.training.spans import Entry, SpanSearch, Window, best_spans, null_score

FILES = ("predictions.json", "nbest_predictions.json", "null_odds.json")
# Rounding keeps the question that set the threshold on the same side of it on any device.
_ODDS_DIGITS = 4
_CERTAIN_ODDS = 1e6

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class SpanPrediction:
    """An answer `text` at `answer_start` in the context. The null answer is "" at -1."""

    text: str
    answer_start: int
    start_logit: float
    end_logit: float

    @property
    def score(self) -> float:
        return self.start_logit + self.end_logit


@dataclasses.dataclass(frozen=True)
class NBestAnswers:
    """A question's distinct answers, best first. High `null_odds` favour giving no answer."""

    id: str
    guesses: list[SpanPrediction]
    null: SpanPrediction
    null_odds: float

    @property
    def best_text(self) -> str:
        return self.guesses[0].text if self.guesses else ""


def best_answers(entry: Entry, windows: Sequence[Window], search: SpanSearch) -> NBestAnswers:
    spans = []
    for window in windows:
        # A lone word-start marker has no characters, and cannot end an answer.
        filled = window["token_ends"] > window["token_starts"]
        found = best_spans(window, window["is_max_context"] > 0, filled, search)
        spans += [(span, window) for span in found]
    spans.sort(key=lambda pair: -pair[0].score)

    guesses: dict[str, SpanPrediction] = {}
    for (_, first, last), window in spans:
        start = int(window["token_starts"][first])
        text = entry["context"][start : window["token_ends"][last]]
        logits = float(window["start_logits"][first]), float(window["end_logits"][last])
        guesses.setdefault(text, SpanPrediction(text, start, *logits))
        if len(guesses) == search.n_best_size:
            break
    surest = min(windows, key=null_score)
    null = SpanPrediction("", -1, float(surest["start_logits"][0]), float(surest["end_logits"][0]))
    odds = _CERTAIN_ODDS
    if spans:
        unanswerable_logit = min(float(window.get("unanswerable_logits", 0)) for window in windows)
        odds = round(null.score - spans[0][0].score + unanswerable_logit, _ODDS_DIGITS)
    return NBestAnswers(entry["id"], list(guesses.values()), null, odds)


def write(
    predictions: Iterable[NBestAnswers], threshold: float | None, streams: Sequence[BinaryIO]
) -> int:
    """Writes the contents of `FILES` to `streams`, and returns the number of questions.

    A question whose null odds are above `threshold` gets no answer. If `threshold` is None, every
    question is answered.
    """
    uses: collections.Counter[str] = collections.Counter()
    repeated, count = [], 0
    for stream in streams:
        stream.write(b"{")
    for count, n_best in enumerate(predictions, 1):
        name = n_best.id
        while name in uses:
            uses[n_best.id] += 1
            name = f"{n_best.id}#{uses[n_best.id]}"
        uses[name] = 1
        if name != n_best.id:
            repeated.append(name)
        values = (
            final_answer(n_best, threshold)["text"],
            _ranked(n_best, threshold),
            n_best.null_odds,
        )
        for stream, value in zip(streams, values, strict=True):
            pair = json.dumps({name: value}, ensure_ascii=False)[1:-1]
            stream.write(f"{',' * (count > 1)}\n  {pair}".encode(errors="backslashreplace"))
    for stream in streams:
        stream.write(b"\n}\n")
    if repeated:
        _log.warning(
            f"{len(repeated):,} questions have the id of an earlier one. Their answers are under "
            f"numbered ids, such as {quoted(repeated[0])}."
        )
    return count


def final_answer(n_best: NBestAnswers, threshold: float | None) -> dict[str, Any]:
    abstains = threshold is not None and n_best.null_odds > threshold
    text = "" if abstains else n_best.best_text
    return next(guess for guess in _ranked(n_best, threshold) if guess["text"] == text)


def _ranked(n_best: NBestAnswers, threshold: float | None) -> list[dict[str, Any]]:
    guesses = n_best.guesses
    if threshold is not None or not guesses:
        guesses = sorted([*guesses, n_best.null], key=lambda guess: -guess.score)
    weights = np.exp([guess.score - guesses[0].score for guess in guesses])
    shares = (weights / weights.sum()).tolist()
    return [vars(g) | {"probability": share} for g, share in zip(guesses, shares, strict=True)]
