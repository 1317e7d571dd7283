"""ALBERT's tokenizer: a SentencePiece model, with ALBERT's rule for numbers before commas."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import sentencepiece

from shardmill.jit import Bools
from shardmill.tokenization.base import CLS, MASK, SEP, Span
from shardmill.tokenization.batches import (
    Texts,
    Tokens,
    flags_of,
    flattened,
    offsets_from_lengths,
    replaced,
)
from shardmill.tokenization.bert_style import BertStyleTokenizer, require_pieces
from shardmill.tokenization.character_map import CharacterMap
from shardmill.tokenization.model_proto import (
    USER_DEFINED,
    character_map_in,
    has_stock_rules,
    is_unigram,
    piece_types_in,
    with_control_pieces,
)
from shardmill.tokenization.normalizing import SentencePieceNormalizer
from shardmill.tokenization.unigram import Unigram
from shardmill.tokenization.word_cache import WordCache, marked_in_context, texts_in_context

MARKER = "\u2581"
_MIN_BATCH_BYTES = 2000
_MIN_LIBRARY_BATCH = 64  # The library starts a thread for each batch.
_CONTEXT = 2**13
"""A cached word's ids hold in any text whose score is nearer to 0. That is some 300 tokens."""
_SPECIAL_PIECES = (CLS, SEP, MASK, "[PAD]", "<pad>")


def pieces_of(model: sentencepiece.SentencePieceProcessor) -> list[str]:
    return list(model.id_to_piece(list(range(len(model)))))


