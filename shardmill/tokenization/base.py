"""What every kind of tokenizer offers."""

import abc
import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Self

import numpy as np

from shardmill import files
from shardmill.errors import ShardmillError
from shardmill.jit import Bools, Ids, Ints
from shardmill.tokenization.batches import Texts, Tokens, flags_of
from shardmill.tokenization.template import NO_TOKEN, Template
from shardmill.tokenization.word_cache import WordCache

CLS, SEP, MASK = "[CLS]", "[SEP]", "[MASK]"
SETTINGS_FILE, COMBINED_FILE = "tokenizer_config.json", "tokenizer.json"

Span = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Encoding:
    """A text's ids. Token `i` came from `text[offsets[i][0]:offsets[i][1]]`."""

    ids: list[int]
    offsets: list[Span]


class Tokenizer(abc.ABC):
    """Turns text into ids. Input such as "[CLS]" is tokenized as text, not as a special token.

    A special token that it lacks has the id -1. `hub_source` has the `name` and the `revision` of
    one that came from Hugging Face.
    """

    kind: str
    template: Template
    unk_id: int
    cls_id: int
    sep_id: int
    mask_id: int
    eos_id: int
    hub_source: dict[str, str] | None = None

    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = tuple(pieces)

    @property
    @abc.abstractmethod
    def do_lower_case(self) -> bool: ...

    @property
    @abc.abstractmethod
    def strip_accents(self) -> bool: ...

    @property
    def pad_id(self) -> int:
        return self.template.pad_id

    @abc.abstractmethod
    def encode(self, text: str) -> Encoding:
        """Returns the ids of `text`, and the characters that each came from."""

    @abc.abstractmethod
    def encode_batch(self, texts: Texts) -> Tokens:
        """Returns the ids that `encode` gives for each text, far faster."""

    @abc.abstractmethod
    def encode_with_offsets(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        """Returns what `encode` gives for each text, with a row of offsets per id."""

    @abc.abstractmethod
    def encode_passages(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        """Does the same with offsets that suit answers.

        They leave out the space before a token, and include any marks stripped from its end.
        """

    def in_running_text(self, texts: Texts, continues: Bools) -> Texts:
        """Prepares words or sentences for `encode_batch`. Those marked follow another, and a space.

        That matters only if the space is a part of the next token, as in byte-level BPE.
        """
        return texts

    def starts_of_words(self, texts: Texts, tokens: Tokens) -> Bools:
        """Marks the `tokens` of `texts` that start a word, as far as spaces show that."""
        return flags_of(tokens.ids, self.word_starts)

    @abc.abstractmethod
    def normalized(self, text: str) -> str:
        """Returns `text` normalized as it appears in the pieces, except for whitespace."""

    @abc.abstractmethod
    def as_files(self, **more_settings: Any) -> dict[str, bytes]:
        """Returns the files of a folder that loads as this tokenizer."""

    def require_mask(self, job: str) -> None:
        if self.mask_id == NO_TOKEN:
            raise ShardmillError(
                f"The tokenizer has no mask token, which {job} needs. Use an encoder's tokenizer, "
                "or name a mask_token in its tokenizer_config.json. For a decoder, pass "
                "--objective=causal to prepare_pretraining."
            )
        if not self.template.encloses_texts:
            raise ShardmillError(
                f"The tokenizer does not open and close a text with one special token each, which "
                f"{job} needs. Give its tokenizer.json the post_processor of BERT or RoBERTa."
            )

    def enclosing_template(self, job: str) -> Template:
        """Returns BERT's layout in this tokenizer's ids, for a task that has no other."""
        if NO_TOKEN in (self.cls_id, self.sep_id):
            raise ShardmillError(
                f"The tokenizer has no special token to end a text, which {job} needs. Name an "
                "eos_token in its tokenizer_config.json."
            )
        return Template.of_bert(self.cls_id, self.sep_id, self.pad_id)

    @property
    def _is_like_bert(self) -> bool:
        """Whether it is one of the tokenizers that format version 1 allows."""
        return False

    @functools.cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.pieces)}

    @property
    def added_ids(self) -> Collection[int]:
        """The ids of a `tokenizer.json`'s added tokens."""
        return ()

    @property
    def vocab_size(self) -> int:
        return len(self.pieces)

    def encode_as_reference(self, texts: Texts) -> Tokens:
        """Tokenizes like `encode_batch`, but breaks ties as the original BERT or ALBERT code does.

        A tie is a word that has two segmentations with the same score.
        """
        return self.encode_batch(texts)

    def warm_up(self) -> None:
        """Builds the tables and loads the code that it would otherwise get at their first use."""
        with contextlib.suppress(ShardmillError):  # A model with no unknown token may refuse it.
            self.starts_of_words(texts := Texts.of(["a"]), self.encode_batch(texts))

    def free_memory(self) -> None:
        """Empties its caches of words, which fill again as they are used."""
        for cache in vars(self).copy().values():
            if isinstance(cache, WordCache):
                cache.free_memory()

    def id_of(self, piece: str) -> int:
        """Returns a piece's id, or the unknown token's if there is no such piece."""
        return self._ids.get(piece, self.unk_id)

    @abc.abstractmethod
    def with_markers(self, markers: Sequence[str]) -> Self:
        """Returns this tokenizer with `markers` appended as pieces that no text can produce."""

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

    @abc.abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`, with a space before each token that starts a word."""

    def spell(self, ids: Iterable[int]) -> str:
        """An alias of `decode`, kept for compatibility with the first release."""
        return self.decode(ids)

    @property
    @abc.abstractmethod
    def ordinary_ids(self) -> Ids:
        """The ids that stand for text, which excludes special tokens and unused slots."""

    def identity(self) -> dict[str, Any]:
        """Returns the tokenizer's entry in a manifest."""
        return {
            "kind": self.kind,
            "sha256": self._digest,
            "vocab_size": self.vocab_size,
            "do_lower_case": self.do_lower_case,
            "strip_accents": self.strip_accents,
            **({} if self._is_like_bert else {"template": self.template.to_json()}),
        }

    @functools.cached_property
    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self._digest_contents()).encode()).hexdigest()

    def write_to(self, folder: str) -> None:
        for name, data in self.as_files().items():
            files.publish(files.join(folder, name), data)

    @abc.abstractmethod
    def _starts_word(self, piece: str) -> bool: ...

    @abc.abstractmethod
    def _text_of(self, piece: str) -> str:
        """Returns a piece without its "##" or "▁" prefix."""

    @abc.abstractmethod
    def _digest_contents(self) -> Sequence[Any]:
        """Returns the values that the SHA-256 in `identity` is computed from."""
