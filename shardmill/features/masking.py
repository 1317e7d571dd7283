"""Chooses what a masked language model predicts: pieces, whole words, or runs of either."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.compiling import Flags, Ids, Ints, compiled
from shardmill.config.pretraining import MaskingConfig
from shardmill.draws import below, derive, uniform
from shardmill.features.documents import WORD_START, starts_word
from shardmill.features.schema import Feature, Schema
from shardmill.tokenization.base import Tokenizer

_MASKED, _KEPT = 0.8, 0.1  # The rest are replaced at random. Each piece has its own draw.


def ngram_thresholds(longest: int) -> NDArray[np.float64]:
    """Returns the cumulative chances of runs of 1, 2, ... units, which go as 1/n."""
    sums = np.cumsum(1 / np.arange(1, longest + 1))
    return np.asarray(sums / sums[-1])


def masking_schema(predictions: int) -> Schema:
    slots = (predictions,)
    return (
        Feature("masked_lm_positions", "int64", slots, "Places to predict, ascending."),
        Feature("masked_lm_ids", "int64", slots, "The ids that stood there."),
        Feature("masked_lm_weights", "float32", slots, "1 for a prediction, 0 for padding."),
    )


def masked_columns(
    input_ids: Ids,
    lengths: Ints,
    a_sizes: Ints,
    keys: Ints,
    config: MaskingConfig,
    tokenizer: Tokenizer,
    *,
    whole_words: bool = True,
    ngram: int = 1,
    closed: bool = True,
) -> tuple[dict[str, NDArray[Any]], dict[str, int]]:
    """Masks `input_ids` in place, and returns the other columns and the counts.

    `closed` says that an example's last token is `[SEP]`.
    """
    boundaries, positions, targets, used = _mask_examples(
        input_ids,
        lengths,
        a_sizes,
        keys,
        whole_words,
        closed,
        ngram_thresholds(ngram),
        config.masked_lm_prob,
        config.predictions,
        tokenizer.mask_id,
        tokenizer.ordinary_ids,
    )
    columns = {
        "token_boundary": boundaries,
        "masked_lm_positions": positions,
        "masked_lm_ids": targets,
        "masked_lm_weights": positions > 0,
    }
    return columns, {"masked_tokens": int(used.sum()), "unmasked_examples": int(np.sum(used == 0))}


@compiled
def _mask_examples(
    input_ids: Ids,
    lengths: Ints,
    a_sizes: Ints,
    keys: Ints,
    whole_words: bool,
    closed: bool,
    thresholds: NDArray[np.float64],
    rate: float,
    slots: int,
    mask_id: int,
    ordinary_ids: Ids,
) -> tuple[Flags, Ids, Ids, Ints]:
    """Masks `input_ids` in place, and clears the bits that say where words start.

    Returns the word boundaries, the masked positions, the ids that stood there, and how many
    of each example's `slots` are in use.
    """
    count, width = input_ids.shape
    boundaries = np.zeros((count, width), np.bool_)
    positions, targets = np.zeros((count, slots), np.int32), np.zeros((count, slots), np.int32)
    used = np.zeros(count, np.int64)
    units, order = np.empty(width, np.int64), np.empty(width, np.int64)
    chosen = np.empty(width, np.bool_)
    for example in range(count):
        row, boundary = input_ids[example], boundaries[example]
        length, gap = lengths[example], a_sizes[example] + 1
        for place in range(length):
            boundary[place] = starts_word(row[place])
            row[place] &= ~WORD_START
        boundary[0] = boundary[gap] = True
        boundary[length - 1] |= closed

        # A segment opens a unit whatever its first piece, so no unit reaches across [SEP].
        a_units = _list_units(boundary, whole_words, 1, gap, units, 0)
        total = _list_units(boundary, whole_words, gap + 1, length - closed, units, a_units + 1)
        budget = min(slots, max(1, int(np.rint(length * rate))))
        chosen[:length] = False
        _choose(units, a_units, total, budget, thresholds, keys[example], order, chosen)

        piece_key = derive(keys[example], -1)
        slot = 0
        for place in range(length):
            if chosen[place]:
                positions[example, slot], targets[example, slot] = place, row[place]
                slot += 1
                draw = uniform(piece_key, 2 * place)
                if draw < _MASKED:
                    row[place] = mask_id
                elif draw >= _MASKED + _KEPT:
                    row[place] = ordinary_ids[below(piece_key, 2 * place + 1, len(ordinary_ids))]
        used[example] = slot
    return boundaries, positions, targets, used


@compiled
def _list_units(
    boundary: Flags, whole_words: bool, start: int, end: int, units: Ints, count: int
) -> int:
    """Appends where a segment's units start, then its end. Returns that last entry's number."""
    for place in range(start, end):
        units[np.uint64(count)] = place
        count += boundary[np.uint64(place)] | (place == start) | (not whole_words)
    units[count] = end
    return count


@compiled
def _choose(
    units: Ints,
    a_units: int,
    total: int,
    budget: int,
    thresholds: NDArray[np.float64],
    key: int,
    order: Ints,
    chosen: Flags,
) -> None:
    """Visits units in random order, taking a run from each, shrunk to fit, unless it overlaps."""
    for unit in range(total):
        order[unit] = unit
    for visit in range(total):
        if budget == 0:
            return
        pick = visit + below(key, 2 * visit, total - visit)
        unit, order[pick] = order[pick], order[visit]
        draw, run = uniform(key, 2 * visit + 1), 1
        while draw >= thresholds[run - 1]:
            run += 1
        # Entry `a_units` is the [SEP] between the segments: its run has no units.
        stop = min(unit + run, a_units if unit <= a_units else total)
        while units[stop] - units[unit] > budget:
            stop -= 1
        free = True
        for place in range(units[unit], units[stop]):
            free &= not chosen[place]
        if free:
            for place in range(units[unit], units[stop]):
                chosen[place] = True
            budget -= units[stop] - units[unit]
