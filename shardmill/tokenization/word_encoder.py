"""Tokenizes the words that the cache lacks: in compiled loops, or else with `tokenizers`."""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tokenizers

from shardmill.jit import Bools, Bytes, Ints, compiled
from shardmill.tokenization import word_rules
from shardmill.tokenization.batches import Texts, Tokens, replaced
from shardmill.tokenization.byte_bpe import ByteBpe
from shardmill.tokenization.characters import code_at
from shardmill.tokenization.model_proto import NORMAL, UNUSED
from shardmill.tokenization.tokenizer_json import HIDING, Json, merges_of, model_type, steps_of
from shardmill.tokenization.unigram import Unigram
from shardmill.tokenization.word_cache import marked_in_context

CompiledModel = Callable[[Texts], tuple[Tokens, Bools]]
"""Returns the ids of normalized words, and flags those that it leaves to the library."""

_MARKER, _SPACE, _DELETE = "▁", 0x20, 0x7F
# From Latin to Arabic, then the letters of Vietnamese, and dashes and quotation marks.
_ALPHABETS = range(0xA1, 0x700), range(0x1E00, 0x1F00), range(0x2010, 0x2028)
_BPE_OPTIONS = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")


class WordEncoder:
    """`build_outline` made the `outline`, and `splitting` is what `splitting_of` found."""

    def __init__(
        self,
        description: Json,
        outline: tokenizers.Tokenizer,
        library_ids: Callable[[Texts], Tokens],
        splitting: str,
    ) -> None:
        self._library_ids, self._splitting = library_ids, splitting
        self._make_model = _compiled_model(description)
        self._normalizer = (
            outline.normalizer if any(steps_of(description.get("normalizer"))) else None
        )
        tokens = outline.get_added_tokens_decoder().values()
        self._added = [token.content for token in tokens if not token.content.startswith(HIDING)]
        self._replaced = word_rules.replaced_strings(description)

    @property
    def is_compiled(self) -> bool:
        return self._make_model is not None

    def __call__(self, words: Texts) -> tuple[Tokens, Bools]:
        words, stripped = words.compacted(), np.zeros(len(words), np.bool_)
        others = np.flatnonzero(~_are_plain(words.data, words.starts, words.ends, self._plain))
        if self._model:
            tokens, declined = self._encode_compiled(self._model, words, others)
            rest = self._library_ids(words.select(declined))
            tokens = replaced(tokens, np.flatnonzero(declined), rest)
        else:
            tokens = self._library_ids(words)
        if self._strips_accents:
            stripped[others] = list(map(_has_marks, words.select(others).strings()))
        if self._splitting == word_rules.METASPACE:
            in_context = np.zeros(len(words), np.bool_)
            in_context[others] = list(map(self._needs_context, words.select(others).strings()))
            tokens = marked_in_context(tokens, in_context)
        return tokens, stripped

    def normalized(self, text: str) -> str:
        return str(self._normalizer.normalize_str(text)) if self._normalizer else text

    def _encode_compiled(
        self, model: CompiledModel, words: Texts, others: Ints
    ) -> tuple[Tokens, Bools]:
        """The `others` are the words that are not plain."""
        normalized = words
        if self._normalizer:
            others = np.arange(len(words)) if self._ascii_table is None else others
            data = words.data if self._ascii_table is None else self._ascii_table.take(words.data)
            rest = Texts.of(map(self.normalized, words.select(others).strings()))
            normalized = Texts(data, words.starts, words.ends).replaced(others, rest)
        tokens, declined = model(normalized)
        for texts in (words, normalized)[: 1 + bool(self._normalizer)]:
            declined |= _have_pairs(texts.data, texts.starts, texts.ends, self._openings)
        return tokens, declined

    @functools.cached_property
    def _model(self) -> CompiledModel | None:
        return self._make_model() if self._make_model else None

    @functools.cached_property
    def _strips_accents(self) -> bool:
        return not _has_marks(self.normalized("é"))

    @functools.cached_property
    def _plain(self) -> Bools:
        """Marks visible ASCII, and the common characters that no text's normalizing changes.

        None of those combines with a neighbour, and only a capital sigma depends on one.
        """
        plain = np.zeros(_ALPHABETS[-1].stop + 1, np.bool_)
        plain[_SPACE + 1 : _DELETE] = True
        for char in map(chr, itertools.chain(*_ALPHABETS)):
            if unicodedata.category(char)[0] in "LNPS" and char != "Σ":
                loses_mark = self._strips_accents and _has_marks(char)
                plain[ord(char)] = self.normalized(char) == char and not loses_mark
        return plain

    @functools.cached_property
    def _ascii_table(self) -> Bytes | None:
        """Maps each byte of a plain word to its normal form, if that is always one such byte."""
        table = np.arange(256, dtype=np.uint8)
        for byte in range(_SPACE + 1, _DELETE):
            if not (len(made := self.normalized(chr(byte))) == 1 and "!" <= made <= "~"):
                return None
            table[byte] = ord(made)
        return table

    @functools.cached_property
    def _openings(self) -> Bools:
        """Marks the first two bytes of each string that only the library handles."""
        pairs = np.zeros((256, 257), np.bool_)
        for text in itertools.chain(self._added, map(self.normalized, self._added), self._replaced):
            if data := text.encode():
                pairs[data[0], data[1] if len(data) > 1 else slice(None)] = True
        return pairs

    def _needs_context(self, word: str) -> bool:
        """Says whether normalizing could join the word's whitespace with a neighbour's."""
        made = self.normalized(f"{word}a")[:-1].replace(_MARKER, " ")
        return not made or made[-1].isspace() or (word[0] == " ") > (made[0] == " ")


