"""C4's rules, which remove lines and drop documents (Raffel et al., 2020, section 2.2)."""

import sys
from typing import NamedTuple

import numpy as np

from shardmill.config.quality import Thresholds
from shardmill.curation.quality import phrases
from shardmill.curation.quality import words as word
from shardmill.curation.quality.characters import (
    CJK,
    CONTENT,
    NO_FULL_STOP,
    SPACE,
    TERMINAL,
    UNSPACED,
    Kinds,
    character_kinds,
    kind_at,
    kind_before,
)
from shardmill.curation.quality.lines import (
    END,
    START,
    THREE_DOTS,
    Lines,
    ends_sentence,
    split_lines,
    trim,
)
from shardmill.curation.quality.phrases import copy_line, find_phrases
from shardmill.curation.quality.rules import Measures, Rule
from shardmill.curation.quality.words import split_words
from shardmill.jit import Bytes, Ints, compiled_without_refcounts
from shardmill.simd import PADDING, first_bytes
from shardmill.tokenization.batches import Texts

RULES = (
    Rule("c4_lorem_ipsum", "c4_filter_lorem_ipsum", 'it has the words "lorem ipsum"'),
    Rule("c4_curly_bracket", "c4_filter_curly_bracket", "it has a curly bracket"),
    Rule(
        "c4_few_sentences",
        "c4_min_num_sentences",
        "the lines that pass have {:,.0f} sentences",
        minimum=True,
    ),
)
_LOREM_IPSUM, _CURLY_BRACKET, _SENTENCES = range(len(RULES))

_NEWLINE, _CLOSING_BRACKET = b"\n]"
_QUOTES = tuple(b"\"'")
_THAI_SENTENCE_WORDS = 12


class _Options(NamedTuple):
    max_word_length: int
    remove_citations: bool
    needs_ending: bool
    min_words: int
    phrases: int


def clean(lines: Lines, documents: Ints, thresholds: Thresholds) -> tuple[Texts, Measures]:
    """Returns the lines that pass, as one text for each document, and the measures of `RULES`."""
    longest = thresholds.c4_max_word_length
    options = _Options(
        sys.maxsize if longest is None else longest,
        thresholds.c4_remove_citations,
        thresholds.c4_filter_no_terminal_punct,
        thresholds.c4_min_words_per_line or 0,
        phrases.LOREM_IPSUM * thresholds.c4_filter_lorem_ipsum
        | phrases.JAVASCRIPT * thresholds.c4_filter_javascript
        | phrases.CURLY_BRACKET * thresholds.c4_filter_curly_bracket
        | phrases.POLICY * thresholds.c4_filter_policy,
    )
    starts, ends = lines.spans(documents)
    out = np.empty((ends - starts + 1).sum() + PADDING, np.uint8)
    measures = np.zeros((len(documents), len(RULES)))
    _clean(*lines, documents, options, character_kinds(), out, starts, ends, measures)
    cleaned = Texts(out, starts, ends)
    # Each line has at least one sentence, so most documents need no closer look.
    unsure = np.flatnonzero(measures[:, _SENTENCES] < (thresholds.c4_min_num_sentences or 0))
    if len(unsure):
        measures[unsure, _SENTENCES] = _sentences_in(split_lines(cleaned.select(unsure)))
    return cleaned, measures


def _sentences_in(lines: Lines) -> Ints:
    counts = np.empty(len(lines.rows), np.int64)
    starts, ends = lines.rows[:, START].copy(), lines.rows[:, END].copy()
    for group, words in split_words(lines.data, starts, ends):
        _count_sentences(*words, counts[group])
    return np.add.reduceat(counts, lines.firsts[:-1])


@compiled_without_refcounts
def _clean(
    data: Bytes,
    rows: Ints,
    firsts: Ints,
    documents: Ints,
    options: _Options,
    kinds: Kinds,
    out: Bytes,
    starts: Ints,
    ends: Ints,
    measures: Measures,
) -> None:
    size = int(np.int64(0))
    for place in range(len(documents)):
        opening = size
        for row in range(firsts[documents[place]], firsts[documents[place] + 1]):
            start, end = trim(data, rows[row, START], rows[row, END], kinds)
            # Most lines of a web page can be refused before they are read.
            cited = start < end and data[end - 1] == _CLOSING_BRACKET
            if options.needs_ending and not (cited or _has_ending(data, start, end, kinds)):
                continue
            if not _words_pass(data, start, end, kinds, options):
                continue
            stop = copy_line(data, start, end, out, size, options.remove_citations)
            if options.needs_ending and not _has_ending(out, size, stop, kinds):
                continue
            found = find_phrases(out, size, stop) & options.phrases
            if found & phrases.LOREM_IPSUM:
                measures[place, _LOREM_IPSUM] = 1
                break
            if found & phrases.CURLY_BRACKET and not found & phrases.JAVASCRIPT:
                measures[place, _CURLY_BRACKET] = 1
                break
            if found:
                continue
            measures[place, _SENTENCES] += trim(out, size, stop, kinds)[0] < stop
            out[stop], size = _NEWLINE, stop + 1
        starts[place], ends[place] = trim(out, opening, size, kinds)


@compiled_without_refcounts
def _has_ending(data: Bytes, start: int, end: int, kinds: Kinds) -> bool:
    if start < end and data[end - 1] in _QUOTES:
        return True
    if end - start >= 3 and first_bytes(data, end - 3, 3) == THREE_DOTS:
        return False
    return ends_sentence(data, start, end, kinds)


@compiled_without_refcounts
def _words_pass(data: Bytes, at: int, end: int, kinds: Kinds, options: _Options) -> bool:
    """Tells whether a line has enough words, and none too long. Only whitespace separates them.

    In a script without spaces, each letter counts as a fraction of a word.
    """
    whole = word.CJK_WORD_CHARS * word.SOUTH_EAST_ASIAN_WORD_CHARS
    missing, length = options.min_words * whole, 0
    while at < end and (missing > 0 or length + end - at > options.max_word_length):
        if missing <= 0 and length == 0:
            # No word is too long before the last boundary within that many bytes.
            reach = at + options.max_word_length
            while data[reach] & 0xC0 == 0x80:
                reach -= 1
            while reach > at:
                kind, before = kind_before(data, reach, kinds)
                at, reach = (reach, reach) if kind & (SPACE | UNSPACED) else (at, before)
        kind, at = kind_at(data, at, kinds)
        if kind & UNSPACED:
            usual = word.CJK_WORD_CHARS if kind & CJK else word.SOUTH_EAST_ASIAN_WORD_CHARS
            missing -= whole // usual
        length = 0 if kind & (SPACE | UNSPACED) else length + 1
        missing -= whole * (length == 1)
        if length > options.max_word_length:
            return False
    return missing <= 0


@compiled_without_refcounts
def _count_sentences(words: Ints, firsts: Ints, counts: Ints) -> None:
    """Counts the sentences of each line. In Thai and Lao, it goes by the number of words."""
    for line in range(len(counts)):
        sentences, ended, unmarked = min(firsts[line + 1] - firsts[line], 1), False, 0
        for row in range(firsts[line], firsts[line + 1]):
            kinds = words[row, word.KINDS]
            if kinds & CONTENT:
                sentences, ended = sentences + ended, False
                unmarked += kinds & NO_FULL_STOP > 0
            elif kinds & TERMINAL and words[row, word.CHARS] == 1:
                ended = True
        counts[line] = max(sentences, unmarked // _THAI_SENTENCE_WORDS)
