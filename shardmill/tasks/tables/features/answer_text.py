"""Normalizes an answer's text, so that it can be matched to a cell or read as a number."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from shardmill.jit import Bools
from shardmill.tokenization.replacements import Replacements

_PLAIN = str.maketrans(
    dict.fromkeys("‘’´`", "'") | dict.fromkeys("“”", '"') | dict.fromkeys("‐‑‒–—−", "-")
)
_FOOTNOTE_SIGNS = "•♦†‡*#+"
_MAY_END_NOTE = (*_FOOTNOTE_SIGNS, *'])"')
_TAG = re.compile(r"<[^<][^<>]*+>")
_PLAIN_CHARACTERS = Replacements(
    lambda char: "" if unicodedata.category(char) == "Mn" else char.translate(_PLAIN)
)
_PIECE = re.compile(r"\w+|[^\w\s]+")


def _irregular_pairs() -> Bools:
    """Marks the pairs of bytes that show more to change than the case. Zeros surround a text."""
    pairs = np.ones((256, 256), np.bool_)
    pairs[[0, *(byte for byte in range(0x20, 0x7F) if byte not in b"`<")]] = False
    pairs[list("".join([". ", *_MAY_END_NOTE]).encode()), 0] = pairs[list(b"\0 "), 0x20] = True
    return pairs


_IRREGULAR = _irregular_pairs()


def pieces_of(text: str) -> tuple[str, ...]:
    """Returns the runs of letters and of punctuation, in lower case."""
    return tuple(_PIECE.findall(text.lower()))


def normalize_wtq(text: str) -> str:
    """Normalizes text as WikiTableQuestions does: no case, accents, tags or trailing notes."""
    if text.isascii() and text.isalnum():
        return text.lower()
    if not text.isascii() or "`" in text:
        text = unicodedata.normalize("NFKD", text).translate(_PLAIN_CHARACTERS)
    text, before = text.strip(), None
    while text.endswith(_MAY_END_NOTE) and text != before:
        before, text = text, text[: _before_notes(text)].strip()
        if len(text) > 1 and text[0] == text[-1] == '"' and '"' not in text[1:-1]:
            text = text[1:-1].strip()
    text = " ".join(text.removesuffix(".").split()).lower()
    return _TAG.sub("", text) if "<" in text else text


def normalize_all_wtq(texts: Sequence[str]) -> list[str]:
    """Does the same for many texts, most of which only lose their case."""
    joined = "\0".join(["", *texts, ""])
    if len(normalized := joined.lower().split("\0")[1:-1]) != len(texts):
        return list(map(normalize_wtq, texts))
    data = np.frombuffer(joined.encode(errors="surrogatepass"), np.uint8)
    irregular = _IRREGULAR.take(np.ndarray(len(data) - 1, ">u2", data, strides=1)).nonzero()[0]
    for number in set((data == 0).nonzero()[0][1:].searchsorted(irregular, "right").tolist()):
        normalized[number] = normalize_wtq(texts[number])
    return normalized


def _before_notes(text: str) -> int:
    """Returns where trailing footnote signs, `[notes]` and ` (remarks)` start.

    A text that is entirely in brackets is not a note, unless it is a number such as `[1]`.
    """
    end = len(text)
    while end:
        last = text[end - 1]
        if last in _FOOTNOTE_SIGNS or last.isspace():
            end -= 1
            continue
        if last not in "])":
            break
        after = text.rfind(last, 0, end - 1) + 1
        numbered = last == "]" and not after and text[0] == "[" and text[1 : end - 1].isdecimal()
        start = text.find("[" if last == "]" else " (", max(after, int(not numbered)), end)
        if start < 0:
            break
        end = start
    return end


def number_in(text: str) -> float | None:
    """Parses `1,234.5`, `1.234.567` or `1,5`. A comma next to three digits separates thousands."""
    if text[:1].isalpha() and text[0] not in "iInN":  # Raising an error takes far longer.
        return None
    if "," in text:
        groups = text.split(",")
        decimal = "." not in text and len(groups) == 2 and all(len(one) != 3 for one in groups)
        text = ("." if decimal else "").join(groups)
    elif text.count(".") > 1:
        text = text.replace(".", "")
    try:
        return float(text)
    except ValueError:
        return None
