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
    flattened,
    interleaved,
    offsets_from_lengths,
)
from shardmill.tokenization.bert_style import BertStyleTokenizer, require_pieces
from shardmill.tokenization.model_proto import (
    has_standard_rules,
    is_unigram,
    piece_types_in,
    with_control_pieces,
)
from shardmill.tokenization.normalizing import SentencePieceNormalizer
from shardmill.tokenization.replacements import code_points
from shardmill.tokenization.unigram import Unigram

MARKER = "\u2581"
_LINE_SEPARATOR = "\uf8fe"  # A private-use character, which no normal form changes.
_MIN_BATCH_CHARS = 2000
_VISIBLE = bytes(range(ord("!"), ord("~") + 1)) + b"\n"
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
        return self._encode_whole(texts)  # Ties depend on rounding errors in the preceding words.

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

    def _encode_lines(self, normalized: str) -> Tokens:
        tokens = self._encode_with_model(normalized)
        places = np.flatnonzero(self._respelled.take(tokens.ids))
        if not len(places):
            return tokens
        spellings = flattened(
            [self.piece_replacements[token] for token in tokens.ids[places].tolist()]
        )
        sizes = np.ones(len(tokens.ids), np.int64)
        sizes[places] = np.diff(spellings.bounds)
        ids = np.repeat(tokens.ids, sizes)
        ids[self._respelled.take(ids)] = spellings.ids
        return Tokens(ids, offsets_from_lengths(sizes)[tokens.bounds])

    @functools.cached_property
    def _unigram(self) -> Unigram | None:
        if not (self._word_by_word and is_unigram(model := self._model_bytes())):
            return None
        return Unigram(self.pieces, self.scores, piece_types_in(model))

    def _encode_with_model(self, text: str) -> Tokens:
        """Returns the ids that SentencePiece gives for each line on its own.

        Encoding the lines together could break a tie differently, because of rounding errors.
        """
        if (
            len(text) < _MIN_BATCH_CHARS
            or not self._unigram
            or not (lines := self._normalize_lines(text))
        ):
            return flattened(self._model.encode(text.split("\n")[:-1], num_threads=1))
        tokens, ambiguous = self._unigram.encode(lines)
        if not len(numbers := np.flatnonzero(ambiguous)):
            return tokens
        bounds = np.append(0, np.flatnonzero(code_points(text) == ord("\n")) + 1)
        edges = zip(bounds[numbers].tolist(), bounds[numbers + 1].tolist(), strict=True)
        rest = flattened(self._model.encode([text[a : b - 1] for a, b in edges], num_threads=1))
        unambiguous = Tokens(tokens.ids, tokens.bounds[np.append(~ambiguous, True)])
        return interleaved(ambiguous, rest, unambiguous)

    @functools.cached_property
    def _keeps_ascii(self) -> bool:
        return has_standard_rules(self._model_bytes())

    def _normalize_lines(self, text: str) -> str | None:
        """Applies the model's normalization to all lines in one call, or returns None if it cannot.

        The model would remove the newlines, so a private-use character stands in for them.
        """
        if text.isascii() and self._keeps_ascii and _are_plain_words(text):
            return MARKER + text.replace("\n", f"\n{MARKER}")[:-1]
        marked = self._model.normalize(text.replace("\n", f" {_LINE_SEPARATOR} "))
        lines = str(marked).replace(MARKER + _LINE_SEPARATOR, "\n")
        whole = _LINE_SEPARATOR not in text and lines.count("\n") == text.count("\n")
        # Normalized alone, a line would lose its trailing marker.
        untrimmed = f"{MARKER}\n" in lines
        return lines if whole and lines.endswith("\n") and not untrimmed else None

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

    def _is_special(self, token: int) -> bool:
        model = self._model
        reserved = model.is_control(token) or model.is_unknown(token) or model.is_unused(token)
        return bool(reserved) or self.pieces[token] in _SPECIAL_PIECES

    def _digest_contents(self) -> Sequence[Any]:
        return list(zip(self.pieces, self.scores, strict=True))

    def _model_bytes(self) -> bytes:
        return bytes(self._model.serialized_model_proto())

    def _settings(self) -> dict[str, Any]:
        return {"keep_accents": not self.strip_accents, "tokenizer_class": "AlbertTokenizer"}


def _are_plain_words(lines: str) -> bool:
    """Says whether every line is non-empty and has only visible ASCII characters."""
    return not lines.encode().translate(None, _VISIBLE) and "\n\n" not in f"\n{lines}"
