"""Finds the characters of many tokens at once.

In most words each character is still one character after normalizing, so the pieces' sizes give
the offsets. Only the other words take the slow way, character by character.
"""

import dataclasses
import functools
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from shardmill.compiling import Ints
from shardmill.tokenization.batches import Texts, Tokens, bounds_of
from shardmill.tokenization.normalizing import Normalizer
from shardmill.tokenization.replacements import codes_of
from shardmill.tokenization.word_cache import find_words

UNKNOWN_SIZE = 1 << 32
"""The size to give the unknown token, which stands for any number of characters."""


def encode_words(
    texts: Sequence[str],
    encode: Callable[[Texts], Tokens],
    piece_sizes: Ints,
    normalizer: Normalizer,
    offsets_of: Callable[[str], Sequence[tuple[int, int]]],
) -> tuple[Tokens, Ints]:
    """Returns the texts' tokens, and a row with the start and end of each in its text."""
    batch, whole = Texts.of(texts), "".join(texts)
    word_starts, word_ends, first_words = find_words(batch.data, batch.starts, batch.ends)
    tokens = encode(Texts(batch.data, word_starts, word_ends))

    later_bytes = np.flatnonzero(batch.data & 0xC0 == 0x80)
    starts, ends, text_starts = (
        at - np.searchsorted(later_bytes, at) for at in (word_starts, word_ends, batch.starts)
    )
    in_text = starts - np.repeat(text_starts, np.diff(first_words))
    reached = bounds_of(piece_sizes[tokens.ids])
    shifts = np.repeat(in_text - reached[tokens.bounds[:-1]], np.diff(tokens.bounds))
    offsets = np.stack([reached[:-1] + shifts, reached[1:] + shifts], axis=1)

    # If no character grew and the sizes add up, then none shrank either.
    growing = _growing(whole, normalizer)
    irregular = np.diff(reached[tokens.bounds]) != ends - starts
    irregular |= np.searchsorted(growing, starts) < np.searchsorted(growing, ends)
    for word in np.flatnonzero(irregular).tolist():
        if spans := offsets_of(whole[starts[word] : ends[word]]):
            offsets[tokens.bounds[word] : tokens.bounds[word + 1]] = np.add(spans, in_text[word])
    return dataclasses.replace(tokens, bounds=tokens.bounds[first_words]), offsets


def _growing(text: str, normalizer: Normalizer) -> Ints:
    """Returns the places of the characters that may become several."""
    codes = codes_of(text)
    places = np.flatnonzero(codes > 0x7F)
    growing = [code for code in np.unique(codes[places]).tolist() if _grows(chr(code), normalizer)]
    return places[np.isin(codes[places], growing)]


@functools.lru_cache(1 << 16)
def _grows(char: str, normalizer: Normalizer) -> bool:
    ours = normalizer(char).strip(" ")  # A SentencePiece model then applies NFKC.
    return max(len(ours), len(unicodedata.normalize("NFKC", ours))) > 1
