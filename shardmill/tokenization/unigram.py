"""Runs a unigram model's Viterbi search on many lines at once.

For a single word, calling SentencePiece costs more than the search itself. A line is flagged as
ambiguous, and left to the library, if it has a near tie, an unknown character or a user-defined
symbol, since the result could then depend on the library's own rules.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths
from shardmill.tokenization.characters import SCRIPTS, SPACE, code_at
from shardmill.tokenization.model_proto import NORMAL, USER_DEFINED
from shardmill.tokenization.replacements import code_points

# The trie is a hash table with one row per node, and row 0 is the root. `_CHILD_BITS` has a bit for
# each child's code point modulo 32, which avoids most lookups of missing children.
_PARENT, _CODE, _TOKEN, _CHILD_BITS = range(4)
_FREE, _NO_TOKEN, _AMBIGUOUS = -1, -1, -2
_NEWLINE, _SPACE, _MARKER = 10, 32, 0x2581
_ROUNDING = 2.0**-22  # Four times the relative rounding error of one float32 addition.


class Unigram:
    def __init__(
        self, pieces: Sequence[str], scores: Sequence[float], types: Sequence[int]
    ) -> None:
        used = {n: pieces[n] for n, kind in enumerate(types) if kind in (NORMAL, USER_DEFINED)}
        joined = "".join(piece for piece in used.values() if len(piece) > 1)
        self._scores, tokens = np.array(scores, np.float32), np.array(list(used), np.int32)
        for place, (token, piece) in enumerate(used.items() if USER_DEFINED in types else ()):
            # The score of a user-defined symbol differs between SentencePiece versions. It does not
            # matter if the symbol is the only way to encode its character.
            if types[token] == USER_DEFINED:
                self._scores[token] = 0
                tokens[place] = token if len(piece) == 1 and piece not in joined else _AMBIGUOUS
        entries = (
            code_points("".join(used.values())),
            offsets_from_lengths(list(map(len, used.values()))),
            tokens,
        )
        oversized = _trie(*entries, 1 << (2 * len(entries[0])).bit_length())
        nodes = int(np.count_nonzero(oversized[:, _PARENT] != _FREE))
        self._trie = _trie(*entries, 1 << (2 * nodes).bit_length())

    def encode(self, lines: str) -> tuple[Tokens, Bools]:
        """Returns the ids of normalized lines, and flags the ambiguous ones, which get no ids."""
        ids, bounds, ambiguous = _viterbi(code_points(lines), self._trie, self._scores)
        return Tokens(ids, bounds), ambiguous

    def encode_words(self, words: Texts) -> tuple[Tokens, Bools]:
        """Does the same for words that lack their marker. Each may open with one space."""
        codes, irregular = _marked(words.data, words.starts, words.ends, SCRIPTS)
        ids, bounds, ambiguous = _viterbi(codes, self._trie, self._scores)
        return Tokens(ids, bounds), ambiguous | irregular


@compiled
def _marked(data: Bytes, starts: Ints, ends: Ints, scripts: Bytes) -> tuple[Ids, Bools]:
    """Returns a line for each word. It is empty, and flagged, unless the word is just one word."""
    codes, count = np.empty((ends - starts).sum() + 2 * len(starts), np.int32), 0
    irregular = np.empty(len(starts), np.bool_)
    for word in range(len(starts)):
        at, end, first = starts[word], ends[word], count
        at += at < end and data[at] == _SPACE
        codes[count], count, irregular[word] = _MARKER, count + 1, at == end
        while at < end:
            code, at = code_at(data, at)
            codes[count], count = code, count + 1
            irregular[word] |= scripts[code] == SPACE or code == _MARKER
        count = first if irregular[word] else count
        codes[count], count = _NEWLINE, count + 1
    return codes[:count], irregular


@compiled_without_refcounts
def _child(trie: Ids, parent: int, code: int) -> int:
    """Returns the row of a node's child, or the free row for it."""
    last = len(trie) - 1
    row = (parent * 0x9E3779B1 + code * 0x85EBCA77) >> 9 & last
    while trie[np.uint64(row), _PARENT] != _FREE:
        if trie[np.uint64(row), _PARENT] == parent and trie[np.uint64(row), _CODE] == code:
            break
        row = (row + 1) & last
    return row


