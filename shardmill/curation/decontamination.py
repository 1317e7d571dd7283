"""Finds the documents that share a run of words with an evaluation set.

A word is a run of letters, marks and digits, in any letter case. In scripts without spaces, ICU
finds the words.
"""

import functools
import sys
import unicodedata
from collections.abc import Iterator, Mapping

import numpy as np

from shardmill.curation.minhash import Hashes
from shardmill.jit import Bytes, Ids, Ints, compiled
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.characters import code_at
from shardmill.tokenization.icu import words_of
from shardmill.tokenization.words import unspaced_lines

RUN_WORDS = 13

_WORD_FACTOR, _RUN_FACTOR = np.uint64(0x100000001B3), np.uint64(0x9E3779B97F4A7C15)
_OLDEST_FACTOR = np.uint64(pow(int(_RUN_FACTOR), RUN_WORDS, 2**64))
_IGNORED = -1


class EvaluationSets:
    """The hashes of every run in some named sets."""

    def __init__(self, runs: Mapping[str, Hashes]) -> None:
        self._runs = {name: np.unique(own) for name, own in runs.items()}
        # A table of leading bits rules out most runs much faster than a binary search.
        bits = (8 * sum(map(len, self._runs.values()))).bit_length() + 1
        self._shift, self._present = np.uint64(64 - bits), np.zeros(1 << bits, np.bool_)
        for own in self._runs.values():
            self._present[own >> self._shift] = True

    def overlaps(self, texts: Texts) -> Iterator[tuple[int, str]]:
        """Yields the index of each text that shares a run, with the first such set's name."""
        hashes, owners = runs_in(texts)
        likely = np.flatnonzero(self._present[hashes >> self._shift])
        found: dict[int, str] = {}
        for name, own in reversed(self._runs.items()):
            nearest = own.take(own.searchsorted(hashes[likely]), mode="clip")
            found |= dict.fromkeys(
                np.unique(owners[likely[nearest == hashes[likely]]]).tolist(), name
            )
        return iter(sorted(found.items()))


def runs_in(texts: Texts) -> tuple[Hashes, Ids]:
    """Returns the hash of each run of `RUN_WORDS` words, and the index of its text."""
    if len(unspaced := unspaced_lines(texts)):
        strings = texts.strings()
        for place in unspaced.tolist():
            strings[place] = " ".join(words_of(strings[place]))
        texts = Texts.of(strings)
    return _hash_runs(texts.data, texts.starts, texts.ends, _folded_characters())


@functools.cache
def _folded_characters() -> Ids:
    """Returns each code point in lower case, or 0 if it separates words."""

    def folded(char: str) -> int:
        category = unicodedata.category(char)
        if category[0] not in "LMN":
            return _IGNORED if category == "Cf" else 0
        return ord(unicodedata.normalize("NFKC", char).casefold()[0])

    table = np.zeros(sys.maxunicode + 1, np.int32)
    table[:0x40000] = [folded(chr(code)) for code in range(0x40000)]  # No letter lies beyond.
    return table


@compiled
def _hash_runs(data: Bytes, starts: Ints, ends: Ints, folded: Ids) -> tuple[Hashes, Ids]:
    most = (ends - starts).sum() // 2 + len(starts)  # Only the pages that are used take memory.
    hashes, owners, count = np.empty(most, np.uint64), np.empty(most, np.int32), 0
    recent = np.zeros(RUN_WORDS, np.uint64)
    for text in range(len(starts)):
        at, words, word, run = starts[text], 0, np.uint64(0), np.uint64(0)
        recent[:] = 0
        while at <= ends[text]:
            code, at = code_at(data, at) if at < ends[text] else (0, at + 1)
            if folded[code] > 0:
                word = (word ^ np.uint64(folded[code])) * _WORD_FACTOR
            elif word and folded[code] != _IGNORED:
                word ^= word >> np.uint64(29)
                run = (run * _RUN_FACTOR) + word - recent[words % RUN_WORDS] * _OLDEST_FACTOR
                recent[words % RUN_WORDS], words, word = word, words + 1, np.uint64(0)
                if words >= RUN_WORDS:
                    hashes[count], owners[count] = run * _RUN_FACTOR, text
                    count += 1
    return hashes[:count], owners[:count]