def _compiled_model(description: Json) -> Callable[[], CompiledModel] | None:
    """Returns a function that builds the model, which takes a moment, if we have that model."""
    model, splitters = description["model"], list(steps_of(description["pre_tokenizer"]))
    types, last = [step["type"] for step in splitters], splitters[-1]
    if (model_type(model), types) == ("BPE", ["ByteLevel"]):
        if any(map(model.get, _BPE_OPTIONS)):
            return None

        def byte_bpe() -> CompiledModel:
            encode = ByteBpe(model["vocab"], merges_of(model)).encode
            return functools.partial(_after_space, encode) if last["add_prefix_space"] else encode

        return byte_bpe
    prepends = last.get("add_prefix_space", True) and last.get("prepend_scheme") != "never"
    is_usual = types in (["Metaspace"], ["WhitespaceSplit", "Metaspace"]) and prepends
    if model_type(model) == "Unigram" and is_usual and last["replacement"] == _MARKER:
        return lambda: _unigram_of(model["vocab"]).encode_words
    return None


def _unigram_of(vocab: Sequence[Sequence[Any]]) -> Unigram:
    """A piece with a marker inside it is left out, since the text is split at each marker."""
    pieces, scores = [one[0] for one in vocab], [one[1] for one in vocab]
    return Unigram(pieces, scores, [UNUSED if _MARKER in one[1:] else NORMAL for one in pieces])


def _after_space(encode: CompiledModel, words: Texts) -> tuple[Tokens, Bools]:
    """Leaves to the library the words to which it would add a space."""
    tokens, declined = encode(words)
    return tokens, declined | (words.data.take(words.starts, mode="clip") != _SPACE)


def _has_marks(text: str) -> bool:
    return any(map(unicodedata.combining, unicodedata.normalize("NFD", text)))


@compiled
def _are_plain(data: Bytes, starts: Ints, ends: Ints, characters: Bools) -> Bools:
    """Marks the words of those `characters`, after at most one space. The last is for all later."""
    plain = np.empty(len(starts), np.bool_)
    for word in range(len(starts)):
        at = starts[word] + (data[starts[word]] == _SPACE)
        plain[word] = at < ends[word]
        while at < ends[word]:
            code, at = code_at(data, at)
            plain[word] &= characters[min(code, len(characters) - 1)]
    return plain


@compiled
def _have_pairs(data: Bytes, starts: Ints, ends: Ints, pairs: Bools) -> Bools:
    """A word's last byte is paired with 256."""
    found = np.zeros(len(starts), np.bool_)
    for word in range(len(starts)):
        for at in range(starts[word], ends[word]):
            found[word] |= pairs[data[at], data[at + 1] if at + 1 < ends[word] else 256]
    return found
