"""Finds the byte-level tokens that start a word, in scripts without spaces between words."""

import numpy as np

from shardmill.jit import Bools, Ints
from shardmill.tokenization.batches import Tokens, as_array, offsets_from_lengths
from shardmill.tokenization.characters import CJK, SCRIPTS
from shardmill.tokenization.cjk_words import word_openings
from shardmill.tokenization.fast_tokenizer import FastTokenizer
from shardmill.tokenization.replacements import code_points


class ByteAligner:
    """The tokens' bytes are the text itself, so ICU's boundaries carry over exactly."""

    def __init__(self, tokenizer: FastTokenizer) -> None:
        self._data = as_array(b"".join([*tokenizer.piece_bytes, b"\n"]))
        self._bounds = offsets_from_lengths([*map(len, tokenizer.piece_bytes), 1])

    def correct(self, starts: Bools, tokens: Tokens, lines: Ints) -> None:
        """Corrects `starts` in place for those lines of `tokens`."""
        counts = np.diff(tokens.bounds)[lines]
        places = _ranges(tokens.bounds[lines], counts)
        line_ends, newline = np.cumsum(counts), len(self._bounds) - 2
        ids = np.insert(tokens.ids[places], line_ends, newline)
        sizes = np.diff(self._bounds)[ids]
        data = self._data[_ranges(self._bounds[ids], sizes)]
        text = str(data.data, "utf-8", "ignore")
        char_starts = np.flatnonzero(data & 0xC0 != 0x80)
        if len(char_starts) != len(text):  # The vocabulary lacks some byte.
            return
        unspaced = SCRIPTS.take(codes := code_points(text)) >= CJK
        unspaced[1:] |= unspaced[:-1].copy()
        breaks, opens = char_starts[word_openings(codes) & unspaced], np.zeros(len(data), np.bool_)
        opens[breaks[(breaks == 0) | (data[breaks - 1] != ord(" "))]] = True
        starts[places] |= opens[offsets_from_lengths(sizes)[:-1][ids != newline]]


def _ranges(firsts: Ints, sizes: Ints) -> Ints:
    """Returns the ranges with these starts and sizes, end to end."""
    bounds = offsets_from_lengths(sizes)
    return np.repeat(firsts - bounds[:-1], sizes) + np.arange(bounds[-1])
