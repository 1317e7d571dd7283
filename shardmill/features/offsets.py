"""Converts an offset that an annotation tool counted in its own way to one in characters."""

import bisect
import re
import unicodedata
from collections.abc import Callable

_INSIDE_NUMBER = re.compile(r"\d[.,]\|\d|\d\|[.,]\d")
# Korean has spaces, but none before the particle that follows an answer.
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_WAYS: tuple[Callable[[str], int], ...] = (
    lambda text: len(text.encode("utf-16-le", "replace")) // 2,  # JavaScript, Java and C#.
    lambda text: len(text.encode(errors="replace")),  # Go and Rust.
    lambda text: len(text) - text.count("\r\n"),  # A browser's text field.
    lambda text: len(text) + len(re.findall(r"(?<!\r)\n", text)),  # A file saved on Windows.
    lambda text: len(text.encode("utf-16-le", "replace")) // 2 - text.count("\r\n"),
    lambda text: len(unicodedata.normalize("NFC", text)),
    lambda text: len(unicodedata.normalize("NFD", text)),
)


def recounted(text: str, offset: int) -> list[int]:
    """Returns the place in `text` that `offset` stands for in each known way of counting.

    The two commonest ways come first. Where there is no such place, it is one past the end.
    """

    def place_of(size: Callable[[str], int]) -> int:
        place = (
            bisect.bisect_right(range(len(text) + 1), offset, key=lambda at: size(text[:at])) - 1
        )
        return place if size(text[:place]) == offset else len(text) + 1

    return list(map(place_of, _WAYS))


def is_whole_words(context: str, start: int, end: int) -> bool:
    """Returns whether a match is whole words, unlike "an" in "Canada" or "500" in "1,500"."""

    def joins(edge: int) -> bool:
        around = context[max(0, edge - 2) : edge] + "|" + context[edge : edge + 2]
        inside = 0 < edge < len(context) and all(map(_is_in_word, context[edge - 1 : edge + 1]))
        return inside or bool(_INSIDE_NUMBER.search(around))

    return not (joins(start) or joins(end))


def _is_in_word(char: str) -> bool:
    spaced = not unicodedata.name(char, "").startswith(_WITHOUT_SPACES)
    return spaced and unicodedata.category(char)[0] in "LMN"
