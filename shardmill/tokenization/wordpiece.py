"""BERT's tokenizer: greedy longest match, with "##" on pieces that continue a word."""

import functools
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from shardmill.jit import Bools, Bytes, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.base import CLS, SEP, Span
from shardmill.tokenization.batches import Texts, Tokens, as_array
from shardmill.tokenization.bert_style import BertStyleTokenizer, require_pieces
from shardmill.tokenization.characters import code_at
from shardmill.tokenization.normalizing import WordPieceNormalizer
from shardmill.tokenization.trie import NO_PIECE, ROOT, TOKEN, child, may_continue, trie_of

UNK = "[UNK]"
MAX_WORD_CHARS = 200
_CONTINUES = "##"
_SPACE, _HASH = b" #"
# Brackets are split off as punctuation, so no text can produce such a piece.
_RESERVED = re.compile(r"\[.+\]|<.+>|")


class WordPiece(BertStyleTokenizer):
    kind = "wordpiece"
    model_file = "vocab.txt"

    def __init__(self, pieces: Sequence[str], normalizer: WordPieceNormalizer, source: str) -> None:
        advice = "Add each on a line of its own, or use the vocabulary of a BERT model."
        require_pieces(pieces, (UNK, CLS, SEP), source, advice)
        super().__init__(pieces, normalizer, source)
        self.unk_id = self._ids[UNK]

    def with_markers(self, markers: Sequence[str]) -> Self:
        normalizer = WordPieceNormalizer(self.do_lower_case, self.strip_accents)
        return type(self)([*self.pieces, *markers], normalizer, "the tokenizer")

    def with_renamed(self, old: str, new: str) -> Self:
        pieces = [new if piece == old else piece for piece in self.pieces]
        normalizer = WordPieceNormalizer(self.do_lower_case, self.strip_accents)
        return type(self)(pieces, normalizer, "the tokenizer")

    @functools.cached_property
    def _trie(self) -> Ids:
        return trie_of(self.pieces, np.arange(self.vocab_size, dtype=np.int32))

    def _encode_normalized(self, lines: Texts) -> Tokens:
        ids, _, bounds = _match(lines.data, lines.starts, lines.ends, self._trie, self.unk_id)
        return Tokens(ids, bounds)

    def _segment(self, normalized: str) -> list[tuple[int, Span]]:
        data = as_array(f"{normalized}\n".encode())
        edges = np.array([0, len(data) - 1])
        ids, spans, _ = _match(data, edges[:1], edges[1:], self._trie, self.unk_id)
        if not normalized.isascii():
            spans = (np.cumsum(data & 0xC0 != 0x80) - 1)[spans]
        return [(n, (a, b)) for n, (a, b) in zip(ids.tolist(), spans.tolist(), strict=True)]

    def _starts_word(self, piece: str) -> bool:
        return not piece.startswith(_CONTINUES)

    def _text_of(self, piece: str) -> str:
        return piece.removeprefix(_CONTINUES)

    def _are_special(self) -> Bools:
        return np.fromiter(map(bool, map(_RESERVED.fullmatch, self.pieces)), np.bool_)

    def _digest_contents(self) -> Sequence[Any]:
        return self.pieces

    def _model_bytes(self) -> bytes:
        return "\n".join([*self.pieces, ""]).encode()

    def _settings(self) -> dict[str, Any]:
        return {"strip_accents": self.strip_accents, "tokenizer_class": "BertTokenizer"}


@compiled
def _match(data: Bytes, starts: Ints, ends: Ints, trie: Ids, unk_id: int) -> tuple[Ids, Ints, Ints]:
    """Returns the tokens of normalized lines, their spans in bytes, and each line's bounds."""
    room = (ends - starts).sum()
    tokens, spans = np.empty(room, np.int32), np.empty((room, 2), np.int64)
    bounds, count = np.zeros(len(starts) + 1, np.int64), 0
    continuing = child(trie, child(trie, ROOT, _HASH), _HASH)
    for line in range(len(starts)):
        word = starts[line]
        while word < ends[line]:
            word_end, chars = word, 0
            while word_end < ends[line] and data[np.uint64(word_end)] != _SPACE:
                word_end, chars = word_end + 1, chars + (data[np.uint64(word_end)] & 0xC0 != 0x80)
            before, start, root = count, word, ROOT
            while start < word_end:
                token, end = _longest_piece(data, start, word_end, trie, root)
                if token == NO_PIECE or chars > MAX_WORD_CHARS:  # Then the whole word is unknown.
                    count, token, start, end = before, unk_id, word, word_end
                tokens[count], spans[count, 0], spans[count, 1] = token, start, end
                count, start, root = count + 1, end, continuing
            word = word_end + 1
        bounds[line + 1] = count
    return tokens[:count], spans[:count], bounds


@compiled_without_refcounts
def _longest_piece(data: Bytes, at: int, end: int, trie: Ids, node: int) -> tuple[int, int]:
    """Returns the id and the end of the longest piece below a node that the text starts with."""
    token, token_end = NO_PIECE, at
    while at < end:
        code, at = code_at(data, at)
        if not may_continue(trie, node, code):
            break
        node = child(trie, node, code)
        found = trie[np.uint64(node), TOKEN]
        token_end = token_end if found == NO_PIECE else at
        token = token if found == NO_PIECE else found
    return token, token_end
