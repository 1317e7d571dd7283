"""Examples from text in which a user has written [MASK] for the words to fill in."""

import re
from collections.abc import Sequence

import numpy as np

from shardmill.features.layout import base_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.features.text_pairs import TextPairExamples, TextPairs
from shardmill.tokenization.base import MASK, Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths

MAX_MASKS = 16


def fill_mask_schema(length: int) -> Schema:
    positions = Feature("masked_lm_positions", "int64", (MAX_MASKS,), "Of each [MASK], then 0.")
    return (*base_schema(length), positions)


class FillMaskExamples:
    """Examples in which a typed [MASK] becomes the mask token. Elsewhere it is ordinary text."""

    def __init__(
        self, first: Sequence[str], second: Sequence[str], length: int, tokenizer: Tokenizer
    ) -> None:
        a, b = (_encode_with_masks(texts, tokenizer) for texts in (first, second))
        self._rows = TextPairExamples(TextPairs.fit(a, b, length, tokenizer), length, tokenizer)
        self._mask_id = tokenizer.mask_id

    def __len__(self) -> int:
        return len(self._rows)

    def batch(self, start: int, stop: int) -> Batch:
        rows = self._rows.batch(start, stop)
        positions = np.zeros((len(rows.lengths), MAX_MASKS), np.int64)
        for own, ids in zip(positions, rows.columns["input_ids"], strict=True):
            found = np.flatnonzero(ids == self._mask_id)[:MAX_MASKS]
            own[: len(found)] = found
        return Batch({**rows.columns, "masked_lm_positions": positions}, rows.lengths, rows.counts)


def split_at_masks(text: str, tokenizer: Tokenizer) -> list[str]:
    """Splits at [MASK] and at the tokenizer's own mask token, and drops the space before it."""
    names = {MASK, tokenizer.pieces[tokenizer.mask_id]}
    *before, last = re.split("|".join(map(re.escape, names)), text)
    return [*(part.rstrip() for part in before), last]


def _encode_with_masks(texts: Sequence[str], tokenizer: Tokenizer) -> Tokens:
    rows = []
    for text in texts:
        parts = tokenizer.encode_as_reference(Texts.of(split_at_masks(text, tokenizer)))
        rows.append(np.insert(parts.ids, parts.bounds[1:-1], tokenizer.mask_id))
    return Tokens(np.concatenate(rows), offsets_from_lengths(list(map(len, rows))))
