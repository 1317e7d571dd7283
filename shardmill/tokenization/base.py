"""The base class of the WordPiece and SentencePiece tokenizers."""

import abc
import dataclasses
import functools
import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.jit import Bools, Ids, Ints
from shardmill.tokenization import offsets
from shardmill.tokenization.batches import Texts, Tokens, interleaved, offsets_from_lengths
from shardmill.tokenization.normalizing import Normalizer, Step
from shardmill.tokenization.word_cache import SEPARATORS, WordCache

CLS, SEP, MASK = "[CLS]", "[SEP]", "[MASK]"
SETTINGS_FILE = "tokenizer_config.json"

Span = tuple[int, int]
_WORD = re.compile(f"[^{SEPARATORS}]+")
_MAX_CACHED_WORD_CHARS = 32
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclasses.dataclass(frozen=True)
class Encoding:
    """A text's ids. Token `i` came from `text[offsets[i][0]:offsets[i][1]]`."""

    ids: list[int]
    offsets: list[Span]


class Tokenizer(abc.ABC):
    """Turns text into ids. Input such as "[CLS]" is tokenized as text, not as a special token."""

    kind: ClassVar[str]
    model_file: ClassVar[str]

    unk_id: int

    def __init__(self, pieces: Sequence[str], normalizer: Normalizer) -> None:
        self.pieces = tuple(pieces)
        self._normalizer = normalizer
        self._ids = {piece: number for number, piece in enumerate(pieces)}
        self.cls_id, self.sep_id, self.mask_id = (self._ids[name] for name in (CLS, SEP, MASK))
        self._cache = WordCache(self._encode_words)
        self._cached_offsets = functools.lru_cache(1 << 14)(lambda word: self.encode(word).offsets)

    @property
    def do_lower_case(self) -> bool:
        return self._normalizer.do_lower_case

    @property
    def strip_accents(self) -> bool:
        return self._normalizer.strip_accents

    @property
    def vocab_size(self) -> int:
        return len(self.pieces)

    def encode(self, text: str) -> Encoding:
        """Returns the ids of `text`, and the characters that each came from."""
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

    def encode_batch(self, texts: Texts) -> Tokens:
        """Returns the ids that `encode` gives for each text, far faster."""
        if self._word_by_word:
            return self._cache.encode(texts)
        return self._encode_whole(texts)

    def encode_as_reference(self, texts: Texts) -> Tokens:
        """Tokenizes like `encode_batch`, but breaks ties as the original BERT or ALBERT code does.

        A tie is a word that has two segmentations with the same score.
        """
        return self.encode_batch(texts)

    def encode_with_offsets(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        """Returns what `encode` gives for each text, far faster, with a row of offsets per id."""
        # UTF-8 cannot encode a lone surrogate. A zero-width space keeps the offsets right.
        texts = [text if text.isascii() else _SURROGATE.sub("\u200b", text) for text in texts]
        if self._word_by_word:
            return offsets.encode_words(
                texts, self.encode_batch, self._piece_sizes, self._normalizer, self._offsets_of
            )
        encodings = [self.encode(text) for text in texts]
        ids = np.array([token for one in encodings for token in one.ids], np.int32)
        spans = np.array([span for one in encodings for span in one.offsets], np.int64)
        return Tokens(
            ids, offsets_from_lengths([len(one.ids) for one in encodings])
        ), spans.reshape(-1, 2)

    def id_of(self, piece: str) -> int:
        """Returns a piece's id, or the unknown token's if there is no such piece."""
        return self._ids.get(piece, self.unk_id)

    @abc.abstractmethod
    def with_markers(self, markers: Sequence[str]) -> Self:
        """Returns this tokenizer with `markers` appended as pieces that no text can produce."""

    def _offsets_of(self, word: str) -> list[Span]:
        """Returns the offsets of a word's tokens, from a cache if the word is short.

        In a script without spaces, a "word" can be a whole paragraph, which is unlikely to recur.
        """
        return (
            self._cached_offsets(word)
            if len(word) <= _MAX_CACHED_WORD_CHARS
            else self.encode(word).offsets
        )

    @functools.cached_property
    def _piece_sizes(self) -> Ints:
        sizes = np.fromiter(map(len, self.piece_texts), np.int64)
        sizes[[self.unk_id, *self.byte_pieces]] = offsets.UNKNOWN_SIZE
        return sizes

    def _encode_whole(self, texts: Texts) -> Tokens:
        """Tokenizes each text as a whole, without the word cache."""
        lines = [" ".join(text.split()) for text in texts.strings()]
        words = sum(line.count(" ") + 1 for line in lines if line)
        mixed = (word for line in lines if not line.isascii() for word in line.split())
        non_ascii = "\n".join([*itertools.filterfalse(str.isascii, mixed), ""])
        tokens = self._encode_lines(self._normalizer("\n".join([*lines, ""])))
        return Tokens(
            tokens.ids, tokens.bounds, words, int(self._normalizer.stripped(non_ascii).sum())
        )

    @functools.cached_property
    def word_starts(self) -> Bools:
        """For each id, whether its piece starts a word."""
        return np.fromiter(map(self._starts_word, self.pieces), np.bool_, self.vocab_size)

    @property
    def piece_texts(self) -> list[str]:
        """The pieces without their "##" or "▁" prefix."""
        return list(map(self._text_of, self.pieces))

    @functools.cached_property
    def byte_pieces(self) -> dict[int, int]:
        """Maps the id of each byte-fallback piece to its byte."""
        return {}

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`, with a space before each token that starts a word."""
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

    spell = decode
    """A public alias of `decode`, kept for compatibility with the first release."""

    @property
    def normalizing_steps(self) -> list[Step]:
        return self._normalizer.steps()

    def normalized(self, text: str) -> str:
        """Returns `text` normalized as it appears in the pieces, except for whitespace."""
        return self._normalizer(text)

    @functools.cached_property
    def ordinary_ids(self) -> Ids:
        """The ids that stand for text, which excludes special tokens and unused slots."""
        ordinary = [n for n in range(self.vocab_size) if not self._is_special(n)]
        return np.array(ordinary, np.int32)

    def identity(self) -> dict[str, Any]:
        """Returns the tokenizer's entry in a manifest."""
        return {
            "kind": self.kind,
            "sha256": hashlib.sha256(json.dumps(self._digest_contents()).encode()).hexdigest(),
            "vocab_size": self.vocab_size,
            "do_lower_case": self.do_lower_case,
            "strip_accents": self.strip_accents,
        }

    def write_to(self, folder: str) -> None:
        for name, data in self.as_files().items():
            files.publish(files.join(folder, name), data)

    def as_files(self, **more_settings: Any) -> dict[str, bytes]:
        """Returns the files of a folder that loads as this tokenizer."""
        settings = {"do_lower_case": self.do_lower_case, **self._settings(), **more_settings}
        return {
            self.model_file: self._model_bytes(),
            SETTINGS_FILE: (json.dumps(settings, indent=2) + "\n").encode(),
        }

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
        """Returns each word's ids, and whether stripping accents changed the word.

        ASCII words are processed separately, because nearly every step is faster for them.
        """
        is_ascii = words.highest_bytes() < 0x80
        ascii_words, others = words.select(is_ascii).lines(), words.select(~is_ascii).lines()
        stripped = np.zeros(len(words), np.bool_)
        stripped[~is_ascii] = self._normalizer.stripped(others)
        both = (self._encode_lines(self._normalizer(lines)) for lines in (ascii_words, others))
        return interleaved(is_ascii, *both), stripped

    @property
    def _word_by_word(self) -> bool:
        """Whether a word's ids are independent of the words around it."""
        return True

    @abc.abstractmethod
    def _encode_lines(self, normalized: str) -> Tokens:
        """Returns the ids of each line. Every line must end in a newline."""

    @abc.abstractmethod
    def _segment(self, normalized: str) -> list[tuple[int, Span]]:
        """Returns the ids of one line, each with its span in that line."""

    @abc.abstractmethod
    def _starts_word(self, piece: str) -> bool: ...

    @abc.abstractmethod
    def _text_of(self, piece: str) -> str:
        """Returns a piece without its "##" or "▁" prefix."""

    @abc.abstractmethod
    def _is_special(self, token: int) -> bool: ...

    @abc.abstractmethod
    def _digest_contents(self) -> Sequence[Any]:
        """Returns the values that the SHA-256 in `identity` is computed from."""

    @abc.abstractmethod
    def _model_bytes(self) -> bytes: ...

    @abc.abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Returns the settings particular to this kind, under Hugging Face's names."""


def require_pieces(
    pieces: Sequence[str], required: Sequence[str], source: str, advice: str
) -> None:
    """Raises an error if a special token is missing, since it would be encoded as unknown."""
    missing = [name for name in required if name not in pieces]
    if missing:
        raise ShardmillError(f"The vocabulary of {source} lacks {', '.join(missing)}. {advice}")
