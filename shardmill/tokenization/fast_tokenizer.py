"""Any tokenizer that a `tokenizer.json` describes, with the ids and offsets of `tokenizers`."""

import contextlib
import dataclasses
import functools
import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
import tokenizers

from shardmill import files
from shardmill.errors import ShardmillError, quoted
from shardmill.jit import Bools, Ids, Ints
from shardmill.tokenization import tokenizer_json
from shardmill.tokenization.base import COMBINED_FILE, SETTINGS_FILE, Encoding, Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, flattened, replaced
from shardmill.tokenization.byte_bpe import BYTE_OF
from shardmill.tokenization.offsets import without_surrogates
from shardmill.tokenization.spaced_words import find_spaced_words, with_spaces
from shardmill.tokenization.special_tokens import SpecialTokens
from shardmill.tokenization.template import NO_TOKEN
from shardmill.tokenization.tokenizer_json import HIDING, Json, steps_of
from shardmill.tokenization.word_cache import WordCache, find_words, texts_in_context
from shardmill.tokenization.word_encoder import WordEncoder
from shardmill.tokenization.word_rules import splitting_of

BYTE_BPE = "byte_bpe"
_MAX_PIECES, _MARKER = 1 << 24, "▁"
_UNUSED_SLOT, _BYTE_PIECE = re.compile(r"\[unused\d+\]|"), re.compile("<0x([0-9A-F]{2})>")


