"""Packs several examples into one sequence, and recovers their boundaries."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from shardmill.jit import Ints, compiled

LENGTHS = ("a_lengths", "b_lengths")
"""The features that say where the examples of a packed or unpadded record lie."""

_TOKENS_PER_EXAMPLE_SLOT = 8


def max_examples(length: int) -> int:
    """Returns how many examples a packed sequence can hold."""
    return max(1, length // _TOKENS_PER_EXAMPLE_SLOT)


@compiled
def pack(lengths: Ints, length: int, max_per_sequence: int) -> tuple[Ints, Ints]:
    """Returns the examples' packed order, and the number of examples in each sequence.

    Each sequence repeatedly takes the longest example that still fits. Ties go to the earlier one.
    """
    heads, following = np.full(length + 1, -1), np.empty(len(lengths), np.int64)
    for example in range(len(lengths) - 1, -1, -1):
        heads[lengths[example]], following[example] = example, heads[lengths[example]]
    order, sizes = np.empty(len(lengths), np.int64), np.zeros(len(lengths), np.int64)
    done = sequences = 0
    while done < len(lengths):
        room = size = length
        while size > 0 and sizes[sequences] < max_per_sequence:
            if heads[size] < 0:
                size -= 1
                continue
            order[done], heads[size] = heads[size], following[heads[size]]
            done, room = done + 1, room - size
            sizes[sequences] += 1
            size = min(size, room)
        sequences += 1
    return order, sizes[:sequences]


def by_sequence(values: ArrayLike, sizes: Ints, max_per_sequence: int) -> Ints:
    """Returns a row for each sequence, with its examples' values and then zeros."""
    rows = np.zeros((len(sizes), max_per_sequence), np.int64)
    rows[np.arange(max_per_sequence) < sizes[:, None]] = values
    return rows


def mask_and_segments(columns: Mapping[str, Ints], length: int) -> tuple[Ints, Ints]:
    """Derives `input_mask` and `segment_ids` from the `LENGTHS` features, even corrupt ones."""
    a_lengths, b_lengths = (np.ascontiguousarray(columns[name]) for name in LENGTHS)
    return _mask_and_segments(a_lengths, b_lengths, length)


@compiled
def _mask_and_segments(a_lengths: Ints, b_lengths: Ints, length: int) -> tuple[Ints, Ints]:
    mask = np.zeros((len(a_lengths), length), np.int64)
    segments = np.zeros_like(mask)
    for row in range(len(a_lengths)):
        end = 0
        for example in range(a_lengths.shape[1]):
            middle = end + min(max(a_lengths[row, example], 0), length)
            end = middle + min(max(b_lengths[row, example], 0), length)
            for place in range(middle, min(end, length)):
                segments[row, place] = 1
        mask[row, :end] = 1
    return mask, segments
