"""Gopher's rules that need a document's words (Rae et al., 2021, appendix A.1.1)."""

import numpy as np

from shardmill.curation.quality import words as word
from shardmill.curation.quality.characters import CONTENT, LETTER, WIDE, Kinds, character_kinds
from shardmill.curation.quality.english import ENGLISH, UNKNOWN, find_english
from shardmill.curation.quality.lines import CHARS, END, START, Lines, ends_in_ellipsis, trim
from shardmill.curation.quality.repetition import N_GRAM_RULES, item_tables, measure_n_grams
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.curation.quality.words import split_words, word_rows
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.tokenization.characters import code_at

_MEAN_LENGTH = "its words have {:.2f} characters on average"
RULES = (
    *N_GRAM_RULES,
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
) = range(len(N_GRAM_RULES), len(RULES))

_HASH, _DOT = b"#."
_BULLETS = tuple(map(ord, "•-"))
_ELLIPSIS = tuple("…".encode())


def measure(lines: Lines, documents: Ints, languages: Ints) -> Measures:
    """Returns the measures of `RULES`. Each of the batch's `languages` is from `language_of`."""
    starts = lines.rows[lines.firsts[documents], START]
    ends = lines.rows[lines.firsts[documents + 1] - 1, END]
    most_bytes = (ends - starts).max(initial=0)
    words, tables, kinds = word_rows(most_bytes), item_tables(most_bytes), character_kinds()
    measures = np.empty((len(documents), len(RULES)))
    _measure(*lines, documents, languages, kinds, words, *tables, measures)
    return measures


@compiled_without_refcounts
def _measure(
    data: Bytes,
    rows: Ints,
    firsts: Ints,
    documents: Ints,
    languages: Ints,
    kinds: Kinds,
    words: Ints,
    items: Ints,
    slots: Ints,
    measures: Measures,
) -> None:
    for place in range(len(documents)):
        document, own = documents[place], measures[place]
        first, last = firsts[document], firsts[document + 1] - 1
        chars, bullets, ellipses = last - first, 0, 0
        for row in range(first, last + 1):
            start, end = trim(data, rows[row, START], rows[row, END], kinds)
            chars += rows[row, CHARS]
            bullets += start < end and code_at(data, start)[0] in _BULLETS
            ellipses += ends_in_ellipsis(data, start, end)
        line_count = last - first + (rows[last, CHARS] > 0)
        own[_BULLET_LINES], own[_ELLIPSIS_LINES] = bullets / line_count, ellipses / line_count

        start, end = rows[first, START], rows[last, END]
        count = split_words(data, start, end, kinds, words)
        hashes, ellipses = _count_symbols(data[start:end])
        own[_HASHES], own[_ELLIPSES] = hashes / count, ellipses / count
        measure_n_grams(words, count, chars, items, slots, own)
        _measure_words(words, count, languages[document], own)


@compiled_without_refcounts
def _count_symbols(text: Bytes) -> tuple[int, int]:
    """Counts the hash signs and the ellipses. Only the rare second pass has branches."""
    hashes = ellipses = triples = 0
    for at in range(len(text)):
        hashes += text[at] == _HASH
    for at in range(len(text) - 2):
        a, b, c = text[at], text[at + 1], text[at + 2]
        ellipses += (a == _ELLIPSIS[0]) & (b == _ELLIPSIS[1]) & (c == _ELLIPSIS[2])
        triples += (a == _DOT) & (b == _DOT) & (c == _DOT)
    dots = 0
    for at in range(len(text) if triples else 0):
        dots = dots + 1 if text[at] == _DOT else 0
        if dots == 3:
            dots, ellipses = 0, ellipses + 1
    return hashes, ellipses


@compiled_without_refcounts
def _measure_words(words: Ints, count: int, language: int, measures: Measures) -> None:
    content = alphabetic = chars = wide_chars = marks = 0
    for row in range(count):
        kinds, length = words[row, word.KINDS], words[row, word.CHARS]
        content += kinds & CONTENT > 0
        alphabetic += kinds & LETTER > 0
        chars += length * (kinds & CONTENT > 0)
        wide_chars += length * (kinds & WIDE > 0)
        marks += words[row, word.MARKS]
    stop_words, looks_english = find_english(words, count)
    english = language == ENGLISH or (language == UNKNOWN and looks_english)
    measures[_FEW_WORDS] = measures[_MANY_WORDS] = content
    # Words look short in Korean or Chinese, and long in scripts that write vowels as marks.
    measures[_SHORT_WORDS] = (chars + 2 * wide_chars) / content
    measures[_LONG_WORDS] = (chars - marks) / content
    # The threshold allows for as much punctuation as English has. Other languages have more.
    measures[_ALPHABETIC_WORDS] = alphabetic / (count if english else max(content, 1))
    measures[_STOP_WORDS] = stop_words if english else np.nan
