"""Tokenizes texts or pairs of texts, and truncates them to fit an example."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from shardmill.features.digests import digests_of
from shardmill.features.layout import fit_pair, lay_out, too_short
from shardmill.features.schema import Batch
from shardmill.features.truncation import truncation_counts
from shardmill.jit import Bools, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.batches import Texts, Tokens, offsets_from_lengths


@dataclasses.dataclass(frozen=True)
class TextPairs:
    """Tokenized, truncated rows. Row `r` has the next `sizes[r, 0] + sizes[r, 1]` of the `ids`.

    `totals`, `unknown` and `digests` describe each row's tokens before truncation.
    """

    ids: Ids
    sizes: Ints
    totals: Ints
    unknown: Ints
    digests: Ints

    @classmethod
    def tokenize(
        cls, first: Texts, second: Texts | None, tokenizer: Tokenizer, length: int
    ) -> tuple[Self, dict[str, int]]:
        """Returns the truncated pairs, and the counts of `words` and `stripped_words`."""
        a = tokenizer.encode_as_reference(first)
        nothing = Tokens(np.empty(0, np.int32), np.zeros(len(first) + 1, np.int64))
        b = nothing if second is None else tokenizer.encode_as_reference(second)
        counts = {"words": a.words + b.words, "stripped_words": a.stripped_words + b.stripped_words}
        return cls.fit(a, b, length, tokenizer), counts

    @classmethod
    def fit(cls, a: Tokens, b: Tokens, length: int, tokenizer: Tokenizer) -> Self:
        template = tokenizer.template
        rooms = length - template.single_size, length - template.pair_size
        if rooms[1] < 2 and len(b.ids):
            raise too_short(length, template.pair_size + 2)
        return cls(*_fit(a.ids, a.bounds, b.ids, b.bounds, rooms, tokenizer.unk_id))

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(run).values() for run in runs), strict=True)))

    @classmethod
    def among(cls, arrays: Mapping[str, Any]) -> Self:
        """Takes stored arrays that include its own, under their names."""
        return cls(*(arrays[field.name] for field in dataclasses.fields(cls)))

    def select(self, wanted: Bools) -> Self:
        if wanted.all():
            return self
        ids, *by_row = vars(self).values()
        kept_ids = ids[np.repeat(wanted, self.sizes.sum(axis=1))]
        return type(self)(kept_ids, *(column[wanted] for column in by_row))


class TextPairExamples:
    """Examples that have the encoder's three features and no label, in the order of the rows."""

    def __init__(self, pairs: TextPairs, length: int, tokenizer: Tokenizer) -> None:
        self._ids, self._length, self._tokenizer = pairs.ids, length, tokenizer
        sizes = pairs.sizes.ravel()
        self._segments = np.stack([offsets_from_lengths(sizes)[:-1], sizes], axis=1).reshape(-1, 4)
        self._lost = pairs.totals - pairs.sizes[:, 0] - pairs.sizes[:, 1]

    def __len__(self) -> int:
        return len(self._lost)

    def batch(self, start: int, stop: int) -> Batch:
        segments, lost = self._segments[start:stop], self._lost[start:stop]
        columns, lengths = lay_out(self._ids, segments, self._length, self._tokenizer.template)
        return Batch(columns, lengths, truncation_counts(lost))


@compiled
def _fit(
    a_ids: Ids, a_bounds: Ints, b_ids: Ids, b_bounds: Ints, rooms: tuple[int, int], unk_id: int
) -> tuple[Ids, Ints, Ints, Ints, Ints]:
    count = len(a_bounds) - 1
    ids, sizes = np.empty(len(a_ids) + len(b_ids), np.int32), np.empty((count, 2), np.int64)
    totals, unknown = np.empty(count, np.int64), np.zeros(count, np.int64)
    at = 0
    for row in range(count):
        a, b = a_ids[a_bounds[row] : a_bounds[row + 1]], b_ids[b_bounds[row] : b_bounds[row + 1]]
        sizes[row, 0], sizes[row, 1] = fit_pair(len(a), len(b), rooms[1] if len(b) else rooms[0])
        totals[row] = len(a) + len(b)
        unknown[row] = _copy(a, ids[at:], unk_id) + _copy(b, ids[at + sizes[row, 0] :], unk_id)
        at += sizes[row, 0] + sizes[row, 1]
    of_a = digests_of(a_ids, a_bounds, a_bounds[1:] - a_bounds[:-1])
    return ids[:at], sizes, totals, unknown, digests_of(b_ids, b_bounds, of_a)


@compiled_without_refcounts
def _copy(ids: Ids, target: Ids, unk_id: int) -> int:
    """Copies even the ids that are cut off, which the next text overwrites. Counts the unknown."""
    unknown = 0
    for place in range(len(ids)):
        target[place] = ids[place]
        unknown += ids[place] == unk_id
    return unknown
