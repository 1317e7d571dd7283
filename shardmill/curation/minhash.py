"""Hashes documents for exact and for near-duplicate (MinHash) detection.

Both hashes use text, not tokens, because a tokenizer maps all text in a script that it lacks to the
same ids.
"""

import hashlib
import itertools

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bools, Bytes, Ints, compiled, compiled_without_refcounts
from shardmill.rng import derive
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.characters import CJK, SCRIPTS, SOUTH_EAST_ASIAN, SPACE, code_at

Hashes = NDArray[np.uint64]

SHINGLE, BANDS, BAND_HASHES = 5, 14, 8
HASHES = BANDS * BAND_HASHES
MIN_WORDS = 70
"""A shorter document gets no MinHash, since a word or two may be what makes it different."""
SKETCH_WORDS = 4
"""The number of uint64s in a sketch, which keeps two bits of each of a document's minhashes."""

_LETTERS_IN_A_WORD = 3  # In Thai and similar scripts, this many letters count as a word.
_CONSTANTS = np.frombuffer(hashlib.shake_128(b"minhash").digest(8 * HASHES), "<u4").reshape(2, -1)
_FACTORS, _OFFSETS = _CONSTANTS[0] | 1, _CONSTANTS[1].copy()
_ASCII_FOLDED = np.array([ord(chr(c).lower()) * chr(c).isalnum() for c in range(128)], np.int64)


def digests(lines: Texts, first_lines: Ints) -> Hashes:
    """Returns a 128-bit digest of each document. The kind and amount of whitespace are ignored."""
    data, bounds = _normalize_spaces(lines.data, lines.starts, lines.ends, first_lines, SCRIPTS)
    view = data.data
    found = [
        hashlib.sha256(view[a:b]).digest()[:16] for a, b in itertools.pairwise(bounds.tolist())
    ]
    return np.frombuffer(bytearray().join(found), "<u8").reshape(-1, 2)


@compiled
def _normalize_spaces(
    data: Bytes, starts: Ints, ends: Ints, first_lines: Ints, scripts: Bytes
) -> tuple[Bytes, Ints]:
    """Joins each document's lines, with one space between words and none next to CJK text."""
    out = np.empty(len(data) + 1, np.uint8)
    bounds = np.zeros(len(first_lines), np.int64)
    size = 0
    for document in range(len(first_lines) - 1):
        spaced_before = False
        for line in range(first_lines[document], first_lines[document + 1]):
            at, end, gap = starts[line], ends[line], True
            while at < end:
                byte = data[np.uint64(at)]
                if 0x20 < byte < 0x80:
                    out[np.uint64(size)] = 0x20
                    size += gap & spaced_before
                    out[np.uint64(size)] = byte
                    at, size, gap, spaced_before = at + 1, size + 1, False, True
                    continue
                code, after = code_at(data, at)
                if scripts[code] != SPACE:
                    out[size] = 0x20
                    size += gap & spaced_before & (scripts[code] != CJK)
                    for place in range(at, after):
                        out[size + place - at] = data[place]
                    size, spaced_before = size + after - at, scripts[code] != CJK
                at, gap = after, scripts[code] == SPACE
        bounds[document + 1] = size
    return out, bounds


def min_hashes(lines: Texts, first_lines: Ints) -> tuple[Hashes, Hashes, Bools]:
    """Returns each document's key for each band, its sketch, and whether it is long enough."""
    return _min_hashes(lines.data, lines.starts, lines.ends, first_lines, SCRIPTS)


@compiled
def _min_hashes(
    data: Bytes, starts: Ints, ends: Ints, first_lines: Ints, scripts: Bytes
) -> tuple[Hashes, Hashes, Bools]:
    count = len(first_lines) - 1
    keys, sketches = np.zeros((count, BANDS), np.uint64), np.zeros((count, SKETCH_WORDS), np.uint64)
    long = np.zeros(count, np.bool_)
    words, weights = np.empty(len(data) + 1, np.int64), np.empty(len(data) + 1, np.uint8)
    shingles, minima = np.empty(len(data) + 1, np.uint32), np.empty(HASHES, np.uint32)
    for document in range(count):
        size = 0
        for line in range(first_lines[document], first_lines[document + 1]):
            size = _add_words(data, starts[line], ends[line], scripts, words, weights, size)
        long[document] = weights[:size].sum() >= MIN_WORDS * _LETTERS_IN_A_WORD
        if not long[document]:
            continue
        document_shingles = shingles[: _shingle(words[:size], weights, shingles)]
        for number in range(HASHES):
            factor, offset, lowest = _FACTORS[number], _OFFSETS[number], np.uint32(0xFFFFFFFF)
            for place in range(len(document_shingles)):
                lowest = min(
                    lowest, np.uint32(np.uint32(document_shingles[place] * factor) + offset)
                )
            minima[number] = lowest
            bits = np.uint64(derive(number, minima[number]) & 3)
            sketches[document, number // 32] |= bits << np.uint64(number % 32 * 2)
        for band in range(BANDS):
            key = band
            for number in range(band * BAND_HASHES, (band + 1) * BAND_HASHES):
                key = derive(key, minima[number])
            keys[document, band] = key
    return keys, sketches, long


@compiled_without_refcounts
def _add_words(
    data: Bytes, at: int, end: int, scripts: Bytes, words: Ints, weights: Bytes, size: int
) -> int:
    """Appends a hash of each word, ignoring ASCII case and punctuation. Returns the new size.

    In a script without spaces, each character counts as a word, or as a fraction of one.
    """
    word = 0
    while at <= end:
        code, at = code_at(data, at) if at < end else (0x20, end + 1)
        script = scripts[code] if code >= 0x80 else 0
        code = _ASCII_FOLDED[code] if code < 0x80 else code
        if code and not script:
            word = (word ^ code) * 0x100000001B3 + 1
            continue
        if word:
            words[size], weights[size] = word, _LETTERS_IN_A_WORD
            word, size = 0, size + 1
        if script >= CJK:
            words[size] = code
            weights[size] = 1 if script == SOUTH_EAST_ASIAN else _LETTERS_IN_A_WORD
            size += 1
    return size


@compiled_without_refcounts
def _shingle(words: Ints, weights: Bytes, shingles: NDArray[np.uint32]) -> int:
    """Hashes each run of `SHINGLE` words into `shingles`, and returns their number."""
    count = 0
    for first in range(len(words)):
        mixed, weight, at = 0, 0, first
        while at < len(words) and weight < SHINGLE * _LETTERS_IN_A_WORD:
            mixed = (mixed + words[at]) * 0x2545F4914F6CDD1D
            mixed, weight, at = mixed ^ mixed >> 29, weight + weights[at], at + 1
        shingles[count] = derive(mixed, 0) & 0xFFFFFFFF
        count += 1
        if at == len(words):
            break
    return count
