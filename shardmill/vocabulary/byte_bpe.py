"""Trains byte-level BPE with `tokenizers`, with the special tokens of our other vocabularies."""

import json
from collections.abc import Iterable

import tokenizers
from tokenizers import pre_tokenizers, trainers

from shardmill.tokenization import tokenizer_json
from shardmill.tokenization.base import CLS, MASK, SEP
from shardmill.tokenization.fast_tokenizer import FastTokenizer
from shardmill.tokenization.wordpiece import UNK

_SPECIALS = ["[PAD]", UNK, CLS, SEP, MASK]
LEAST_SIZE = 256 + len(_SPECIALS)
_LONGEST_PIECE = 64


def train_byte_bpe(
    parts: Iterable[str], size: int, do_lower_case: bool, strip_accents: bool
) -> FastTokenizer:
    """No merge spans two of the `parts`. The result is smaller if the text has too few merges."""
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
    library.train_from_iterator(parts, trainer)
    return FastTokenizer(json.loads(library.to_str()), {})
