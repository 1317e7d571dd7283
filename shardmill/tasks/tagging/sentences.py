"""A text with the places and the tags of its words, or of its entities."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence

import msgspec

_UNSPACED = (
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "IDEOGRAPHIC",
    "FULLWIDTH",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
_SPACES = re.compile(r"\s*")


class Sentence(msgspec.Struct, frozen=True):
    """`spans` are its words if it `has_words`, and else its entities. Each has one of the `tags`.

    A sentence without labels has no `tags`.
    """

    line: int
    text: str
    spans: Sequence[tuple[int, int]] = ()
    tags: Sequence[str] | None = None
    has_words: bool = False


def sentence_of_words(
    line: int, words: Sequence[str], tags: Sequence[str] | None, text: str = ""
) -> Sentence:
    """Finds the words in `text` or, if it is not theirs, joins them as their script does."""
    if not (text and (spans := _places_in(text, words))):
        pairs = itertools.pairwise(["", *words])
        spaced = [" " * (n > 0 and _needs_space(*pair)) + pair[1] for n, pair in enumerate(pairs)]
        ends = itertools.accumulate(map(len, spaced))
        text = "".join(spaced)
        spans = [(end - len(w), end) for w, end in zip(words, ends, strict=True)]
    return Sentence(line, text, spans, tags, has_words=True)


@functools.cache
def is_unspaced(char: str) -> bool:
    """Says whether a character is of a script that has no spaces between its words."""
    return unicodedata.name(char, "").startswith(_UNSPACED)


def _needs_space(before: str, after: str) -> bool:
    if not (before and after) or (before[-1].isascii() and after[0].isascii()):
        return True
    return not (is_unspaced(before[-1]) or is_unspaced(after[0]))


def _places_in(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    spans, at = [], 0
    for word in words:
        gap = _SPACES.match(text, at)
        if not (gap and text.startswith(word, at := gap.end())):
            return []
        spans.append((at, at := at + len(word)))
    return [] if text[at:].strip() else spans
