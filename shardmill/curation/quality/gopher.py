"""Gopher's rules that need a document's words (Rae et al., 2021, appendix A.1.1)."""

import numpy as np

from shardmill.config.quality import Thresholds
from shardmill.curation.quality import n_grams
from shardmill.curation.quality import words as word
from shardmill.curation.quality.characters import (
    CONTENT,
    EMBEDDED,
    LETTER,
    WIDE,
    Kinds,
    character_kinds,
)
from shardmill.curation.quality.english import find_english
from shardmill.curation.quality.lines import CHARS, ELLIPSIS, END, START, THREE_DOTS, Lines, trim
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.curation.quality.words import split_words
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.simd import (
    LANES,
    between,
    count_ones,
    first_bytes,
    first_lanes,
    trailing_zeros,
)
from shardmill.tokenization.characters import code_at

_MEAN_LENGTH = "its words have {:.2f} characters on average"
RULES = (
    *n_grams.RULES,
    Rule("gopher_few_words", "gopher_min_doc_words", "it has {:,.0f} words", minimum=True),
    Rule("gopher_many_words", "gopher_max_doc_words", "it has {:,.0f} words"),
    Rule("gopher_short_words", "gopher_min_avg_word_length", _MEAN_LENGTH, minimum=True),
    Rule("gopher_long_words", "gopher_max_avg_word_length", _MEAN_LENGTH),
    Rule("gopher_hashes", "gopher_max_hash_word_ratio", "it has {:.2f} hash signs per word"),
    Rule("gopher_ellipses", "gopher_max_ellipsis_word_ratio", "it has {:.2f} ellipses per word"),
    Rule(
        "gopher_bullet_lines",
        "gopher_max_bullet_lines_ratio",
        "{:.1%} of its lines start with a bullet",
    ),
    Rule(
        "gopher_ellipsis_lines",
        "gopher_max_ellipsis_lines_ratio",
        "{:.1%} of its lines end in an ellipsis",
    ),
    Rule(
        "gopher_few_alphabetic_words",
        "gopher_min_alpha_words_ratio",
        "{:.1%} of its words have a letter",
        minimum=True,
    ),
    Rule(
        "gopher_few_stop_words",
        "gopher_min_stop_words",
        "it has {:.0f} of the 8 English stop words",
        minimum=True,
    ),
)
(
    _FEW_WORDS,
    _MANY_WORDS,
    _SHORT_WORDS,
    _LONG_WORDS,
    _HASHES,
    _ELLIPSES,
    _BULLET_LINES,
    _ELLIPSIS_LINES,
    _ALPHABETIC_WORDS,
    _STOP_WORDS,
) = range(len(n_grams.RULES), len(RULES))

_HASH, _DOT = b"#."
_BULLETS = tuple(map(ord, "•-"))
_ELLIPSIS_END = "…".encode()[-1]


def measure(lines: Lines, documents: Ints, thresholds: Thresholds, languages: Ints) -> Measures:
    """Returns the measures of `RULES`. Each of the batch's `languages` is from `language_of`."""
    measures, chars = np.zeros((len(documents), len(RULES))), np.zeros(len(documents), np.int64)
    _measure_lines(*lines, documents, character_kinds(), chars, measures)
    languages, limits = languages[documents], n_grams.limits_of(thresholds)
    for group, words in split_words(lines.data, *lines.spans(documents)):
        _measure_words(*words, languages[group], measures[group])
        n_grams.measure(words, chars[group], limits, measures[group])
    return measures


@compiled_without_refcounts
def _measure_lines(
    data: Bytes,
    rows: Ints,
    firsts: Ints,
    documents: Ints,
    kinds: Kinds,
    chars: Ints,
    measures: Measures,
) -> None:
    """It leaves hash signs and ellipses as counts, which `_measure_words` divides."""
    for place in range(len(documents)):
        first, last = firsts[documents[place]], firsts[documents[place] + 1] - 1
        total, bullets, trailing = last - first, 0, 0
        for row in range(first, last + 1):
            start, end = trim(data, rows[row, START], rows[row, END], kinds)
            total += rows[row, CHARS]
            bullets += start < end and code_at(data, start)[0] in _BULLETS
            trailing += end - start >= 3 and first_bytes(data, end - 3, 3) in (THREE_DOTS, ELLIPSIS)
        chars[place], lines = total, last - first + (rows[last, CHARS] > 0)
        measures[place, _BULLET_LINES] = bullets / lines
        measures[place, _ELLIPSIS_LINES] = trailing / lines
        hashes, ellipses = _count_symbols(data, rows[first, START], rows[last, END])
        measures[place, _HASHES], measures[place, _ELLIPSES] = hashes, ellipses


@compiled_without_refcounts
def _count_symbols(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Counts the hash signs, and the ellipses that do not overlap."""
    hashes, ellipses, resume = 0, 0, start
    for at in range(start, end, LANES):
        hashes += count_ones(between(data, at, _HASH, _HASH) & first_lanes(end - at))
        places = between(data, at, _DOT, _DOT) & between(data, at + 2, _DOT, _DOT)
        places |= between(data, at + 2, _ELLIPSIS_END, _ELLIPSIS_END)
        places &= first_lanes(end - at - 2)
        while places:
            place = at + trailing_zeros(places)
            if place >= resume and first_bytes(data, place, 3) in (THREE_DOTS, ELLIPSIS):
                ellipses, resume = ellipses + 1, place + 3
            places &= places - 1
    return hashes, ellipses


@compiled_without_refcounts
def _measure_words(words: Ints, firsts: Ints, languages: Ints, measures: Measures) -> None:
    for place in range(len(languages)):
        first, end, own = firsts[place], firsts[place + 1], measures[place]
        content = alphabetic = chars = wide_chars = marks = 0
        for row in range(np.uint64(first), np.uint64(end)):
            kinds, length = words[row, word.KINDS], words[row, word.CHARS]
            content += kinds & CONTENT > 0
            alphabetic += kinds & (LETTER | EMBEDDED) > 0
            chars += length * (kinds & CONTENT > 0)
            wide_chars += length * (kinds & WIDE > 0)
            marks += words[row, word.MARKS]
        stop_words, english = find_english(words, first, end, languages[place])
        own[_FEW_WORDS] = own[_MANY_WORDS] = content
        # Words look short in Korean or Chinese, and long in scripts that write vowels as marks.
        own[_SHORT_WORDS] = (chars + 2 * wide_chars) / content
        own[_LONG_WORDS] = (chars - marks) / content
        own[_HASHES] /= end - first
        own[_ELLIPSES] /= end - first
        # The threshold allows for as much punctuation as English has. Other languages have more.
        own[_ALPHABETIC_WORDS] = alphabetic / (end - first if english else max(content, 1))
        own[_STOP_WORDS] = stop_words if english else np.nan
