"""Finds the tokens that start a word, even in scripts without spaces between words.

For those scripts, ICU finds the word boundaries in the original text. The text and the tokens are
then converted to the same normal form and aligned, to carry the boundaries over to the tokens.
"""

import functools
import unicodedata

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.simd import LANES, between, first_lanes
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens
from shardmill.tokenization.byte_words import ByteAligner
from shardmill.tokenization.characters import CJK, SCRIPTS, code_at
from shardmill.tokenization.cjk_words import word_openings
from shardmill.tokenization.fast_tokenizer import BYTE_BPE, FastTokenizer
from shardmill.tokenization.replacements import Replacements, code_points

_AS_TOKENIZED, _INSIDE, _START = range(3)
_KNOWN, _UNKNOWN, _FIRST_BYTE, _LATER_BYTE = range(4)
# Without this limit, pieces that each span a word boundary could chain any number of words.
_MAX_JOINED_WORDS = 4
_NEWLINE, _FIRST_IDEOGRAPH = 10, 0x3400
_RESYNC_TOKENS, _RESYNC_CHARS = 8, 2048
_SURROGATE = "\ud800"


def find_word_starts(tokenizer: Tokenizer, texts: Texts, tokens: Tokens) -> Bools:
    starts = tokenizer.starts_of_words(texts, tokens)
    if not len(lines := unspaced_lines(texts)):
        return starts
    if isinstance(aligner := aligner_for(tokenizer), ByteAligner):
        aligner.correct(starts, tokens, lines)
    else:
        aligner.correct(starts, texts.select(lines), tokens, lines)
    return starts


def unspaced_lines(texts: Texts) -> Ints:
    """Returns the indices of the lines that contain a script without spaces."""
    return np.flatnonzero(_have_unspaced(texts.data, texts.starts, texts.ends, SCRIPTS))


@compiled
def _have_unspaced(data: Bytes, starts: Ints, ends: Ints, scripts: Bytes) -> Bools:
    found = np.zeros(len(starts), np.bool_)
    for line in range(len(starts)):
        at, end = starts[line], ends[line]
        while at < end and not found[line]:
            if at + LANES < len(data) and not _unspaced_leads(data, at) & first_lanes(end - at):
                at += LANES
            elif data[at] & 0xC0 == 0x80:
                at += 1
            else:
                code, at = code_at(data, at)
                found[line] = scripts[code] >= CJK
    return found


@compiled_without_refcounts
def _unspaced_leads(data: Bytes, at: int) -> int:
    """Marks the bytes that start U+0E00 to U+1FFF, or U+3000 and above."""
    late_in_e0 = between(data, at, 0xE0, 0xE0) & between(data, at + 1, 0xB8, 0xBF)
    return int(late_in_e0 | between(data, at, 0xE1, 0xE1) | between(data, at, 0xE3, 0xFF))


class _WordAligner:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._normal_forms = Replacements(lambda char: _normal_form(tokenizer.normalized(char)))
        # One call is far quicker than one for each piece, none of which has a lone surrogate.
        codes = code_points(_normal_form(_SURROGATE.join(["", *tokenizer.piece_texts, ""])))
        marks = np.flatnonzero(codes == ord(_SURROGATE))
        self._pieces, self._bounds = np.delete(codes, marks), marks - np.arange(len(marks))
        self._kinds = np.full(tokenizer.vocab_size, _KNOWN, np.uint8)
        self._kinds[np.arange(tokenizer.vocab_size) == tokenizer.unk_id] = _UNKNOWN
        for token, byte in tokenizer.byte_pieces.items():
            self._kinds[token] = _LATER_BYTE if byte & 0xC0 == 0x80 else _FIRST_BYTE

    def correct(self, starts: Bools, lines: Texts, tokens: Tokens, numbers: Ints) -> None:
        """Corrects `starts` in place for `lines`, whose indices in `tokens` are `numbers`."""
        codes, line_bounds = _decoded_lines(lines.data, lines.starts, lines.ends)
        text, sizes = self._normal_forms.replace_codes(codes)
        boundaries, opens_char = _carry_over(
            codes, word_openings(codes), sizes, len(text), SCRIPTS, line_bounds
        )
        _align(
            text,
            opens_char,
            boundaries,
            line_bounds,
            tokens.ids,
            tokens.bounds[numbers],
            tokens.bounds[numbers + 1],
            self._pieces,
            self._bounds,
            self._kinds,
            starts,
        )


@functools.lru_cache(1)
def aligner_for(tokenizer: Tokenizer) -> _WordAligner | ByteAligner:
    if isinstance(tokenizer, FastTokenizer) and tokenizer.kind == BYTE_BPE:
        return ByteAligner(tokenizer)
    return _WordAligner(tokenizer)


def _normal_form(text: str) -> str:
    return "".join(unicodedata.normalize("NFKD", text).split())


@compiled
def _decoded_lines(data: Bytes, starts: Ints, ends: Ints) -> tuple[Ids, Ints]:
    """Returns the lines' code points, with a newline after each line, and their bounds."""
    codes = np.empty((ends - starts).sum() + len(starts), np.int32)
    bounds, count = np.zeros(len(starts) + 1, np.int64), 0
    for line in range(len(starts)):
        at = starts[line]
        while at < ends[line]:
            codes[np.uint64(count)], at = code_at(data, at)
            count += 1
        codes[count], count = _NEWLINE, count + 1
        bounds[line + 1] = count
    return codes[:count], bounds


@compiled
def _carry_over(
    codes: Ids, opens_word: Bools, sizes: Ids, size: int, scripts: Bytes, line_bounds: Ints
) -> tuple[Bytes, Bools]:
    """Returns each position's kind of boundary in the normal form, and where characters start.

    It also moves `line_bounds` to that form. A character that has no form yields to a word's start.
    """
    boundaries, opens_char = np.zeros(size + 1, np.uint8), np.zeros(size + 1, np.bool_)
    reached = start = 0
    after_unspaced = False
    for line in range(1, len(line_bounds)):
        for at in range(start, line_bounds[line]):
            here, unspaced = np.uint64(reached), scripts[np.uint64(codes[np.uint64(at)])] >= CJK
            kind = (_INSIDE + opens_word[np.uint64(at)]) * (unspaced | after_unspaced)
            boundaries[here], opens_char[here] = max(boundaries[here], kind), True
            reached, after_unspaced = reached + sizes[np.uint64(at)], unspaced
        start, line_bounds[line] = line_bounds[line], reached
    opens_char[size] = True
    return boundaries, opens_char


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