class FastTokenizer(Tokenizer):
    """`settings` are those of `tokenizer_config.json`. A bad description raises a `ValueError`."""

    def __init__(self, description: Json, settings: Mapping[str, Any]) -> None:
        model = description["model"] | (
            {"dropout": None} if "dropout" in description["model"] else {}
        )
        self._special = special = SpecialTokens.of(description, settings)
        self._description = description = special.with_default_template(description) | {
            "model": model,
            "padding": None,
            "truncation": None,
        }
        self._hidden = hidden = tokenizer_json.with_hidden(description, special.hidden)
        self._outline, added = tokenizer_json.build_outline(hidden)
        self._added = {n: content.removeprefix(HIDING) for n, content in added.items()}
        super().__init__(_pieces_of(model, self._added))

        self._prefix = model.get("continuing_subword_prefix") or ""
        self._suffix = model.get("end_of_word_suffix") or ""
        splitters = [step["type"] for step in steps_of(description.get("pre_tokenizer"))]
        self._is_byte_level = "ByteLevel" in splitters
        self.kind = tokenizer_json.model_type(model).lower()
        self.kind = BYTE_BPE if self._is_byte_level and self.kind == "bpe" else self.kind
        ids = {role: self._hidden_id(name) for role, name in special.roles.items()}
        self.unk_id, self.mask_id, self.eos_id, self.cls_id, self.sep_id, pad_id = (
            ids.get(f"{role}_token", NO_TOKEN)
            for role in ("unk", "mask", "eos", "cls", "sep", "pad")
        )
        self.template = dataclasses.replace(
            tokenizer_json.template_of(description), pad_id=max(0, pad_id)
        )
        if max(self.template.special_ids, default=0) >= self.vocab_size:
            raise ValueError("its post_processor has an id beyond the vocabulary")

        splitting = splitting_of(hidden)
        self._words = (
            WordEncoder(hidden, self._outline, self._library_ids, splitting) if splitting else None
        )
        self._cache = WordCache(self._words, find=find_spaced_words) if self._words else None

    @property
    def added_ids(self) -> Collection[int]:
        return self._added.keys()

    @property
    def method(self) -> str:
        """How it tokenizes, for the log."""
        if self._words and self._words.is_compiled:
            return "compiled"
        unit = "each distinct word" if self._words else "each whole text"
        return f"no compiled path matches it, so the slower `tokenizers` library gets {unit}"

    @property
    def do_lower_case(self) -> bool:
        return "a" in self.normalized("A")

    @property
    def strip_accents(self) -> bool:
        return "\u0301" not in unicodedata.normalize("NFD", self.normalized("é"))

    def normalized(self, text: str) -> str:
        normalizer = self._outline.normalizer
        return normalizer.normalize_str(text).replace(_MARKER, " ") if normalizer else text

    def encode(self, text: str) -> Encoding:
        found = self._encoded(without_surrogates(text))
        return Encoding(found.ids, found.offsets)

    def encode_batch(self, texts: Texts) -> Tokens:
        if self._cache is None:
            words = len(find_words(texts.data, texts.starts, texts.ends)[0])
            return dataclasses.replace(self._library_ids(texts), words=words)
        tokens = self._cache.encode(texts)
        whole = texts_in_context(tokens)
        return replaced(tokens, whole, self._library_ids(texts.select(whole)))

    def encode_with_offsets(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        encodings = list(map(self.encode, texts))
        spans = np.array([span for one in encodings for span in one.offsets], np.int64)
        words = sum(len(text.split()) for text in texts)
        tokens = dataclasses.replace(flattened([one.ids for one in encodings]), words=words)
        return tokens, spans.reshape(-1, 2)

    def encode_passages(self, texts: Sequence[str]) -> tuple[Tokens, Ints]:
        tokens, spans = self.encode_with_offsets(texts)
        for text, first, stop in zip(texts, tokens.bounds, tokens.bounds[1:], strict=False):
            if stop > first:
                spans[first:stop] = _for_answers(text, spans[first:stop].tolist())
        return tokens, spans

    def in_running_text(self, texts: Texts, continues: Bools) -> Texts:
        return with_spaces(texts, continues) if self._reads_spaces else texts

    def starts_of_words(self, texts: Texts, tokens: Tokens) -> Bools:
        """If the pieces do not show where words start, the library must be asked."""
        if self._prefix or self._is_byte_level or self._has_marker:
            starts = super().starts_of_words(texts, tokens)
        else:
            encodings = map(self._encoded, texts.strings())
            words = np.array([word for one in encodings for word in one.word_ids], np.int64)
            starts = np.diff(words, prepend=-1) != 0
        starts[tokens.bounds[:-1][np.diff(tokens.bounds) > 0]] = True
        return starts

    def warm_up(self) -> None:
        super().warm_up()
        _ = self._library, self.ordinary_ids

    @functools.cached_property
    def piece_bytes(self) -> list[bytes]:
        """The text that each id stands for, with any space that it opens with."""
        return list(map(self._bytes_of, range(self.vocab_size)))

    @functools.cached_property
    def word_starts(self) -> Bools:
        starts = np.fromiter(map(self._starts_word, self.pieces), np.bool_, self.vocab_size)
        starts[list(self._added)] = True
        return starts

    @functools.cached_property
    def byte_pieces(self) -> dict[int, int]:
        pieces = self.pieces if self._description["model"].get("byte_fallback") else ()
        found = enumerate(map(_BYTE_PIECE.fullmatch, pieces))
        return {number: int(byte[1], 16) for number, byte in found if byte}

    @functools.cached_property
    def ordinary_ids(self) -> Ids:
        """Added tokens are left out too, since they are markers or are rarely trained."""
        unused = (
            n
            for n, piece in enumerate(self.pieces)
            if piece[:2] in ("[u", "") and _UNUSED_SLOT.fullmatch(piece)
        )
        special = (self._hidden_id(one) for one in self._special.hidden)
        return np.delete(
            np.arange(self.vocab_size, dtype=np.int32), [*self._added, *unused, *special]
        )

    def decode(self, ids: Iterable[int]) -> str:
        known = range(self.vocab_size)
        parts = (self._bytes_of(n) if n in known else f" <id {n}>".encode() for n in ids)
        return b"".join(parts).decode(errors="replace")

    def with_markers(self, markers: Sequence[str]) -> Self:
        added = [{"id": n, "content": one} for n, one in enumerate(markers, self.vocab_size)]
        description = tokenizer_json.with_added(self._description, added)
        return type(self)(description, self._special.with_markers(markers).settings())

    def as_files(self, **more_settings: Any) -> dict[str, bytes]:
        inputs = ["input_ids", *["token_type_ids"] * self.template.second_segment, "attention_mask"]
        settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": inputs}
        return {
            COMBINED_FILE: self._stored,
            SETTINGS_FILE: files.json_bytes(settings | self._special.settings() | more_settings),
        }

    @functools.cached_property
    def _library(self) -> tokenizers.Tokenizer:
        is_whole = self.kind != "unigram"
        return self._outline if is_whole else tokenizer_json.build(self._hidden)

    def _library_ids(self, texts: Texts) -> Tokens:
        """Encodes one text at a time, since the library's batches start a thread on each core."""
        return flattened([self._encoded(one).ids for one in texts.strings()])

    def _encoded(self, text: str) -> tokenizers.Encoding:
        try:
            return self._library.encode(text, add_special_tokens=False)
        except Exception as error:
            if type(error) is not Exception:  # The library has no class of its own.
                raise
            raise ShardmillError(
                f"The tokenizer cannot encode {quoted(text)} ({error}). Give its tokenizer.json an "
                "unknown token, or remove the characters that it lacks from the text."
            ) from None

    @functools.cached_property
    def _stored(self) -> bytes:
        return msgspec.json.encode(self._description)

    @functools.cached_property
    def _has_marker(self) -> bool:
        return any(piece.startswith(_MARKER) for piece in self.pieces)

    @functools.cached_property
    def _reads_spaces(self) -> bool:
        with contextlib.suppress(ShardmillError):  # A model with no unknown token may refuse them.
            apart, spaced = (self.encode_batch(Texts.of(one)).ids for one in (["a", "a"], ["a a"]))
            return not np.array_equal(apart, spaced)
        return False

    def _hidden_id(self, name: str) -> int:
        added = [number for number, content in self._added.items() if content == name]
        return added[0] if added else self._ids.get(name, 0)

    def _bytes_of(self, token: int) -> bytes:
        piece = self.pieces[token]
        if token in self._added:
            needs_space = piece in self._special.hidden or not self._is_byte_level
            return f"{' ' * needs_space}{piece}".encode()
        if token in self.byte_pieces:
            return bytes([self.byte_pieces[token]])
        if self._is_byte_level:
            return bytes(BYTE_OF.get(char, ord("?")) for char in piece)
        if self._has_marker and not self._prefix:
            return piece.replace(_MARKER, " ").encode()
        return f"{' ' * self._starts_word(piece)}{self._text_of(piece)}".encode()

    def _starts_word(self, piece: str) -> bool:
        if self._prefix:
            return not piece.startswith(self._prefix)
        if self._is_byte_level:
            return piece.startswith(("Ġ", "Ċ", "ĉ"))  # A space, a newline or a tab
        return piece.startswith(_MARKER) or not self._has_marker

    def _text_of(self, piece: str) -> str:
        return piece.removeprefix(self._prefix).removesuffix(self._suffix).lstrip(_MARKER)

    def _digest_contents(self) -> Sequence[Any]:
        return hashlib.sha256(self._stored).hexdigest(), self._special.settings()


def _pieces_of(model: Json, added: Mapping[int, str]) -> list[str]:
    vocab = model["vocab"]
    own = {n: piece for piece, n in vocab.items()} if isinstance(vocab, dict) else {}
    pieces = [] if own else [entry[0] for entry in vocab]
    if (size := max([*own, *added], default=0) + 1) > _MAX_PIECES:
        raise ValueError(f"it has ids beyond {_MAX_PIECES:,}")
    pieces += [""] * (size - len(pieces))
    for number, piece in (*own.items(), *added.items()):
        pieces[number] = piece
    return pieces


def _for_answers(text: str, spans: list[list[int]]) -> list[list[int]]:
    for span, (following, _) in zip(spans, [*spans[1:], (len(text), 0)], strict=True):
        while span[0] < span[1] and text[span[0]].isspace():
            span[0] += 1
        while span[0] < span[1] < following and unicodedata.category(text[span[1]])[0] == "M":
            span[1] += 1
    return spans
