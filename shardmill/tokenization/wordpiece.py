"""BERT's tokenizer: greedy longest match, with "##" on pieces that continue a word."""

import functools
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from shardmill.jit import Bytes, Ids, Ints, compiled
from shardmill.tokenization.base import CLS, SEP, Span
from shardmill.tokenization.batches import Texts, Tokens, as_array
from shardmill.tokenization.bert_style import BertStyleTokenizer, require_pieces
from shardmill.tokenization.normalizing import WordPieceNormalizer
from shardmill.tokenization.string_table import ABSENT, StringTable, slot_of

UNK = "[UNK]"
MAX_WORD_CHARS = 200
_CONTINUES = "##"
_SPACE, _NEWLINE = 32, 10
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
    def _vocabulary(self) -> tuple[Ids, Ints, Bytes, Ids, int]:
        """The `StringTable` arrays of the pieces without "##", their ids, and the longest length.

        Row `n` of the ids holds string `n`'s id at the start of a word, then its id inside a word.
        """
        stems = Texts.of(piece.removeprefix(_CONTINUES) for piece in self._ids)
        table = StringTable()
        numbers = table.add(stems)
        ids = np.full((table.size, 2), ABSENT, np.int32)
        tokens = np.fromiter(self._ids.values(), np.int32)
        ids[numbers, np.where(self.word_starts[tokens], 0, 1)] = tokens
        return table.slots, table.bounds, table.keys, ids, int((stems.ends - stems.starts).max())

    def _encode_lines(self, normalized: str) -> Tokens:
        ids, _, bounds = _match(as_array(normalized.encode()), *self._vocabulary, self.unk_id)
        return Tokens(ids, bounds)

    def _segment(self, normalized: str) -> list[tuple[int, Span]]:
        data = as_array(f"{normalized}\n".encode())
        ids, spans, _ = _match(data, *self._vocabulary, self.unk_id)
        if not normalized.isascii():
            spans = (np.cumsum(data & 0xC0 != 0x80) - 1)[spans]
        return [(n, (a, b)) for n, (a, b) in zip(ids.tolist(), spans.tolist(), strict=True)]

    def _starts_word(self, piece: str) -> bool:
        return not piece.startswith(_CONTINUES)

    def _text_of(self, piece: str) -> str:
        return piece.removeprefix(_CONTINUES)

    def _is_special(self, token: int) -> bool:
        return _RESERVED.fullmatch(self.pieces[token]) is not None

    def _digest_contents(self) -> Sequence[Any]:
        return self.pieces

    def _model_bytes(self) -> bytes:
        return "".join(f"{piece}\n" for piece in self.pieces).encode()

    def _settings(self) -> dict[str, Any]:
        return {"strip_accents": self.strip_accents, "tokenizer_class": "BertTokenizer"}


@compiled
def _match(
    data: Bytes, slots: Ids, bounds: Ints, keys: Bytes, ids: Ids, longest: int, unk_id: int
) -> tuple[Ids, Ints, Ints]:
    """Returns the tokens of normalized lines, their spans in bytes, and each line's bounds."""
    tokens = np.empty(len(data), np.int32)
    spans = np.empty((len(data), 2), np.int64)
    line_bounds = np.zeros(len(data) + 1, np.int64)
    count = lines = word = chars = 0
    for word_end in range(len(data)):
        if data[word_end] != _SPACE and data[word_end] != _NEWLINE:
            chars += data[word_end] & 0xC0 != 0x80
            continue
        before, start = count, word
        while start < word_end:
            token, end = ABSENT, min(word_end, start + longest)
            while end > start and chars <= MAX_WORD_CHARS:
                if data[end] & 0xC0 != 0x80:
                    number = slots[slot_of(slots, bounds, keys, data, start, end)]
                    token = ABSENT if number == ABSENT else ids[number, int(start > word)]
                    if token != ABSENT:
                        break
                end -= 1
            if token == ABSENT:  # If any part has no piece, the whole word is unknown.
                count, token, start, end = before, unk_id, word, word_end
            tokens[count], spans[count, 0], spans[count, 1] = token, start, end
            count += 1
            start = end
        if data[word_end] == _NEWLINE:
            lines += 1
            line_bounds[lines] = count
        word, chars = word_end + 1, 0
    return tokens[:count], spans[:count], line_bounds[: lines + 1]
