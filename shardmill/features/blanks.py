"""Examples from text in which a user has written [MASK] for the words to fill in."""

from collections.abc import Sequence

import numpy as np

from shardmill.features.classification import ClassificationExamples, TextPairs
from shardmill.features.layout import base_schema
from shardmill.features.schema import Batch, Feature, Schema
from shardmill.tokenization.base import MASK, Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, bounds_of

MOST_BLANKS = 16


def blanks_schema(length: int) -> Schema:
    positions = Feature("masked_lm_positions", "int64", (MOST_BLANKS,), "Of each [MASK], then 0.")
    return (*base_schema(length), positions)


class BlankExamples:
    """Everywhere else, a [MASK] in a text stays text."""

    def __init__(
        self, first: Sequence[str], second: Sequence[str], length: int, tokenizer: Tokenizer
    ) -> None:
        a, b = (_with_blanks(texts, tokenizer) for texts in (first, second))
        pairs, zeros = TextPairs.fit(a, b, length, tokenizer), np.zeros(len(first), np.int64)
        self._rows = ClassificationExamples(pairs, zeros, zeros, length, tokenizer)
        self._mask_id = tokenizer.mask_id

    def __len__(self) -> int:
        return len(self._rows)

    def batch(self, start: int, stop: int) -> Batch:
        rows = self._rows.batch(start, stop)
        positions = np.zeros((len(rows.lengths), MOST_BLANKS), np.int64)
        for own, ids in zip(positions, rows.columns["input_ids"], strict=True):
            found = np.flatnonzero(ids == self._mask_id)[:MOST_BLANKS]
            own[: len(found)] = found
        return Batch({**rows.columns, "masked_lm_positions": positions}, rows.lengths, rows.counts)


def _with_blanks(texts: Sequence[str], tokenizer: Tokenizer) -> Tokens:
    rows = []
    for text in texts:
        parts = tokenizer.encode_as_reference(Texts.of(text.split(MASK)))
        rows.append(np.insert(parts.ids, parts.bounds[1:-1], tokenizer.mask_id))
    return Tokens(np.concatenate(rows), bounds_of(list(map(len, rows))))
