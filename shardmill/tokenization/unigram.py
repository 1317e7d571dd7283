"""Runs a unigram model's Viterbi search on many lines at once.

For a single word, calling SentencePiece costs more than the search itself. A line is flagged as
ambiguous, and left to the library, if its result could depend on the library's own rules: it has a
near tie, a user-defined symbol, or a character that occurs only inside longer pieces.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths
from shardmill.tokenization.characters import SCRIPTS, SPACE, code_at
from shardmill.tokenization.model_proto import NORMAL, USER_DEFINED
from shardmill.tokenization.replacements import code_points
from shardmill.tokenization.trie import BLOCK, DEPTHS, NO_PIECE, PLACES, find_pieces, trie_of_codes

Floats = NDArray[np.float64]

END, MARKER_CODE = -1, 0x2581
"""In the code points to search, `END` follows each line, and one more follows them all."""
_AMBIGUOUS = -2
_UNDECIDED, _IMPOSSIBLE = 1e15, -1e30
_SPACE = 0x20
_ROUNDING = 2.0**-22  # Four times the relative rounding error of one float32 addition.
_UNKNOWN_PENALTY = 10
_LONGEST_PIECE = 64


class Unigram:
    """With an `unk_id`, that token stands for each run of characters that are in no piece."""

    def __init__(
        self,
        pieces: Sequence[str],
        scores: Sequence[float],
        types: Sequence[int],
        unk_id: int | None = None,
    ) -> None:
        kinds = np.array(types)
        tokens = np.flatnonzero((kinds == NORMAL) | (kinds == USER_DEFINED)).astype(np.int32)
        used = [pieces[token] for token in tokens.tolist()]
        self._in_pieces = np.zeros(len(SCRIPTS), np.bool_)
        codes, sizes = code_points("".join(used)), np.fromiter(map(len, used), np.int64)
        self._in_pieces[codes[np.repeat(sizes > 1, sizes)]] = True
        # The last two scores are those of `_AMBIGUOUS` and `NO_PIECE`.
        self._scores = np.array([*scores, _UNDECIDED, _IMPOSSIBLE], np.float32)
        self._unk_id = _AMBIGUOUS if unk_id is None else unk_id
        self.lowest_score = float(self._scores[tokens].min(initial=0)) - _UNKNOWN_PENALTY
        self._highest_score = float(self._scores[tokens].max(initial=0))
        if unk_id is not None:
            self._scores[unk_id] = self.lowest_score
        for place in np.flatnonzero(kinds[tokens] == USER_DEFINED).tolist():
            # The score of a user-defined symbol differs between SentencePiece versions. It does not
            # matter if the symbol is the only way to encode its character.
            self._scores[tokens[place]] = 0
            if len(used[place]) > 1 or self._in_pieces[ord(used[place])]:
                tokens[place] = _AMBIGUOUS
        self._trie = trie_of_codes(codes, offsets_from_lengths(sizes), tokens)

    def encode(self, codes: Ids, lines: int, context: float = 0) -> tuple[Tokens, Bools]:
        """Returns the ids of normalized lines, and flags the ambiguous ones, which get no ids.

        The results also hold after other words, if their score is no further than `context` from 0.
        With a `context`, a run of unknown characters is flagged, so no id is below `lowest_score`.
        """
        model = self._trie, self._scores, self._in_pieces, self._unk_id
        searched = _search(codes, *model)
        limits = float(context), self._highest_score
        ids, bounds, ambiguous = _trace(codes, lines, *searched, self._unk_id, *limits)
        return Tokens(ids, bounds), ambiguous

    def encode_words(self, words: Texts) -> tuple[Tokens, Bools]:
        """Does the same for words that lack their marker. Each may open with one space.

        Normalizing can leave a space inside a word, so no piece may have a marker but at its start.
        """
        codes, irregular = _marked(words.data, words.starts, words.ends, SCRIPTS)
        tokens, ambiguous = self.encode(codes, len(words))
        return tokens, ambiguous | irregular


@compiled
def _marked(data: Bytes, starts: Ints, ends: Ints, scripts: Bytes) -> tuple[Ids, Bools]:
    """Returns a line for each word. It is empty, and flagged, if its spacing is unusual."""
    codes, count = np.empty((ends - starts).sum() + 2 * len(starts) + 1, np.int32), 0
    irregular = np.empty(len(starts), np.bool_)
    for word in range(len(starts)):
        at, end, first = starts[word], ends[word], count
        at += at < end and data[at] == _SPACE
        codes[count], count, irregular[word] = MARKER_CODE, count + 1, at == end
        while at < end:
            code, at = code_at(data, at)
            if scripts[code] == SPACE or code == MARKER_CODE:
                irregular[word] |= code != _SPACE or at == end or codes[count - 1] == MARKER_CODE
                code = MARKER_CODE
            codes[count], count = code, count + 1
        count = first if irregular[word] else count
        codes[count], count = END, count + 1
    codes[count] = END
    return codes[: count + 1], irregular


@compiled
def _search(
    codes: Ids, trie: Ids, scores: NDArray[np.float32], in_pieces: Bools, unk_id: int
) -> tuple[Floats, Floats, Ints]:
    """Finds the best way from each position to the end of its line, going backward.

    Returns its score, its lead over the best way with another first piece, and that first piece's
    length << 32 | its id. If the rest of the line is ambiguous, the score includes `_UNDECIDED`.
    """
    best, leads = np.zeros(len(codes) + 1), np.empty(len(codes))
    steps = np.empty(len(codes), np.int64)
    found, work = np.empty((_LONGEST_PIECE, BLOCK), np.int32), np.empty((3, BLOCK), np.int32)
    after_1 = after_2 = after_3 = 0.0
    for stop in range(len(codes) - 1, 0, -BLOCK):
        first = max(0, stop - BLOCK)
        for number in range(find_pieces(codes, first, stop, trie, found, work)):
            found[0, work[PLACES, number]] = _AMBIGUOUS
        for at in range(stop - 1, first - 1, -1):
            here, place = np.uint64(at), np.uint64(at - first)
            if (found[0, place] == NO_PIECE) & (codes[here] != END):
                found[0, place] = _AMBIGUOUS if in_pieces[codes[here]] else unk_id
            # The three shortest pieces are always tried, since a branch would be mispredicted.
            one = scores[found[0, place]] + after_1
            two = scores[found[1, place]] + after_2
            three = scores[found[2, place]] + after_3
            top, second, size = _ranked(two, _IMPOSSIBLE, 2, three, 3)
            for longer in range(4, work[DEPTHS, place] + 1):
                score = scores[found[np.uint64(longer - 1), place]] + best[np.uint64(at + longer)]
                top, second, size = _ranked(top, second, size, score, longer)
            top, second, size = _ranked(top, second, size, one, 1)
            leads[here], steps[here] = top - second, size << 32 | found[np.uint64(size - 1), place]
            best[here] = top = top * (codes[here] != END)
            after_1, after_2, after_3 = top, after_1, after_2
    return best, leads, steps


@compiled_without_refcounts
def _ranked(
    top: float, second: float, size: int, score: float, own_size: int
) -> tuple[float, float, int]:
    """Adds one more piece to the two best scores and the best one's size."""
    size += (own_size - size) * (score > top)
    return max(top, score), max(second, min(top, score)), size


