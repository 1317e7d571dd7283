"""The base class of BERT's and ALBERT's own tokenizers, which normalize as their scripts do."""

import abc
import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from shardmill.errors import ShardmillError
from shardmill.jit import Bools, Ids, Ints
from shardmill.tokenization import offsets
from shardmill.tokenization.base import CLS, MASK, SEP, SETTINGS_FILE, Encoding, Span, Tokenizer
from shardmill.tokenization.batch_normalizing import BatchNormalizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths
from shardmill.tokenization.normalizing import Normalizer, Step
from shardmill.tokenization.template import NO_TOKEN, Template
from shardmill.tokenization.word_cache import SEPARATORS, WordCache, find_words

_WORD = re.compile(f"[^{SEPARATORS}]+")
_MAX_CACHED_WORD_CHARS = 32


class BertStyleTokenizer(Tokenizer):
    """With `excludes_marks`, offsets leave out stripped marks, as those of `tokenizers` do."""

    model_file: ClassVar[str]
    excludes_marks = False

    def __init__(self, pieces: Sequence[str], normalizer: Normalizer, source: str) -> None:
        super().__init__(pieces)
        self._normalizer, self._source = normalizer, source
        self.cls_id, self.sep_id = self._ids[CLS], self._ids[SEP]
        self.mask_id = self._ids.get(MASK, NO_TOKEN)
        self.eos_id, pad_id = self.sep_id, self._ids.get("[PAD]", self._ids.get("<pad>", 0))
        self.template = Template.of_bert(self.cls_id, self.sep_id, pad_id)
        self._normalize_batch = BatchNormalizer(normalizer)
        self._cache = WordCache(self._encode_words)
        self._cached_offsets = functools.lru_cache(1 << 14)(
            lambda word: self._encode_with_marks(word).offsets
        )

    @property
    def do_lower_case(self) -> bool:
        return self._normalizer.do_lower_case

    @property
    def strip_accents(self) -> bool:
        return self._normalizer.strip_accents

    def encode(self, text: str) -> Encoding:
        encoding = self._encode_with_marks(text)
        return Encoding(encoding.ids, self._as_reported(text, encoding.offsets))

    def encode_batch(self, texts: Texts) -> Tokens:
        if self._word_by_word:
            return self._cache.encode(texts)
        return self._encode_whole(texts)

    def encode_with_offsets(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        tokens, spans = self.encode_passages(texts)
        for text, (first, stop) in zip(texts, itertools.pairwise(tokens.bounds), strict=True):
            if self.excludes_marks and stop > first and not text.isascii():
                spans[first:stop] = self._as_reported(text, spans[first:stop].tolist())
        return tokens, spans

    def encode_passages(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        texts = list(map(offsets.without_surrogates, texts))
        if self._word_by_word:
            return offsets.encode_words(
                texts, self.encode_batch, self._piece_sizes, self._normalizer, self._offsets_of
            )
        encodings = [self._encode_with_marks(text) for text in texts]
        ids = np.array([token for one in encodings for token in one.ids], np.int32)
        spans = np.array([span for one in encodings for span in one.offsets], np.int64)
        return Tokens(
            ids, offsets_from_lengths([len(one.ids) for one in encodings])
        ), spans.reshape(-1, 2)

    @property
    def normalizing_steps(self) -> list[Step]:
        return self._normalizer.steps()

    def normalized(self, text: str) -> str:
        return self._normalizer(text)

    @functools.cached_property
    def ordinary_ids(self) -> Ids:
        return np.flatnonzero(~self._are_special()).astype(np.int32)

    def decode(self, ids: Iterable[int]) -> str:
        text, raw = bytearray(), self.byte_pieces
        for token in ids:
            if token in raw:
                text.append(raw[token])
            elif 0 <= token < self.vocab_size:
                piece = self.pieces[token]
                needs_space = self._starts_word(piece) or (piece.startswith("[") and len(piece) > 2)
                text += f"{' ' * needs_space}{self._text_of(piece)}".encode(errors="replace")
            else:
                text += f" <id {token}>".encode()
        return text.decode(errors="replace")

    def require_mask(self, job: str) -> None:
        if self.mask_id == NO_TOKEN:
            raise ShardmillError(
                f"The vocabulary of {self._source} lacks {MASK}, the mask token that {job} needs. "
                "Add it, or make a vocabulary with `shardmill train_vocab`."
            )

    def as_files(self, **more_settings: Any) -> dict[str, bytes]:
        settings = {"do_lower_case": self.do_lower_case, **self._settings(), **more_settings}
        return {
            self.model_file: self._model_bytes(),
            SETTINGS_FILE: (json.dumps(settings, indent=2) + "\n").encode(),
        }

    def _encode_with_marks(self, text: str) -> Encoding:
        encoding = Encoding([], [])
        for positions in self._units(text):
            unit = "".join(text[position] for position in positions)
            origins = [position for position in positions for _ in self._normalizer(text[position])]
            for token, (start, end) in self._segment(
                self._normalizer(self._without_newlines(unit))
            ):
                encoding.ids.append(token)
                encoding.offsets.append(self._original_span(text, origins, start, end))
        return encoding

    @property
    def _is_like_bert(self) -> bool:
        return self.mask_id != NO_TOKEN

    def _as_reported(self, text: str, spans: list[Span]) -> list[Span]:
        def end_of(start: int, end: int) -> int:
            while end > start + 1 and not self._normalizer(text[end - 1]):
                end -= 1
            return end

        return [(a, end_of(a, b)) for a, b in spans] if self.excludes_marks else spans

    def _offsets_of(self, word: str) -> list[Span]:
        """Returns the offsets of a word's tokens, from a cache if the word is short.

        In a script without spaces, a "word" can be a whole paragraph, which is unlikely to recur.
        """
        return (
            self._cached_offsets(word)
            if len(word) <= _MAX_CACHED_WORD_CHARS
            else self._encode_with_marks(word).offsets
        )

    @functools.cached_property
    def _piece_sizes(self) -> Ints:
        sizes = np.fromiter(map(len, self.piece_texts), np.int64)
        sizes[[self.unk_id, *self.byte_pieces]] = offsets.UNKNOWN_SIZE
        return sizes

    def _encode_whole(self, texts: Texts) -> Tokens:
        """Tokenizes each text as a whole, without the word cache."""
        lines = [" ".join(text.split()) for text in texts.strings()]
        words = Texts(texts.data, *find_words(texts.data, texts.starts, texts.ends)[:2])
        _, stripped = self._normalize_batch(words)
        tokens = self._encode_normalized(self._normalize_batch(Texts.of(lines))[0])
        return Tokens(tokens.ids, tokens.bounds, len(words), int(stripped.sum()))

    def _units(self, text: str) -> Iterator[Sequence[int]]:
        """Yields the character positions of each part of `text` that is tokenized separately."""
        if self._word_by_word:
            yield from (range(*word.span()) for word in _WORD.finditer(text))
        else:
            words = re.finditer(r"\S+\s?", text.rstrip())
            yield [position for word in words for position in range(*word.span())]

    @staticmethod
    def _without_newlines(unit: str) -> str:
        return unit.replace("\n", " ")

    def _original_span(self, text: str, origins: list[int], start: int, end: int) -> Span:
        """Maps a span of the normalized text back to `text`, including stripped combining marks."""
        first = origins[min(start, len(origins) - 1)]
        if end <= start:
            return first, first
        last = origins[end - 1] + 1
        following = origins[end] if end < len(origins) else len(text)
        while last < following and unicodedata.category(text[last]).startswith("M"):
            last += 1
        return first, last

    def _encode_words(self, words: Texts) -> tuple[Tokens, Bools]:
        """Returns each word's ids, and whether stripping accents changed the word."""
        normalized, stripped = self._normalize_batch(words)
        return self._encode_normalized(normalized), stripped

    @property
    def _word_by_word(self) -> bool:
        """Whether a word's ids are independent of the words around it."""
        return True

    @abc.abstractmethod
    def _encode_normalized(self, lines: Texts) -> Tokens:
        """Returns the ids of each line, which has no other whitespace than spaces."""

    @abc.abstractmethod
    def _segment(self, normalized: str) -> list[tuple[int, Span]]:
        """Returns the ids of one line, each with its span in that line."""

    @abc.abstractmethod
    def _are_special(self) -> Bools: ...

    @abc.abstractmethod
    def _model_bytes(self) -> bytes: ...

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Returns the settings particular to this kind, under Hugging Face's names."""


def require_pieces(
    pieces: Sequence[str], required: Sequence[str], source: str, advice: str
) -> None:
    """Raises an error if a special token is missing, since it would be encoded as unknown."""
    if not set(required) <= set(pieces):
        missing = [name for name in (*required, MASK) if name not in pieces]
        raise ShardmillError(f"The vocabulary of {source} lacks {', '.join(missing)}. {advice}")
