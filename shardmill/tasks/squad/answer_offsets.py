"""Finds an answer in its context, and corrects a wrong offset where that is unambiguous."""

import functools
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shardmill.errors import BadInput, quoted
from shardmill.features.offsets import is_whole_words, recounted
from shardmill.jit import Ints
from shardmill.tokenization.batches import offsets_from_lengths

_NEARBY = 3
_DOTTED_I = dict.fromkeys("ıİ", "i")


class AnswerSpan(NamedTuple):
    """An answer's character range. `repair` names what had to be corrected, if anything."""

    start: int
    end: int
    repair: str = ""


def locate_answer(context: str, text: str, start: int | None) -> AnswerSpan:
    answer = text.strip()
    if not answer:
        raise BadInput("empty_answer", "its answer has no text")
    start = None if start is None or start < 0 else start
    if start is not None:
        # Some tools count the spaces before an answer, and others only keep them.
        for at in (start + text.index(answer), start):
            if context.startswith(answer, at):
                return _on_whole_words(context, answer, at)
    (folded, offsets), wanted = _folded(context), _folded(answer)[0]
    if start is not None and start < len(context) and folded.startswith(wanted, offsets[start]):
        for span in _spans_of(offsets, [offsets[start]], len(wanted)):
            return AnswerSpan(*span, "answer_case_or_spaces")
    matches = _spans_of(offsets, list(_places_of(wanted, folded)), len(wanted))
    if spans := [span for span in matches if is_whole_words(context, *span)]:
        return AnswerSpan(*_disambiguate(context, answer, spans, start), "answer_moved")
    raise BadInput("answer_not_found", f"its answer {quoted(answer)} is not in the context")


def _on_whole_words(context: str, answer: str, at: int) -> AnswerSpan:
    """An offset in bytes or UTF-16 units may fit by chance, such as on the 5 of a later 15."""
    if not (context.isascii() or is_whole_words(context, at, at + len(answer))):
        for other in recounted(context, at)[:2]:
            end = other + len(answer)
            if context.startswith(answer, other) and is_whole_words(context, other, end):
                return AnswerSpan(other, end, "answer_moved")
    return AnswerSpan(at, at + len(answer))


@functools.lru_cache(2)
def _folded(text: str) -> tuple[str, Ints]:
    """Returns a text in one case, Unicode form and spacing, and each character's offset in that."""

    def pieces() -> Iterator[str]:
        for before, char in itertools.pairwise(f".{text}"):
            yield " " * (not before.isspace()) if char.isspace() else _folded_char(char)

    return "".join(pieces()), offsets_from_lengths(np.fromiter(map(len, pieces()), np.int8))


@functools.cache
def _folded_char(char: str) -> str:
    return unicodedata.normalize("NFD", _DOTTED_I.get(char, char).casefold())


def _places_of(wanted: str, text: str) -> Iterator[int]:
    at = -len(wanted)
    while (at := text.find(wanted, at + len(wanted))) >= 0:
        yield at


def _spans_of(offsets: Ints, places: Sequence[int], size: int) -> list[tuple[int, int]]:
    """Returns the characters of those matches in a folded text that cut no character."""
    firsts = np.array(places, np.int64)
    starts, ends = offsets.searchsorted(firsts, "right") - 1, offsets.searchsorted(firsts + size)
    fits = (offsets[starts] == firsts) & (offsets[ends] == firsts + size)
    return list(zip(starts[fits].tolist(), ends[fits].tolist(), strict=True))


def _disambiguate(
    context: str, answer: str, spans: list[tuple[int, int]], start: int | None
) -> tuple[int, int]:
    if len(spans) == 1:
        return spans[0]
    if start is not None:
        places = recounted(context, start)
        likely = (
            [span for span in spans if span[0] in places[:2]]
            or [span for span in spans if abs(span[0] - start) <= _NEARBY]
            or [span for span in spans if span[0] in places]
        )
        if len(likely) == 1:
            return likely[0]
    where = "it has no answer_start" if start is None else f"not at {start}"
    raise BadInput(
        "ambiguous_answer",
        f"its answer {quoted(answer)} is in the context {len(spans)} times, but {where}",
    )
