"""Converts an offset that an annotation tool counted in its own way to one in characters."""

import bisect
import re
import unicodedata
from collections.abc import Callable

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

    The two commonest ways come first.
    """
    places = range(len(text) + 1)
    return [
        bisect.bisect_right(places, offset, key=lambda at: size(text[:at])) - 1 for size in _WAYS
    ]
