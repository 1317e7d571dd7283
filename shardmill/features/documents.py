"""Stores tokenized documents in one int32 array.

A document consists of its 64-bit digest, its number of sentences, the end of each sentence, and its
ids. Since it encodes its own size, packs can be concatenated, and the same bytes serve on disk and
in memory. An id has the bit `WORD_START` set if its token starts a word.
"""

import numpy as np
from numpy.typing import NDArray

from shardmill.features.digests import digests_of
from shardmill.jit import Bools, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.rng import uniform

_HEADER = 3
WORD_START = 1 << 30
# A run of this many pieces may be cut in two, even if no word starts inside it.
LONG_WORD_PIECES = 8


@compiled
def starts_word(token: int) -> bool:
    return token >= WORD_START


@compiled
def pack(ids: Ids, word_starts: Bools, line_bounds: Ints, first_lines: Ints) -> tuple[Ids, Ints]:
    """Packs tokenized lines, skipping empty ones. Returns the pack and the documents' bounds.

    Document `d` has the lines from `first_lines[d]` up to `first_lines[d + 1]`.
    """
    count = len(first_lines) - 1
    packed = np.empty(_HEADER * count + len(line_bounds) + len(ids), np.int32)
    bounds, edges = np.zeros(count + 1, np.int64), np.empty(count + 1, np.int64)
    edges[0] = line_bounds[first_lines[0]]
    for document in range(count):
        first, stop = first_lines[document], first_lines[document + 1]
        start = bounds[document]
        at = start + _HEADER
        for line in range(first, stop):
            if line_bounds[line + 1] > line_bounds[line]:
                packed[at] = line_bounds[line + 1] - line_bounds[first]
                at += 1
        packed[start + 2] = at - start - _HEADER
        for step in range(line_bounds[stop] - line_bounds[first]):
            place = np.uint64(line_bounds[first] + step)
            packed[np.uint64(at + step)] = ids[place] + WORD_START * word_starts[place]
        bounds[document + 1] = at + line_bounds[stop] - line_bounds[first]
        edges[document + 1] = line_bounds[stop]
    for document, digest in enumerate(digests_of(ids, edges, np.zeros(count, np.int64))):
        packed[bounds[document]], packed[bounds[document] + 1] = digest >> 32, digest
    return packed[: bounds[count]], bounds


@compiled_without_refcounts
def digest_at(packed: Ids, start: int) -> int:
    return np.int64(packed[start]) << 32 | np.int64(packed[start + 1]) & 0xFFFFFFFF  # type: ignore[return-value]


@compiled
def open_at(packed: Ids, start: int) -> tuple[Ids, Ids, int]:
    """Returns a document's sentence ends, its ids, and where those ids begin in the pack."""
    first = start + _HEADER + packed[start + 2]
    ends = packed[start + _HEADER : first]
    size = ends[-1] if len(ends) else 0
    return ends, packed[first : first + size], first


@compiled
def find_documents(packed: Ids) -> Ints:
    """Returns where each document starts."""
    starts = []
    start = 0
    while start < len(packed):
        starts.append(start)
        _, tokens, first = open_at(packed, start)
        start = first + len(tokens)
    return np.array(starts, np.int64)


@compiled
def count_tokens(packed: Ids, starts: Ints) -> int:
    total = 0
    for start in starts:
        total += len(open_at(packed, start)[1])
    return total


@compiled
def document_stats(
    packed: Ids, starts: Ints, unk_id: int, split_key: int
) -> tuple[Ints, Ints, Bools, NDArray[np.float64]]:
    """Returns, per document: its tokens, its unknown tokens, if it can be cut, and a draw.

    The draw chooses its split. It depends only on the digest, so copies of a document share it.
    """
    count = len(starts)
    sizes, unknown = np.zeros(count, np.int64), np.zeros(count, np.int64)
    cuttable, draws = np.zeros(count, np.bool_), np.zeros(count)
    for document in range(count):
        ends, tokens, _ = open_at(packed, starts[document])
        sizes[document] = len(tokens)
        found = np.int32(0)
        for place in range(len(tokens)):
            found = np.int32(found + (np.int32(tokens[place] & ~WORD_START) == np.int32(unk_id)))
        unknown[document] = found
        cuttable[document] = len(ends) > 1 or len(tokens) >= LONG_WORD_PIECES
        for token in tokens[1:LONG_WORD_PIECES]:
            cuttable[document] |= starts_word(token)
        draws[document] = uniform(split_key, digest_at(packed, starts[document]))
    return sizes, unknown, cuttable, draws
