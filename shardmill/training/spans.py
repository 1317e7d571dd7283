"""Gathers each question's windows, and finds the best spans in them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bools

Entry = Mapping[str, Any]
"""What a sidecar says about a question."""
Window = Mapping[str, NDArray[Any]]
"""The outputs and features of one example."""


@dataclasses.dataclass(frozen=True)
class SpanSearch:
    """Combines the best `n_best_size` starts and ends, into spans of up to `max_answer_length`."""

    n_best_size: int
    max_answer_length: int


class ScoredSpan(NamedTuple):
    score: float
    first: int
    last: int


def by_question(
    batches: Iterable[Mapping[str, NDArray[Any]]], entries: Iterable[Entry]
) -> Iterator[tuple[Entry, list[Window]]]:
    """Pairs questions with their windows by order alone, so that no two ids can collide."""
    questions, held = iter(entries), list[Window]()
    entry = next(questions, None)
    for batch in batches:
        for row in zip(*batch.values(), strict=True):
            held.append(dict(zip(batch, row, strict=True)))
            if entry and len(held) == entry["windows"]:
                yield entry, held
                entry, held = next(questions, None), []


def is_finite(windows: Iterable[Window]) -> bool:
    return all(np.isfinite(window["losses"]) for window in windows)


def best_spans(
    window: Window, may_start: Bools, may_end: Bools, search: SpanSearch
) -> list[ScoredSpan]:
    """Returns spans, the best first. If any token may both start and end one, there is one."""
    start_logits, end_logits = window["start_logits"], window["end_logits"]
    starts = _highest(start_logits, may_start, search.n_best_size)
    ends = _highest(end_logits, may_end, search.n_best_size)
    sizes = ends - starts[:, None] + 1
    rows, columns = np.nonzero((sizes > 0) & (sizes <= search.max_answer_length))
    firsts, lasts = starts[rows], ends[columns]
    if not len(firsts):
        firsts = lasts = _highest(start_logits + end_logits, may_start & may_end, 1)
    scores = start_logits[firsts].astype(np.float64) + end_logits[lasts]
    order = np.argsort(-scores, kind="stable")
    return list(map(ScoredSpan, *(column[order].tolist() for column in (scores, firsts, lasts))))


def null_score(window: Window) -> float:
    """The score of the span that is only [CLS], which stands for no answer here."""
    return float(window["start_logits"][0]) + float(window["end_logits"][0])


def _highest(logits: NDArray[Any], allowed: Bools, count: int) -> NDArray[Any]:
    places = np.flatnonzero(allowed)
    return places[np.argsort(-logits[places], kind="stable")[:count]]