@compiled
def _trace(
    codes: Ids,
    lines: int,
    best: Floats,
    leads: Floats,
    steps: Ints,
    unk_id: int,
    context: float,
    highest_score: float,
) -> tuple[Ids, Ints, Bools]:
    """Follows each line's best way, and flags it if rounding could make the library go another."""
    ids, bounds = np.empty(len(codes), np.int32), np.zeros(lines + 1, np.int64)
    ambiguous, at = np.empty(lines, np.bool_), 0
    for line in range(lines):
        start, count, previous, lead = at, bounds[line], NO_PIECE, np.inf
        while best[start] > _UNDECIDED / 2 and codes[at] != END:
            at, lead = at + 1, 0
        while codes[np.uint64(at)] != END:
            step, lead = steps[np.uint64(at)], min(lead, leads[np.uint64(at)])
            ids[np.uint64(count)] = token = step & 0xFFFFFFFF
            count += (token != unk_id) | (previous != unk_id)
            if context and token == previous == unk_id:
                lead = 0
            at, previous = at + (step >> 32), token
        largest = context + abs(best[start]) + 2 * (at - start) * highest_score
        ambiguous[line] = lead <= (at - start + 1) * _ROUNDING * largest
        bounds[line + 1], at = bounds[line] if ambiguous[line] else count, at + 1
    return ids[: bounds[-1]], bounds, ambiguous
