"""Turns dynamic records into masked examples, with the loops that mask static datasets."""

import numpy as np

from shardmill.dataset.parsing import Columns
from shardmill.dataset.reading import Masking
from shardmill.features.documents import WORD_START
from shardmill.features.masking import masked_columns
from shardmill.features.packing import LENGTHS
from shardmill.jit import Ids, Ints, compiled, compiled_without_refcounts
from shardmill.rng import derive, derive_each


def masked(stored: Columns, keys: Ints, masking: Masking) -> Columns:
    """Returns the features that static records have. Each record has one of the `keys`."""
    a, b = (stored[name].copy() for name in LENGTHS)
    example_keys = derive_each(keys, np.arange(a.shape[1]))
    template = masking.recipe.template
    shape = template.b_prefix_size, template.second_segment, template.pad_id
    ids, segments, swapped = _lay_out(
        stored["input_ids"], stored["token_boundary"], a, b, example_keys, masking.swaps, shape
    )
    masks, _ = masked_columns(ids, a, b, example_keys, masking.recipe)
    features = {**stored, **masks, "input_ids": ids, "segment_ids": segments}
    features["masked_lm_weights"] = masks["masked_lm_weights"].astype(np.float32)
    if masking.swaps:
        features |= {LENGTHS[0]: a, LENGTHS[1]: b, "next_sentence_labels": swapped}
    return features


@compiled
def _lay_out(
    stored: Ints,
    boundaries: Ints,
    a_lengths: Ints,
    b_lengths: Ints,
    keys: Ints,
    swaps: bool,
    shape: tuple[int, int, int],
) -> tuple[Ids, Ids, Ids]:
    """Marks the word starts in the ids, and turns half the pairs into `[CLS] B [SEP] A [SEP]`.

    It changes the lengths in place. Returns the ids, the segment ids, and which pairs it swapped.
    """
    opening, second_segment, pad_id = shape
    ids, segments = np.full(stored.shape, pad_id, np.int32), np.zeros(stored.shape, np.int32)
    swapped, marked = np.zeros(keys.shape, np.int32), np.empty(stored.shape[1], np.int32)
    for row in range(len(stored)):
        for place in range(len(marked)):
            marked[place] = stored[row, place] | WORD_START * (boundaries[row, place] > 0)
        own, start = ids[row], 0
        for example in range(keys.shape[1]):
            a, b = a_lengths[row, example], b_lengths[row, example]
            if a < 2 or b < 0 or start + a + b > len(marked):  # No more examples follow.
                a_lengths[row, example:], b_lengths[row, example:] = 0, 0
                break
            end = start + a + b
            if swaps and b >= opening and derive(keys[row, example], -2) & 1:
                own[start] = marked[start]
                _copy(marked[start + a + opening : end], own[start + 1 :])
                _copy(marked[start + a : start + a + opening], own[start + 1 + b - opening :])
                _copy(marked[start + 1 : start + a], own[start + 1 + b :])
                a_lengths[row, example], b_lengths[row, example] = b + 1 - opening, a - 1 + opening
                swapped[row, example] = 1
            else:
                _copy(marked[start:end], own[start:])
            segments[row, start + a_lengths[row, example] : end], start = second_segment, end
    return ids, segments, swapped


@compiled_without_refcounts
def _copy(source: Ids, target: Ids) -> None:
    for place in range(len(source)):
        target[place] = source[place]
