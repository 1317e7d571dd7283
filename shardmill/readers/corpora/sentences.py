"""Splits lines into sentences. The end of a line always ends a sentence."""

import dataclasses
import functools
import itertools
import locale
import re
from collections.abc import Iterable, Sequence

import numpy as np
import sentencex
from icu4py.locale import Locale

from shardmill.readers.corpora.cutting import lines_in
from shardmill.readers.corpora.documents import Documents
from shardmill.tokenization.batches import as_array, offsets_from_lengths

_FALLBACK = "en"  # The English rules also know other scripts' sentence punctuation.
_TAG = re.compile("[a-zA-Z]{2,3}([-_][A-Z][a-z]{3})?([-_][a-zA-Z]{2})?")
_LONGEST_LINE = 4096  # sentencex takes quadratic time on a line with many quotes.
_THAI_RUN = re.compile("[\u0e01-\u0e5b]{20}")
# Thai has no sentence punctuation. It puts a space after a sentence, but also elsewhere. This takes
# the first space after 80 characters that lies between letters and does not follow an abbreviation
# mark.
_THAI_SENTENCE = re.compile(
    ".{80,}?[\u0e01-\u0e2e\u0e30-\u0e4e] +(?=[\u0e01-\u0e2e\u0e40-\u0e44])|.+", re.DOTALL
)
# sentencex 1.0 fails on a multi-byte space between a letter and a full stop.
_WIDE_SPACES = "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_WIDE_SPACE = re.compile(f"[{_WIDE_SPACES}]")
_NEEDS_CARE = re.compile(f"[{_WIDE_SPACES}\u0e01-\u0e5b]")
_SAMPLED_CHARS, _SAMPLED_LINES = 1 << 15, 1000


def language_of(source: str, given: str | None) -> str:
    """Returns the language to split a source by: its `declared_language`, or else English."""
    return declared_language(source, given) or _FALLBACK


@functools.cache
def declared_language(source: str, given: str | None) -> str:
    """Returns the `given` language, or that of the source's name, or nothing.

    A source's name counts if it is a language tag, such as hi, hin, hin_Deva or pt-BR.
    """
    if not (given or _TAG.fullmatch(source)):
        return ""
    code = Locale(re.split("[-_]", given or source)[0]).language
    known = any(alias.partition("_")[0] == code for alias in locale.locale_alias)
    return code if given or known else ""


def sentences_of(line: str, language: str) -> list[str]:
    """Splits a line into sentences, which concatenate back to exactly that line."""
    if line.isascii() or not (found := _NEEDS_CARE.search(line)):
        return _segmented(line, language)
    if _THAI_RUN.search(line, found.start()):
        return _THAI_SENTENCE.findall(line)
    ends = itertools.accumulate(
        map(len, _segmented(_WIDE_SPACE.sub(" ", line), language)), initial=0
    )
    return [line[start:end] for start, end in itertools.pairwise(ends)]


def _segment_long_line(line: str, language: str) -> list[str]:
    """Splits a very long line into sentences, one section at a time.

    Each section starts with the sentence that the previous one left unfinished, if that is short.
    """
    ends, at = [0], 0
    while at < len(line):
        *closed, _ = _segmented(line[at : at + _LONGEST_LINE], language)
        ends += [at + end for end in itertools.accumulate(map(len, closed))]
        at = max(ends[-1], at + _LONGEST_LINE // 2) if at + _LONGEST_LINE < len(line) else len(line)
    return [line[start:end] for start, end in itertools.pairwise([*ends, len(line)])]


def _segmented(line: str, language: str) -> list[str]:
    if len(line) > _LONGEST_LINE:
        return _segment_long_line(line, language)
    try:
        found: list[str] = sentencex.segment(language, line)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # A Rust panic; its class cannot be imported.
            raise
        return [line]
    return found if len(found) > 1 and sum(map(len, found)) == len(line) else [line]


def split_sentences(documents: Documents, languages: Sequence[str]) -> Documents:
    """Splits each document's lines by the rules of its language."""
    sizes = np.diff(documents.first_sentences).tolist()
    of_lines = itertools.chain.from_iterable(map(itertools.repeat, languages, sizes))
    lines = list(map(sentences_of, map(str.strip, documents.sentences.strings()), of_lines))
    data = "".join([f"{chr(10).join(sentences)}\n" for sentences in lines]).encode()
    firsts = offsets_from_lengths(np.fromiter(map(len, lines), np.int64, len(lines)))
    return dataclasses.replace(
        documents,
        sentences=lines_in(as_array(data)),
        first_sentences=firsts[documents.first_sentences],
    )


def share_in_paragraphs(passages: Iterable[Documents], language: str) -> float:
    """Returns the fraction of text in lines of several sentences, sampling each batch's start."""
    total = several = 0
    for documents in passages:
        enough, lines = total + _SAMPLED_CHARS, documents.sentences
        for number in range(min(len(lines), _SAMPLED_LINES)):
            total += len(line := lines[number].strip())
            several += len(line) * (len(sentences_of(line, language)) > 1)
            if total > enough:
                break
    return several / max(1, total)
