"""Turns a page's windows into a prediction, and writes the official prediction file."""

import dataclasses
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from shardmill.tasks.nq.examples import ANSWER_TYPES, Span, whole_number_of
from shardmill.training.spans import Entry, SpanSearch, Window, best_spans, null_score

FILES = ("predictions.json",)
_NO_SPAN = Span(-1, -1)
_NO_SCORE = -1e6
_SCORE_DIGITS = 4

_log = logging.getLogger(__name__)


def best_answer(entry: Entry, windows: Sequence[Window], search: SpanSearch) -> dict[str, Any]:
    """Returns a prediction in the official format, with scores for the scorer to threshold."""
    options = (option for window in windows for option in _options(entry, window, search))
    nothing = (_NO_SCORE, "UNKNOWN", None, 0, 0)
    score, kind, candidate, first, last = max(options, key=lambda one: one[0], default=nothing)
    long, shorts = _NO_SPAN, []
    if candidate:
        long = Span(*candidate["span"])
        if kind in ("SHORT", "UNKNOWN"):
            short, edges = Span(first, last + 1), candidate["bytes"]
            if edges:
                start, end = edges[first - long.start_token][0], edges[last - long.start_token][1]
                short = short._replace(start_byte=start, end_byte=end)
            shorts = [short._asdict()]
    number = whole_number_of(entry["id"])
    return {
        "example_id": entry["id"] if number is None else number,
        "long_answer": long._asdict(),
        "long_answer_score": round(score, _SCORE_DIGITS),
        "short_answers": shorts,
        "short_answers_score": round(score, _SCORE_DIGITS),
        "yes_no_answer": kind if kind in ("YES", "NO") else "NONE",
    }


def _options(
    entry: Entry, window: Window, search: SpanSearch
) -> Iterator[tuple[float, str, Any, int, int]]:
    """Yields a window's best span inside one candidate, as score, type, candidate and words."""
    words, kind = window["token_map"], ANSWER_TYPES[int(np.argmax(window["type_logits"]))]
    if kind in ("YES", "NO", "LONG"):  # These were trained with a whole candidate as the span.
        search = dataclasses.replace(search, max_answer_length=len(words))
    for searched in (search, dataclasses.replace(search, max_answer_length=1)):
        for score, *places in best_spans(window, words >= 0, words >= 0, searched):
            first, last = words[places].tolist()
            for candidate in entry["candidates"]:
                if candidate["span"][0] <= first <= last < candidate["span"][1]:
                    yield score - null_score(window), kind, candidate, first, last
                    return


def write(predictions: Iterable[dict[str, Any]], stream: BinaryIO) -> int:
    count, names = 0, set()
    stream.write(b'{"predictions": [')
    for count, prediction in enumerate(predictions, 1):
        stream.write(f"{',' * (count > 1)}\n  {json.dumps(prediction)}".encode())
        names.add(prediction["example_id"])
    stream.write(b"\n]}\n")
    if repeated := count - len(names):
        _log.warning(
            f"{repeated:,} pages have the id of an earlier one. Check for a file given twice."
        )
    return count
