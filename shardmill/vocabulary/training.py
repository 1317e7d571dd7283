"""Trains each kind of vocabulary from counted words, with ALBERT's special ids."""

import io
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sentencepiece

from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError
from shardmill.tokenization.base import CLS, MASK, SEP, Tokenizer
from shardmill.tokenization.model_proto import for_raw_text, with_round_scores
from shardmill.tokenization.normalizing import SentencePieceNormalizer, WordPieceNormalizer
from shardmill.tokenization.sentence_piece import MARKER, SentencePiece, pieces_of
from shardmill.tokenization.wordpiece import UNK, WordPiece
from shardmill.vocabulary.byte_bpe import LEAST_SIZE, train_byte_bpe
from shardmill.vocabulary.words import (
    BOUNDARY,
    ERRORS_ONLY,
    RULE_NAME,
    TrainingText,
    character_rules,
)

# The trainer's float sums depend on the number of threads, so it is fixed for reproducibility.
_THREADS = 8


def check_size(config: VocabConfig) -> None:
    """Raises if no text could give a vocabulary of this size."""
    if config.model_type == "byte_bpe" and config.vocab_size < LEAST_SIZE:
        raise ShardmillError(
            f"--vocab_size is {config.vocab_size}, but the bytes and the special tokens alone need "
            f"{LEAST_SIZE} pieces. Raise it."
        )


def train_tokenizer(text: TrainingText, characters: str, config: VocabConfig) -> Tokenizer:
    """Trains the kind that `config` names. The order of the counted words does not matter.

    WordPiece prefers the earlier of two `characters` that are equally common.
    """
    if not (counts := text.words) and not text.lines:
        raise ShardmillError(_too_large(config.vocab_size, 0))
    if config.model_type == "wordpiece":
        return _train_word_piece(counts, characters, config)
    if config.model_type == "byte_bpe":
        return _train_byte_bpe(counts, config)
    model = _train(
        itertools.chain(((line, 1) for line in text.lines), sorted(counts.items())),
        config.vocab_size,
        model_type=config.model_type,
        byte_fallback=config.byte_fallback,
        character_coverage=config.character_coverage,
        control_symbols=[CLS, SEP, MASK],
    )
    rules = character_rules().serialized_normalizer_spec()
    model = for_raw_text(with_round_scores(model), RULE_NAME, rules)
    return SentencePiece(
        sentencepiece.SentencePieceProcessor(model_proto=model),
        SentencePieceNormalizer(config.do_lower_case, config.strip_accents),
        "the new model",
    )


def _train_byte_bpe(counts: Mapping[str, int], config: VocabConfig) -> Tokenizer:
    made = train_byte_bpe(counts, config.vocab_size, config.do_lower_case, config.strip_accents)
    if made.vocab_size < config.vocab_size:
        raise ShardmillError(_too_large(config.vocab_size, made.vocab_size))
    return made


def _train_word_piece(counts: Mapping[str, int], characters: str, config: VocabConfig) -> WordPiece:
    """Builds a WordPiece vocabulary from the common characters and the first BPE merges."""
    normalizer = WordPieceNormalizer(config.do_lower_case, config.strip_accents)
    chars = _common_characters(counts, characters, config.character_coverage)
    # An ideograph or a punctuation mark is always a word of its own.
    inner = {char for char in chars if " " not in normalizer(char)}
    pieces = ["[PAD]", UNK, CLS, SEP, MASK, *chars, *(f"##{char}" for char in sorted(inner))]
    if len(pieces) > config.vocab_size:
        raise ShardmillError(_too_small(config.vocab_size, len(pieces)))

    known = inner | {" ", BOUNDARY}
    trained = _train(
        sorted(
            (word.replace(" ", MARKER), n) for word, n in counts.items() if known.issuperset(word)
        ),
        config.vocab_size,
        model_type="bpe",
        character_coverage=1,
        hard_vocab_limit=False,
        split_by_unicode_script=False,
        split_by_number=False,
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=trained)
    merges = (piece for piece in pieces_of(model)[2:] if len(piece.lstrip(MARKER)) > 1)
    pieces += [piece[1:] if piece[0] == MARKER else f"##{piece}" for piece in merges]
    if len(pieces) < config.vocab_size and len(model) < config.vocab_size:
        raise ShardmillError(_too_large(config.vocab_size, len(pieces)))
    return WordPiece(pieces[: config.vocab_size], normalizer, "the new vocabulary")


def _common_characters(counts: Mapping[str, int], characters: str, coverage: float) -> list[str]:
    """Returns the fewest characters that make up the share `coverage` of the text, sorted."""
    totals = dict.fromkeys(characters, 0)
    for word, count in counts.items():
        for char in word:
            totals[char] += count
    common = sorted(
        (char for char in totals if char not in (" ", BOUNDARY, MARKER)), key=lambda c: -totals[c]
    )
    reached = np.cumsum([totals[char] for char in common])
    return sorted(common[: np.searchsorted(reached, coverage * reached[-1]) + 1])


def _train(counts: Iterable[tuple[str, int]], size: int, **options: Any) -> bytes:
    """Trains SentencePiece on text that is already normalized, with `MARKER` for each space."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(f"{text}\t{count}" for text, count in counts),
            input_format="tsv",
            model_writer=model,
            vocab_size=size,
            pad_id=0,
            unk_id=1,
            bos_id=-1,
            eos_id=-1,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            pretokenization_delimiter=BOUNDARY,
            num_threads=_THREADS,
            minloglevel=ERRORS_ONLY,
            **options,
        )
    except (RuntimeError, ValueError) as error:
        raise ShardmillError(_explain(str(error), size)) from error
    return model.getvalue()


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
