"""Chooses what a masked language model predicts: pieces, whole words, or runs of either."""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.config.masking import MaskingConfig
from shardmill.features.documents import WORD_START, starts_word
from shardmill.features.schema import Feature, Schema
from shardmill.jit import Bools, Ids, Ints, compiled, compiled_without_refcounts
from shardmill.rng import derive
from shardmill.tokenization.base import Tokenizer
from shardmill.tokenization.template import Template

# Each half of 64 random bits is a draw, from 0 up to `DRAWS`.
DRAWS = 1 << 32
MASKED_BELOW, KEPT_BELOW = int(0.8 * DRAWS), int(0.9 * DRAWS)
"""The rest are replaced at random. Each piece has its own draw."""


@dataclasses.dataclass(frozen=True)
class MaskingParams:
    """A sequence has `slots` for predictions. Runs are of words or else of pieces."""

    rate: float
    slots: int
    mask_id: int
    ordinary_ids: Ids
    template: Template
    whole_words: bool = True
    ngram: int = 1

    @classmethod
    def of(cls, config: MaskingConfig, tokenizer: Tokenizer, **units: Any) -> Self:
        ids = (tokenizer.mask_id, tokenizer.ordinary_ids, tokenizer.template)
        return cls(config.masked_lm_prob, config.predictions, *ids, **units)

    @property
    def thresholds(self) -> Ints:
        """A run has a unit for each of these that its draw reaches, so chances go as 1/n."""
        chances = 1 / np.arange(1, self.ngram + 1)
        return np.asarray((np.cumsum(chances) - chances) / chances.sum() * DRAWS, np.int64)

    def budgets(self, lengths: Ints) -> Ints:
        """Returns each example's predictions. Those of one row share out too few slots."""
        wanted = np.maximum(np.rint(lengths * self.rate).astype(np.int64), lengths > 0)
        reached = np.cumsum(wanted, axis=1)
        total = np.maximum(reached[:, -1:], self.slots)
        return np.asarray(np.diff((reached * self.slots + total // 2) // total, prepend=0))


def masking_schema(predictions: int) -> Schema:
    slots = (predictions,)
    return (
        Feature("masked_lm_positions", "int64", slots, "Places to predict, ascending."),
        Feature("masked_lm_ids", "int64", slots, "The ids that stood there."),
        Feature("masked_lm_weights", "float32", slots, "1 for a prediction, 0 for padding."),
    )


def masked_columns(
    input_ids: Ids,
    a_lengths: Ints,
    b_lengths: Ints,
    keys: Ints,
    recipe: MaskingParams,
    closed: bool = True,
) -> tuple[dict[str, NDArray[Any]], dict[str, int]]:
    """Masks `input_ids` in place, and returns the other columns and the counts.

    The lengths and keys have a column for each example of a row. `closed` says that an example's
    last token is `[SEP]`.
    """
    opening = recipe.template.b_prefix_size * closed
    boundaries = take_boundaries(input_ids, a_lengths, b_lengths, opening, closed)
    positions, targets, bare = _mask(
        input_ids,
        boundaries,
        (a_lengths, b_lengths, recipe.budgets(a_lengths + b_lengths), keys),
        recipe.whole_words,
        (opening, closed),
        recipe.thresholds,
        recipe.slots,
        recipe.mask_id,
        recipe.ordinary_ids,
    )
    columns = {
        "token_boundary": boundaries,
        "masked_lm_positions": positions,
        "masked_lm_ids": targets,
        "masked_lm_weights": positions > 0,
    }
    return columns, {"masked_tokens": int(np.count_nonzero(positions)), "unmasked_examples": bare}


@compiled
def take_boundaries(
    input_ids: Ids, a_lengths: Ints, b_lengths: Ints, opening: int, closed: bool
) -> Bools:
    """Clears the bits that say where words start, and returns them, set on special tokens too.

    `opening` is the number of special tokens that open B.
    """
    boundaries = np.empty(input_ids.shape, np.bool_)
    for row in range(len(input_ids)):
        ids, boundary, start = input_ids[row], boundaries[row], 0
        for place in range(len(ids)):
            boundary[place] = starts_word(ids[place])
            ids[place] &= ~WORD_START
        for a_length, b_length in zip(a_lengths[row], b_lengths[row]):  # noqa: B905
            if a_length:
                boundary[start] = boundary[start + a_length - 1] = True
                boundary[start + a_length : start + a_length + min(opening, b_length)] = True
                start += a_length + b_length
                boundary[start - 1] |= closed
    return boundaries


@compiled
def _mask(
    input_ids: Ids,
    boundaries: Bools,
    examples: tuple[Ints, Ints, Ints, Ints],
    whole_words: bool,
    around_b: tuple[int, bool],
    thresholds: Ints,
    slots: int,
    mask_id: int,
    ordinary_ids: Ids,
) -> tuple[Ids, Ids, int]:
    """Returns the masked positions, the ids that stood there, and how many examples have none.

    Branches would be mispredicted at every few tokens, so these loops do without.
    """
    (rows, width), (a_lengths, b_lengths, budgets, keys) = input_ids.shape, examples
    positions, targets = np.zeros((rows, slots), np.int32), np.zeros((rows, slots), np.int32)
    room = width + len(thresholds) + 1
    units, order, taken = (
        np.zeros(room, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.uint8),
    )
    chosen, bare = np.empty(room, np.int64), 0
    opening, closed = around_b
    for row in range(rows):
        start = slot = 0
        for example in range(a_lengths.shape[1]):
            a_length = a_lengths[row, example]
            if not a_length:
                break
            end, key = start + a_length + b_lengths[row, example], keys[row, example]
            ids, boundary = input_ids[row, start:end], boundaries[row, start:end]
            middle = _list_units(boundary, whole_words, 1, a_length - 1, units, 1)
            last = middle
            if len(ids) > a_length:
                last = _list_units(
                    boundary, whole_words, a_length + opening, len(ids) - closed, units, middle + 1
                )
            _choose(units, middle, last, budgets[row, example], thresholds, key, order, taken)
            count = 0
            for unit in range(last):
                chosen[np.uint64(count)] = unit
                count += taken[unit]
            bare += count == 0
            piece_key = derive(key, -1)
            for unit in chosen[:count]:
                for place in range(units[unit], units[unit + 1]):
                    positions[row, slot], targets[row, slot] = start + place, ids[place]
                    ids[place] = _shown(ids[place], derive(piece_key, place), mask_id, ordinary_ids)
                    slot += 1
            start = end
    return positions, targets, bare


@compiled_without_refcounts
def _shown(true: int, bits: int, mask_id: int, ordinary_ids: Ids) -> int:
    fate = bits & DRAWS - 1
    other = int(ordinary_ids[np.uint64((bits >> 32 & DRAWS - 1) * len(ordinary_ids) >> 32)])
    return true + (mask_id - true) * (fate < MASKED_BELOW) + (other - true) * (fate >= KEPT_BELOW)


@compiled_without_refcounts
def _list_units(
    boundary: Bools, whole_words: bool, start: int, end: int, units: Ints, count: int
) -> int:
    """Appends where a segment's units start, then its end. Returns that last entry's number.

    A segment opens a unit whatever its first piece, so no unit reaches across `[SEP]`.
    """
    units[count] = start
    count += end > start
    for place in range(start + 1, end):
        units[np.uint64(count)] = place
        count += boundary[np.uint64(place)] | (not whole_words)
    units[count] = end
    return count


@compiled_without_refcounts
def _choose(
    units: Ints,
    middle: int,
    last: int,
    budget: int,
    thresholds: Ints,
    key: int,
    order: Ids,
    taken: NDArray[np.uint8],
) -> None:
    """Visits units in random order, taking a run from each, shrunk to fit, unless it overlaps.

    Unit 0 is `[CLS]`, and `middle` and `last` are where the segments end.
    """
    for unit in range(last + len(thresholds)):
        order[unit], taken[unit] = unit, 0
    for visit in range(1, last):
        if budget == 0:
            return
        bits = derive(key, visit)
        pick = np.uint64(visit + ((bits & DRAWS - 1) * (last - visit) >> 32))
        unit, order[pick] = np.int64(order[pick]), order[np.uint64(visit)]  # type: ignore[assignment]
        draw, first = bits >> 32 & DRAWS - 1, units[np.uint64(unit)]
        left = (middle if unit <= middle else last) - unit
        run = clash = 0
        for step in range(len(thresholds)):
            fits = units[np.uint64(unit + step + 1)] - first <= budget
            wanted = (draw >= thresholds[step]) & (step < left) & fits
            run += wanted
            clash |= wanted & taken[np.uint64(unit + step)]
        run *= 1 - clash
        for step in range(len(thresholds)):
            taken[np.uint64(unit + step)] |= step < run
        budget -= units[np.uint64(unit + run)] - first
