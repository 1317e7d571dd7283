"""Tells the quality rules what kind of character each code point is, as a set of bits."""

import functools
import re
import sys
import unicodedata

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bytes, compiled_without_refcounts
from shardmill.tokenization import characters as scripts
from shardmill.tokenization.characters import code_at

Kinds = NDArray[np.int32]

SPACE = 1 << 0
LETTER = 1 << 1
"""This includes combining marks, since many vowels are marks."""
MARK = 1 << 2
LOWER = 1 << 3
UPPER = 1 << 4
DIGIT = 1 << 5
ACCENTED = 1 << 6
"""A Latin letter outside ASCII."""
NOT_LATIN = 1 << 7
WIDE = 1 << 8
"""An ideograph or a syllable, which says as much as several letters do."""
CJK = 1 << 9
SOUTH_EAST_ASIAN = 1 << 10
"""A letter of Thai, Lao, Khmer, Myanmar or Tibetan."""
NO_FULL_STOP = 1 << 11
"""A letter of Thai or Lao, which end a sentence with nothing but a space."""
CONTENT = 1 << 12
"""Anything but whitespace, punctuation, ASCII symbols and control characters."""
BREAK = 1 << 13
"""Punctuation or a symbol, at which a word may end."""
DETACHED = 1 << 14
"""A `BREAK` that is a word of its own when it stands before or after a word."""
TERMINAL = 1 << 15
"""A mark that ends a sentence."""
QUOTE = 1 << 16
EMBEDDED = 1 << 17
"""Only words have this bit: no space has come since the last letter of an `UNSPACED` script."""
UNSPACED = CJK | SOUTH_EAST_ASIAN

_PUNCTUATION = BREAK | DETACHED
_BY_CATEGORY = {
    "Ll": CONTENT | LETTER | LOWER,
    "Lu": CONTENT | LETTER | UPPER,
    **dict.fromkeys(("Lt", "Lm", "Lo"), CONTENT | LETTER),
    **dict.fromkeys(("Mn", "Mc", "Me"), CONTENT | LETTER | MARK),
    **dict.fromkeys(("Pc", "Pd", "Ps", "Pe", "Po"), _PUNCTUATION),
    **dict.fromkeys(("Pi", "Pf"), _PUNCTUATION | QUOTE),
    **dict.fromkeys(("Sc", "So"), CONTENT | _PUNCTUATION),
    **dict.fromkeys(("Nl", "No", "Sk", "Sm", "Cf", "Cn", "Co", "Cs"), CONTENT),
    **dict.fromkeys(("Zs", "Zl", "Zp", "Cc"), 0),
    "Nd": CONTENT | DIGIT,
}
_TERMINAL_NAME = re.compile(
    r"(?!INVERTED).*(FULL STOP|DANDA|(QUESTION|EXCLAMATION) MARK|TIBETAN MARK.* SHAD"
    r"|MYANMAR SIGN SECTION|KHMER SIGN (KHAN|BARIYOOSAN)|MUCAAD|CHEIKHEI)"
)
_IDEOGRAPHIC_PLANES = 0x20000


@functools.cache
def character_kinds() -> Kinds:
    """Returns the bits of each code point."""
    kinds = np.zeros(sys.maxunicode + 1, np.int32)
    chars = np.arange(_IDEOGRAPHIC_PLANES, dtype="<u4").tobytes()
    categories = map(unicodedata.category, chars.decode("utf-32-le", "surrogatepass"))
    kinds[:_IDEOGRAPHIC_PLANES] = np.fromiter(map(_BY_CATEGORY.__getitem__, categories), np.int32)
    kinds[_IDEOGRAPHIC_PLANES:0x40000] = CONTENT | LETTER
    known, script = kinds[:0x40000], scripts.SCRIPTS[:0x40000]
    for code in np.flatnonzero(known == _PUNCTUATION).tolist():
        kinds[code] |= TERMINAL * bool(_TERMINAL_NAME.match(unicodedata.name(chr(code))))
    kinds[list(b"$<=>`")] = _PUNCTUATION
    kinds[list(b"+-/@\\^|~")] = BREAK
    kinds[list(map(ord, "\"'」』"))] |= QUOTE
    kinds[0xFE00:0xFE10] = CONTENT  # Variation selectors are marks, but they follow emoji.
    kinds[0x0F0B] = CONTENT | LETTER  # Tibetan has this dot after every syllable.

    letters = (known & LETTER) > 0
    for bit, first, end in (
        (ACCENTED, 0xC0, 0x370),
        (ACCENTED, 0x1E00, 0x1F00),
        (NOT_LATIN, 0x370, 0x1E00),
        (NOT_LATIN, 0x1F00, 0x40000),
        (NO_FULL_STOP, 0x0E00, 0x0F00),
        (SOUTH_EAST_ASIAN, 0x0F00, 0x1000),
        (WIDE, 0x1200, 0x13A0),  # Ethiopic
        (WIDE, 0xAC00, 0xD7A4),  # Hangul
    ):
        known[first:end][letters[first:end]] |= bit
    known[letters & (script == scripts.CJK)] |= CJK | WIDE
    known[letters & (script == scripts.SOUTH_EAST_ASIAN)] |= SOUTH_EAST_ASIAN
    known[script == scripts.SPACE] = SPACE
    return kinds


@compiled_without_refcounts
def kind_at(data: Bytes, at: int, kinds: Kinds) -> tuple[int, int]:
    """Returns the bits of the character that starts at byte `at`, and the next one's offset."""
    code, after = code_at(data, at)
    return int(np.int64(kinds[np.uint64(code)])), after


@compiled_without_refcounts
def kind_before(data: Bytes, at: int, kinds: Kinds) -> tuple[int, int]:
    """Returns the bits of the character that ends at byte `at`, and its offset."""
    at -= 1
    while data[np.uint64(at)] & 0xC0 == 0x80:
        at -= 1
    return kind_at(data, at, kinds)[0], at