@compiled
def _trie(codes: Ids, bounds: Ints, tokens: Ids, rows: int) -> Ids:
    trie = np.full((rows, _CHILD_BITS + 1), _FREE, np.int32)
    trie[0, _PARENT], trie[:, _CHILD_BITS] = rows, 0
    for piece in range(len(tokens)):
        node = 0
        for code in codes[bounds[piece] : bounds[piece + 1]]:
            parent, node = node, _child(trie, node, code)
            trie[node, _PARENT], trie[node, _CODE] = parent, code
            trie[parent, _CHILD_BITS] |= 1 << (code & 31)
        trie[node, _TOKEN] = tokens[piece]
    return trie


@compiled
def _viterbi(codes: Ids, trie: Ids, scores: NDArray[np.float32]) -> tuple[Ids, Ints, Bools]:
    """Returns the ids of each line's best segmentation, their bounds, and the ambiguous lines.

    `best` and `second` hold the two top scores at each position, for paths with different last
    pieces.
    """
    ends = np.flatnonzero(codes == _NEWLINE)
    best, second = np.full(len(codes) + 1, -np.inf), np.full(len(codes) + 1, -np.inf)
    steps = np.empty(len(codes) + 1, np.int64)  # The last piece's length << 32 | its id.
    ids, bounds = np.empty(len(codes), np.int32), np.zeros(len(ends) + 1, np.int64)
    ambiguous, start = np.zeros(len(ends), np.bool_), 0
    for line in range(len(ends)):
        end, first = ends[line], bounds[line]
        best[start], count = 0, 0
        is_ambiguous = not _forward_pass(codes, start, end, trie, scores, best, second, steps)
        largest, at = 0.0, end
        for place in range(start, end + 1):
            largest = max(largest, abs(best[place]))
        margin = (end - start + 1) * _ROUNDING * largest
        while at > start and not is_ambiguous:
            is_ambiguous = best[at] - second[at] <= margin
            ids[first + count] = steps[at] & 0xFFFFFFFF
            at, count = at - (steps[at] >> 32), count + 1
        for step in range(count // 2):
            left, right = first + step, first + count - 1 - step
            ids[left], ids[right] = ids[right], ids[left]
        ambiguous[line], bounds[line + 1], start = (
            is_ambiguous,
            first if is_ambiguous else first + count,
            end + 1,
        )
    return ids[: bounds[-1]], bounds, ambiguous


@compiled_without_refcounts
def _forward_pass(
    codes: Ids,
    start: int,
    end: int,
    trie: Ids,
    scores: NDArray[np.float32],
    best: NDArray[np.float64],
    second: NDArray[np.float64],
    steps: Ints,
) -> bool:
    """Runs Viterbi's forward pass over one line. Returns whether it met only ordinary pieces."""
    for first in range(start, end):
        node, before = 0, best[np.uint64(first)]
        for stop in range(first + 1, end + 1):
            node = _child(trie, node, codes[np.uint64(stop - 1)])
            token, at = trie[np.uint64(node), _TOKEN], np.uint64(stop)
            if token == _AMBIGUOUS or (token == _NO_TOKEN and stop == first + 1):
                return False
            if trie[np.uint64(node), _PARENT] == _FREE:
                break
            score = before + scores[np.uint64(max(token, 0))] if token >= 0 else -np.inf
            steps[at] = (stop - first) << 32 | token if score > best[at] else steps[at]
            second[at], best[at] = max(second[at], min(best[at], score)), max(best[at], score)
            if not trie[np.uint64(node), _CHILD_BITS] >> (codes[at] & 31) & 1:
                break
    return True
