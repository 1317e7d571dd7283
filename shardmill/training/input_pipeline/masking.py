"""Masks dynamic records, with the choices that `features/masking.py` makes from the same keys.

The tokens of many examples lie end to end, and each step of the recipe is taken for all at once.
"""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import tensorflow as tf

from shardmill.dataset.reading import Masking
from shardmill.features.masking import DRAWS, KEPT_BELOW, MASKED_BELOW, MaskingParams
from shardmill.features.packing import LENGTHS
from shardmill.models.layers import Tensor


def derive(keys: Tensor, numbers: Tensor) -> Tensor:
    """Does what `draws.derive` does."""
    keys, numbers = (tf.bitcast(tf.cast(own, tf.int64), tf.uint64) for own in (keys, numbers + 1))
    bits = keys + numbers * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ tf.bitwise.right_shift(bits, np.uint64(shift))) * np.uint64(factor)
    return tf.bitcast(bits, tf.int64)


def _halves(bits: Tensor) -> tuple[Tensor, Tensor]:
    return bits & DRAWS - 1, tf.bitwise.right_shift(bits, 32) & DRAWS - 1


def _below(draws: Tensor, limits: Tensor) -> Tensor:
    return tf.cast(tf.bitwise.right_shift(draws * tf.cast(limits, tf.int64), 32), tf.int32)


def _ones(flags: Tensor) -> Tensor:
    return tf.cast(flags, tf.int32)


@dataclasses.dataclass(frozen=True)
class _Places:
    """Each token's example, its `offsets` in that, and that example's lengths `a` and `b`."""

    owners: Tensor
    offsets: Tensor
    a: Tensor
    b: Tensor

    @classmethod
    def of(cls, a: Tensor, b: Tensor) -> Self:
        offsets = tf.ragged.range(a + b).flat_values
        owners = tf.cumsum(_ones(offsets == 0)) - 1
        return cls(owners, offsets, tf.gather(a, owners), tf.gather(b, owners))


def masked(
    stored: Mapping[str, Tensor], keys: Tensor, masking: Masking, length: int
) -> dict[str, Tensor]:
    """Returns the features of static records. The stored tokens are ragged, and all is int32.

    Each record has one of the `keys`.
    """
    features, recipe, rows = dict(stored), masking.recipe, stored["input_ids"]
    a, b = (stored[name] for name in LENGTHS)
    keys, real = derive(keys[:, None], tf.range(a.shape[1])), a > 0
    ids, boundaries = rows.flat_values, stored["token_boundary"].flat_values
    if masking.swaps:
        swapped = real & (derive(keys, -2) & 1 == 1)
        sources = _swapped(_Places.of(a[real], b[real]), swapped[real])
        ids, boundaries = tf.gather(ids, sources), tf.gather(boundaries, sources)
        a, b = tf.where(swapped, b + 1, a), tf.where(swapped, a - 1, b)
        features |= {"a_lengths": a, "b_lengths": b, "next_sentence_labels": _ones(swapped)}

    places, keys = _Places.of(a[real], b[real]), keys[real]
    opens = boundaries > 0 if recipe.whole_words else tf.ones_like(boundaries, tf.bool)
    chosen = _choose(places, opens, _budgets(a + b, recipe)[real], keys, recipe)
    targets = tf.gather(ids, chosen)
    piece_keys = tf.gather(derive(keys, -1), tf.gather(places.owners, chosen))
    shown = _shown(targets, derive(piece_keys, tf.gather(places.offsets, chosen)), recipe)

    by_token = {
        "input_ids": tf.tensor_scatter_nd_update(ids, chosen[:, None], shown),
        "input_mask": tf.ones_like(ids),
        "segment_ids": _ones(places.offsets >= places.a),
        "token_boundary": boundaries,
    }
    starts = tf.cast(rows.row_splits, tf.int32)
    slots = tf.RaggedTensor.from_row_splits(chosen, tf.searchsorted(chosen, starts), validate=False)
    by_slot = {
        "masked_lm_positions": chosen - tf.gather(starts, slots.value_rowids()),
        "masked_lm_ids": targets,
        "masked_lm_weights": tf.ones_like(chosen, tf.float32),
    }
    for like, width, columns in ((rows, length, by_token), (slots, recipe.slots, by_slot)):
        for name, values in columns.items():
            features[name] = like.with_values(values).to_tensor(shape=(a.shape[0], width))
    return features


