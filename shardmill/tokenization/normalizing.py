"""The text normalization that BERT and ALBERT apply before they look up pieces.

The length of each character's output does not depend on its neighbours, so offsets can be mapped
back to the input.
"""

import dataclasses
import string
import unicodedata
from typing import ClassVar, Literal

from shardmill.tokenization.replacements import Replacements

_IDEOGRAPHS = (
    range(0x3400, 0x4DC0),
    range(0x4E00, 0xA000),
    range(0xF900, 0xFB00),
    range(0x20000, 0x2A6E0),
    range(0x2A700, 0x2CEB0),
    range(0x2F800, 0x2FA20),
)


LOWER = "lower"
Step = Replacements | str
"""A normalization step: a replacement table, `LOWER`, or the name of a Unicode normal form."""


@dataclasses.dataclass(frozen=True)
class Normalizer:
    """Optionally lower-cases text and strips accents. Subclasses define what an accent is."""

    do_lower_case: bool
    strip_accents: bool

    _decomposition: ClassVar[Literal["NFD", "NFKD"]]
    _marks: ClassVar[Replacements]

    def __call__(self, text: str) -> str:
        raise NotImplementedError

    def steps(self) -> list[Step]:
        """Returns the normalizer's steps in order, so that an exporter can reproduce them."""
        raise NotImplementedError

    def _stripping(self) -> list[Step]:
        return [self._decomposition, self._marks] if self.strip_accents else []

    @classmethod
    def has_marks(cls, text: str) -> bool:
        """Says whether stripping accents would remove anything from `text`."""
        if text.isascii():
            return False
        decomposed = unicodedata.normalize(cls._decomposition, text)
        return cls._marks(decomposed) != decomposed

    def _strip(self, text: str) -> str:
        if not self.strip_accents or text.isascii():
            return text
        return self._marks(unicodedata.normalize(self._decomposition, text))

    def _lower(self, text: str) -> str:
        return text.lower() if self.do_lower_case else text


def _clean(char: str) -> str:
    if char == "\n":
        return char
    if char in "\t\r":
        return " "
    if char == "\ufffd" or unicodedata.category(char) in ("Cc", "Cf", "Cs"):
        return ""
    if char.isspace():
        return " "
    return f" {char} " if any(ord(char) in block for block in _IDEOGRAPHS) else char


def _isolate_punctuation(char: str) -> str:
    punctuation = char in string.punctuation or unicodedata.category(char).startswith("P")
    return f" {char} " if punctuation else char


def _unify_space(char: str) -> str:
    if unicodedata.category(char) == "Cs":
        return ""
    return " " if char.isspace() and char != "\n" else char


class WordPieceNormalizer(Normalizer):
    """Drops control characters, and puts spaces around ideographs and punctuation."""

    _decomposition = "NFD"
    _marks = Replacements(lambda char: "" if unicodedata.category(char) == "Mn" else char)
    _cleaning = Replacements(_clean)
    _punctuation = Replacements(_isolate_punctuation)

    def __call__(self, text: str) -> str:
        return self._punctuation(self._strip(self._lower(self._cleaning(text))))

    def steps(self) -> list[Step]:
        lowering = [LOWER] * self.do_lower_case
        return [self._cleaning, *lowering, *self._stripping(), self._punctuation]


class SentencePieceNormalizer(Normalizer):
    """Turns all whitespace into spaces. The model's normalization, usually NFKC, runs later."""

    _decomposition = "NFKD"
    _marks = Replacements(lambda char: "" if unicodedata.combining(char) else char)
    _spaces = Replacements(_unify_space)

    def __call__(self, text: str) -> str:
        # `str.translate` is fast on ASCII text if the table maps each character to one character.
        spaced = text.translate(self._spaces) if text.isascii() else self._spaces(text)
        return self._lower(self._strip(spaced))

    def steps(self) -> list[Step]:
        return [self._spaces, *self._stripping(), *[LOWER] * self.do_lower_case]
