"""Finds Gopher's stop words, and guesses whether the rules for English apply to a document."""

import numpy as np

from shardmill.curation.quality.characters import (
    ACCENTED,
    LETTER,
    NOT_LATIN,
    TERMINAL,
    UPPER,
)
from shardmill.curation.quality.words import KEY, KINDS, keys_of
from shardmill.jit import Ints, compiled_without_refcounts
from shardmill.simd import count_ones

UNKNOWN, ENGLISH, OTHER = range(3)

_STOP_WORDS = keys_of("the be to of and that have with")
_OTHER_COMMON_WORDS = keys_of(
    "this which from it its you your are were has had not they their his she been will would but "
    "or who said can our by about when there more after"
)
"""These are common in English, and rare in other languages that use the Latin script."""
_FACTOR, _SLOT_BITS = 0x2545F4914F6CDD1D, 10
_STOP_WORD_COUNT = len(_STOP_WORDS)


def _common_words() -> Ints:
    """Returns a hash table without collisions. A row holds a word's key, and a stop word's bit."""
    table = np.zeros((1 << _SLOT_BITS, 2), np.int64)
    for number, key in reversed(list(enumerate([*_STOP_WORDS, *_OTHER_COMMON_WORDS]))):
        slot = int(key) * _FACTOR % 2**64 >> 64 - _SLOT_BITS
        assert not table[slot, 0]
        table[slot] = key, (number < _STOP_WORD_COUNT) << number
    return table


_COMMON_WORDS = _common_words()


def language_of(code: str) -> int:
    """Classifies a code such as "en", "eng_Latn", "pt-BR" or ""."""
    language = code.lower().replace("_", "-").partition("-")[0]
    return UNKNOWN if language in ("", "und") else ENGLISH if language in ("en", "eng") else OTHER


@compiled_without_refcounts
def find_english(words: Ints, first: int, end: int, language: int) -> tuple[int, bool]:
    """Returns the number of distinct stop words in some rows, and whether they count as English.

    A text in an unknown language is English unless something speaks against it, so that lists of
    keywords, which have no stop words in any language, still fail Gopher's rule.
    """
    if language == OTHER:
        return 0, False
    found = common = spelled = capitalized = accented = not_latin = sentences = 0
    for row in range(np.uint64(first), np.uint64(end)):
        key, kinds = words[row, KEY], words[row, KINDS]
        slot = np.uint64(key * _FACTOR >> 64 - _SLOT_BITS & (1 << _SLOT_BITS) - 1)
        is_common = (_COMMON_WORDS[slot, 0] == key) & (key != 0)
        found, common = found | is_common * _COMMON_WORDS[slot, 1], common + is_common
        spelled += kinds & LETTER > 0
        capitalized += kinds & UPPER > 0
        accented += kinds & ACCENTED > 0
        not_latin += kinds & NOT_LATIN > 0
        sentences += kinds & (TERMINAL | LETTER) == TERMINAL
    is_prose = capitalized < 0.5 * spelled and spelled < 60 * sentences
    is_other_latin = common < 0.04 * spelled and (is_prose or accented > 0.05 * spelled)
    is_other = is_other_latin or not_latin > 0.5 * spelled
    return count_ones(found), language == ENGLISH or not is_other