def _swapped(places: _Places, swapped: Tensor) -> Tensor:
    """Returns where each token comes from, if some examples become `[CLS] B [SEP] A [SEP]`."""
    shifts = tf.where(places.offsets <= places.b, places.a - 1, -places.b)
    moved = tf.gather(swapped, places.owners) & (places.offsets > 0)
    return tf.range(tf.size(shifts)) + shifts * _ones(moved)


def _budgets(lengths: Tensor, recipe: MaskingParams) -> Tensor:
    wanted = tf.cast(tf.math.rint(tf.cast(lengths, tf.float64) * recipe.rate), tf.int64)
    reached = tf.cumsum(tf.maximum(wanted, tf.cast(lengths > 0, tf.int64)), axis=1)
    total = tf.maximum(reached[:, -1:], recipe.slots)
    shares = tf.pad((reached * recipe.slots + total // 2) // total, [(0, 0), (1, 0)])
    return tf.cast(shares[:, 1:] - shares[:, :-1], tf.int32)


def _choose(
    places: _Places, opens: Tensor, budgets: Tensor, keys: Tensor, recipe: MaskingParams
) -> Tensor:
    """Returns the tokens to predict. Each turn of the loop visits one unit of every example."""
    offsets, steps = places.offsets, tf.range(recipe.ngram)
    edges = (offsets == 0, offsets == places.a - 1, offsets == places.a + places.b - 1)
    opens |= (offsets <= 1) | (offsets == places.a) | edges[1] | edges[2]
    unit_of = tf.cumsum(_ones(opens)) - 1
    first, middle, last = (unit_of[edge] for edge in edges)
    units = tf.pad(tf.cast(tf.where(opens)[:, 0], tf.int32), [(0, recipe.ngram)])

    def visit_one(visit: Tensor, budgets: Tensor, order: Tensor, taken: Tensor) -> list[Tensor]:
        here = tf.minimum(first + visit, last)  # At the last unit, no run has room.
        for_place, for_run = _halves(derive(keys, visit))
        picks = here + _below(for_place, last - here)
        unit = tf.gather(order, picks)
        order = tf.tensor_scatter_nd_update(order, picks[:, None], tf.gather(order, here))
        run, start = unit[:, None] + steps, tf.gather(units, unit)
        wanted = for_run[:, None] >= recipe.thresholds
        wanted &= run < tf.where(unit <= middle, middle, last)[:, None]
        wanted &= tf.gather(units, run + 1) <= (start + budgets)[:, None]
        wanted &= ~tf.reduce_any(wanted & (tf.gather(taken, run) > 0), axis=1, keepdims=True)
        taken = tf.tensor_scatter_nd_add(taken, run[:, :, None], _ones(wanted))
        budgets -= tf.gather(units, unit + tf.reduce_sum(_ones(wanted), axis=1)) - start
        return [visit + 1, budgets, order, taken]

    *_, taken = tf.while_loop(
        lambda visit, budgets, *_: tf.reduce_any((budgets > 0) & (first + visit < last)),
        visit_one,
        [1, budgets, tf.range(tf.size(units)), tf.zeros_like(units)],
        parallel_iterations=1,
    )
    return tf.cast(tf.where(tf.gather(taken, unit_of))[:, 0], tf.int32)


def _shown(true: Tensor, bits: Tensor, recipe: MaskingParams) -> Tensor:
    fates, draws = _halves(bits)
    others = tf.gather(recipe.ordinary_ids, _below(draws, len(recipe.ordinary_ids)))
    return tf.where(
        fates < MASKED_BELOW, recipe.mask_id, tf.where(fates < KEPT_BELOW, true, others)
    )
