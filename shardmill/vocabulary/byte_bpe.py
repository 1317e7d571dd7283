"""Trains byte-level BPE with `tokenizers`, with the special tokens of our other vocabularies."""

import json
from collections.abc import Iterator, Mapping

import tokenizers
from tokenizers import pre_tokenizers, trainers

from shardmill.tokenization import tokenizer_json
from shardmill.tokenization.base import CLS, MASK, SEP
from shardmill.tokenization.fast_tokenizer import FastTokenizer
from shardmill.tokenization.wordpiece import UNK

_SPECIALS = ["[PAD]", UNK, CLS, SEP, MASK]
LEAST_SIZE = 256 + len(_SPECIALS)
_LONGEST_PIECE = 64
_MAX_WORDS, _TEXTS_IN_A_BATCH, _WORDS_IN_A_TEXT = 20_000_000, 1000, 100


def train_byte_bpe(
    counts: Mapping[str, int], size: int, do_lower_case: bool, strip_accents: bool
) -> FastTokenizer:
    """No merge spans two counted words. The result is smaller if the text has too few merges."""
    description = tokenizer_json.of_byte_bpe({}, [])
    if do_lower_case or strip_accents:
        description = tokenizer_json.with_casing(description, do_lower_case, strip_accents)
    library: tokenizers.Tokenizer = tokenizer_json.build(description)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=_SPECIALS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=_LONGEST_PIECE,
        show_progress=False,
    )
    library.train_from_iterator(_repeated(counts), trainer)
    return FastTokenizer(json.loads(library.to_str()), {})


def _repeated(counts: Mapping[str, int]) -> Iterator[list[str]]:
    """Yields each word as often as it was counted, in batches. The trainer takes no counts.

    If that would be over `_MAX_WORDS` in all, the counts are scaled down. Their running total is
    rounded, and not each count, so that rare words keep their share.
    """
    total = sum(counts.values())
    wanted, reached, given = min(total, _MAX_WORDS), 0, 0
    batch: list[str] = []
    for word in sorted(counts):
        reached += counts[word]
        batch += _copies(word, reached * wanted // total - given)
        given = reached * wanted // total
        if len(batch) >= _TEXTS_IN_A_BATCH:
            yield batch
            batch = []
    yield batch


def _copies(word: str, count: int) -> list[str]:
    """Joins the copies where the trainer will split them again, since it takes long over a text."""
    if word[0] != " " or not word[-1].isalnum():
        return [word] * count
    texts, rest = divmod(count, _WORDS_IN_A_TEXT)
    return [word * _WORDS_IN_A_TEXT] * texts + [word * rest]
