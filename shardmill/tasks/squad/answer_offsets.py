"""Finds an answer in its context, and corrects a wrong offset where that is unambiguous."""

import re
import unicodedata
from typing import NamedTuple

from shardmill.errors import BadInput, quoted
from shardmill.features.offsets import recounted

_NEARBY = 3
_INSIDE_NUMBER = re.compile(r"\d[.,]\|\d|\d\|[.,]\d")
# Korean has spaces, but none before the particle that follows an answer.
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


class AnswerSpan(NamedTuple):
    """An answer's character range. `repair` names what had to be corrected, if anything."""

    start: int
    end: int
    repair: str = ""


def locate_answer(context: str, text: str, start: int | None) -> AnswerSpan:
    answer = text.strip()
    if not answer:
        raise BadInput("empty_answer", "its answer has no text")
    if start is not None and start >= 0:
        # Some tools count the spaces before an answer, and others only keep them.
        for at in (start + text.index(answer), start):
            if context.startswith(answer, at):
                return AnswerSpan(at, at + len(answer))
    loose = re.compile(r"\s+".join(map(re.escape, answer.split())), re.IGNORECASE)
    if start is not None and start >= 0 and (found := loose.match(context, start)):
        return AnswerSpan(*found.span(), "answer_case_or_spaces")
    matches = loose.finditer(context)
    if spans := [match.span() for match in matches if _is_whole(context, *match.span())]:
        return AnswerSpan(*_disambiguate(context, answer, spans, start), "answer_moved")
    raise BadInput("answer_not_found", f"its answer {quoted(answer)} is not in the context")


def _is_whole(context: str, start: int, end: int) -> bool:
    """Returns whether a match is whole words, unlike "an" in "Canada" or "500" in "1,500"."""

    def joins(edge: int) -> bool:
        around = context[max(0, edge - 2) : edge] + "|" + context[edge : edge + 2]
        inside = 0 < edge < len(context) and all(map(_is_in_word, context[edge - 1 : edge + 1]))
        return inside or bool(_INSIDE_NUMBER.search(around))

    return not (joins(start) or joins(end))


def _is_in_word(char: str) -> bool:
    spaced = not unicodedata.name(char, "").startswith(_WITHOUT_SPACES)
    return spaced and unicodedata.category(char)[0] in "LMN"


def _disambiguate(
    context: str, answer: str, spans: list[tuple[int, int]], start: int | None
) -> tuple[int, int]:
    if len(spans) == 1:
        return spans[0]
    if start is not None and start >= 0:
        places = recounted(context, start)
        likely = [
            span for span in spans if span[0] in places[:2] or abs(span[0] - start) <= _NEARBY
        ]
        likely = likely or [span for span in spans if span[0] in places]
        if len(likely) == 1:
            return likely[0]
    where = "it has no answer_start" if start is None else f"not at {start}"
    raise BadInput(
        "ambiguous_answer",
        f"its answer {quoted(answer)} is in the context {len(spans)} times, but {where}",
    )
