"""Drops documents by their length, their share of letters, or their repeated lines."""

import functools
import sys
import unicodedata
from collections.abc import Iterator

import numpy as np

from shardmill.config.reading import ReadingConfig
from shardmill.jit import Bytes, Ints, compiled
from shardmill.readers.corpora.corpus_files import WINDOW_BYTES
from shardmill.readers.corpora.documents import Documents
from shardmill.tokenization.characters import code_at

REASONS = ("below_min_chars", "above_max_chars", "few_letters", "repeated_lines")
_SPACE, _OTHER, _LETTER = range(3)


def filtered(documents: Documents, config: ReadingConfig) -> Documents:
    """Returns the documents that pass the filters, and records the others as dropped.

    A document that fails several filters is counted under the first. An empty one fails none.
    """
    if config.min_document_chars or config.max_document_chars or config.min_letter_share:
        documents = documents.without(list(_by_characters(documents, config)))
    if config.max_repeated_lines is not None:
        documents = documents.without(list(_by_lines(documents, config.max_repeated_lines)))
    return documents


def _by_characters(documents: Documents, config: ReadingConfig) -> Iterator[tuple[int, str, str]]:
    lines = documents.sentences
    counts = _count(
        lines.data, lines.starts, lines.ends, documents.first_sentences, _character_classes()
    )
    for place, (_, others, letters) in enumerate(counts.tolist()):
        chars = others + letters
        if documents.pieces[place] and config.max_document_chars:
            yield place, "above_max_chars", f"it is part of one over {WINDOW_BYTES >> 10} KiB"
        elif not documents.pieces[place] and 0 < chars < (config.min_document_chars or 0):
            yield place, "below_min_chars", f"it has {chars:,} characters"
        elif chars > (config.max_document_chars or chars):
            yield place, "above_max_chars", f"it has {chars:,} characters"
        elif chars and letters / chars < (config.min_letter_share or 0):
            yield place, "few_letters", f"{letters:,} of its {chars:,} characters are letters"


def _by_lines(documents: Documents, most: float) -> Iterator[tuple[int, str, str]]:
    lines, firsts = documents.sentences.strings(), documents.first_sentences.tolist()
    for place in range(len(documents)):
        own = lines[firsts[place] : firsts[place + 1]]
        repeats = len(own) - len(set(map(str.strip, own)))
        if own and repeats / len(own) > most:
            yield place, "repeated_lines", f"{repeats:,} of its {len(own):,} lines are repeats"


@functools.cache
def _character_classes() -> Bytes:
    """Returns each code point's class. Marks count as letters, since many vowels are marks."""

    def kind(char: str) -> int:
        return _LETTER if unicodedata.category(char)[0] in "LM" else _OTHER * (not char.isspace())

    kinds = np.full(sys.maxunicode + 1, _OTHER, np.uint8)
    kinds[:0x40000] = [kind(chr(code)) for code in range(0x40000)]  # No letter lies beyond.
    return kinds


@compiled
def _count(data: Bytes, starts: Ints, ends: Ints, first_lines: Ints, kinds: Bytes) -> Ints:
    counts = np.zeros((len(first_lines) - 1, 3), np.int64)
    for document in range(len(counts)):
        chars = others = letters = 0
        for line in range(first_lines[document], first_lines[document + 1]):
            at = starts[line]
            while at < ends[line]:
                code, at = code_at(data, at)
                chars += 1
                others += kinds[code] == _OTHER
                letters += kinds[code] == _LETTER
        counts[document] = chars - others - letters, others, letters
    return counts
