"""Finds the tokens that start a word, even in scripts without spaces between words.

For those scripts, ICU finds the word boundaries in the original text. The text and the tokens are
then converted to the same normal form and aligned, to carry the boundaries over to the tokens.
"""

import functools
import unicodedata

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled_without_refcounts
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths
from shardmill.tokenization.byte_words import ByteAligner
from shardmill.tokenization.characters import CJK, SCRIPTS, code_at
from shardmill.tokenization.fast_tokenizer import BYTE_BPE
from shardmill.tokenization.icu import word_breaks
from shardmill.tokenization.replacements import Replacements, code_points

_AS_TOKENIZED, _INSIDE, _START = range(3)
_KNOWN, _UNKNOWN, _FIRST_BYTE, _LATER_BYTE = range(4)
# Without this limit, pieces that each span a word boundary could chain any number of words.
_MAX_JOINED_WORDS = 4
_FIRST_IDEOGRAPH = 0x3400
_RESYNC_TOKENS, _RESYNC_CHARS = 8, 2048


def find_word_starts(tokenizer: Tokenizer, texts: Texts, tokens: Tokens) -> Bools:
    starts = tokenizer.starts_of_words(texts, tokens)
    if not len(lines := unspaced_lines(texts)):
        return starts
    if tokenizer.kind == BYTE_BPE:
        _byte_aligner_for(tokenizer).correct(starts, tokens, lines)
    else:
        _aligner_for(tokenizer).correct(starts, texts.select(lines).strings(), tokens, lines)
    return starts


def unspaced_lines(texts: Texts) -> Ints:
    """Returns the indices of the lines that contain a script without spaces."""
    found = texts.highest_bytes() >= 0xE0
    _keep_unspaced(texts.data, texts.starts, texts.ends, SCRIPTS, found)
    return np.flatnonzero(found)


@compiled_without_refcounts
def _keep_unspaced(data: Bytes, starts: Ints, ends: Ints, scripts: Bytes, found: Bools) -> None:
    """Clears `found` for each line that has no character from a script without spaces."""
    for line in range(len(starts)):
        at = starts[line] if found[line] else ends[line]
        found[line] = False
        while at < ends[line] and not found[line]:
            code, at = code_at(data, at)
            found[line] = scripts[code] >= CJK


class _WordAligner:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._normal_forms = Replacements(lambda char: _normal_form(tokenizer.normalized(char)))
        pieces = [_normal_form(text) for text in tokenizer.piece_texts]
        self._pieces, self._bounds = (
            code_points("".join(pieces)),
            offsets_from_lengths(list(map(len, pieces))),
        )
        self._kinds = np.full(len(pieces), _KNOWN, np.uint8)
        self._kinds[np.arange(len(pieces)) == tokenizer.unk_id] = _UNKNOWN
        for token, byte in tokenizer.byte_pieces.items():
            self._kinds[token] = _LATER_BYTE if byte & 0xC0 == 0x80 else _FIRST_BYTE

    def correct(self, starts: Bools, lines: list[str], tokens: Tokens, numbers: Ints) -> None:
        """Corrects `starts` in place for `lines`, whose indices in `tokens` are `numbers`."""
        text = "\n".join([*lines, ""])
        codes = code_points(text)
        reached = offsets_from_lengths(self._normal_forms.sizes(codes))
        unspaced = SCRIPTS.take(codes) >= CJK
        unspaced[1:] |= unspaced[:-1].copy()
        breaks = word_breaks(text)

        boundaries = np.full(reached[-1] + 1, _AS_TOKENIZED, np.uint8)
        boundaries[reached[:-1][unspaced]] = _INSIDE
        boundaries[reached[breaks[unspaced[breaks]]]] = _START
        opens_char = np.zeros(len(boundaries), np.bool_)
        opens_char[reached] = True
        _align(
            self._normal_forms.replace_codes(codes),
            opens_char,
            boundaries,
            reached[offsets_from_lengths([len(line) + 1 for line in lines])],
            tokens.ids,
            tokens.bounds[numbers],
            tokens.bounds[numbers + 1],
            self._pieces,
            self._bounds,
            self._kinds,
            starts,
        )


@functools.lru_cache(1)
def _aligner_for(tokenizer: Tokenizer) -> _WordAligner:
    return _WordAligner(tokenizer)


_byte_aligner_for = functools.lru_cache(1)(ByteAligner)


def _normal_form(text: str) -> str:
    return "".join(unicodedata.normalize("NFKD", text).split())


@compiled_without_refcounts
def _align(
    text: Ids,
    opens_char: Bools,
    boundaries: Bytes,
    line_bounds: Ints,
    ids: Ids,
    firsts: Ints,
    stops: Ints,
    pieces: Ids,
    piece_bounds: Ints,
    kinds: Bytes,
    starts: Bools,
) -> None:
    """Aligns each line's tokens with its text, and updates `starts` from the word boundaries.

    An unknown token is assumed to cover one character. The next few tokens then search ahead for
    their text, in case it covered more.
    """
    for line in range(len(firsts)):
        at, end = line_bounds[line], line_bounds[line + 1]
        searching = joined = 0
        after_marker = False
        for place in range(firsts[line], stops[line]):
            token = ids[place]
            if kinds[token] == _LATER_BYTE:
                continue
            piece = pieces[piece_bounds[token] : piece_bounds[token + 1]]
            known = kinds[token] == _KNOWN
            if searching and known and len(piece):
                at, searching = _find(text, at, end, piece), searching - 1
            # The boundary between two unknown tokens is known only if the first is an ideograph.
            lost = kinds[token] == _UNKNOWN and searching == _RESYNC_TOKENS
            lost = lost and text[at - 1] < _FIRST_IDEOGRAPH
            if after_marker:
                starts[place] = False
            elif boundaries[at] != _AS_TOKENIZED and len(piece) and not lost:
                starts[place] = boundaries[at] == _START or joined >= _MAX_JOINED_WORDS
            after_marker = known and not len(piece)
            after = min(end, at + (len(piece) if known else 1))
            if not known:
                searching = _RESYNC_TOKENS
                while not opens_char[after]:
                    after += 1
            joined = 0 if starts[place] else joined
            for inside in range(at + 1, after):
                joined += boundaries[inside] == _START
            at = after


@compiled_without_refcounts
def _find(text: Ids, start: int, end: int, piece: Ids) -> int:
    """Returns the first position of `piece` from `start` on, or `start` if it is not nearby."""
    for at in range(start, min(end - len(piece), start + _RESYNC_CHARS) + 1):
        same = 0
        while same < len(piece) and text[at + same] == piece[same]:
            same += 1
        if same == len(piece):
            return at
    return start
