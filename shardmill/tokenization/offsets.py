"""Computes character offsets for a batch of tokens.

In most words, normalization maps each character to one character, so the offsets follow from the
pieces' lengths. Only the other words are traced character by character, which is slow.
"""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled
from shardmill.tokenization.batches import Texts, Tokens
from shardmill.tokenization.normalizing import Normalizer
from shardmill.tokenization.replacements import code_points
from shardmill.tokenization.word_cache import find_words

_SURROGATE = re.compile("[\ud800-\udfff]")
UNKNOWN_SIZE = 1 << 32
"""The size to give the unknown token, which stands for any number of characters."""


def without_surrogates(text: str) -> str:
    """UTF-8 cannot encode a lone surrogate. A zero-width space keeps the offsets right."""
    return text if text.isascii() else _SURROGATE.sub("\u200b", text)


def encode_words(
    texts: Sequence[str],
    encode: Callable[[Texts], Tokens],
    piece_sizes: Ints,
    normalizer: Normalizer,
    offsets_of: Callable[[str], Sequence[tuple[int, int]]],
) -> tuple[Tokens, Ints]:
    """Returns the texts' tokens, and a row with the start and end of each in its text."""
    batch = Texts.of(texts)
    starts, ends, first_words = find_words(batch.data, batch.starts, batch.ends)
    words = Texts(batch.data, starts, ends)
    tokens = encode(words)
    spans = _spans_in_characters(batch.data, batch.starts, starts, ends, first_words)
    offsets, irregular = _offsets_from_lengths(piece_sizes, tokens.ids, tokens.bounds, spans)

    # If no character grew and the sizes add up, then none shrank either.
    irregular[
        np.searchsorted(starts, _expanding_characters(batch.data, normalizer), "right") - 1
    ] = True
    for word in np.flatnonzero(irregular).tolist():
        if word_offsets := offsets_of(words[word]):
            offsets[tokens.bounds[word] : tokens.bounds[word + 1]] = np.add(
                word_offsets, spans[word, 0]
            )
    return dataclasses.replace(tokens, bounds=tokens.bounds[first_words]), offsets


@compiled
def _spans_in_characters(
    data: Bytes, text_starts: Ints, starts: Ints, ends: Ints, first_words: Ints
) -> Ints:
    """Returns each word's character span in its own text. Separators must be single bytes."""
    spans = np.empty((len(starts), 2), np.int64)
    for text in range(len(text_starts)):
        shift = text_starts[text]
        for word in range(first_words[text], first_words[text + 1]):
            spans[word, 0] = starts[word] - shift
            for at in range(starts[word], ends[word]):
                shift += data[np.uint64(at)] & 0xC0 == 0x80
            spans[word, 1] = ends[word] - shift
    return spans


@compiled
def _offsets_from_lengths(sizes: Ints, ids: Ids, bounds: Ints, spans: Ints) -> tuple[Ints, Bools]:
    """Returns offsets from the pieces' lengths, and flags words whose length they do not match."""
    offsets, irregular = np.empty((len(ids), 2), np.int64), np.empty(len(spans), np.bool_)
    for word in range(len(spans)):
        reached = spans[word, 0]
        for token in range(bounds[word], bounds[word + 1]):
            offsets[token, 0] = reached
            reached += sizes[ids[token]]
            offsets[token, 1] = reached
        irregular[word] = reached != spans[word, 1]
    return offsets, irregular


def _expanding_characters(data: Bytes, normalizer: Normalizer) -> Ints:
    """Returns the byte offsets of the characters that may normalize to several characters."""
    places = np.flatnonzero(data > 0x7F)
    beyond_ascii = data[places]
    codes = code_points(str(beyond_ascii.data, "utf-8"))
    expanding = [code for code in np.unique(codes).tolist() if _expands(chr(code), normalizer)]
    return places[beyond_ascii >= 0xC0][np.isin(codes, expanding)]


@functools.lru_cache(1 << 16)
def _expands(char: str, normalizer: Normalizer) -> bool:
    ours = normalizer(char).strip(" ")  # A SentencePiece model then applies NFKC.
    return max(len(ours), len(unicodedata.normalize("NFKC", ours))) > 1
