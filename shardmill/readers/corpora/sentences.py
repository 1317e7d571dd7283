"""Splits lines into sentences. A line's end is always a sentence's too."""

import dataclasses
import functools
import itertools
import re

import numpy as np
import sentencex
from icu4py.locale import Locale

from shardmill.readers.corpora.documents import Documents, lines_in
from shardmill.tokenization.batches import as_array, bounds_of

_FALLBACK = "en"  # Its rules know the sentence marks of other scripts too.
_THAI_RUN = re.compile("[\u0e01-\u0e5b]{20}")
# Thai marks no sentence ends, but puts a space at each, among other places. This takes the first
# space after 80 characters that lies between letters, and follows no sign of an abbreviation.
_THAI_SENTENCE = re.compile(
    ".{80,}?[\u0e01-\u0e2e\u0e30-\u0e4e] +(?=[\u0e01-\u0e2e\u0e40-\u0e44])|.+", re.DOTALL
)
# sentencex 1.0 fails on a space of several bytes between a letter and a full stop.
_WIDE_SPACES = "\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_WIDE_SPACE = re.compile(f"[{_WIDE_SPACES}]")
_NEEDS_CARE = re.compile(f"[{_WIDE_SPACES}\u0e01-\u0e5b]")
_SAMPLED_CHARS, _MOSTLY = 1 << 16, 0.6


@functools.cache
def language_of(source: str, given: str | None) -> str:
    """A name counts as a language if it starts with the code of one: hi, hin, hi_wiki."""
    code = Locale(re.split("[^a-zA-Z]", given or source)[0][:8] or _FALLBACK).language
    return code if given or len(code) == 2 else _FALLBACK


def sentences_of(line: str, language: str) -> list[str]:
    """Joined together, they are the line."""
    if line.isascii() or not (found := _NEEDS_CARE.search(line)):
        return _segmented(line, language)
    if _THAI_RUN.search(line, found.start()):
        return _THAI_SENTENCE.findall(line)
    ends = itertools.accumulate(
        map(len, _segmented(_WIDE_SPACE.sub(" ", line), language)), initial=0
    )
    return [line[start:end] for start, end in itertools.pairwise(ends)]


def _segmented(line: str, language: str) -> list[str]:
    try:
        found: list[str] = sentencex.segment(language, line)
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported.
            raise
        return [line]
    return found if len(found) > 1 and sum(map(len, found)) == len(line) else [line]


def split_sentences(documents: Documents, language: str) -> Documents:
    lines = [sentences_of(line.strip(), language) for line in documents.sentences.strings()]
    data = "".join([f"{chr(10).join(sentences)}\n" for sentences in lines]).encode()
    firsts = bounds_of(np.fromiter(map(len, lines), np.int64, len(lines)))
    return dataclasses.replace(
        documents,
        sentences=lines_in(as_array(data)),
        first_sentences=firsts[documents.first_sentences],
    )


def has_paragraphs(documents: Documents, language: str) -> bool:
    """Says whether most of the first text is in lines that hold several sentences."""
    total = several = 0
    for line in documents.sentences.select(slice(1000)).strings():
        total += len(line := line.strip())
        several += len(line) * (len(sentences_of(line, language)) > 1)
        if total > _SAMPLED_CHARS:
            break
    return several > _MOSTLY * total
