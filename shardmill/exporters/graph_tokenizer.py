"""A tokenizer in TensorFlow's ops, which gives the ids that ours gives for labelled rows."""

import functools
import itertools
import sys
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
import tensorflow_text as tf_text

from shardmill.models.kernels import Tensor
from shardmill.tokenization.bert_style import BertStyleTokenizer
from shardmill.tokenization.normalizing import LOWER
from shardmill.tokenization.replacements import Replacements
from shardmill.tokenization.sentence_piece import SentencePiece
from shardmill.tokenization.wordpiece import MAX_WORD_CHARS, UNK

_SURROGATES = range(0xD800, 0xE000)
_BYTES_PER_CHAR, _STAND_IN = 4, "\U0010ffff"


class GraphTokenizer(tf.Module):
    def __init__(self, tokenizer: BertStyleTokenizer) -> None:
        super().__init__()
        self._steps, self._whole_lines = tokenizer.normalizing_steps, tokenizer.kind != "wordpiece"
        self._specials = tokenizer.cls_id, tokenizer.sep_id
        if isinstance(tokenizer, SentencePiece):
            self.model = tf_text.SentencepieceTokenizer(tokenizer.as_files()[tokenizer.model_file])
            rows = [tokenizer.piece_replacements.get(n, [n]) for n in range(tokenizer.vocab_size)]
            self.spellings = tf.constant(list(itertools.chain.from_iterable(rows)), tf.int32)
            self.sizes = tf.constant(list(map(len, rows)), tf.int64)
        else:
            ids = {piece: tokenizer.id_of(piece) for piece in tokenizer.pieces}
            table = tf.lookup.KeyValueTensorInitializer(
                list(ids), list(ids.values()), None, tf.int64
            )
            self.pieces = tf.lookup.StaticVocabularyTable(table, num_oov_buckets=1)
            self.model = tf_text.WordpieceTokenizer(
                self.pieces, max_bytes_per_word=_BYTES_PER_CHAR * MAX_WORD_CHARS, unknown_token=UNK
            )

    def features(self, first: Tensor, second: Tensor | None, length: int) -> dict[str, Tensor]:
        """Lays texts out as `features.layout` does, padded only to the longest."""
        a = self.ids(first)
        b = a[:, :0] if second is None else self.ids(second)
        paired = tf.minimum(b.row_lengths(), 1)
        room = length - 2 - paired
        b_sizes = tf.minimum(b.row_lengths(), tf.maximum(room // 2, room - a.row_lengths()))
        a, b = _first(a, room - b_sizes), _first(b, b_sizes)
        cls, sep = (tf.fill((a.nrows(), 1), token) for token in self._specials)
        a = tf.concat([cls, a, sep], axis=1)
        b = tf.concat([b, _first(tf.RaggedTensor.from_tensor(sep), paired)], axis=1)
        ids = tf.concat([a, b], axis=1)
        return {
            "input_ids": ids.to_tensor(),
            "input_mask": tf.ones_like(ids).to_tensor(),
            "segment_ids": tf.concat([tf.zeros_like(a), tf.ones_like(b)], axis=1).to_tensor(),
        }

    def ids(self, texts: Tensor) -> Any:
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="ignore")
        if self._whole_lines:
            spaces = _any_of(code for code in _codes() if chr(code).isspace())
            texts = tf.strings.strip(tf.strings.regex_replace(texts, f"{spaces}+", " "))
        for step in self._steps:
            if isinstance(step, Replacements):
                for pattern, rewrite in _rewrites(step.rule):
                    texts = tf.strings.regex_replace(texts, pattern, rewrite)
            elif step == LOWER:
                texts = _lowered(texts)
            else:
                texts = tf_text.normalize_utf8(texts, step)
        if self._whole_lines:
            spellings = tf.RaggedTensor.from_row_lengths(self.spellings, self.sizes)
            return tf.gather(spellings, self.model.tokenize(texts)).merge_dims(1, 2)
        words = tf.strings.split(texts)
        too_long = tf.strings.length(words.values, "UTF8_CHAR") > MAX_WORD_CHARS
        words = words.with_values(tf.where(too_long, UNK, words.values))
        return tf.cast(self.model.tokenize(words).merge_dims(1, 2), tf.int32)


def _lowered(texts: Tensor) -> Tensor:
    """The op would end a text at U+0000, so a non-character keeps its place meanwhile."""
    lowered = tf.strings.lower(tf.strings.regex_replace(texts, r"\x00", _STAND_IN), "utf-8")
    return tf.strings.regex_replace(lowered, _STAND_IN, "\0")


def _first(rows: Any, counts: Tensor) -> Any:
    places = tf.ragged.range(rows.row_lengths())
    kept = places.with_values(places.values < tf.gather(counts, places.value_rowids()))
    return tf.ragged.boolean_mask(rows, kept)


def _codes() -> Iterable[int]:
    return itertools.chain(range(_SURROGATES.start), range(_SURROGATES.stop, sys.maxunicode + 1))


@functools.cache
def _rewrites(rule: Any) -> list[tuple[str, str]]:
    """Asks a rule about every character, since RE2's own classes follow another Unicode."""
    codes: dict[str, list[int]] = {"": [], " ": [], r" \0 ": []}
    for code in _codes():
        if (made := rule(chr(code))) != chr(code):
            codes[made.replace(chr(code), r"\0")].append(code)
    return [(_any_of(own), rewrite) for rewrite, own in codes.items() if own]


def _any_of(codes: Iterable[int]) -> str:
    groups = itertools.groupby(enumerate(codes), lambda pair: pair[1] - pair[0])
    runs = ([code for _, code in group] for _, group in groups)
    return "[" + "".join(rf"\x{{{run[0]:x}}}-\x{{{run[-1]:x}}}" for run in runs) + "]"
