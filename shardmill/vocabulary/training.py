"""Trains each kind of vocabulary, with ALBERT's special ids."""

import collections
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import sentencepiece

from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.tokenization.base import CLS, MASK, SEP, Tokenizer
from shardmill.tokenization.batches import Texts
from shardmill.tokenization.icu import words_of
from shardmill.tokenization.model_proto import with_round_scores
from shardmill.tokenization.normalizing import SentencePieceNormalizer, WordPieceNormalizer
from shardmill.tokenization.sentence_piece import MARKER, SentencePiece, pieces_of
from shardmill.tokenization.wordpiece import UNK, WordPiece
from shardmill.tokenization.words import unspaced_lines
from shardmill.vocabulary.byte_bpe import LEAST_SIZE, train_byte_bpe

# The trainer skips long lines, so they are cut into chunks, at a space if there is one.
_LINE_CHUNK = re.compile(r".{1,1000}(?: |$)|.{1000}")
# The trainer's float sums depend on the number of threads, so it is fixed for reproducibility.
_THREADS = 8
_BOUNDARY = "\ue0ff"  # A private-use character that no piece may span or contain.
_BEFORE_COMMA = re.compile(r"(?<=\d)(?=[,\uff0c])")
_KEPT = "\u0e33\u0eb3\u200c"  # Thai's and Lao's vowel AM, and the zero-width non-joiner
_LONGEST_RULE = 5  # In bytes
_ERRORS_ONLY = 2


@functools.cache
def character_rules() -> sentencepiece.SentencePieceNormalizer:
    """Returns SentencePiece's NFKC rules, except those that damage words or transformers skips."""
    sentencepiece.set_min_log_level(_ERRORS_ONLY)
    usual = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc").decompile()
    rules = [(old, new) for old, new in usual if len(old.encode()) <= _LONGEST_RULE]
    return sentencepiece.SentencePieceNormalizer(
        norm_map=[(old, new) for old, new in rules if old not in _KEPT],
        add_dummy_prefix=True,
        escape_whitespaces=True,
        remove_extra_whitespaces=True,
    )


def train_tokenizer(lines: Sequence[str], config: VocabConfig) -> Tokenizer:
    if config.model_type == "wordpiece":
        return _train_word_piece(lines, config)
    if config.model_type == "byte_bpe":
        return _train_byte_bpe(lines, config)
    normalizer = SentencePieceNormalizer(config.do_lower_case, config.strip_accents)
    model = _train(
        map(normalizer, _mark_boundaries(lines)),
        config.vocab_size,
        model_type=config.model_type,
        normalizer=character_rules(),
        byte_fallback=config.byte_fallback,
        character_coverage=config.character_coverage,
        control_symbols=[CLS, SEP, MASK],
    )
    return SentencePiece(model, normalizer, "the new model")


def _mark_boundaries(lines: Sequence[str]) -> Iterator[str]:
    """Marks word boundaries in scripts without spaces, so that words can be masked whole.

    It also separates a number from a following comma, since ALBERT's tokenizer never uses a piece
    that has both.
    """
    for first in range(0, len(lines), 1024):
        texts = Texts.of(batch := lines[first : first + 1024])
        unspaced = set(unspaced_lines(texts).tolist())
        for number, line in enumerate(batch):
            if number in unspaced:
                line = " ".join(_BOUNDARY.join(words_of(part)) for part in line.split())
            yield _BEFORE_COMMA.sub(_BOUNDARY, line)


def _train_byte_bpe(lines: Sequence[str], config: VocabConfig) -> Tokenizer:
    if config.vocab_size < LEAST_SIZE:
        raise ShardmillError(
            f"--vocab_size is {config.vocab_size}, but the bytes and the special tokens alone need "
            f"{LEAST_SIZE} pieces. Raise it."
        )
    parts = (part for line in _mark_boundaries(lines) for part in line.split(_BOUNDARY))
    made = train_byte_bpe(parts, config.vocab_size, config.do_lower_case, config.strip_accents)
    if made.vocab_size < config.vocab_size:
        raise ShardmillError(_too_large(config.vocab_size, made.vocab_size))
    return made


def _train_word_piece(lines: Sequence[str], config: VocabConfig) -> WordPiece:
    """Builds a WordPiece vocabulary from the common characters and the first BPE merges."""
    normalizer = WordPieceNormalizer(config.do_lower_case, config.strip_accents)
    normalized = [normalizer(line) for line in _mark_boundaries(lines)]
    counts = collections.Counter(itertools.chain.from_iterable(normalized))
    common = [(char, n) for char, n in counts.most_common() if char not in (" ", _BOUNDARY, MARKER)]
    reached = np.cumsum([n for _, n in common])
    covered = np.searchsorted(reached, config.character_coverage * reached[-1]) + 1
    chars = sorted(char for char, _ in common[:covered])
    # An ideograph or a punctuation mark is always a word of its own.
    inner = {char for char in chars if " " not in normalizer(char)}
    pieces = ["[PAD]", UNK, CLS, SEP, MASK, *chars, *(f"##{char}" for char in sorted(inner))]
    if len(pieces) > config.vocab_size:
        raise ShardmillError(_too_small(config.vocab_size, len(pieces)))

    known = inner | {_BOUNDARY}
    words = (" ".join(filter(known.issuperset, line.split())) for line in normalized)
    model = _train(
        words,
        config.vocab_size,
        model_type="bpe",
        normalization_rule_name="identity",
        character_coverage=1,
        hard_vocab_limit=False,
        split_by_unicode_script=False,
        split_by_number=False,
    )
    merges = (piece for piece in pieces_of(model)[2:] if len(piece.lstrip(MARKER)) > 1)
    pieces += [piece[1:] if piece[0] == MARKER else f"##{piece}" for piece in merges]
    if len(pieces) < config.vocab_size and len(model) < config.vocab_size:
        raise ShardmillError(_too_large(config.vocab_size, len(pieces)))
    return WordPiece(pieces[: config.vocab_size], normalizer, "the new vocabulary")


def _train(lines: Iterable[str], size: int, **options: Any) -> sentencepiece.SentencePieceProcessor:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=itertools.chain.from_iterable(map(_LINE_CHUNK.findall, lines)),
            model_writer=model,
            vocab_size=size,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            pretokenization_delimiter=_BOUNDARY,
            num_threads=_THREADS,
            minloglevel=_ERRORS_ONLY,
            **options,
        )
    except (RuntimeError, ValueError) as error:
        raise ShardmillError(_explain(str(error), size)) from error
    return sentencepiece.SentencePieceProcessor(model_proto=with_round_scores(model.getvalue()))


def _explain(message: str, size: int) -> str:
    if most := re.search(r"too high.*<= (\d+)", message):
        return _too_large(size, int(most[1]))
    if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", message):
        return _too_small(size, int(least[1]))
    return f"SentencePiece could not train on this text: {message.strip()}"


def _too_large(size: int, most: int) -> str:
    return (
        f"--vocab_size is {size}, but this text yields at most {most} pieces. Lower it, or give "
        "more text."
    )


def _too_small(size: int, least: int) -> str:
    return (
        f"--vocab_size is {size}, but this text's characters alone need {least} pieces. Raise it, "
        "or lower --character_coverage."
    )