class SentencePiece(BertStyleTokenizer):
    kind = "sentencepiece"
    model_file = "spiece.model"

    def __init__(
        self,
        model: sentencepiece.SentencePieceProcessor,
        normalizer: SentencePieceNormalizer,
        source: str,
    ) -> None:
        pieces = pieces_of(model)
        advice = (
            "Make a model with `shardmill train_vocab`, or give SentencePiece "
            "--control_symbols=[CLS],[SEP],[MASK]."
        )
        require_pieces(pieces, (CLS, SEP), source, advice)
        super().__init__(pieces, normalizer, source)
        self._model = model
        self.unk_id = model.unk_id()

    def with_markers(self, markers: Sequence[str]) -> Self:
        proto = with_control_pieces(self._model_bytes(), markers)
        model = sentencepiece.SentencePieceProcessor(model_proto=proto)
        normalizer = SentencePieceNormalizer(self.do_lower_case, self.strip_accents)
        return type(self)(model, normalizer, "the tokenizer")

    def encode_as_reference(self, texts: Texts) -> Tokens:
        """Ties depend on rounding errors in the preceding words, so they need the whole text."""
        if not (self._is_worth_compiling(texts) and self._compiled and self._has_stock_rules):
            return self._encode_whole(texts)
        tokens = self._cache_without_ties.encode(texts)
        lowest_totals = np.diff(tokens.bounds) * self._compiled[1].lowest_score
        whole = np.union1d(texts_in_context(tokens), np.flatnonzero(lowest_totals < -_CONTEXT))
        return replaced(tokens, whole, self._encode_whole(texts.select(whole)))

    @property
    def scores(self) -> list[float]:
        return list(self._model.get_score(list(range(self.vocab_size))))

    @functools.cached_property
    def byte_pieces(self) -> dict[int, int]:
        flags = self._model.is_byte(list(range(self.vocab_size)))
        return {n: int(self.pieces[n][1:-1], 16) for n, flag in enumerate(flags) if flag}

    def normalized(self, text: str) -> str:
        return str(self._model.normalize(super().normalized(text))).replace(MARKER, " ")

    @functools.cached_property
    def _word_by_word(self) -> bool:
        return (
            MARKER in self._ids
            and not any(MARKER in piece[1:] for piece in self.pieces)
            and self._model.normalize(" a  b ") == f"{MARKER}a{MARKER}b"
        )

    @functools.cached_property
    def piece_replacements(self) -> dict[int, list[int]]:
        """Maps each piece that is never emitted to the ids that replace it."""
        piece_replacements = {}
        for token, piece in enumerate(self.pieces):
            if piece.endswith(",") and piece[-2:-1].isdigit():
                stem = piece[:-1].replace(MARKER, "")
                ids = self._model.encode(stem) if piece[0] == MARKER else self._inside_word(stem)
                piece_replacements[token] = [*ids, self._model.piece_to_id(",")]
            elif piece in _SPECIAL_PIECES:
                # A model that has these as user-defined symbols would match them in ordinary text.
                piece_replacements[token] = self._inside_word(piece[0]) + self._inside_word(
                    piece[1:]
                )
        return piece_replacements

    @functools.cached_property
    def _respelled(self) -> Bools:
        return np.isin(np.arange(self.vocab_size), list(self.piece_replacements))

    def _inside_word(self, text: str) -> list[int]:
        """Returns ids for `text` that do not start a word."""
        pieces = self._model.encode(text, return_type=str)
        pieces[0] = pieces[0].removeprefix(MARKER)
        return [self._model.piece_to_id(piece) for piece in pieces if piece]

    def _encode_normalized(self, lines: Texts) -> Tokens:
        """Encodes each line on its own, since rounding errors could break a tie differently."""
        if not self._is_worth_compiling(lines) or not self._compiled:
            return self._with_replacements(self._encode_with_model(lines))
        tokens, ambiguous = self._search(lines)
        rest = np.flatnonzero(ambiguous)
        tokens = replaced(tokens, rest, self._encode_with_model(lines.select(rest)))
        return self._with_replacements(tokens)

    def _encode_with_model(self, lines: Texts) -> Tokens:
        if len(lines) < _MIN_LIBRARY_BATCH:
            return flattened(list(map(self._model.encode, lines.strings())))
        return flattened(self._model.encode(lines.strings(), num_threads=1))

    @functools.cached_property
    def _has_stock_rules(self) -> bool:
        return has_stock_rules(self._model_bytes())

    @functools.cached_property
    def _cache_without_ties(self) -> WordCache:
        def encode_words(words: Texts) -> tuple[Tokens, Bools]:
            normalized, stripped = self._normalize_batch(words)
            tokens, ambiguous = self._search(normalized, _CONTEXT)
            return marked_in_context(self._with_replacements(tokens), ambiguous), stripped

        return WordCache(encode_words)

    def _with_replacements(self, tokens: Tokens) -> Tokens:
        places = np.flatnonzero(flags_of(tokens.ids, self._respelled))
        if not len(places):
            return tokens
        spellings = flattened(
            [self.piece_replacements[token] for token in tokens.ids[places].tolist()]
        )
        sizes = np.ones(len(tokens.ids), np.int64)
        sizes[places] = np.diff(spellings.bounds)
        ids = np.repeat(tokens.ids, sizes)
        ids[flags_of(ids, self._respelled)] = spellings.ids
        return Tokens(ids, offsets_from_lengths(sizes)[tokens.bounds])

    @staticmethod
    def _is_worth_compiling(texts: Texts) -> bool:
        return bool((texts.ends - texts.starts).sum() >= _MIN_BATCH_BYTES)

    @functools.cached_property
    def _compiled(self) -> tuple[CharacterMap, Unigram] | None:
        if not (self._word_by_word and is_unigram(model := self._model_bytes())):
            return None
        types = piece_types_in(model)
        symbols = (
            one for one, kind in zip(self.pieces, types, strict=True) if kind == USER_DEFINED
        )
        unigram = Unigram(
            self.pieces, self.scores, types, None if self.byte_pieces else self.unk_id
        )
        return CharacterMap(character_map_in(model), symbols), unigram

    def _search(self, lines: Texts, context: float = 0) -> tuple[Tokens, Bools]:
        """Returns the compiled model's ids, and flags the lines that it leaves to the library."""
        assert self._compiled
        character_map, unigram = self._compiled
        codes, declined = character_map(lines)
        tokens, ambiguous = unigram.encode(codes, len(lines), context)
        return tokens, ambiguous | declined

    def _segment(self, normalized: str) -> list[tuple[int, Span]]:
        encoded = self._model.encode(normalized, return_type="offset_mapping")
        segments = []
        for token, (start, end) in zip(encoded["ids"], encoded["offsets"], strict=True):
            while start < end and normalized[start] == " ":
                start += 1
            *leading, last = self.piece_replacements.get(token, [token])
            for part in leading:
                size = 1 if part == self.unk_id else len(self.pieces[part].lstrip(MARKER))
                segments.append((part, (start, min(start + size, end))))
                start = min(start + size, end)
            segments.append((last, (start, end)))
        return segments

    def _starts_word(self, piece: str) -> bool:
        return piece.startswith(MARKER)

    def _text_of(self, piece: str) -> str:
        return piece.lstrip(MARKER)

    def _are_special(self) -> Bools:
        model, ids = self._model, list(range(self.vocab_size))
        named = [piece in _SPECIAL_PIECES for piece in self.pieces]
        kinds = model.is_control(ids), model.is_unknown(ids), model.is_unused(ids)
        return np.array([named, *kinds], np.bool_).any(axis=0)  # type: ignore[return-value]

    def _digest_contents(self) -> Sequence[Any]:
        return list(zip(self.pieces, self.scores, strict=True))

    def _model_bytes(self) -> bytes:
        return bytes(self._model.serialized_model_proto())

    def _settings(self) -> dict[str, Any]:
        return {"keep_accents": not self.strip_accents, "tokenizer_class": "AlbertTokenizer"}
